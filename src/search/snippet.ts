import type { Pacer } from "../core/concurrency.ts";
import { characterBoundary } from "../core/text.ts";
import { kindOf, LETTER, searchable, slicesOf, type Term } from "./terms.ts";

export interface Snippet {
  /** The line that fits the query best, or the best part of it if it is long. */
  snippet: string;
  /** From 1. */
  line: number;
}

const MAX_CHARS = 300;
const WINDOW_STEP = 200;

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
    const choices = words.length > 0 ? [`(?:${words.join("|")})(?![a-z])`, ...unspaced] : unspaced;
    this.#pattern = new RegExp(choices.join("|") || "(?!)", "g");
  }

  /** Nothing if the text holds no term and there is no line to fall back on. */
  async in(text: string, fallbackLine: number | undefined, pacer: Pacer): Promise<Snippet | undefined> {
    const best = await this.#bestLine(text, pacer);
    const line = best === undefined ? fallbackLine : best + 1;
    if (line === undefined) return undefined;
    let start = 0;
    for (let number = 1; number < line; number++) start = text.indexOf("\n", start) + 1;
    const end = text.indexOf("\n", start);
    return { snippet: await this.#clip(text.slice(start, end < 0 ? undefined : end).trim(), pacer), line };
  }

  /** The first line, from 0, with the weightiest set of terms. */
  async #bestLine(whole: string, pacer: Pacer): Promise<number | undefined> {
    const pattern = this.#pattern;
    const onLine = new Set<number>();
    const best = { line: undefined as number | undefined, weight: 0 };
    let [line, weight] = [0, 0];
    for (const slice of slicesOf(whole)) {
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
    const windows = Array.from({ length: Math.ceil(line.length / WINDOW_STEP) }, (_, number) =>
      line.slice(
        characterBoundary(line, number * WINDOW_STEP),
        characterBoundary(line, number * WINDOW_STEP + MAX_CHARS),
      ),
    );
    const number = (await this.#bestLine(windows.join("\n"), pacer)) ?? 0;
    return `${number > 0 ? "…" : ""}${windows[number]}${number * WINDOW_STEP + MAX_CHARS < line.length ? "…" : ""}`;
  }
}
