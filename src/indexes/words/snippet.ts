import type { Pacer } from "../../core/concurrency.ts";
import { characterBoundary } from "../../core/text.ts";
import { kindOf, LETTER, searchable, slicesOf, type Term } from "./terms.ts";

export interface Snippet {
  /** The line that fits the query best, or the best part of it if it is long. */
  snippet: string;
  /** From 1. */
  line: number;
}

const MAX_CHARS = 300;
const WINDOW_STEP = 200;
const WINDOWS_AT_ONCE = 256;
/** Past this many letters in a query's words, trying them in the middle of words costs more than skipping ahead saves. */
const MANY_LETTERS = 2000;

function windowOf(line: string, number: number): string {
  const start = number * WINDOW_STEP;
  return line.slice(characterBoundary(line, start), characterBoundary(line, start + MAX_CHARS));
}

/** The overlapping parts of a long line, as the lines of a text that is made a slice at a time. */
function* windowsOf(line: string): Generator<string> {
  const count = Math.ceil(line.length / WINDOW_STEP);
  for (let first = 0; first < count; first += WINDOWS_AT_ONCE) {
    const length = Math.min(WINDOWS_AT_ONCE, count - first);
    yield Array.from({ length }, (_, index) => `${windowOf(line, first + index)}\n`).join("");
  }
}

function isInsideWord(text: string, at: number): boolean {
  const isLetter = (index: number): boolean => kindOf(text.charCodeAt(index)) === LETTER;
  return at > 0 && at < text.length && isLetter(at - 1) && isLetter(at);
}

/** Finds the passages of texts that show why they fit one query. */
export class SnippetFinder {
  readonly #weights: readonly number[];
  readonly #termOfForm = new Map<string, number>();
  readonly #pattern: RegExp;

  constructor(terms: readonly Term[], weights: readonly number[]) {
    this.#weights = weights;
    for (const [number, term] of terms.entries()) for (const { text } of term) this.#termOfForm.set(text, number);
    // Terms hold only letters, so they need no escaping.
    const longestFirst = [...this.#termOfForm.keys()].sort((a, b) => b.length - a.length);
    // The lookahead spares most calls of isInsideWord. A lookbehind would stop the search from skipping ahead.
    const words = longestFirst.filter((form) => kindOf(form.charCodeAt(0)) === LETTER);
    const unspaced = longestFirst.filter((form) => kindOf(form.charCodeAt(0)) !== LETTER);
    const letters = words.join("");
    const atStart = letters.length > MANY_LETTERS ? `(?<![${[...new Set(letters)].join("")}])` : "";
    const choices = words.length > 0 ? [`${atStart}(?:${words.join("|")})(?![a-z])`, ...unspaced] : unspaced;
    this.#pattern = new RegExp(choices.join("|") || "(?!)", "g");
  }

  /** Nothing if the text holds no term and there is no line to fall back on. */
  async in(text: string, fallbackLine: number | undefined, pacer: Pacer): Promise<Snippet | undefined> {
    const best = await this.#bestLine(slicesOf(text), pacer);
    const line = best === undefined ? fallbackLine : best + 1;
    if (line === undefined) return undefined;
    let start = 0;
    for (let number = 1; number < line; number++) {
      start = text.indexOf("\n", start) + 1;
      if ((number & 0xffff) === 0 && pacer.due) await pacer.rest();
    }
    const end = text.indexOf("\n", start);
    return { snippet: await this.#clip(text.slice(start, end < 0 ? undefined : end).trim(), pacer), line };
  }

  /** The first line, from 0, with the weightiest set of terms. */
  async #bestLine(slices: Iterable<string>, pacer: Pacer): Promise<number | undefined> {
    const pattern = this.#pattern;
    const onLine = new Set<number>();
    const best = { line: undefined as number | undefined, weight: 0 };
    let [line, weight] = [0, 0];
    for (const slice of slices) {
      if (pacer.due) await pacer.rest();
      const text = searchable(slice);
      let lineEnd = text.indexOf("\n");
      const moveTo = (position: number): void => {
        if (lineEnd < 0 || lineEnd >= position) return;
        for (; lineEnd >= 0 && lineEnd < position; lineEnd = text.indexOf("\n", lineEnd + 1)) line++;
        onLine.clear();
        weight = 0;
      };
      pattern.lastIndex = 0;
      for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
        const end = pattern.lastIndex;
        // Pairs of characters overlap.
        pattern.lastIndex = match.index + 1;
        if (isInsideWord(text, match.index) || isInsideWord(text, end)) continue;
        moveTo(match.index);
        const term = this.#termOfForm.get(match[0]) as number;
        if (onLine.has(term)) continue;
        if (onLine.add(term).size === this.#weights.length) return line;
        weight += this.#weights[term] as number;
        if (weight > best.weight) Object.assign(best, { line, weight });
      }
      moveTo(text.length);
    }
    return best.line;
  }

  async #clip(line: string, pacer: Pacer): Promise<string> {
    if (line.length <= MAX_CHARS) return line;
    const number = (await this.#bestLine(windowsOf(line), pacer)) ?? 0;
    return `${number > 0 ? "…" : ""}${windowOf(line, number)}${number * WINDOW_STEP + MAX_CHARS < line.length ? "…" : ""}`;
  }
}
