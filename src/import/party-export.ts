// Reads what `workspace.export` produced.
import { z } from "zod";
import { invalidArgument } from "../core/errors.ts";
import { sha256 } from "../core/hash.ts";
import { newContent } from "../store/content.ts";
import { isPathKey } from "../store/keys.ts";
import type { Party } from "../store/space.ts";
import { contentOfValue } from "../store/values.ts";
import { type SourceItem, type SourceRecord, Unsupported } from "./items.ts";
import { parseJson, parseTime } from "./values.ts";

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
  history: z.array(z.object({ at: z.string(), deleted: z.boolean(), context: z.looseObject({}) })),
});

function complaint({ issues: [issue] }: z.ZodError): string {
  return `${issue?.message} at "${issue?.path.join(".")}".`;
}

/** Whether `store.put` would write exactly this text. */
function isStoredValue(text: string): boolean {
  try {
    return contentOfValue("", JSON.parse(text)).piece.hash === sha256(text);
  } catch {
    return false;
  }
}

function itemOf(raw: unknown, party: Party): SourceItem {
  const parsed = File.safeParse(raw);
  if (!parsed.success) throw new Error(complaint(parsed.error));
  const { kind, namespace, key, text, base64 = "", history } = parsed.data;
  const isStoredThread = kind === "thread" && namespace.length === 3;
  if (kind !== "store" && !isStoredThread) {
    throw new Unsupported("It lived outside the store: on disk, in a bucket or in a graph's state. Write it there.");
  }
  const lastDeletion = history.findIndex((entry) => entry.deleted);
  const life = lastDeletion < 0 ? history : history.slice(0, lastDeletion);
  // Under a path, a value differs from a JSON file only in that no caller of a workspace made it.
  const wasPut = Object.keys(life.at(-1)?.context ?? {}).length === 0;
  const isValue = text !== undefined && (!isPathKey(key) || (wasPut && isStoredValue(text)));
  const [tenantId, userId] = namespace.map((label) => label || undefined);
  return {
    kind,
    namespace,
    key,
    owner: isStoredThread ? { tenantId, userId } : party,
    content: isValue
      ? contentOfValue(key, parseJson(text))
      : newContent(text === undefined ? Buffer.from(base64, "base64") : Buffer.from(text)),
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
