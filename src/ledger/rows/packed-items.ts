// Many items at once, for the indexes. They come in stored order: by parent directory, and then by name.
import { compareText } from "../../core/order.ts";
import type { Path } from "../../core/path.ts";
import type { Row } from "../../engines/engine.ts";
import { justAfter, keys, parseItemRow, prefixRange, spaceOfRow } from "../format/keys.ts";
import { isPathKey, type SpaceId } from "../format/names.ts";
import type { Ledger } from "../ledger.ts";

/** An item whose record has not been parsed, since most are never needed whole. It may have expired. */
export interface PackedItem {
  key: string;
  isPath: boolean;
  /** What `parseItem` takes. */
  record: string;
  /** Only if it was asked for, and only some items have one. */
  signature: Uint8Array | undefined;
}

/** A stretch of a space's items, by their keys. Without a start or an end it is open on that side. */
export interface Stretch {
  from?: string | undefined;
  before?: string | undefined;
  through?: string | undefined;
}

function packed(space: SpaceId, rows: readonly Row[]): PackedItem[] {
  const items: PackedItem[] = [];
  for (const row of rows) {
    const { key, isPath, isDirectory } = parseItemRow(space, row.key);
    if (!isDirectory) items.push({ key, isPath, record: row.value, signature: row.data });
  }
  return items;
}

/** Beneath the root, the items whose keys are not paths are given too, and come first. */
export async function* packedBeneath(
  ledger: Ledger,
  space: SpaceId,
  directory: Path,
  withSignatures: boolean,
): AsyncGenerator<PackedItem[]> {
  for await (const rows of ledger.pages(keys.descendants(space, directory), { withData: withSignatures }))
    yield packed(space, rows);
}

export async function* packedIn(ledger: Ledger, space: SpaceId, stretch: Stretch): AsyncGenerator<PackedItem[]> {
  const range = prefixRange(keys.items(space));
  if (stretch.from !== undefined) range.from = keys.item(space, stretch.from);
  if (stretch.before !== undefined) range.to = keys.item(space, stretch.before);
  if (stretch.through !== undefined) range.to = justAfter(keys.item(space, stretch.through));
  for await (const rows of ledger.pages(range)) yield packed(space, rows);
}

/** One for each key, and nothing for an item that does not exist. */
export async function packedAt(
  ledger: Ledger,
  space: SpaceId,
  itemKeys: readonly string[],
  withSignatures: boolean,
): Promise<(PackedItem | undefined)[]> {
  const rowKeys = itemKeys.map((key) => keys.item(space, key));
  const rows = await ledger.engine.get(rowKeys, { withData: withSignatures });
  return itemKeys.map((key, index) => {
    const row = rows[index];
    return row && { key, isPath: isPathKey(key), record: row.value, signature: row.data };
  });
}

/** All the items of each space, in one scan. The spaces must be in order, with few items of other spaces between them. */
export async function packedOfSpaces(ledger: Ledger, spaces: readonly SpaceId[]): Promise<PackedItem[][]> {
  const range = { from: keys.items(spaces[0] as SpaceId), to: prefixRange(keys.items(spaces.at(-1) as SpaceId)).to };
  const bySpace = Map.groupBy(await ledger.rows(range), ({ key }) => spaceOfRow(key));
  return spaces.map((space) => packed(space, bySpace.get(space) ?? []));
}

/** Cuts a space before each of `cuts`, which are in stored order, and gives the numbers of the parts that hold the keys. */
export function partsHolding(space: SpaceId, cuts: readonly string[], itemKeys: readonly string[]): Set<number> {
  const parts = new Set<number>();
  const ends = itemKeys.length > 0 ? cuts.map((key) => keys.item(space, key)) : [];
  let part = 0;
  for (const rowKey of itemKeys.map((key) => keys.item(space, key)).sort(compareText)) {
    while (part < ends.length && compareText(ends[part] as string, rowKey) <= 0) part++;
    parts.add(part);
  }
  return parts;
}
