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
/** In `a+(?i)*` the star reaches past the flags, and makes optional what looked required. */
const REPEATED_FLAGS = /\(\?[a-zA-Z-]*\)[*?{]/;

/** Strings that every match of a regular expression must hold. It errs toward fewer: groups and classes give none. */
function requiredLiterals(source: string): string[][] {
  if (LONG_ESCAPE.test(source) || REPEATED_FLAGS.test(source)) return [[]];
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

const NEWLINE = 0x0a;
const CARRIAGE_RETURN = 0x0d;

/** For one text: the next place whose line is worth confirming, or -1. */
type Seeker = (utf8: Buffer) => (from: number) => number;

function seekerFor(needles: readonly string[], ignoreCase: boolean): Seeker {
  const encoded = needles.map((needle) => Buffer.from(needle));
  const [only] = encoded;
  if (only && encoded.length === 1 && !ignoreCase) return (utf8) => (from) => utf8.indexOf(only, from);
  // As Latin-1, each byte is one character, so places in the string are places in the bytes.
  const source = encoded.map((needle) => escapeRegExp(needle.toString("latin1"))).join("|");
  const anyNeedle = new RegExp(source, ignoreCase ? "gi" : "g");
  return (utf8) => {
    const text = utf8.toString("latin1");
    return (from) => {
      anyNeedle.lastIndex = from;
      return anyNeedle.exec(text)?.index ?? -1;
    };
  };
}

/** Where in a line the pattern matches, or -1. */
function finderFor(pattern: string, regex: boolean, ignoreCase: boolean): (line: string) => number {
  if (!regex) {
    const literal = new RegExp(escapeRegExp(pattern), ignoreCase ? "i" : "");
    return (line) => line.search(literal);
  }
  const compiled = compileLinear(pattern, ignoreCase);
  return (line) => {
    if (!compiled.test(line)) return -1;
    // The position costs a slower pass, and only clipping needs it.
    const matcher = line.length > MAX_LINE_CHARS ? compiled.matcher(line) : undefined;
    return matcher?.find() ? matcher.start() : 0;
  };
}

/** The one matcher behind every grep. Indexes and ripgrep only propose files to it. */
export class LineMatcher {
  readonly literals: Literals;
  readonly ignoreCase: boolean;
  readonly #seeker: Seeker;
  readonly #find: (line: string) => number;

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
    this.#find = finderFor(pattern, regex, ignoreCase);
    this.ignoreCase = ignoreCase || (regex && /\(\?[a-zA-Z]*i/.test(pattern));
    this.literals = (regex ? requiredLiterals(pattern) : [[pattern]]).map((strings) =>
      (this.ignoreCase ? strings.flatMap((literal) => caseSafeParts(literal, regex)) : strings)
        .filter(Boolean)
        .sort((a, b) => b.length - a.length),
    );
    const needles = this.literals.map(([longest = ""]) => longest);
    this.#seeker = seekerFor(needles, this.ignoreCase);
  }

  /** Only the lines that hold a literal are decoded. */
  matchesIn(utf8: Buffer, limit: number, context: number): LineMatch[] {
    const matches: LineMatch[] = [];
    const seek = this.#seeker(utf8);
    let [number, start] = [1, 0];
    for (; start < utf8.length && matches.length < limit; number++) {
      const found = seek(start);
      if (found < 0) break;
      let newline = utf8.indexOf(NEWLINE, start);
      for (; newline >= 0 && newline < found; newline = utf8.indexOf(NEWLINE, start)) {
        start = newline + 1;
        number++;
      }
      const end = newline < 0 ? utf8.length : newline - Number(utf8[newline - 1] === CARRIAGE_RETURN);
      const line = utf8.toString("utf8", start, end);
      start = newline < 0 ? utf8.length : newline + 1;
      const column = this.#find(line);
      if (column < 0) continue;
      matches.push(
        line.length > MAX_LINE_CHARS
          ? { line: number, text: clip(line, column), clipped: true }
          : { line: number, text: line },
      );
    }
    return context > 0 && matches.length > 0 ? withContext(utf8.toString(), matches, context) : matches;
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
