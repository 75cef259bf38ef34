import { isPlainObject } from "../core/arguments.ts";
import { tryDecode } from "../core/text.ts";
import { fileBytesOf } from "../ledger/values.ts";

const FILE_FIELDS = new Set(["content", "encoding", "mimeType", "created_at", "modified_at"]);

/** A name is repeated for each value beneath it, which could multiply the size of an item. This much of that is enough. */
const MAX_NAME_CHARS = 8_000_000;
/** Normalising sorts each run of marks, in time that grows with its square. No language needs a run this long. */
const LONG_RUN_OF_MARKS = /[\p{M}\uff9e\uff9f]{64}/gu;
const GRAPHEME_JOINER = "\u034f";

function linesOf(whole: unknown): string[] {
  const lines: string[] = [];
  let nameChars = 0;
  const add = (value: unknown, name: string): void => {
    const hasRoom = (): boolean => nameChars < MAX_NAME_CHARS;
    if (Array.isArray(value)) {
      for (const [index, element] of value.entries()) add(element, index === 0 || hasRoom() ? name : "");
    } else if (isPlainObject(value)) {
      for (const [index, [field, member]] of Object.entries(value).entries())
        add(member, name && (index === 0 || hasRoom()) ? `${name}.${field}` : field);
    } else {
      nameChars += name.length;
      lines.push(name ? `${name}: ${value}` : String(value));
    }
  };
  add(whole, "");
  return lines;
}

/** A value as people would read it: a line such as `prefs.theme: dark` per field, with no JSON escapes. A file is its text. */
export function textOfValue(value: unknown): string {
  const file = fileBytesOf(value);
  if (!file) return linesOf(value).join("\n");
  const others = Object.entries(value as object).filter(([field]) => !FILE_FIELDS.has(field));
  return [tryDecode(file.bytes) ?? "", ...linesOf(Object.fromEntries(others))].join("\n");
}

/** The form in which text is compared: one case, and one spelling for accents and full-width letters. */
export function fold(text: string): string {
  const inShortRuns = text.replace(LONG_RUN_OF_MARKS, `$&${GRAPHEME_JOINER}`);
  // Lowercasing picks a sigma by what follows it, which a substring does not know.
  return inShortRuns.normalize("NFKC").toLowerCase().replaceAll("ς", "σ");
}
