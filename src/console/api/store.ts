import { z } from "zod";
import { isPlainObject } from "../../core/arguments.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { UTF8 } from "../../core/text.ts";
import { contentOf } from "./content.ts";
import { type Handlers, positive } from "./operator-session.ts";

const PREVIEW_CHARS = 200;
const MAX_PAGE = 1000;

const labels = z.array(z.string());
const page = { offset: z.int().min(0), limit: positive };

const asJson = (value: unknown, indent?: number): string =>
  JSON.stringify(value, (_, part) => (part instanceof Uint8Array ? `(${part.length} bytes)` : part), indent);

function parseFilter(text: string): Record<string, unknown> | undefined {
  if (text.trim() === "") return undefined;
  const refusal = invalidArgument('A filter is a JSON object, such as {"confidence": {"$gt": 0.8}}.');
  let filter: unknown;
  try {
    filter = JSON.parse(text);
  } catch {
    throw refusal;
  }
  if (!isPlainObject(filter)) throw refusal;
  return filter;
}

export const storeHandlers: Handlers<"namespaces" | "items" | "item"> = {
  namespaces: {
    input: z.object({ prefix: labels, ...page }),
    async run({ workspace: { store } }, { prefix, offset, limit }) {
      const depth = prefix.length;
      const children = new Map<string, boolean>();
      for (const namespace of await store.listNamespaces({ prefix, maxDepth: depth + 2 })) {
        const label = namespace[depth];
        if (label !== undefined) children.set(label, children.get(label) || namespace.length > depth + 1);
      }
      const rows = [...children].slice(offset, offset + limit).map(([label, branches]) => ({ label, branches }));
      return { rows, more: children.size > offset + limit };
    },
  },
  items: {
    input: z.object({
      namespace: labels,
      query: z.string(),
      filter: z.string(),
      ...page,
      limit: positive.max(MAX_PAGE),
    }),
    async run({ workspace: { store } }, { query, filter, ...range }) {
      const found = await store.search({
        ...range,
        refresh: false,
        query: query.trim() || undefined,
        filter: parseFilter(filter),
      });
      const rows = found.items.map(({ value, ...item }) => ({
        ...item,
        preview: asJson(value).slice(0, PREVIEW_CHARS).toWellFormed(),
      }));
      return { rows, more: found.hasMore, total: found.total };
    },
  },
  item: {
    input: z.object({ namespace: labels, key: z.string() }),
    async run({ workspace: { store } }, { namespace, key }) {
      const found = await store.get(namespace, key, { refresh: false });
      if (!found) throw new CairnError("not_found", { path: `Item ${JSON.stringify(key)}` });
      const { value, ...item } = found;
      return { ...item, content: contentOf("value.json", Buffer.from(asJson(value, 2)), UTF8) };
    },
  },
};
