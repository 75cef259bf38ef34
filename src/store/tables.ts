import { chunksOf, Pacer } from "../core/concurrency.ts";
import { compareText } from "../core/order.ts";
import { ROOT } from "../core/path.ts";
import type { CacheSection, DerivedCache } from "./derived-cache.ts";
import type { SpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { headsBeneath, itemsBeneath, type SpaceHead, type StoredItem, withContent } from "./namespaces.ts";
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

interface Kept {
  head: Head;
  /** Weak, because the catalog cache owns the entries and counts their size. */
  entries: WeakRef<readonly Entry[]>;
  columns: Map<string, { cells: unknown[]; bytes: number }>;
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

/** For each entry of `now`, its index in `before`, or -1 if it is new. Both are sorted by key. */
function positionsIn(before: readonly Entry[], now: readonly Entry[]): Int32Array {
  const positions = new Int32Array(now.length);
  for (let index = 0, old = 0; index < now.length; index++) {
    const entry = now[index] as Entry;
    while (old < before.length && before[old] !== entry && compareText((before[old] as Entry).key, entry.key) <= 0)
      old++;
    positions[index] = before[old] === entry ? old++ : -1;
  }
  return positions;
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
    const before = kept?.entries.deref() ?? [];
    const entries = await this.#ledger.catalogs.entries(space, ROOT, false);
    const positions = positionsIn(before, entries);
    const known = columns.map(({ name }) => kept?.columns.get(name)?.cells);
    const cells = known.map((old) => entries.map((_, index) => old?.[positions[index] as number]));
    const missing: (StoredItem & { index: number })[] = [];
    const allKnown = known.every(Boolean);
    for (let index = 0; index < entries.length && columns.length > 0; index++) {
      const { key, item } = entries[index] as Entry;
      if (!allKnown || positions[index] === -1) missing.push({ space, key, item, index });
    }
    await this.#fill(missing, columns, cells);

    const keptColumns = new Map(before === entries ? [...(kept?.columns ?? [])].slice(-MAX_COLUMNS) : []);
    for (const [index, { name }] of columns.entries()) {
      const column = cells[index] as unknown[];
      keptColumns.set(name, { cells: column, bytes: column.reduce<number>((sum, cell) => sum + sizeOfCell(cell), 0) });
    }
    this.#kept.set(space, { head, entries: new WeakRef(entries), columns: keptColumns });
    return { space, entries, cells };
  }

  async #stream(space: SpaceId, columns: readonly Column[], visitor: (table: Table) => void): Promise<void> {
    for await (const entries of itemsBeneath(this.#ledger, space)) {
      const cells = columns.map((): unknown[] => []);
      const wanted = columns.length > 0 ? entries.map((entry, index) => ({ ...entry, index })) : [];
      await this.#fill(wanted, columns, cells);
      visitor({ space, entries, cells });
    }
  }

  async #fill(
    items: readonly (StoredItem & { index: number })[],
    columns: readonly Column[],
    cells: unknown[][],
  ): Promise<void> {
    const pacer = new Pacer();
    for await (const batch of withContent(this.#ledger, items)) {
      for (const [{ key, item, index }, bytes] of batch) {
        const value = valueOfContent(key, item, bytes);
        for (const [position, column] of columns.entries())
          (cells[position] as unknown[])[index] = column.cell(value, key);
      }
      if (pacer.due) await pacer.rest();
    }
  }
}
