// An item as callers see it.
import { retry } from "../core/concurrency.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { parseSpaceId } from "../ledger/format/names.ts";
import { type ItemRecord, isoTime } from "../ledger/format/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type LoadedItem, type StoredItem, withContent } from "../ledger/rows/items.ts";
import { valueOfContent } from "../ledger/values.ts";

/** Labels are any strings, compared exactly. */
export type Namespace = readonly string[];

export interface Item<Value = Record<string, unknown>> {
  namespace: string[];
  key: string;
  value: Value;
  /** Counts from 1 per key, and never repeats, even after a delete. */
  version: number;
  createdAt: string;
  updatedAt: string;
  expiresAt?: string;
}

export function checkNamespace(namespace: unknown): string[] {
  if (!Array.isArray(namespace) || !Array.from(namespace).every((label) => typeof label === "string")) {
    throw invalidArgument('A namespace is an array of strings, such as ["users", "alice"].');
  }
  return [...namespace];
}

export function itemOf<Value>(namespace: Namespace, key: string, record: ItemRecord, bytes: Uint8Array): Item<Value> {
  return {
    namespace: [...namespace],
    key,
    value: valueOfContent(key, record, bytes) as Value,
    version: record.version,
    createdAt: isoTime(record.createdAt),
    updatedAt: isoTime(record.updatedAt),
    ...(record.expiresAt !== undefined && { expiresAt: isoTime(record.expiresAt) }),
  };
}

export function itemOfLoaded<Value>({ space, key, item, bytes }: LoadedItem): Item<Value> {
  return itemOf(parseSpaceId(space).namespace, key, item, bytes);
}

/**
 * Makes a selection and reads the items of its page. If `gc` or an erasure takes one of them in between, it selects
 * again, so that every item fits the filter and the order as it is given.
 */
export function loadPage<Selected extends { page: StoredItem[] }>(
  ledger: Ledger,
  select: () => Promise<Selected>,
): Promise<Selected & { loaded: (LoadedItem | undefined)[] }> {
  const attempt = async (failures: number) => {
    const selected = await select();
    const loaded = (await Array.fromAsync(withContent(ledger, selected.page))).flat();
    // The journal does not name what an erasure has removed so far, so a cached selection may go on naming it.
    if (loaded.every((each) => (each ? !each.isNewer : failures > 0))) return { ...selected, loaded };
    throw new CairnError("conflict", { hint: "The items kept changing faster than they could be read. Try again." });
  };
  return retry(attempt);
}
