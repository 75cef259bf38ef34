import { chunksOf, Pacer } from "../core/concurrency.ts";
import { compareText } from "../core/order.ts";
import { ROOT } from "../core/path.ts";
import type { CacheSection, DerivedCache } from "./derived-cache.ts";
import type { SpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { headsBeneath, itemsBeneath, type SpaceHead, withContent } from "./namespaces.ts";
import type { Head, ItemRecord } from "./records.ts";
import { valueOfContent } from "./values.ts";

/** Something worked out from each item's value, such as one field. Columns of one name must give the same cells. */
export interface Column {
  name: string;
  cell(value: unknown, key: string): unknown;
}

interface Entry {
  readonly key: string;
  readonly item: ItemRecord;
}

/** Items of one namespace. Some may have expired. */
export interface Table {
  space: SpaceId;
  entries: readonly Entry[];
  /** For each column that was asked for, one cell per entry. */
  cells: (readonly unknown[])[];
}

interface Filled {
  column: Column;
  cells: unknown[];
  bytes: number;
}

interface Kept {
  head: Head;
  /** Weak, because the catalog cache owns the entries and counts their size. */
  entries: WeakRef<readonly Entry[]>;
  columns: Map<string, Filled>;
}

const LOADS_AT_ONCE = 16;
const MAX_COLUMNS = 16;
const TABLE_OVERHEAD_BYTES = 500;
const CATALOG_ENTRY_BYTES = 400;
const INLINE_BYTES = 512;

function sizeOfCell(cell: unknown): number {
  if (typeof cell === "string") return 24 + cell.length * 2;
  if (cell instanceof Uint8Array) return 100 + cell.length;
  return typeof cell === "object" && cell !== null ? 64 + JSON.stringify(cell).length * 4 : 16;
}

interface Difference {
  /** For each entry of now, its index before, or -1 if it is new. */
  positions: Int32Array;
  added: number[];
  /** Indexes before. */
  removed: number[];
}

/** Both are sorted by key, and an unchanged item has the same entry in both. */
function differenceOf(before: readonly Entry[], now: readonly Entry[]): Difference {
  const difference: Difference = { positions: new Int32Array(now.length).fill(-1), added: [], removed: [] };
  let old = 0;
  for (let index = 0; index < now.length; index++) {
    const entry = now[index] as Entry;
    while (old < before.length && before[old] !== entry && compareText((before[old] as Entry).key, entry.key) <= 0)
      difference.removed.push(old++);
    if (before[old] === entry) difference.positions[index] = old++;
    else difference.added.push(index);
  }
  while (old < before.length) difference.removed.push(old++);
  return difference;
}

function rearranged(cells: readonly unknown[], positions: Int32Array): unknown[] {
  const moved: unknown[] = new Array(positions.length);
  for (let index = 0; index < positions.length; index++) {
    const position = positions[index] as number;
    if (position >= 0) moved[index] = cells[position];
  }
  return moved;
}

function sizeOfCells(cells: readonly unknown[], indexes: readonly number[]): number {
  return indexes.reduce((sum, index) => sum + sizeOfCell(cells[index]), 0);
}

/**
 * Keeps the fields that searches filter and sort by beside each namespace's catalog, so that a search parses only the
 * values that changed. Every use compares the namespace's head, so other processes' writes always show.
 */
export class Tables {
  readonly #ledger: Ledger;
  readonly #kept: CacheSection<Kept>;
  readonly #maxCatalogBytes: number;

  constructor(ledger: Ledger, cache: DerivedCache, maxCatalogBytes: number) {
    this.#ledger = ledger;
    this.#maxCatalogBytes = maxCatalogBytes;
    this.#kept = cache.section("table", ({ columns }) =>
      [...columns.values()].reduce((sum, { bytes }) => sum + bytes, TABLE_OVERHEAD_BYTES),
    );
  }

  /** Visits every item beneath the prefix once, in no fixed order. A namespace too large to keep comes in parts. */
  async visit(prefix: readonly string[], columns: readonly Column[], visitor: (table: Table) => void): Promise<void> {
    const pacer = new Pacer();
    for await (const heads of headsBeneath(this.#ledger, prefix)) {
      const stale: SpaceHead[] = [];
      for (const spaceHead of heads) {
        const table = this.#current(spaceHead, columns);
        if (table) visitor(table);
        else stale.push(spaceHead);
        if (pacer.due) await pacer.rest();
      }
      for (const some of chunksOf(stale, LOADS_AT_ONCE)) {
        await Promise.all(
          some.map(async (spaceHead) =>
            this.#fits(spaceHead.head)
              ? visitor(await this.#refresh(spaceHead, columns))
              : this.#stream(spaceHead.space, columns, visitor),
          ),
        );
        if (pacer.due) await pacer.rest();
      }
    }
  }

  #fits({ items, bytes }: Head): boolean {
    return items * CATALOG_ENTRY_BYTES + Math.min(bytes, items * INLINE_BYTES) <= this.#maxCatalogBytes;
  }

  #current({ space, head }: SpaceHead, columns: readonly Column[]): Table | undefined {
    const kept = this.#kept.get(space);
    const entries = kept?.head.hash === head.hash ? kept.entries.deref() : undefined;
    if (!kept || !entries || !columns.every(({ name }) => kept.columns.has(name))) return undefined;
    const cells = columns.map(({ name }) => kept.columns.get(name)?.cells as unknown[]);
    return { space, entries, cells };
  }

  async #refresh({ space, head }: SpaceHead, columns: readonly Column[]): Promise<Table> {
    const kept = this.#kept.get(space);
    const before = kept?.entries.deref();
    const entries = await this.#ledger.catalogs.entries(space, ROOT, false);
    const { positions, added, removed } = differenceOf(before ?? [], entries);
    const known = before && kept ? [...kept.columns.values()].slice(-MAX_COLUMNS) : [];
    const carried = known.map(({ column, cells, bytes }) => ({
      column,
      cells: rearranged(cells, positions),
      bytes: bytes - sizeOfCells(cells, removed),
    }));
    const fresh = columns
      .filter(({ name }) => !known.some(({ column }) => column.name === name))
      .map((column) => ({ column, cells: new Array(entries.length), bytes: 0 }));
    await this.#fill(space, entries, added, carried);
    if (fresh.length > 0) await this.#fill(space, entries, [...entries.keys()], fresh);
    const all = new Map([...carried, ...fresh].map((filled) => [filled.column.name, filled]));
    this.#kept.set(space, { head, entries: new WeakRef(entries), columns: all });
    return { space, entries, cells: columns.map(({ name }) => (all.get(name) as Filled).cells) };
  }

  async #stream(space: SpaceId, columns: readonly Column[], visitor: (table: Table) => void): Promise<void> {
    for await (const entries of itemsBeneath(this.#ledger, space)) {
      const filled = columns.map((column): Filled => ({ column, cells: [], bytes: 0 }));
      await this.#fill(space, entries, [...entries.keys()], filled);
      visitor({ space, entries, cells: filled.map(({ cells }) => cells) });
    }
  }

  /** Works out the cells of the entries at `indexes`. */
  async #fill(space: SpaceId, entries: readonly Entry[], indexes: number[], columns: Filled[]): Promise<void> {
    if (columns.length === 0) return;
    const items = indexes.map((index) => {
      const { key, item } = entries[index] as Entry;
      return { space, key, item, index };
    });
    const pacer = new Pacer();
    for await (const batch of withContent(this.#ledger, items)) {
      for (const [{ key, item, index }, bytes] of batch) {
        const value = valueOfContent(key, item, bytes);
        for (const filled of columns) {
          filled.cells[index] = filled.column.cell(value, key);
          filled.bytes += sizeOfCell(filled.cells[index]);
        }
      }
      if (pacer.due) await pacer.rest();
    }
  }
}
