// A space's items, looked at as a tree of paths.
import type { Path } from "../../core/path.ts";
import type { Row } from "../../engines/engine.ts";
import { deleteRange } from "../commit/deleting.ts";
import { keys, parseItemRow, prefixRange } from "../format/keys.ts";
import { isPathKey, type SpaceId } from "../format/names.ts";
import { type ItemRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Space } from "../space.ts";

/** A file, or without `item` a directory. The item may have expired. */
export interface TreeEntry {
  key: string;
  item: ItemRecord | undefined;
}

/** What the rows say of one key. An item that has expired counts until it is swept. */
export interface Presence {
  isItem: boolean;
  isDirectory: boolean;
  wasDeleted: boolean;
}

function entryOf(space: SpaceId, row: Row): TreeEntry {
  const { key, isDirectory } = parseItemRow(space, row.key);
  return { key, item: isDirectory ? undefined : parseRecord<ItemRecord>(row.value) };
}

/** A directory's own entries in the order of their paths, a page at a time. It starts at `from`, if that is given. */
export async function* entriesOf(
  ledger: Ledger,
  space: SpaceId,
  directory: Path,
  { from, firstPage }: { from?: Path | undefined; firstPage: number },
): AsyncGenerator<TreeEntry[]> {
  const range = prefixRange(keys.children(space, directory));
  if (from) range.from = keys.item(space, from);
  for await (const rows of ledger.pages(range, { firstPage })) yield rows.map((row) => entryOf(space, row));
}

/** The entries at every depth beneath a directory, a page at a time. Beneath the root, those include the loose items. */
export async function* entriesBeneath(ledger: Ledger, space: SpaceId, directory: Path): AsyncGenerator<TreeEntry[]> {
  for await (const rows of ledger.pages(keys.descendants(space, directory)))
    yield rows.map((row) => entryOf(space, row));
}

/** The items whose keys are not paths. */
export async function looseItemsOf(ledger: Ledger, space: SpaceId): Promise<TreeEntry[]> {
  return (await ledger.rows(keys.looseItems(space))).map((row) => entryOf(space, row));
}

export async function hasDirectory(ledger: Ledger, space: SpaceId, path: Path): Promise<boolean> {
  return (await ledger.record(keys.directory(space, path))) !== undefined;
}

/** One for each key, in one round trip. */
export async function presenceOf(ledger: Ledger, space: SpaceId, itemKeys: readonly string[]): Promise<Presence[]> {
  // Only a path can be a directory. For any other key it asks for a row that never exists.
  const rowKeys = itemKeys.flatMap((key) => [
    keys.item(space, key),
    isPathKey(key) ? keys.directory(space, key) : keys.looseItems(space),
    keys.tombstone(space, key),
  ]);
  const rows = await ledger.engine.get(rowKeys);
  return itemKeys.map((_, index) => {
    const [isItem, isDirectory, wasDeleted] = rows.slice(index * 3, index * 3 + 3).map(Boolean);
    return { isItem, isDirectory, wasDeleted } as Presence;
  });
}

/** One for each key. Nothing for an item that is missing or has expired. */
export async function liveItems(
  ledger: Ledger,
  space: SpaceId,
  itemKeys: readonly string[],
): Promise<(ItemRecord | undefined)[]> {
  const rowKeys = itemKeys.map((key) => keys.item(space, key));
  const rows = await ledger.engine.get(rowKeys);
  return rowKeys.map((rowKey, index) => ledger.liveItem(rowKey, rows[index]));
}

export async function holdsItems(ledger: Ledger, space: SpaceId): Promise<boolean> {
  return (await ledger.engine.scan({ ...prefixRange(keys.items(space)), limit: 1 })).length > 0;
}

/** The first step of dropping the space, for an erasure. It leaves no version and no journal entry. */
export function forgetItems(ledger: Ledger, space: Space): Promise<void> {
  return deleteRange(ledger, space, keys.items(space.id));
}
