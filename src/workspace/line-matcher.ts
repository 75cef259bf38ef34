import { checkString } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { compileLinear } from "../core/regex.ts";
import { characterBoundary, escapeRegExp } from "../core/text.ts";
import type { Literals } from "../store/signature.ts";

export interface LineMatch {
  /** From 1. */
  line: number;
  /** Without its line ending. */
  text: string;
  /** The line is longer, and `text` is the part around the match. */
  clipped?: true;
  before?: string[];
  after?: string[];
}

const MAX_LINE_CHARS = 2000;
const REGEX_TOKEN = /\(\?[a-zA-Z-]*\)|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]|\{\d*,?\d*\}|\\.|./gsu;
/** Escapes that take further characters: \x41, \p{Han}, \Q...\E, \012. */
const LONG_ESCAPE = /\\[xpPQ0-9]/;

/** Strings that every match of a regular expression must hold. It errs toward fewer: groups and classes give none. */
function requiredLiterals(source: string): string[][] {
  if (LONG_ESCAPE.test(source)) return [[]];
  const alternatives: string[][][] = [[[]]];
  let depth = 0;
  for (const [token] of source.matchAll(REGEX_TOKEN)) {
    const runs = alternatives.at(-1) as string[][];
    const run = runs.at(-1) as string[];
    if (token === "(" || token === ")") depth += token === "(" ? 1 : -1;
    if (depth > 0 || (token.startsWith("(?") && token.endsWith(")"))) continue;
    if (token === "|") alternatives.push([[]]);
    else if (/^\\[^a-zA-Z]$/.test(token)) run.push(token.slice(1));
    else if (!/^[\\.^$+*?{[)]/.test(token)) run.push(token);
    else {
      if (/^[*?{]/.test(token)) run.pop();
      runs.push([]);
    }
  }
  return alternatives.map((runs) => runs.map((run) => run.join("")));
}

/** Indexes fold only ASCII case, so other letters that have case cannot be looked up. RE2 also folds k and s with K and ſ. */
function caseSafeParts(literal: string, regex: boolean): string[] {
  return literal.split(regex ? /[ks]|(?![a-z])\p{CWCM}|[\u017f\u212a]/iu : /(?![a-zA-Z])\p{CWCM}/u);
}

function clip(line: string, around: number): string {
  const start = characterBoundary(
    line,
    Math.max(0, Math.min(around - MAX_LINE_CHARS / 4, line.length - MAX_LINE_CHARS)),
  );
  return line.slice(start, characterBoundary(line, start + MAX_LINE_CHARS));
}

function lineAt(text: string, start: number): { line: string; next: number } {
  const newline = text.indexOf("\n", start);
  if (newline < 0) return { line: text.slice(start), next: text.length };
  return {
    line: text.slice(start, text[newline - 1] === "\r" && newline > start ? newline - 1 : newline),
    next: newline + 1,
  };
}

/** The one matcher behind every grep. Indexes and ripgrep only propose files to it. */
export class LineMatcher {
  readonly literals: Literals;
  readonly ignoreCase: boolean;
  /** The next place from which a line is worth confirming, or -1. */
  readonly #seek: (text: string, from: number) => number;
  /** Where in the line the match is, or -1. */
  readonly #confirm: ((line: string) => number) | undefined;

  constructor(
    rawPattern: unknown,
    { regex = false, ignoreCase = false }: { regex?: boolean | undefined; ignoreCase?: boolean | undefined },
  ) {
    const pattern = checkString("The pattern", rawPattern);
    checkLimit("patternChars", pattern.length);
    if (pattern === "" || /[\r\n]/.test(pattern) || !pattern.isWellFormed()) {
      throw invalidArgument(
        "grep looks at one line at a time. Give a pattern that is not empty and has no line break.",
      );
    }
    const compiled = regex ? compileLinear(pattern, ignoreCase) : undefined;
    this.ignoreCase = ignoreCase || (regex && /\(\?[a-zA-Z]*i/.test(pattern));
    this.literals = (regex ? requiredLiterals(pattern) : [[pattern]]).map((strings) =>
      (this.ignoreCase ? strings.flatMap((literal) => caseSafeParts(literal, regex)) : strings)
        .filter(Boolean)
        .sort((a, b) => b.length - a.length),
    );

    const needles = regex ? this.literals.map(([longest = ""]) => longest) : [pattern];
    const [only = ""] = needles;
    const seeker = new RegExp(needles.map(escapeRegExp).join("|"), this.ignoreCase ? "gi" : "g");
    this.#seek =
      needles.length === 1 && !this.ignoreCase
        ? (text, from) => text.indexOf(only, from)
        : (text, from) => {
            seeker.lastIndex = from;
            return seeker.exec(text)?.index ?? -1;
          };
    this.#confirm =
      compiled &&
      ((line) => {
        if (!compiled.test(line)) return -1;
        // The position costs a slower pass, and only clipping needs it.
        const matcher = line.length > MAX_LINE_CHARS ? compiled.matcher(line) : undefined;
        return matcher?.find() ? matcher.start() : 0;
      });
  }

  matchesIn(text: string, limit: number, context: number): LineMatch[] {
    const matches: LineMatch[] = [];
    let [number, start] = [1, 0];
    while (start < text.length && matches.length < limit) {
      const found = this.#seek(text, start);
      if (found < 0) break;
      for (
        let newline = text.indexOf("\n", start);
        newline >= 0 && newline < found;
        newline = text.indexOf("\n", start)
      ) {
        start = newline + 1;
        number++;
      }
      const { line, next } = lineAt(text, start);
      const column = this.#confirm ? this.#confirm(line) : found - start;
      if (column >= 0) {
        matches.push(
          line.length > MAX_LINE_CHARS
            ? { line: number, text: clip(line, column), clipped: true }
            : { line: number, text: line },
        );
      }
      start = next;
      number++;
    }
    return context > 0 && matches.length > 0 ? withContext(text, matches, context) : matches;
  }
}

function withContext(text: string, matches: LineMatch[], context: number): LineMatch[] {
  const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const between = (start: number, end: number): string[] =>
    lines.slice(Math.max(0, start), end).map((line) => clip(line, 0));
  return matches.map((match) => ({
    ...match,
    before: between(match.line - 1 - context, match.line - 1),
    after: between(match.line, match.line + context),
  }));
}
