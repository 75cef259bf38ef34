import { batchesOf } from "../../core/concurrency.ts";

import { keys, parseItemRow, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, isLive, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";

export interface StoredItem {
  readonly space: SpaceId;
  readonly key: string;
  readonly item: ItemRecord;
}

const CONTENT_BATCH = { maxItems: 1000, maxBytes: 8 * 1024 * 1024 };

/** The record in an item's row. */
export function parseItem(value: string): ItemRecord;
export function parseItem(value: string | undefined): ItemRecord | undefined;
export function parseItem(value: string | undefined): ItemRecord | undefined {
  return parseRecord<ItemRecord>(value);
}

/** One for each address: the item that is stored there, even if it has expired. */
export async function storedItems(
  ledger: Ledger,
  addresses: readonly Pick<StoredItem, "space" | "key">[],
): Promise<(StoredItem | undefined)[]> {
  const rows = await ledger.engine.get(addresses.map(({ space, key }) => keys.item(space, key)));
  return addresses.map(({ space, key }, index) => {
    const item = parseItem(rows[index]?.value);
    return item && { space, key, item };
  });
}

/** The live items of every space whose id starts with the prefix, a batch at a time, in stored order. */
export async function* itemsBeneath(ledger: Ledger, idPrefix: string): AsyncGenerator<StoredItem[]> {
  for await (const rows of ledger.pages(keys.items(idPrefix))) {
    const now = ledger.now();
    yield rows.flatMap((row) => {
      const space = spaceOfRow(row.key);
      const { key, isDirectory } = parseItemRow(space, row.key);
      const item = isDirectory ? undefined : parseItem(row.value);
      return isLive(item, now) ? { space, key, item } : [];
    });
  }
}

/** An item's bytes. If the version that was listed is no longer kept, they and `item` are those of the current one. */
export interface LoadedItem extends StoredItem {
  readonly bytes: Uint8Array;
  readonly isNewer: boolean;
}

/** One for each item, in order, a few megabytes at a time. Nothing for one that is gone together with its content. */
export async function* withContent(
  ledger: Ledger,
  items: readonly StoredItem[],
): AsyncGenerator<(LoadedItem | undefined)[]> {
  for (const batch of batchesOf(items, CONTENT_BATCH, ({ item }) => item.size)) {
    const loaded = new Array<LoadedItem | undefined>(batch.length).fill(undefined);
    const bySpace = Map.groupBy(batch.keys(), (position) => (batch[position] as StoredItem).space);
    const reads = Array.from(bySpace, async ([space, positions]) => {
      const listed = positions.map((position) => batch[position] as StoredItem);
      for (const [index, found] of (await ledger.contents.readListed(space, listed)).entries()) {
        if (!found) continue;
        const { key, item } = listed[index] as StoredItem;
        const isNewer = found.item !== item;
        loaded[positions[index] as number] = { space, key, item: found.item, bytes: found.bytes, isNewer };
      }
    });
    await Promise.all(reads);
    yield loaded;
  }
}
