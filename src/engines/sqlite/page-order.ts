// SQLite fills a table's pages in the order of its ids, and a rebuild keeps that order. With data of a third of a page,
// such as a compressed 4 KB file, a sixth of each page stays empty unless rows that fit together are neighbours.
import type { Row } from "../engine.ts";

const PAGE_ROOM_BYTES = 4088;
const CELL_BYTES = 10;

/** The same rows, in runs that each nearly fill a page. Each run starts with its largest, which opens the page. */
export function inPageOrder(rows: readonly Row[]): Row[] {
  const bytesOf = ({ data }: Row): number => (data?.length ?? 0) + CELL_BYTES;
  const left = rows.toSorted((a, b) => bytesOf(b) - bytesOf(a));
  const ordered: Row[] = [];
  while (left.length > 0) {
    let room = PAGE_ROOM_BYTES;
    for (let index = 0; index >= 0; index = left.findIndex((row) => bytesOf(row) <= room)) {
      const [row] = left.splice(index, 1) as [Row];
      ordered.push(row);
      room -= bytesOf(row);
    }
  }
  return ordered;
}
