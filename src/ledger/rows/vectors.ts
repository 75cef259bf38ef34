// Embeddings, kept in the space of the content that they were made from.
import { hasCode } from "../../core/errors.ts";
import { keys } from "../format/keys.ts";
import { parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { parseItem, type StoredItem } from "./items.ts";

/** Names the vectors of one content. The variant stands for everything else that they depend on. */
export interface VectorsRef {
  stored: StoredItem;
  variant: string;
}

/** The passages of one document: the line on which each starts, and their unit vectors end to end. */
export interface Embedded {
  lines: number[];
  values: Float32Array;
}

const MAX_ROW_BYTES = 1024 * 1024;

const rowKeyOf = ({ stored, variant }: VectorsRef): string => keys.vector(stored.space, stored.item.hash, variant);

/** One for each reference. Nothing where this model has saved none. */
export async function readVectors(
  ledger: Ledger,
  model: string,
  refs: readonly VectorsRef[],
): Promise<(Embedded | undefined)[]> {
  return (await ledger.engine.get(refs.map(rowKeyOf), { withData: true })).map((row) => {
    const record = parseRecord<{ model: string; lines: number[] }>(row?.value);
    if (!row?.data || record?.model !== model) return undefined;
    return { lines: record.lines, values: new Float32Array(new Uint8Array(row.data).buffer) };
  });
}

/**
 * Saves them only while the item is still there, so that an erasure under way leaves no vector behind.
 * An outage is no error here, since vectors that were not saved are only computed again.
 */
export async function saveVectors(ledger: Ledger, model: string, ref: VectorsRef, embedded: Embedded): Promise<void> {
  const data = new Uint8Array(embedded.values.buffer);
  if (data.length === 0 || data.length > MAX_ROW_BYTES) return;
  const { space: id, key, item } = ref.stored;
  const itemKey = keys.item(id, key);
  try {
    await ledger.transact({
      spaces: [{ id }],
      reads: [itemKey],
      bytes: data.length,
      run(transaction) {
        if (parseItem(transaction.get(itemKey))?.hash === item.hash)
          transaction.putRecord({ id }, rowKeyOf(ref), { model, lines: embedded.lines }, data);
      },
    });
  } catch (error) {
    if (!hasCode(error, "unavailable", "conflict")) throw error;
  }
}
