// Compares two texts in bounded time and memory. What they share is skipped as bytes, and only the rest becomes lines.
import { ByteSearch } from "../core/byte-search.ts";
import { lazyModule } from "../core/lazy.ts";
import { countLines, countNewlines, skipLines, startOfLine, startOfNextLine } from "../core/lines.ts";

/** Whole lines of both texts, with the number of lines before them in each. */
interface Parts {
  a: Buffer;
  b: Buffer;
  beforeA: number;
  beforeB: number;
}

const jsdiff = lazyModule<typeof import("diff")>("diff");

const TIMEOUT_MS = 200;
const BLOCK_BYTES = 4096;
/** Well over a hunk's context, because a change among repeated lines can be placed further along. */
const MARGIN_LINES = 50;
/** Parts of more bytes than this are cut in two where they agree, so that changes far apart stay cheap. */
const CUT_ABOVE_BYTES = 256 * 1024;
const MAX_CUTS = 64;
/** How far the lines at a cut may have moved, beyond what the lengths explain. */
const DRIFT_BYTES = 256 * 1024;
/** What one diff may turn into lines, of both texts together. */
const [MAX_LINES, MAX_BYTES] = [500_000, 32 * 1024 * 1024];

/** Leaves out most of the lines that both start and end with. */
function trimmed({ a, b, beforeA, beforeB }: Parts): Parts {
  const sameBlock = (inA: number, inB: number): boolean =>
    a.compare(b, inB, inB + BLOCK_BYTES, inA, inA + BLOCK_BYTES) === 0;
  const growth = b.length - a.length;
  let [start, end] = [0, a.length];
  const hasRoom = (): boolean => start + BLOCK_BYTES <= Math.min(end, end + growth);
  while (hasRoom() && sameBlock(start, start)) start += BLOCK_BYTES;
  while (hasRoom() && sameBlock(end - BLOCK_BYTES, end + growth - BLOCK_BYTES)) end -= BLOCK_BYTES;
  for (let line = 0; line < MARGIN_LINES && start > 0; line++) start = startOfLine(a, start - 1);
  end = skipLines(a, end, MARGIN_LINES);
  const skipped = countNewlines(a, 0, start);
  const [partOfA, partOfB] = [a.subarray(start, end), b.subarray(start, end + growth)];
  return { a: partOfA, b: partOfB, beforeA: beforeA + skipped, beforeB: beforeB + skipped };
}

/**
 * Cuts both texts in two, within a run of lines from the middle of `a` that `b` has too. Nothing if `b` has none near
 * there.
 */
function halves({ a, b, beforeA, beforeB }: Parts): [Parts, Parts] | undefined {
  const start = startOfNextLine(a, a.length >> 1);
  const cutA = skipLines(a, start, MARGIN_LINES);
  const end = skipLines(a, cutA, MARGIN_LINES);
  if (end === a.length || end - start > CUT_ABOVE_BYTES) return undefined;
  const search = new ByteSearch(a.subarray(start, end));
  const near = (at: number): number => search.find(b, Math.max(at - DRIFT_BYTES, 0), at + DRIFT_BYTES);
  const expected = [start, start + b.length - a.length].filter((at) => at >= 0);
  const found =
    expected.find((at) => search.find(b, at, at + 1) >= 0) ?? expected.map(near).find((at) => at >= 0) ?? -1;
  if (found < 0) return undefined;
  const cutB = found + cutA - start;
  const [linesOfA, linesOfB] = [countNewlines(a, 0, cutA), countNewlines(b, 0, cutB)];
  return [
    { a: a.subarray(0, cutA), b: b.subarray(0, cutB), beforeA, beforeB },
    { a: a.subarray(cutA), b: b.subarray(cutB), beforeA: beforeA + linesOfA, beforeB: beforeB + linesOfB },
  ];
}

/** The parts in which the texts differ, in order. Cutting reads at most twice their bytes, and a fixed amount more. */
function differingParts(whole: Parts): Parts[] {
  let [cuts, bytes] = [0, 2 * (whole.a.length + whole.b.length) + MAX_BYTES];
  const within = (untrimmed: Parts): Parts[] => {
    if (untrimmed.a.equals(untrimmed.b)) return [];
    const parts = trimmed(untrimmed);
    if (parts.a.length <= CUT_ABOVE_BYTES) return [parts];
    bytes -= parts.a.length + parts.b.length;
    return (++cuts <= MAX_CUTS && bytes >= 0 && halves(parts)?.flatMap(within)) || [parts];
  };
  return within(whole);
}

function prefixed(text: string, sign: string): string[] {
  if (text === "") return [];
  const lines = `${sign}${text.replace(/\n$/, "").replaceAll("\n", `\n${sign}`)}`;
  return text.endsWith("\n") ? [lines] : [lines, "\\ No newline at end of file"];
}

/**
 * The hunks of a unified diff of two UTF-8 texts. A change too tangled to compare quickly shows as a whole
 * replacement, and one too large to show as a line that says so.
 */
export function hunksOf(a: Buffer, b: Buffer): string {
  let deadline: number | undefined;
  let [linesLeft, bytesLeft] = [MAX_LINES, MAX_BYTES];
  const shown = differingParts({ a, b, beforeA: 0, beforeB: 0 }).flatMap(({ a, b, beforeA, beforeB }) => {
    const [oldLines, newLines] = [countLines(a), countLines(b)];
    if (oldLines + newLines > linesLeft || a.length + b.length > bytesLeft) {
      return `A change too large to show: from line ${beforeA + 1}, ${oldLines} lines (${a.length} bytes) become ${newLines} lines (${b.length} bytes)\n`;
    }
    linesLeft -= oldLines + newLines;
    bytesLeft -= a.length + b.length;
    const [oldText, newText] = [a.toString(), b.toString()];
    const { structuredPatch } = jsdiff();
    deadline ??= performance.now() + TIMEOUT_MS;
    const timeout = Math.max(deadline - performance.now(), TIMEOUT_MS / MAX_CUTS);
    const hunks = structuredPatch("", "", oldText, newText, "", "", { context: 3, timeout })?.hunks ?? [
      { oldStart: 1, oldLines, newStart: 1, newLines, lines: [...prefixed(oldText, "-"), ...prefixed(newText, "+")] },
    ];
    const span = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
    return hunks.map(
      (hunk) =>
        `@@ -${span(beforeA + hunk.oldStart, hunk.oldLines)} +${span(beforeB + hunk.newStart, hunk.newLines)} @@\n${hunk.lines.join("\n")}\n`,
    );
  });
  return shown.join("");
}
