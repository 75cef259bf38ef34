import type { Pacer } from "../../core/concurrency.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { parseItem, type StoredItem, withContent } from "../../ledger/rows/items.ts";
import type { PackedItem } from "../../ledger/rows/packed-items.ts";
import { valueOfContent } from "../../ledger/values.ts";

/** Something worked out from each item, such as one field. Columns of one name must give the same cells. */
export interface Column {
  name: string;
  /** Without it, `cell` may be given no value, and no content is read for the column. */
  needsValue?: boolean;
  cell(stored: StoredItem, value: unknown): unknown;
}

/** For each column that was asked for, one cell per item. */
export type Cells = readonly (readonly unknown[])[];

interface Filling {
  cells: unknown[];
  /** How many of the cells are `UNKNOWN`. */
  unknown: number;
  bytes: number;
}

const UNKNOWN = Symbol("unknown");
const MAX_COLUMNS = 16;
const OVERHEAD_BYTES = 250;

function sizeOf(cell: unknown): number {
  if (typeof cell === "string") return 24 + cell.length * (Buffer.byteLength(cell) === cell.length ? 1 : 2);
  if (cell instanceof Uint8Array) return 100 + cell.length;
  return typeof cell === "object" && cell !== null ? 64 + JSON.stringify(cell).length * 4 : 16;
}

function setCell(filling: Filling, index: number, cell: unknown): void {
  filling.cells[index] = cell;
  filling.unknown--;
  filling.bytes += sizeOf(cell);
}

/** Neighbouring items of one namespace, by column. Its items never change, and some may have expired. */
export class FieldBlock {
  readonly space: SpaceId;
  /** In stored order. */
  readonly keys: string[] = [];
  /** They stay packed, which takes half the memory and gives the garbage collector nothing to trace. */
  readonly #records: string[] = [];
  readonly #columns = new Map<string, Filling>();
  /** The records whose content was no longer kept when it was to be read, by key. */
  readonly #lost: Map<string, string>;
  #itemBytes = OVERHEAD_BYTES;

  /** The items that are the same in `before` keep their cells. */
  constructor(space: SpaceId, items: readonly PackedItem[], before?: FieldBlock) {
    this.space = space;
    this.#lost = new Map(before ? before.#lost : []);
    for (const { key, record } of items) {
      this.keys.push(key);
      this.#records.push(record);
      this.#itemBytes += space.length + sizeOf(key) + sizeOf(record);
    }
    if (before) this.#inherit(before);
  }

  get bytes(): number {
    let bytes = this.#itemBytes;
    for (const filling of this.#columns.values()) bytes += filling.bytes;
    return bytes;
  }

  itemAt(index: number): StoredItem {
    return { space: this.space, key: this.keys[index] as string, item: parseItem(this.#records[index] as string) };
  }

  /** Nothing unless every cell has been worked out. */
  knownCells(columns: readonly Column[]): Cells | undefined {
    const known: unknown[][] = [];
    for (const { name } of columns) {
      const filling = this.#columns.get(name);
      if (filling?.unknown !== 0) return undefined;
      known.push(filling.cells);
    }
    return known;
  }

  /** An erasure under way can leave an item for a moment after its content has gone. */
  withoutLost(items: readonly PackedItem[]): PackedItem[] {
    return items.filter(({ key, record }) => this.#lost.get(key) !== record);
  }

  /** Works out the cells that are missing, and keeps them. It gives nothing if the block's items must be read again first. */
  async cells(ledger: Ledger, columns: readonly Column[], pacer: Pacer): Promise<Cells | undefined> {
    const wanted = columns.map((column) => ({ column, filling: this.#fillingOf(column.name) }));
    const open = wanted.filter(({ filling }) => filling.unknown > 0);
    const indexes = [...this.keys.keys()].filter((index) =>
      open.some(({ filling }) => filling.cells[index] === UNKNOWN),
    );
    const items = indexes.map((index) => this.itemAt(index));
    let [next, isComplete] = [0, true];
    const fill = (stored: StoredItem, value?: unknown): void => {
      const index = indexes[next++] as number;
      for (const { column, filling } of open)
        if (filling.cells[index] === UNKNOWN) setCell(filling, index, column.cell(stored, value));
    };
    if (open.some(({ column }) => column.needsValue)) {
      for await (const batch of withContent(ledger, items)) {
        for (const loaded of batch) {
          if (loaded && !loaded.isNewer) {
            fill(loaded, valueOfContent(loaded.key, loaded.item, loaded.bytes));
            continue;
          }
          const index = indexes[next++] as number;
          this.#lost.set(this.keys[index] as string, this.#records[index] as string);
          isComplete = false;
        }
        if (pacer.due) await pacer.rest();
      }
    } else {
      for (const stored of items) fill(stored);
    }
    return isComplete ? wanted.map(({ filling }) => filling.cells) : undefined;
  }

  #fillingOf(name: string): Filling {
    const { length } = this.keys;
    const known = this.#columns.get(name);
    const filling = known ?? { cells: new Array(length).fill(UNKNOWN), unknown: length, bytes: OVERHEAD_BYTES };
    this.#columns.delete(name);
    this.#columns.set(name, filling);
    for (const oldest of this.#columns.keys()) if (this.#columns.size > MAX_COLUMNS) this.#columns.delete(oldest);
    return filling;
  }

  #inherit(before: FieldBlock): void {
    const indexesBefore = new Map(before.keys.map((key, index) => [key, index]));
    const pairs = this.keys.flatMap((key, index) => {
      const old = indexesBefore.get(key);
      return old !== undefined && before.#records[old] === this.#records[index] ? { index, old } : [];
    });
    for (const [name, { cells }] of before.#columns) {
      const filling = this.#fillingOf(name);
      for (const { index, old } of pairs) if (cells[old] !== UNKNOWN) setCell(filling, index, cells[old]);
    }
  }
}
