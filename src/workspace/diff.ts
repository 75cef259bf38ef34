import { sha256 } from "../core/hash.ts";
import { lazyModule } from "../core/lazy.ts";
import { tryDecode } from "../core/text.ts";

const jsdiff = lazyModule<typeof import("diff")>("diff");

const DIFF_TIMEOUT_MS = 200;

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

  const patch = jsdiff().structuredPatch(oldName, newName, oldText, newText, "", "", {
    context: 3,
    timeout: DIFF_TIMEOUT_MS,
  });
  const wholeReplacement = () => {
    const [removed, added] = [prefixed(oldText, "-"), prefixed(newText, "+")];
    return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: removed.concat(added) };
  };
  const span = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
  const hunks = (patch?.hunks ?? [wholeReplacement()]).map(
    ({ oldStart, oldLines, newStart, newLines, lines }) =>
      `@@ -${span(oldStart, oldLines)} +${span(newStart, newLines)} @@\n${lines.join("\n")}\n`,
  );
  return header + hunks.join("");
}
