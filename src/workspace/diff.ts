import { sha256 } from "../core/hash.ts";
import { lazyModule } from "../core/lazy.ts";
import { tryDecode } from "../core/text.ts";
import { pageOf } from "./paging.ts";

const jsdiff = lazyModule<typeof import("diff")>("diff");

const DIFF_TIMEOUT_MS = 200;
const BLOCK_CHARS = 4096;
/** Well over a hunk's context, because a change among repeated lines can be placed further along. */
const MARGIN_LINES = 50;

function summary(bytes: Uint8Array | null): string {
  return bytes ? `${bytes.length} bytes, sha256 ${sha256(bytes)}` : "absent";
}

function prefixed(text: string, sign: string): string[] {
  return text === ""
    ? []
    : text
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => sign + line);
}

/** Leaves out most of the lines that both start and end with, so that a small change to a large file is cheap. */
function differingParts(a: string, b: string): { oldPart: string; newPart: string; linesBefore: number } {
  const sameBlock = (inA: number, inB: number): boolean =>
    a.slice(inA, inA + BLOCK_CHARS) === b.slice(inB, inB + BLOCK_CHARS);
  const growth = b.length - a.length;
  let [start, end] = [0, a.length];
  const hasRoom = (): boolean => start + BLOCK_CHARS <= Math.min(end, end + growth);
  while (hasRoom() && sameBlock(start, start)) start += BLOCK_CHARS;
  while (hasRoom() && sameBlock(end - BLOCK_CHARS, end + growth - BLOCK_CHARS)) end -= BLOCK_CHARS;
  for (let line = 0; line < MARGIN_LINES; line++) {
    start = start > 1 ? a.lastIndexOf("\n", start - 2) + 1 : 0;
    end = a.indexOf("\n", end) + 1 || a.length;
  }
  const linesBefore = pageOf(a.slice(0, start), {}).totalLines;
  return { oldPart: a.slice(start, end), newPart: b.slice(start, end + growth), linesBefore };
}

/** `null` is a file that does not exist. A change too tangled to compare quickly shows as a whole replacement. */
export function unifiedDiff(
  path: string,
  before: Uint8Array | null,
  after: Uint8Array | null,
  encoding: string,
): string {
  const [oldName, newName] = [before ? path : "/dev/null", after ? path : "/dev/null"];
  const header = `--- ${oldName}\n+++ ${newName}\n`;
  const [oldText, newText] = [before, after].map((bytes) => (bytes ? tryDecode(bytes, encoding) : ""));
  if (oldText === undefined || newText === undefined)
    return `${header}Binary file: ${summary(before)} becomes ${summary(after)}\n`;

  const { oldPart, newPart, linesBefore } = differingParts(oldText, newText);
  const patch = jsdiff().structuredPatch(oldName, newName, oldPart, newPart, "", "", {
    context: 3,
    timeout: DIFF_TIMEOUT_MS,
  });
  const wholeReplacement = () => {
    const [removed, added] = [prefixed(oldPart, "-"), prefixed(newPart, "+")];
    return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: removed.concat(added) };
  };
  const span = (start: number, count: number): string => `${linesBefore + (count === 0 ? start - 1 : start)},${count}`;
  const hunks = (patch?.hunks ?? [wholeReplacement()]).map(
    ({ oldStart, oldLines, newStart, newLines, lines }) =>
      `@@ -${span(oldStart, oldLines)} +${span(newStart, newLines)} @@\n${lines.join("\n")}\n`,
  );
  return header + hunks.join("");
}
