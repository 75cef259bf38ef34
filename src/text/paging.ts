import { isUtf8 } from "node:buffer";
import { countLines, countNewlines, NEWLINE, passLines, skipLines, startOfNextLine } from "../core/lines.ts";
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

/** Whole lines of a UTF-8 file, from a page's first line on. No line of the file is longer than the page's `maxChars`. */
export interface Excerpt {
  /** They start with the line break before the page, if there is one, so that a U+FEFF is not taken for a byte order mark. */
  bytes: Uint8Array;
  /** Of the whole file. */
  totalLines: number;
}

const RUN_CHARS = 16 * 1024;
const MAX_BYTES_PER_CHAR = 3;

/** A final newline adds no line. Past the end, the page is empty. */
export function pageOf(text: string, { offset = 0, limit = Infinity, maxChars = Infinity }: PageRequest): TextPage {
  let [from, to] = [text.length, text.length];
  let part: TextPage["part"];
  let firstLine = 0;
  let taken = 0;
  let open = true;
  let [rows, lines] = [0, 0];
  for (let start = 0, runEnd = 0; start < text.length;) {
    // A run of short lines that no edge of the page falls in is counted at once.
    if (start >= runEnd && text.length - start > RUN_CHARS) {
      const window = text.slice(start, start + Math.min(RUN_CHARS, maxChars));
      const run = window.slice(0, window.lastIndexOf("\n") + 1);
      const count = countNewlines(Buffer.from(run));
      runEnd = start + run.length;
      const isInside = open && taken > 0 && taken + count < limit && runEnd - from <= maxChars;
      if (count > 0 && (isInside || !open || rows + count <= offset)) {
        if (isInside) [to, taken] = [runEnd, taken + count];
        [rows, lines, start] = [rows + count, lines + count, runEnd];
        continue;
      }
    }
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
  for (let start = 0; utf8.length - start > maxChars;) {
    const next = utf8.lastIndexOf(NEWLINE, start + maxChars - 1) + 1;
    if (next <= start) return undefined;
    start = next;
  }
  const from = skipLines(utf8, 0, offset);
  if (from === utf8.length) return undefined;
  const most = from + maxChars * MAX_BYTES_PER_CHAR;
  const enough = most < utf8.length ? startOfNextLine(utf8, most) : utf8.length;
  const { count, end } = passLines(utf8, from, enough, limit);
  const endsWithinLine = utf8[end - 1] !== NEWLINE;
  return { from, to: end, totalLines: offset + count + Number(endsWithinLine) + countLines(utf8, end) };
}

function pageOfExcerpt({ bytes, totalLines }: Excerpt, path: string, request: PageRequest): TextPage {
  const { offset = 0, limit, maxChars } = request;
  if (offset >= totalLines) return { ...pageOf("", request), totalLines };
  const lead = Math.min(offset, 1);
  const page = pageOf(decode(bytes, UTF8, path), { offset: lead, limit, maxChars });
  const lastLine = page.lastLine - lead + offset;
  return {
    ...page,
    totalLines,
    firstLine: offset + 1,
    lastLine,
    nextOffset: lastLine < totalLines ? lastLine : undefined,
  };
}

/**
 * Gives the same page as `pageOf` would for the decoded file. If that is UTF-8, it decodes little more than the page.
 * An excerpt must have been cut for this very request.
 */
export function pageOfFile(
  bytes: Uint8Array | Excerpt,
  encoding: string,
  path: string,
  request: PageRequest,
): TextPage {
  if ("totalLines" in bytes) return pageOfExcerpt(bytes, path, request);
  const { limit = Infinity, maxChars = Infinity } = request;
  const mayBePart = limit < bytes.length || maxChars < bytes.length;
  const span = mayBePart && encoding === UTF8 && isUtf8(bytes) && spanOfPage(asBuffer(bytes), request);
  if (!span || span.to - span.from === bytes.length) return pageOf(decode(bytes, encoding, path), request);
  const { from, to, totalLines } = span;
  return pageOfExcerpt({ bytes: bytes.subarray(Math.max(from - 1, 0), to), totalLines }, path, request);
}
