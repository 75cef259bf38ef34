// An item as callers see it.
import { invalidArgument } from "../core/errors.ts";
import { parseSpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { type StoredItem, withContent } from "./namespaces.ts";
import { type ItemRecord, isoTime } from "./records.ts";
import { valueOfContent } from "./values.ts";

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

export async function* loadItems<Value>(ledger: Ledger, stored: readonly StoredItem[]): AsyncGenerator<Item<Value>> {
  for await (const batch of withContent(ledger, stored))
    for (const [{ space, key, item }, bytes] of batch) yield itemOf(parseSpaceId(space).namespace, key, item, bytes);
}
