import { isPlainObject } from "../core/arguments.ts";
import { tryDecode } from "../core/text.ts";
import { fileBytesOf } from "./values.ts";

const FILE_FIELDS = new Set(["content", "encoding", "mimeType", "created_at", "modified_at"]);

function linesOf(value: unknown, name: string): string[] {
  if (Array.isArray(value)) return value.flatMap((element) => linesOf(element, name));
  if (isPlainObject(value))
    return Object.entries(value).flatMap(([field, member]) => linesOf(member, name ? `${name}.${field}` : field));
  return [name ? `${name}: ${value}` : String(value)];
}

/** A value as people would read it: a line such as `prefs.theme: dark` per field, with no JSON escapes. A file is its text. */
export function textOfValue(value: unknown): string {
  const file = fileBytesOf(value);
  if (!file) return linesOf(value, "").join("\n");
  const others = Object.entries(value as object).filter(([field]) => !FILE_FIELDS.has(field));
  return [tryDecode(file.bytes) ?? "", ...others.flatMap(([field, member]) => linesOf(member, field))].join("\n");
}

/** The form in which text is compared: one case, and one spelling for accents and full-width letters. */
export function fold(text: string): string {
  // Lowercasing picks a sigma by what follows it, which a substring does not know.
  return text.normalize("NFKC").toLowerCase().replaceAll("ς", "σ");
}
