import { isUtf8 } from "node:buffer";
import { asBuffer, characterBoundary, decode, UTF8 } from "../core/text.ts";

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

const NEWLINE = 0x0a;
const MAX_BYTES_PER_CHAR = 3;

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

/** The bytes of whole lines that are sure to hold the page. Nothing if a line may count as several, or the page is empty. */
function spanOfPage(
  utf8: Buffer,
  { offset = 0, limit = Infinity, maxChars = Infinity }: PageRequest,
): { from: number; to: number; totalLines: number } | undefined {
  let [from, to, lines] = [0, 0, 0];
  for (let start = 0; start < utf8.length; lines++) {
    const end = utf8.indexOf(NEWLINE, start) + 1 || utf8.length;
    if (end - start > maxChars) return undefined;
    if (lines <= offset) from = start;
    if (lines < offset + limit && start - from <= maxChars * MAX_BYTES_PER_CHAR) to = end;
    start = end;
  }
  return offset < lines ? { from, to, totalLines: lines } : undefined;
}

/** `pageOf` the decoded file. Of UTF-8, it decodes little more than the page. */
export function pageOfFile(bytes: Uint8Array, encoding: string, path: string, request: PageRequest): TextPage {
  const { offset = 0, limit = Infinity, maxChars = Infinity } = request;
  const mayBePart = limit < bytes.length || maxChars < bytes.length;
  const span = mayBePart && encoding === UTF8 && isUtf8(bytes) && spanOfPage(asBuffer(bytes), request);
  if (!span || span.to - span.from === bytes.length) return pageOf(decode(bytes, encoding, path), request);
  const { from, to, totalLines } = span;
  // With the line break before it, so that a U+FEFF that starts the page is not taken for a byte order mark.
  const lead = Math.min(from, 1);
  const page = pageOf(decode(bytes.subarray(from - lead, to), UTF8, path), { offset: lead, limit, maxChars });
  const lastLine = page.lastLine - lead + offset;
  return {
    ...page,
    totalLines,
    firstLine: offset + 1,
    lastLine,
    nextOffset: lastLine < totalLines ? lastLine : undefined,
  };
}
