import { sha256 } from "../core/hash.ts";
import { CARRIAGE_RETURN } from "../core/lines.ts";
import { asUtf8, bomOf } from "../core/text.ts";
import { hunksOf } from "./hunks.ts";

function summary(bytes: Uint8Array | null): string {
  return bytes ? `${bytes.length} bytes, sha256 ${sha256(bytes)}` : "absent";
}

function encodingOf(bytes: Uint8Array, fallback: string): string {
  const bom = bomOf(bytes);
  return bom ? `${bom} with a byte order mark` : fallback;
}

/** The line ending of the first line and the last, if they agree. */
function lineEndingOf(utf8: Buffer): string | undefined {
  const endings = [utf8.indexOf("\n"), utf8.lastIndexOf("\n")].map((at) =>
    at < 0 ? undefined : utf8[at - 1] === CARRIAGE_RETURN ? "CRLF" : "LF",
  );
  return endings[0] === endings[1] ? endings[0] : undefined;
}

function note(path: string, what: string, [before, after]: (string | undefined)[]): string {
  return before && after && before !== after ? `${path}: the ${what} changes from ${before} to ${after}\n` : "";
}

/** `null` is a file that does not exist. What a reader cannot see in the lines is told above the header, as git does. */
export function unifiedDiff(
  path: string,
  before: Uint8Array | null,
  after: Uint8Array | null,
  encoding: string,
): string {
  const [oldName, newName] = [before ? path : "/dev/null", after ? path : "/dev/null"];
  const header = `--- ${oldName}\n+++ ${newName}\n`;
  const [oldText, newText] = [before, after].map((bytes) => asUtf8(bytes ?? Buffer.alloc(0), encoding));
  if (oldText === undefined || newText === undefined)
    return `${header}Binary file: ${summary(before)} becomes ${summary(after)}\n`;
  const encodings = [before, after].map((bytes) => (bytes ? encodingOf(bytes, encoding) : undefined));
  const notes = note(path, "encoding", encodings) + note(path, "line ending", [oldText, newText].map(lineEndingOf));
  return notes + header + hunksOf(oldText, newText);
}
