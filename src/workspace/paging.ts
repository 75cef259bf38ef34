import { characterBoundary } from "../core/text.ts";

export interface PageRequest {
  offset?: number | undefined;
  limit?: number | undefined;
  /** Ends a page early. A longer line counts as several, and each of its parts gets a page to itself. */
  maxChars?: number | undefined;
}

export interface TextPage {
  /** Exactly as in the file, line endings included. */
  text: string;
  totalLines: number;
  /** Absent at the end. */
  nextOffset: number | undefined;
  /** The number in the file, from 1, of the line that the page starts in. */
  firstLine: number;
  lastLine: number;
  /** Set if the page is one part of a long line. */
  part: { number: number; of: number } | undefined;
}

/** A final newline adds no line. Past the end, the page is empty. */
export function pageOf(text: string, { offset = 0, limit = Infinity, maxChars = Infinity }: PageRequest): TextPage {
  let [from, to] = [text.length, text.length];
  let part: TextPage["part"];
  let firstLine = 0;
  let taken = 0;
  let open = true;
  let [rows, lines] = [0, 0];
  for (let start = 0; start < text.length; ) {
    const end = text.indexOf("\n", start) + 1 || text.length;
    const parts = end - start > maxChars ? Math.ceil((end - start) / maxChars) : 1;
    lines++;
    if (open && rows + parts > offset) {
      if (taken === 0) [from, firstLine] = [start, lines];
      if (taken === 0 && parts > 1) {
        const edge = (index: number): number => Math.min(characterBoundary(text, start + index * maxChars), end);
        part = { number: offset - rows + 1, of: parts };
        [from, to, taken, open] = [edge(part.number - 1), edge(part.number), 1, false];
      } else if (end - from > maxChars) {
        open = false;
      } else {
        to = end;
        open = ++taken < limit;
      }
    }
    rows += parts;
    start = end;
  }
  const nextOffset = offset + taken < rows ? offset + taken : undefined;
  return {
    text: text.slice(from, to),
    totalLines: lines,
    nextOffset,
    firstLine,
    lastLine: firstLine + taken - 1,
    part,
  };
}
