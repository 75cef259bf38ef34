// Reads what `workspace.export` produced.
import { z } from "zod";
import { invalidArgument } from "../core/errors.ts";
import { newContent } from "../ledger/content/new-content.ts";
import type { Party } from "../ledger/space.ts";
import { type SourceItem, type SourceRecord, Unsupported } from "./items.ts";
import { parseStoredJson, parseTime } from "./values.ts";

const Address = z.looseObject({ namespace: z.array(z.string()), key: z.string() });

const Export = z.object({
  party: z.object({ userId: z.string().optional(), tenantId: z.string().optional() }),
  files: z.array(Address),
});

const File = Address.extend({
  kind: z.string(),
  text: z
    .string()
    .refine((text) => text.isWellFormed(), "Broken Unicode")
    .optional(),
  base64: z.base64().optional(),
  expiresAt: z.string().optional(),
  shape: z
    .object({
      form: z.enum(["json", "text", "lines", "bytes", "base64"]),
      fields: z.looseObject({}).optional(),
      index: z.array(z.string()).optional(),
      slidingSeconds: z.number().positive().max(1e12).optional(),
    })
    .optional(),
  history: z.array(z.object({ at: z.string(), deleted: z.boolean() })),
});

function complaint({ issues: [issue] }: z.ZodError): string {
  return `${issue?.message} at "${issue?.path.join(".")}".`;
}

function itemOf(raw: unknown, party: Party): SourceItem {
  const parsed = File.safeParse(raw);
  if (!parsed.success) throw new Error(complaint(parsed.error));
  const { kind, namespace, key, text, base64 = "", expiresAt, shape, history } = parsed.data;
  const isStoredThread = kind === "thread" && namespace.length === 3;
  if (kind !== "store" && !isStoredThread) {
    throw new Unsupported("It lived outside the store: on disk, in a bucket or in a graph's state. Write it there.");
  }
  const lastDeletion = history.findIndex((entry) => entry.deleted);
  const life = lastDeletion < 0 ? history : history.slice(0, lastDeletion);
  const bytes = text === undefined ? Buffer.from(base64, "base64") : Buffer.from(text);
  if (shape?.form === "json") parseStoredJson(bytes);
  return {
    kind,
    namespace,
    key,
    owner: isStoredThread ? undefined : party,
    content: newContent(bytes, { shape }),
    expiresAt: parseTime("expiresAt", expiresAt),
    createdAt: parseTime("history", life.at(-1)?.at),
    updatedAt: parseTime("history", life[0]?.at),
  };
}

/** The current files. Old versions, the journal and requests are the other store's record, and stay there. */
export function exportRecords(exported: unknown): SourceRecord[] {
  const parsed = Export.safeParse(exported);
  if (!parsed.success) throw invalidArgument(`The source is not what export() gives. ${complaint(parsed.error)}`);
  const { party, files } = parsed.data;
  return files
    .filter((file) => file.text !== undefined || file.base64 !== undefined)
    .map((file) => ({ namespace: file.namespace, key: file.key, read: () => itemOf(file, party) }));
}
