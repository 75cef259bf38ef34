import { CairnError } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";

export interface Replacement {
  oldText: string;
  newText: string;
  replaceAll: boolean;
}

type Span = [start: number, end: number];

const toLf = (text: string): string => text.replaceAll("\r\n", "\n");

function spansOf(text: string, needle: string): Span[] {
  const spans: Span[] = [];
  for (let at = text.indexOf(needle); at >= 0; at = text.indexOf(needle, at + needle.length))
    spans.push([at, at + needle.length]);
  return spans;
}

/** Spans in `text`, found as if every CRLF in it and in the needle were LF. */
function spansIgnoringLineEndings(text: string, needle: string): Span[] {
  let [inText, inLf] = [0, 0];
  const original = (position: number): number => {
    for (; inLf < position; inLf++) inText += text.startsWith("\r\n", inText) ? 2 : 1;
    return inText;
  };
  return spansOf(toLf(text), toLf(needle)).map(([start, end]) => [original(start), original(end)]);
}

/** The ending of the line that a position is in, or of the line before if it has none. */
function usesCrlf(text: string, position: number): boolean {
  const next = text.indexOf("\n", position);
  return text[(next >= 0 ? next : text.lastIndexOf("\n")) - 1] === "\r";
}

function lineNumbers(text: string, spans: Span[]): string {
  const shown = spans.slice(0, 5).map(([start]) => text.slice(0, start).split("\n").length);
  return shown.join(", ") + (spans.length > shown.length ? " and more" : "");
}

/**
 * Replaces literally. Models write LF whatever the file has, so LF matches CRLF and new lines take the file's ending.
 * Text that spells out its own CR and matches exactly is taken at its word.
 */
export function replaceText(
  text: string,
  { oldText, newText, replaceAll }: Replacement,
  path: string,
): { text: string; occurrences: number } {
  if (oldText === "") {
    if (text === "") return { text: newText, occurrences: 1 };
    throw new CairnError("invalid_argument", {
      path,
      hint: "The text to replace is empty. Give text that is in the file.",
    });
  }
  const spellsCr = oldText.includes("\r");
  const verbatim = spellsCr ? text.includes(oldText) : !text.includes("\r\n");
  const spans = verbatim ? spansOf(text, oldText) : spansIgnoringLineEndings(text, oldText);
  if (spans.length === 0) {
    throw new CairnError("no_match", {
      path,
      hint: "Read the file again and copy the text exactly, without line numbers.",
    });
  }
  if (spans.length > 1 && !replaceAll) {
    const hint = `It occurs ${spans.length} times, on lines ${lineNumbers(text, spans)}. Include more of the text around it, or replace all.`;
    throw new CairnError("ambiguous_match", { path, hint });
  }
  checkLimit("fileBytes", text.length + spans.length * (newText.length - oldText.length), path);
  const withLf = toLf(newText);
  const withCrlf = withLf.replaceAll("\n", "\r\n");
  const adapts = !verbatim && newText.includes("\n");
  let [result, copied] = ["", 0];
  for (const [start, end] of spans) {
    result += text.slice(copied, start) + (adapts ? (usesCrlf(text, start) ? withCrlf : withLf) : newText);
    copied = end;
  }
  return { text: result + text.slice(copied), occurrences: spans.length };
}
