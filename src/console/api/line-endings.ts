import { diffArrays } from "diff";

const LINE_ENDING = /\r\n|\r|\n/g;
const DIFF_TIMEOUT_MS = 1000;

/**
 * A browser's text area turns every line ending into LF. This gives each line that was kept its own ending back,
 * and each new line the ending of the line that it replaces or follows.
 */
export function withLineEndingsOf(original: string, edited: string): string {
  if (!original.includes("\r")) return edited;
  const endings = original.match(LINE_ENDING) as string[];
  const lines = edited.split(LINE_ENDING);
  const changes = diffArrays(original.split(LINE_ENDING), lines, { timeout: DIFF_TIMEOUT_MS });
  const endingAt = (line: number): string => endings[Math.min(Math.max(line, 0), endings.length - 1)] as string;
  const parts: string[] = [];
  let originalLine = 0;
  for (const { value, added, removed } of changes ?? [{ value: lines, added: true, removed: false }]) {
    for (const line of value) {
      if (!added) originalLine++;
      if (!removed) parts.push(line, endingAt(originalLine - 1));
    }
  }
  return parts.slice(0, -1).join("");
}
