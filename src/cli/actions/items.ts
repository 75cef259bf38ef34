import { CairnError } from "../../core/errors.ts";
import type { Filter } from "../../indexes/fields/filter.ts";
import type { Item } from "../../store/item.ts";
import type { Store } from "../../store/store.ts";
import { parseJson } from "../../text/json.ts";
import { EXIT } from "../failure.ts";
import { jsonPieces, namespaceText, parseNamespace, table, timeOf, toJson } from "../format.ts";
import type { Invocation } from "../invocation.ts";

interface SearchFlags {
  query?: string;
  filter?: string;
  sort?: string[];
  descending?: boolean;
  offset?: number;
  limit?: number;
}

const VALUE_CHARS = 120;

async function existingItem(store: Store, namespace: string[], key: string): Promise<Item> {
  const item = await store.get(namespace, key);
  if (item) return item;
  throw new CairnError("not_found", { path: `${JSON.stringify(key)} in ${namespaceText(namespace)}` });
}

function briefly(value: unknown): string {
  const json = toJson(value);
  return json.length > VALUE_CHARS ? `${json.slice(0, VALUE_CHARS).toWellFormed()}…` : json;
}

export async function get(call: Invocation, [namespace, key]: [string, string]): Promise<void> {
  const { workspace } = await call.open();
  const item = await existingItem(workspace.store, parseNamespace(namespace), key);
  await call.terminal.printJson(jsonPieces(call.options.json ? item : item.value));
}

export async function put(
  call: Invocation,
  [labels, key, json]: [string, string, string?],
  { ttl, ifVersion }: { ttl?: number; ifVersion?: number },
): Promise<void> {
  const namespace = parseNamespace(labels);
  const value = parseJson(json ?? (await call.terminal.readInput()), "The value");
  const { workspace } = await call.open({ create: true });
  const options = { ttlSeconds: ttl, ifVersion: ifVersion === 0 ? null : ifVersion };
  const result = await workspace.store.put(namespace, key, value, { ...options, context: call.actor });
  await call.show(result, () => [`Put ${key} in ${namespaceText(namespace)}, version ${result.version}.`]);
}

export async function remove(call: Invocation, [labels, key]: [string, string]): Promise<void> {
  const { workspace } = await call.open();
  const { namespace, value, version } = await existingItem(workspace.store, parseNamespace(labels), key);
  await call.confirm(() => [`This deletes ${key} in ${namespaceText(namespace)}:`, `  ${briefly(value)}`]);
  const deleted = await workspace.store.delete(namespace, key, { ifVersion: version, context: call.actor });
  await call.show({ deleted }, () => [`Deleted ${key} in ${namespaceText(namespace)}.`]);
}

export async function search(call: Invocation, [prefix]: [string?], flags: SearchFlags): Promise<void> {
  const { query, sort: sortFields, descending, offset, limit = Number.MAX_SAFE_INTEGER } = flags;
  const filter = flags.filter === undefined ? undefined : (parseJson(flags.filter, "The filter") as Filter);
  const request = {
    namespace: parseNamespace(prefix),
    query,
    filter,
    sortFields,
    ascending: !descending,
    offset,
    limit,
  };
  const { workspace } = await call.open();
  const page = await call.terminal.progress("Searching", () => workspace.store.search(request));
  if (page.total === 0) call.exitCode = EXIT.nothingFound;
  await call.show({ ...page, limit: flags.limit ?? null }, () =>
    table(
      page.items.map((item) => [
        namespaceText(item.namespace),
        item.key,
        [`v${item.version}`, "yellow"],
        timeOf(item.updatedAt),
        briefly(item.value),
      ]),
      ["NAMESPACE", "KEY", "VERSION", "UPDATED", "VALUE"],
    ),
  );
  if (page.items.length < page.total) await call.remark(`These are ${page.items.length} of ${page.total}.`);
}

export async function namespaces(call: Invocation, [prefix]: [string?], { depth }: { depth?: number }): Promise<void> {
  const { workspace } = await call.open();
  const found = await workspace.store.listNamespaces({ prefix: parseNamespace(prefix), maxDepth: depth });
  await call.show(found, () => found.map(namespaceText));
  if (found.length === 0) await call.remark("No namespaces.");
}
