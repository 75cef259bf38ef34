// A move or a copy within a space names the content that it takes along, and neither reads, hashes nor stores it again.
import { chunksOf } from "../../core/concurrency.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Storable } from "./new-content.ts";

const ITEMS_PER_GET = 500;

/**
 * For each item, a content that a change to any key of the same space can take. That change is a `conflict` if `gc` or
 * an erasure has taken the bytes by then. Nothing for an item that has changed, or whose bytes are not stored in one
 * piece: those must be read, so that no file rests on the history of another.
 */
export async function referencesTo(
  ledger: Ledger,
  space: SpaceId,
  sources: readonly { key: string; item: ItemRecord }[],
): Promise<(Storable | undefined)[]> {
  const references: (Storable | undefined)[] = [];
  for (const batch of chunksOf(sources, ITEMS_PER_GET)) {
    // The rows are read for their grep signatures.
    const rowKeys = batch.map(({ key }) => keys.item(space, key));
    const rows = await ledger.engine.get(rowKeys, { withData: true });
    for (const [index, { item }] of batch.entries()) {
      const { hash, size, text, shape, bom, binary } = item;
      const now = parseRecord<ItemRecord>(rows[index]?.value);
      const isWhole = now?.hash === hash && !now.since && !now.base;
      references.push(
        isWhole ? { piece: { hash, size, text }, shape, bom, binary, signature: rows[index]?.data } : undefined,
      );
    }
  }
  return references;
}
