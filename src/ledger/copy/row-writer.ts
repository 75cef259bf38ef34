import type { Range, ReadOptions, Row } from "../../engines/engine.ts";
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
  readonly #held = new Map<string, Row | null>();
  #batch = new Map<string, Row | null>();
  #bytes = 0;

  constructor(commit: (batch: Batch, last: boolean) => Promise<void>) {
    this.#commit = commit;
  }

  /** Wait for the result, if there is one. */
  add(row: Row): Promise<void> | undefined {
    this.#held.delete(row.key);
    return this.#queue(row.key, row);
  }

  /** Nothing removes the row. The last word on a key counts. */
  replace(key: string, row: Row | undefined): void {
    this.#held.set(key, row ?? null);
  }

  /** Newest first, so that a row goes before the rows that it depends on. */
  async finish(): Promise<void> {
    const held = [...this.#held].reverse();
    for (const [key, row] of held) if (row) await this.#queue(key, row);
    for (const [key, row] of held) if (!row) await this.#queue(key, row);
    await this.#send(true);
  }

  #queue(key: string, row: Row | null): Promise<void> | undefined {
    this.#batch.set(key, row);
    this.#bytes += key.length + (row?.value.length ?? 0) + (row?.data?.length ?? 0);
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
