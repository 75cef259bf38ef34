import { checkString } from "../core/arguments.ts";
import { Automaton } from "../core/automaton.ts";
import type { Pacer } from "../core/concurrency.ts";
import { hasCode, invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { startOfLine, startOfNextLine } from "../core/lines.ts";
import { anyCaseProgram, regexProgram, tokensOf } from "../core/regex.ts";
import { isSoughtInAnyCase, type Seeker, seekerFor } from "./seekers.ts";

/** Strings that a matching text must hold. Any one of the alternatives will do; an alternative needs all of its strings. */
export type Literals = readonly (readonly string[])[];

import { LEAD_CHARS, type LineMatch, MAX_LINE_CHARS, MatchedLines } from "./matched-lines.ts";

/** What the pattern may cost for each byte that it reads. Most need next to nothing, and `".{0,100}": 1` on JSON about 100. */
const WORK_PER_BYTE = 400;
const BYTES_BETWEEN_PAUSES = 16 * 1024;
/** Escapes that take further characters: \x41, \p{Han}, \Q...\E, \012. */
const LONG_ESCAPE = /\\[xpPQ0-9]/;
/** In `a+(?i)*` the star reaches past the flags, and makes optional what looked required. */
const REPEATED_FLAGS = /\(\?[a-zA-Z-]*\)[*?{]/;

/** Strings that every match of a regular expression must hold. It errs toward fewer: groups and classes give none. */
function requiredLiterals(source: string): string[][] {
  if (LONG_ESCAPE.test(source) || REPEATED_FLAGS.test(source)) return [[]];
  const alternatives: string[][][] = [[[]]];
  let depth = 0;
  for (const token of tokensOf(source)) {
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

/** How far the search of one text has come. */
interface Scan {
  utf8: Buffer;
  lines: MatchedLines;
  limit: number;
  from: number;
  windowEnd: number;
  /** The automaton's search of the lines before `from`, if that has paused. */
  confirming: Generator<void, number> | undefined;
  /** Where that search began. Absent once it has found the end of a match, and is looking for the start. */
  confirmingFrom: number | undefined;
  isTooCostly: boolean;
}

/** `tooCostly`: the pattern takes too much work on this text. */
export type Matches = LineMatch[] | "tooCostly";

const outcomeOf = (scan: Scan): Matches => (scan.isTooCostly ? "tooCostly" : scan.lines.matches);

/** The one matcher behind every grep. Indexes and ripgrep only propose files to it. */
export class LineMatcher {
  readonly literals: Literals;
  readonly ignoreCase: boolean;
  readonly #seeker: Seeker | undefined;
  /** Absent if the seeker finds nothing but matches. */
  readonly #automaton: Automaton | undefined;
  #sincePause = 0;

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
    const isSought = !ignoreCase || isSoughtInAnyCase(pattern);
    const program = regex ? regexProgram(pattern, ignoreCase) : isSought ? undefined : anyCaseProgram(pattern);
    this.#automaton = program && new Automaton(program, WORK_PER_BYTE);
    this.ignoreCase = ignoreCase || (regex && /\(\?[a-zA-Z]*i/.test(pattern));
    this.literals = (regex ? requiredLiterals(pattern) : [[pattern]]).map((strings) =>
      (this.ignoreCase ? strings.flatMap((literal) => caseSafeParts(literal, regex)) : strings)
        .filter(Boolean)
        .sort((a, b) => b.length - a.length),
    );
    const needles = this.literals.map(([longest = ""]) => longest);
    this.#seeker = seekerFor(needles, this.ignoreCase);
  }

  /**
   * The first `limit` matches, or fewer once they fill an answer. Only the lines that it gives are decoded.
   * It gives a promise only if it has to rest, since most files take less time than a promise does.
   */
  matchesIn(utf8: Buffer, limit: number, context: number, pacer: Pacer): Matches | Promise<Matches> {
    const lines = new MatchedLines(utf8, context);
    const scan: Scan = {
      utf8,
      lines,
      limit,
      from: 0,
      windowEnd: 0,
      confirming: undefined,
      confirmingFrom: undefined,
      isTooCostly: false,
    };
    this.#automaton?.admit(utf8.length);
    return this.#finishes(scan, pacer) ? outcomeOf(scan) : this.#restAndFinish(scan, pacer);
  }

  async #restAndFinish(scan: Scan, pacer: Pacer): Promise<Matches> {
    do await pacer.rest();
    while (!this.#finishes(scan, pacer));
    return outcomeOf(scan);
  }

  /** Goes on with a scan, and tells whether it got to the end. It stops early when a rest is due. */
  #finishes(scan: Scan, pacer: Pacer): boolean {
    const { utf8, lines, limit } = scan;
    while (scan.confirming || (scan.from < utf8.length && lines.matches.length < limit && !lines.isFull)) {
      if (this.#sincePause >= BYTES_BETWEEN_PAUSES) {
        this.#sincePause = 0;
        if (pacer.due) return false;
      }
      try {
        if (scan.confirming) this.#confirm(scan, scan.confirming);
        else this.#seek(scan);
      } catch (error) {
        if (!hasCode(error, "too_large")) throw error;
        this.#automaton?.recover();
        this.#sincePause = BYTES_BETWEEN_PAUSES;
        scan.isTooCostly = true;
        break;
      }
    }
    return true;
  }

  #seek(scan: Scan): void {
    const { utf8, from } = scan;
    const seeker = this.#seeker;
    if (seeker && from >= scan.windowEnd) scan.windowEnd = from + seeker.windowBytes;
    const found = seeker ? seeker.find(utf8, from, scan.windowEnd) : from;
    if (found < 0) {
      scan.from = Math.min(scan.windowEnd, utf8.length);
    } else if (this.#automaton) {
      scan.from = seeker ? startOfNextLine(utf8, found) : utf8.length;
      scan.confirmingFrom = startOfLine(utf8, found);
      scan.confirming = this.#automaton.search(utf8, scan.confirmingFrom, scan.from);
    } else {
      scan.from = scan.lines.add(found);
    }
    this.#sincePause += scan.from - from;
  }

  #confirm(scan: Scan, confirming: Generator<void, number>): void {
    const { done, value } = confirming.next();
    if (!done) {
      this.#sincePause = BYTES_BETWEEN_PAUSES;
      return;
    }
    scan.confirming = value < 0 ? undefined : this.#searchForStart(scan, value);
    scan.confirmingFrom = undefined;
    if (value >= 0 && !scan.confirming) scan.from = scan.lines.add(value);
  }

  /** A long line is cut around the start of its match. Nothing if the start would not change what is shown. */
  #searchForStart({ utf8, confirmingFrom }: Scan, end: number): Generator<void, number> | undefined {
    if (confirmingFrom === undefined || end - confirmingFrom <= LEAD_CHARS) return undefined;
    const lineStart = startOfLine(utf8, end);
    if (end - lineStart <= LEAD_CHARS || startOfNextLine(utf8, end) - lineStart <= MAX_LINE_CHARS) return undefined;
    return this.#automaton?.startOfMatch(utf8, lineStart, end);
  }
}
