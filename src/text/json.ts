import { invalidArgument } from "../core/errors.ts";
import { decode, UTF8 } from "../core/text.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|\d[\d.eE+-]*/g;

/** The parser's complaint with a line number, and without its quotation of the text, which may hold a password. */
function complaint({ message }: Error, text: string): string {
  if (message.startsWith("Unexpected token '/'")) return "JSON has no comments";
  return message
    .replace(/(?:, (?:\.\.\.)?|^)".*is not valid JSON$/s, "")
    .replace(/(?: in JSON)? at position (\d+).*/s, (_, at) => ` on line ${text.slice(0, at).split("\n").length}`);
}

/** Python and Java keep 64-bit ids exactly, and `JSON.parse` would round them without a word. */
function roundedInteger(text: string): string | undefined {
  if (!/\d{16}/.test(text)) return undefined;
  for (const [token] of text.matchAll(STRING_OR_NUMBER)) {
    if (!/^\d{16,}$/.test(token)) continue;
    const kept = Number(token)
      .toExponential()
      .replace(/\.|e.*/g, "");
    if (kept !== token.replace(/0+$/, "")) return token;
  }
  return undefined;
}

/** Parses without losing a digit. `refusal` gets the rest of a sentence that starts with "It". */
export function parseExactJson(text: string, refusal: (problem: string) => Error): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const reason = complaint(error as Error, text);
    throw refusal(`is not valid JSON${reason && ` (${reason})`}.`);
  }
  const rounded = roundedInteger(text);
  if (rounded) throw refusal(`holds the number ${rounded.slice(0, 40)}, which would lose digits. Put it in quotes.`);
  return value;
}

/** JSON that a person saved or typed. `name` is what to call it in an error. */
export function parseJson(source: string | Uint8Array, name: string): unknown {
  const text = typeof source === "string" ? source : decode(source, UTF8, name);
  return parseExactJson(text, (problem) => invalidArgument(`${name} could not be loaded: it ${problem}`));
}
