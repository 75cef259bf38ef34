import { Pacer } from "../core/concurrency.ts";
import { type Engine, type Range, type ReadOptions, type Row, sizeOf } from "../engines/engine.ts";
import { justAfter, prefixRange } from "./format/keys.ts";

export interface PageOptions extends ReadOptions {
  reverse?: boolean;
  /** The size of the first page. Later ones grow to the usual size. */
  firstPage?: number;
}

const PAGE_ROWS = 1000;
const PAGE_BYTES = 1024 * 1024;

/** Pages grow, but only as far as rows like these can be read without holding the event loop. */
function nextPageSize(rows: readonly Row[]): number {
  const bytes = rows.reduce((sum, row) => sum + sizeOf(row), 0);
  return Math.min(rows.length * 4, PAGE_ROWS, Math.ceil((rows.length * PAGE_BYTES) / bytes));
}

/** The rows under a prefix or in a range. It is not a snapshot, but a row that exists throughout comes exactly once. */
export async function* scanPages(
  engine: Pick<Engine, "scan">,
  within: string | Range,
  { reverse, withData, firstPage = PAGE_ROWS }: PageOptions = {},
): AsyncGenerator<Row[]> {
  let { from, to } = typeof within === "string" ? prefixRange(within) : within;
  const pacer = new Pacer();
  for (let limit = firstPage; ;) {
    const rows = await engine.scan({ from, to, limit, reverse, withData });
    const last = rows.at(-1)?.key;
    const more = rows.length === limit;
    if (more) limit = nextPageSize(rows);
    if (last === undefined) return;
    yield rows;
    if (!more) return;
    if (reverse) to = last;
    else from = justAfter(last);
    if (pacer.due) await pacer.rest();
  }
}
