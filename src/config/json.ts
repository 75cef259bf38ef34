import { invalidArgument } from "../core/errors.ts";
import { decode, UTF8 } from "../core/text.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** The parser's complaint with a line number, and without its quotation of the text, which may hold a password. */
function complaint({ message }: Error, text: string): string {
  if (message.startsWith("Unexpected token '/'")) return "JSON has no comments";
  return message
    .replace(/(?:, (?:\.\.\.)?|^)".*is not valid JSON$/s, "")
    .replace(/(?: in JSON)? at position (\d+).*/s, (_, at) => ` on line ${text.slice(0, at).split("\n").length}`);
}

/** JSON that a person saved or typed. `name` is what to call it in an error. */
export function parseJson(source: string | Uint8Array, name: string): unknown {
  const text = typeof source === "string" ? source : decode(source, UTF8, name);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const reason = complaint(error as Error, text);
    throw invalidArgument(`${name} could not be loaded: it is not valid JSON${reason && ` (${reason})`}.`);
  }
  for (const [token] of text.matchAll(STRING_OR_NUMBER)) {
    if (/^-?\d{16,21}$/.test(token) && String(Number(token)) !== token)
      throw invalidArgument(`${name} holds the number ${token}, which would lose digits. Put it in quotes.`);
  }
  return value;
}
