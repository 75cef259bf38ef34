import { setImmediate as nextTurn } from "node:timers/promises";
import type { Row } from "../../engines/engine.ts";
import { keys, parseItemRow, spaceOfRow } from "../format/keys.ts";
import { type SpaceId, spacePrefix } from "../format/names.ts";
import { type ItemRecord, isLive, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { type SpaceState, stateOf } from "../state.ts";
import { hasExpiredItems } from "./expiry.ts";

export interface StatedSpace {
  space: SpaceId;
  state: SpaceState;
}

export interface StoredItem {
  readonly space: SpaceId;
  readonly key: string;
  readonly item: ItemRecord;
}

const CONTENT_BYTES_PER_BATCH = 8 * 1024 * 1024;

/** The item's record, even if it has expired. */
export function storedItem(ledger: Ledger, space: SpaceId, key: string): Promise<ItemRecord | undefined> {
  return ledger.record(keys.item(space, key));
}

/** Asks for each element before the caller has finished with the one before, so that a server works meanwhile. */
export async function* readAhead<T>(source: AsyncIterator<T>): AsyncGenerator<T> {
  for (let result = await source.next(); !result.done;) {
    const ahead = source.next();
    // Handled now, so that a failure waits for its await instead of counting as unhandled.
    ahead.catch(() => {});
    // A driver sends nothing until the event loop has turned.
    await nextTurn();
    yield result.value;
    result = await ahead;
  }
}

/** The spaces whose id starts with the prefix, in order, a page at a time. */
export async function* statesBeneath(ledger: Ledger, idPrefix: string): AsyncGenerator<StatedSpace[]> {
  const statesOf = (groups: Row[][]): StatedSpace[] =>
    groups.map((rows) => ({ space: spaceOfRow((rows[0] as Row).key), state: stateOf(rows) as SpaceState }));
  // The last space of a page may have more heads on the next.
  let unfinished: Row[] = [];
  for await (const rows of readAhead(ledger.pages(keys.heads(idPrefix)))) {
    const groups = [...Map.groupBy([...unfinished, ...rows], ({ key }) => spaceOfRow(key)).values()];
    unfinished = groups.pop() as Row[];
    if (groups.length > 0) yield statesOf(groups);
  }
  if (unfinished.length > 0) yield statesOf([unfinished]);
}

/** The namespaces beneath a prefix that hold items, expired or not. */
export async function* namespacesBeneath(ledger: Ledger, prefix: readonly string[]): AsyncGenerator<StatedSpace[]> {
  for await (const states of statesBeneath(ledger, spacePrefix("store", prefix)))
    yield states.filter(({ state }) => state.items > 0);
}

export async function countLive(ledger: Ledger, { space, state }: StatedSpace): Promise<number> {
  const now = ledger.now();
  if (!hasExpiredItems(state, now)) return state.items;
  let expired = 0;
  const due = { from: keys.expiries(space), to: keys.expiry(space, Math.floor(now) + 1, "") };
  for await (const rows of ledger.pages(due)) expired += rows.length;
  return Math.max(state.items - expired, 0);
}

/** The live items of every space whose id starts with the prefix, a page at a time, in the order of their rows. */
export async function* itemsBeneath(ledger: Ledger, idPrefix: string): AsyncGenerator<StoredItem[]> {
  for await (const rows of ledger.pages(keys.items(idPrefix))) {
    const now = ledger.now();
    yield rows.flatMap((row) => {
      const space = spaceOfRow(row.key);
      const { key, isDirectory } = parseItemRow(space, row.key);
      const item = isDirectory ? undefined : parseRecord<ItemRecord>(row.value);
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
  for (let next = 0; next < items.length;) {
    const start = next;
    const bySpace = new Map<SpaceId, number[]>();
    for (let size = 0; next < items.length && size < CONTENT_BYTES_PER_BATCH && next - start < 1000; next++) {
      const { space, item } = items[next] as StoredItem;
      bySpace.getOrInsert(space, []).push(next);
      size += item.size;
    }
    const batch = new Array<LoadedItem | undefined>(next - start).fill(undefined);
    const reads = [...bySpace].map(async ([space, positions]) => {
      const listed = positions.map((position) => items[position] as StoredItem);
      for (const [index, found] of (await ledger.contents.readListed(space, listed)).entries()) {
        if (!found) continue;
        const { key, item } = listed[index] as StoredItem;
        const isNewer = found.item !== item;
        batch[(positions[index] as number) - start] = { space, key, item: found.item, bytes: found.bytes, isNewer };
      }
    });
    await Promise.all(reads);
    yield batch;
  }
}
