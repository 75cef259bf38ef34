import { type Range, type ReadOptions, type Row, sizeOf } from "../../engines/engine.ts";
import { justAfter } from "../format/keys.ts";
import type { Ledger } from "../ledger.ts";

/** Small enough for any server's packet and transaction limits, and for SQLite not to hold the event loop for long. */
export const ROWS_PER_COMMIT = 2000;
export const BYTES_PER_COMMIT = 1024 * 1024;

export interface Batch {
  puts: Row[];
  deletes: string[];
}

/**
 * Writes rows in small commits. What adds to the target goes out as it comes. What replaces or removes a row waits
 * for `finish`, so that an interruption leaves what the target had readable.
 */
export class RowWriter {
  readonly #commit: (batch: Batch, last: boolean) => Promise<void>;
  /** By key, what is to be written together: a row or its removal, and the changes to its pointers. */
  readonly #held = new Map<string, { removes: boolean; batch: Batch }>();
  #batch = new Map<string, Row | null>();
  #bytes = 0;

  constructor(commit: (batch: Batch, last: boolean) => Promise<void>) {
    this.#commit = commit;
  }

  /** Wait for the result, if there is one. The row's pointers go in the same commit. */
  add(row: Row, pointers: Row[] = []): Promise<void> | undefined {
    this.#held.delete(row.key);
    return this.writeTogether({ puts: [row, ...pointers], deletes: [] });
  }

  /** Nothing removes the row. The last word on a key counts. */
  replace(key: string, row: Row | undefined, { puts = [], deletes = [] }: Partial<Batch> = {}): void {
    const batch = row ? { puts: [row, ...puts], deletes } : { puts, deletes: [key, ...deletes] };
    this.#held.set(key, { removes: !row, batch });
  }

  /** The rows that wait to be removed together with the change of this one. */
  deletesWith(key: string): string[] {
    return this.#held.get(key)?.batch.deletes ?? [];
  }

  /** Newest first, so that a row goes before the rows that it depends on. */
  async finish(): Promise<void> {
    const held = [...this.#held.values()].reverse();
    for (const { removes, batch } of held) if (!removes) await this.writeTogether(batch);
    for (const { removes, batch } of held) if (removes) await this.writeTogether(batch);
    await this.#send(true);
  }

  /** In one commit, without waiting for `finish`. A row that is both put and deleted is put. */
  writeTogether({ puts, deletes }: Batch): Promise<void> | undefined {
    for (const key of deletes) {
      this.#batch.set(key, null);
      this.#bytes += key.length;
    }
    for (const row of puts) {
      this.#batch.set(row.key, row);
      this.#bytes += sizeOf(row);
    }
    return this.#batch.size >= ROWS_PER_COMMIT || this.#bytes >= BYTES_PER_COMMIT ? this.#send(false) : undefined;
  }

  #send(last: boolean): Promise<void> {
    const batch: Batch = { puts: [], deletes: [] };
    for (const [key, row] of this.#batch) {
      if (row) batch.puts.push(row);
      else batch.deletes.push(key);
    }
    [this.#batch, this.#bytes] = [new Map(), 0];
    return this.#commit(batch, last);
  }
}

/** One key, as the source and the target have it. */
export interface Pair {
  key: string;
  source: Row | undefined;
  target: Row | undefined;
}

/** Every key that either store has in the range, a page at a time. A store that is left out counts as empty. */
export async function* pairsIn(
  source: Ledger | undefined,
  target: Ledger | undefined,
  range: Range,
  options?: ReadOptions,
): AsyncGenerator<Pair[]> {
  let { from } = range;
  for await (const rows of source?.pages(range, options) ?? []) {
    const last = rows.at(-1) as Row;
    const to = justAfter(last.key);
    const known = new Map((await target?.rows({ from, to }))?.map((row) => [row.key, row]));
    const pairs: Pair[] = rows.map((row) => ({ key: row.key, source: row, target: known.get(row.key) }));
    for (const row of rows) known.delete(row.key);
    for (const row of known.values()) pairs.push({ key: row.key, source: undefined, target: row });
    yield pairs;
    from = to;
  }
  for await (const rows of target?.pages({ from, to: range.to }) ?? []) {
    yield rows.map((row) => ({ key: row.key, source: undefined, target: row }));
  }
}
