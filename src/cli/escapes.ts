// What agents wrote is untrusted. These show, as text, whatever would steer a terminal or hide from a reader.

/** Controls, bidi marks, line separators, zero-width spaces and the invisible tag characters. */
const UNSAFE = /\r\n|[\p{Cc}\p{Bidi_Control}\u2028\u2029\u200B\u2060\uFEFF\u{E0000}-\u{E007F}]/gu;
const LAYOUT = new Set(["\n", "\t", "\r\n"]);
const NAMES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\r\n": "\\r\\n" };

function spell(character: string): string {
  const code = character.codePointAt(0) as number;
  return NAMES[character] ?? (code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`);
}

/** Line breaks and tabs stay. */
export function safeText(text: string): string {
  return text.replace(UNSAFE, (found) => (LAYOUT.has(found) ? found : spell(found)));
}

/** For a name or a cell, which must not start a line that looks like the command's own. Tabs stay. */
export function safeLine(text: string): string {
  return text.replace(UNSAFE, (found) => (found === "\t" ? found : spell(found)));
}

/** The same JSON value. `JSON.stringify` leaves most of these characters as they are. */
export function safeJson(json: string): string {
  const asUnits = (found: string): string =>
    found.replace(/[^\n]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return json.replace(UNSAFE, asUnits);
}
