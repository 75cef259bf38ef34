import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { compareText } from "../../core/order.ts";
import type { Range, Row } from "../../engines/engine.ts";
import { changedKeys, isLevel, type Span } from "../../ledger/feed.ts";
import { justAfter, keys, prefixRange, spaceOfRow } from "../../ledger/format/keys.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { namespacesBeneath, readAhead, type StatedSpace } from "../../ledger/rows/items.ts";
import { statesOf } from "../../ledger/rows/spaces.ts";
import type { SpaceState } from "../../ledger/state.ts";
import { type Cells, type Column, Table } from "./field-block.ts";

interface Kept {
  span: Span;
  /** In the order of their rows. None is empty. */
  tables: Table[];
}

/** A namespace that has to be read, with what is known of it. */
interface Due extends StatedSpace {
  kept: Kept | undefined;
  /** No namespace with items lies between the one that is due before it and this one. */
  follows: boolean;
}

interface Visit {
  columns: readonly Column[];
  visitor(table: Table, cells: Cells): void;
  pacer: Pacer;
}

/** A change to one item has this many read again, at most. */
const TABLE_ITEMS = 256;
/** Small namespaces are read together, until they reach one of these. */
const GROUP = { namespaces: 64, items: 1000, bytes: 8 * 1024 * 1024 };

const rangeOf = (space: SpaceId): Range => prefixRange(keys.items(space));

function* groupsOf(small: readonly Due[]): Generator<Due[]> {
  let [group, items, bytes] = [[] as Due[], 0, 0];
  for (const due of small) {
    items += due.state.items;
    bytes += due.state.bytes;
    if (group.push(due) < GROUP.namespaces && items < GROUP.items && bytes < GROUP.bytes) continue;
    yield group;
    [group, items, bytes] = [[], 0, 0];
  }
  if (group.length > 0) yield group;
}

/**
 * Keeps each namespace's items with the fields that searches filter and sort by, so that a search parses only the
 * values that changed. Every use compares the namespace's head, so other processes' writes always show.
 */
export class FieldIndex {
  readonly #ledger: Ledger;
  readonly #kept: CacheSection<Kept>;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#kept = ledger.cache.section("derived", "fields", ({ tables }: Kept) =>
      tables.reduce((sum, { bytes }) => sum + bytes, 0),
    );
  }

  /** Visits every item beneath the prefix once, in no fixed order. */
  async visit(prefix: readonly string[], columns: readonly Column[], visitor: Visit["visitor"]): Promise<void> {
    const pacer = new Pacer();
    const visit = { columns, visitor, pacer };
    for await (const spaces of namespacesBeneath(this.#ledger, prefix)) {
      const small: Due[] = [];
      for (const [index, { space, state }] of spaces.entries()) {
        const kept = this.#kept.get(space);
        const table = kept && isLevel(kept.span, state) && kept.tables.length === 1 ? kept.tables[0] : undefined;
        const cells = table?.knownCells(columns);
        if (table && cells) visitor(table, cells);
        else if (state.items > TABLE_ITEMS) await this.#visitLarge({ space, state }, kept, visit);
        else small.push({ space, state, kept, follows: small.at(-1)?.space === spaces[index - 1]?.space });
        if (pacer.due) await pacer.rest();
      }
      for await (const loaded of readAhead(this.#loadSmall(small))) {
        const tables = await Promise.all(loaded.map(({ table }) => this.#visitTable(table, visit)));
        const states = await statesOf(
          this.#ledger,
          tables.map(({ space }) => space),
        );
        for (const [index, table] of tables.entries()) {
          const span = { from: loaded[index]?.state as SpaceState, to: states.get(table.space) };
          this.#kept.set(table.space, { span, tables: table.keys.length > 0 ? [table] : [] });
        }
        if (pacer.due) await pacer.rest();
      }
    }
  }

  /** One table for each namespace, and one scan for each unbroken run of them. */
  async *#loadSmall(small: readonly Due[]): AsyncGenerator<{ state: SpaceState; table: Table }[]> {
    for (const group of groupsOf(small)) {
      const runs: Due[][] = [];
      for (const due of group) if (!due.follows || !runs.at(-1)?.push(due)) runs.push([due]);
      const bySpace = new Map<SpaceId, Row[]>(group.map(({ space }) => [space, []]));
      const scans = runs.map(async (run) => {
        const [first, last] = [run[0], run.at(-1)] as [Due, Due];
        for (const row of await this.#ledger.rows({ from: rangeOf(first.space).from, to: rangeOf(last.space).to }))
          bySpace.get(spaceOfRow(row.key))?.push(row);
      });
      await Promise.all(scans);
      yield group.map(({ space, state, kept }) => ({
        state,
        table: new Table(space, bySpace.get(space) as Row[], kept?.tables[0]),
      }));
    }
  }

  /** Gives the table that was visited. It is a newer one if some of the values to be read were no longer kept. */
  async #visitTable(first: Table, { columns, visitor, pacer }: Visit): Promise<Table> {
    const { space } = first;
    for (let table = first; ;) {
      const cells = table.knownCells(columns) ?? (await table.cells(this.#ledger, columns, pacer));
      if (cells) {
        visitor(table, cells);
        return table;
      }
      const [from, last] = [table.keys[0], table.keys.at(-1)].map((key) => keys.item(space, key as string));
      const rows = await this.#ledger.rows({ from: from as string, to: justAfter(last as string) });
      table = new Table(space, table.withoutLost(rows), table);
    }
  }

  /** A namespace that outgrows the cache is let go of as it is read. */
  async #visitLarge({ space, state }: StatedSpace, kept: Kept | undefined, visit: Visit): Promise<void> {
    const tables: Table[] = [];
    let bytes = 0;
    for await (const listed of this.#tablesOf({ space, state }, kept)) {
      const table = await this.#visitTable(listed, visit);
      bytes += table.bytes;
      if (bytes > this.#kept.maxBytes) tables.length = 0;
      else if (table.keys.length > 0) tables.push(table);
      if (visit.pacer.due) await visit.pacer.rest();
    }
    const readNoRow = kept?.tables.length === tables.length && tables.every((table, at) => table === kept.tables[at]);
    const to = readNoRow && tables.length > 0 ? state : await this.#ledger.state(space);
    this.#kept.set(space, { span: { from: state, to }, tables });
  }

  /** Reads again only the tables that a change has fallen into. */
  async *#tablesOf({ space, state }: StatedSpace, kept: Kept | undefined): AsyncGenerator<Table> {
    const whole = rangeOf(space);
    const changed = kept?.tables[0] && (await changedKeys(this.#ledger, space, kept.span, state));
    if (!changed) return yield* this.#read(space, whole);
    const startOf = (table: Table): string => keys.item(space, table.keys[0] as string);
    const pending = Array.from(changed, (key) => keys.item(space, key)).sort((a, b) => compareText(b, a));
    for (const [index, table] of kept.tables.entries()) {
      const next = kept.tables[index + 1];
      const to = next && pending.length > 0 ? startOf(next) : whole.to;
      const waiting = pending.length;
      while (pending.length > 0 && compareText(pending.at(-1) as string, to) < 0) pending.pop();
      if (pending.length === waiting) yield table;
      else yield* this.#read(space, { from: index === 0 ? whole.from : startOf(table), to }, table);
    }
  }

  async *#read(space: SpaceId, range: Range, before?: Table): AsyncGenerator<Table> {
    for await (const rows of readAhead(this.#ledger.pages(range))) {
      // Equal parts, so that a full table that gains an item becomes two that have room.
      const size = Math.ceil(rows.length / Math.ceil(rows.length / TABLE_ITEMS));
      for (const part of chunksOf(rows, size)) yield new Table(space, part, before);
    }
  }
}
