import { keys, type SpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { type Head, type PageRecord, parseRecord } from "./records.ts";

/** A place in a space's journal. */
export type Position = Pick<Head, "id" | "seq" | "hash">;

/**
 * The keys of the items that changed from one position up to the head.
 * Nothing if reading the space afresh is the only way, or the cheaper one.
 */
export async function changedKeys(
  ledger: Ledger,
  space: SpaceId,
  since: Position,
  head: Head,
): Promise<Set<string> | undefined> {
  const changed = new Set<string>();
  if (since.hash === head.hash) return changed;
  const behind = head.seq - since.seq;
  if (since.id !== head.id || behind <= 0 || behind > 16 + head.items / 4) return undefined;
  const pages = { from: keys.page(space, since.seq + 1), to: keys.page(space, head.seq + 1) };
  for await (const rows of ledger.pages(pages, { firstPage: 16 })) {
    for (const row of rows) {
      for (const { key } of parseRecord<PageRecord>(row.value).page.events) if (key !== undefined) changed.add(key);
    }
  }
  return changed;
}
