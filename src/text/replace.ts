// An edit works on UTF-8 bytes and keeps nothing for each occurrence, so that a large one needs no room on the heap.
import { ByteSearch } from "../core/byte-search.ts";
import { Pacer } from "../core/concurrency.ts";
import { CairnError } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { CARRIAGE_RETURN, countLines, countNewlines, NEWLINE, skipLines } from "../core/lines.ts";
import { asBuffer, encode, UTF8 } from "../core/text.ts";
import { rewriteAsUtf8 } from "./rewrite.ts";

export interface Replacement {
  oldText: string;
  newText: string;
  replaceAll: boolean;
}

export interface Insertion {
  afterLine: number;
  lines: string;
}

export interface Replaced {
  bytes: Uint8Array;
  occurrences: number;
}

/** Returning `false` ends the visits. */
type Visit = (start: number, end: number) => unknown;
/** Visits the occurrences in order, and gives the number that it visited. */
type Occurrences = (visit: Visit) => Promise<number>;

const LINES_SHOWN = 5;
/** An edit that is ambiguous counts no further. */
const MAX_COUNTED = 1000;
/** Up to this length, a loop copies faster than a call into Node. */
const SHORT_COPY_BYTES = 48;

const isCrlfAt = (bytes: Buffer, at: number): boolean => bytes[at] === CARRIAGE_RETURN && bytes[at + 1] === NEWLINE;

function toLf(bytes: Buffer): Buffer {
  if (!bytes.includes(CARRIAGE_RETURN)) return bytes;
  const result = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) if (!isCrlfAt(bytes, at)) result[length++] = bytes[at] as number;
  return result.subarray(0, length);
}

function toCrlf(withLf: Buffer): Buffer {
  const result = Buffer.allocUnsafe(withLf.length + countNewlines(withLf));
  for (let at = 0, length = 0; at < withLf.length; at++) {
    if (withLf[at] === NEWLINE) result[length++] = CARRIAGE_RETURN;
    result[length++] = withLf[at] as number;
  }
  return result;
}

function exactOccurrences(text: Buffer, needle: Buffer, pacer: Pacer): Occurrences {
  if (needle.length > text.length) return async () => 0;
  const search = new ByteSearch(needle);
  return async (visit) => {
    let count = 0;
    for (let from = 0; from < text.length;) {
      const to = from + search.windowBytes;
      for (let at = search.find(text, from, to); at >= 0; at = search.find(text, from, to)) {
        from = at + needle.length;
        count++;
        if (visit(at, from) === false) return count;
      }
      from = Math.max(from, to);
      if (pacer.due) await pacer.rest();
    }
    return count;
  };
}

/** The occurrences of the needle, as if every CRLF in it and in the text were LF. */
function occurrencesIgnoringLineEndings(text: Buffer, needle: Buffer, pacer: Pacer): Occurrences {
  const inLfText = exactOccurrences(toLf(text), toLf(needle), pacer);
  return (visit) => {
    let [inText, inLf] = [0, 0];
    const original = (position: number): number => {
      for (; inLf < position; inLf++) inText += isCrlfAt(text, inText) ? 2 : 1;
      return inText;
    };
    return inLfText((start, end) => visit(original(start), original(end)));
  };
}

/**
 * Gives a test of whether a position's line ends in CRLF, or the line before if it has no ending. Ask in rising order.
 */
function crlfTest(text: Buffer): (position: number) => boolean {
  const last = text.lastIndexOf(NEWLINE);
  let next = -1;
  return (position) => {
    if (next < position && next < last) next = position > last ? last : text.indexOf(NEWLINE, position);
    return text[next - 1] === CARRIAGE_RETURN;
  };
}

function ambiguous(text: Buffer, starts: readonly number[], count: number, path: string): CairnError {
  let line = 1;
  const lines = starts.map((start, index) => {
    line += countNewlines(text, starts[index - 1], start);
    return line;
  });
  const times = count > MAX_COUNTED ? `over ${MAX_COUNTED}` : count;
  const hint = `It occurs ${times} times, on lines ${lines.join(", ")}${count > lines.length ? " and more" : ""}. Include more of the text around it, or replace all.`;
  return new CairnError("ambiguous_match", { path, hint });
}

function copyInto(target: Buffer, at: number, source: Buffer, from: number, to: number): number {
  if (to - from > SHORT_COPY_BYTES) return at + source.copy(target, at, from, to);
  for (let index = from; index < to; index++) target[at + index - from] = source[index] as number;
  return at + to - from;
}

/**
 * Gives the bytes to insert at each position, asked in rising order. With `adapts`, their lines end as the line there
 * does.
 */
function insertionsOf(text: Buffer, added: Buffer, adapts: boolean): () => (position: number) => Buffer {
  if (!adapts || !added.includes(NEWLINE)) return () => () => added;
  const withLf = toLf(added);
  const withCrlf = toCrlf(withLf);
  return () => {
    const usesCrlf = crlfTest(text);
    return (position) => (usesCrlf(position) ? withCrlf : withLf);
  };
}

/** The first `kept` bytes of the file are not text, and stay. */
async function replaceInUtf8(file: Buffer, kept: number, replacement: Replacement, path: string): Promise<Replaced> {
  const { oldText, newText, replaceAll } = replacement;
  const text = kept > 0 ? file.subarray(kept) : file;
  const [needle, added] = [asBuffer(encode(oldText, UTF8, path)), asBuffer(encode(newText, UTF8, path))];
  if (needle.length === 0) {
    if (text.length === 0) return { bytes: Buffer.concat([file, added]), occurrences: 1 };
    const hint = "The text to replace is empty. Give text that is in the file.";
    throw new CairnError("invalid_argument", { path, hint });
  }
  const pacer = new Pacer();
  const exact = exactOccurrences(text, needle, pacer);
  const spellsCr = needle.includes(CARRIAGE_RETURN);
  const verbatim = spellsCr ? (await exact(() => false)) > 0 : !text.includes("\r\n");
  const each = verbatim ? exact : occurrencesIgnoringLineEndings(text, needle, pacer);
  const insertions = insertionsOf(text, added, !verbatim);

  const first: [start: number, end: number][] = [];
  let [size, seen, insertionAt] = [file.length, 0, insertions()];
  const occurrences = await each((start, end) => {
    if (seen++ < LINES_SHOWN) first.push([start, end]);
    size += insertionAt(start).length - (end - start);
    return replaceAll || seen <= MAX_COUNTED;
  });
  if (occurrences === 0) {
    const hint = "Read the file again and copy the text exactly, without line numbers.";
    throw new CairnError("no_match", { path, hint });
  }
  if (occurrences > 1 && !replaceAll) {
    const starts = first.map(([start]) => start);
    throw ambiguous(text, starts, occurrences, path);
  }
  checkLimit("fileBytes", size, path);

  const bytes = Buffer.allocUnsafe(size);
  let [length, copied] = [copyInto(bytes, 0, file, 0, kept), 0];
  insertionAt = insertions();
  const replace = (start: number, end: number): void => {
    const insertion = insertionAt(start);
    length = copyInto(bytes, copyInto(bytes, length, text, copied, start), insertion, 0, insertion.length);
    copied = end;
  };
  if (occurrences === first.length) for (const [start, end] of first) replace(start, end);
  else await each(replace);
  copyInto(bytes, length, text, copied, text.length);
  return { bytes, occurrences };
}

/**
 * Replaces literally. Models write LF whatever the file has, so LF matches CRLF and new lines take the file's ending.
 * Text that spells out its own CR and matches exactly is taken at its word.
 */
export function replaceIn(
  file: Uint8Array,
  encoding: string,
  replacement: Replacement,
  path: string,
): Promise<Replaced> {
  return rewriteAsUtf8(file, encoding, path, (utf8, kept) => replaceInUtf8(utf8, kept, replacement, path));
}

/** The new lines take the ending of the line before them, and a file without a final newline stays so. */
export function insertIn(
  file: Uint8Array,
  encoding: string,
  { afterLine, lines }: Insertion,
  path: string,
): Promise<Replaced> {
  return rewriteAsUtf8(file, encoding, path, async (utf8, kept) => {
    const text = utf8.subarray(kept);
    const totalLines = countLines(text);
    if (afterLine > totalLines)
      throw new CairnError("invalid_argument", { path, hint: `insert_line must be from 0 to ${totalLines}.` });
    const at = skipLines(text, 0, afterLine);
    const usesCrlf = crlfTest(text)(Math.max(at - 1, 0));
    const unended = lines.slice(0, lines.length - (/\r?\n$/.exec(lines.slice(-2))?.[0].length ?? 0));
    const withLf = toLf(asBuffer(encode(unended, UTF8, path)));
    const [added, ending] = [usesCrlf ? toCrlf(withLf) : withLf, Buffer.from(usesCrlf ? "\r\n" : "\n")];
    const middle = at === 0 || text[at - 1] === NEWLINE ? [added, ending] : [ending, added];
    return { bytes: Buffer.concat([utf8.subarray(0, kept + at), ...middle, text.subarray(at)]), occurrences: 1 };
  });
}
