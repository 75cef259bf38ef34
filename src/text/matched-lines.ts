import { CARRIAGE_RETURN, countNewlines, NEWLINE, startOfLine, startOfNextLine } from "../core/lines.ts";
import { characterBoundary } from "../core/text.ts";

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

interface Line {
  start: number;
  /** Where the next line starts. */
  next: number;
  text: string;
}

export const MAX_LINE_CHARS = 2000;
/** How much of a long line is shown before the match. */
export const LEAD_CHARS = MAX_LINE_CHARS / 4;
/** This many bytes hold more characters than a line may show. */
const ENOUGH_BYTES = 3 * MAX_LINE_CHARS + 8;
/** One answer holds about this many characters, whatever its limit, so that it fits in memory. */
const MAX_ANSWER_CHARS = 64_000_000;
/** What a match, and a line of context, take in memory beside their text. */
const [CHARS_PER_MATCH, CHARS_PER_CONTEXT_LINE] = [64, 32];

/** How much of an answer some matches take. */
export class Tally {
  #matches = 0;
  #chars = 0;

  add({ text, before, after }: LineMatch): void {
    this.#matches++;
    this.#chars += CHARS_PER_MATCH + text.length;
    if (before && after) for (const line of before.concat(after)) this.#chars += CHARS_PER_CONTEXT_LINE + line.length;
  }

  fills(limit: number): boolean {
    return this.#matches >= limit || this.#chars >= MAX_ANSWER_CHARS;
  }
}

function clip(line: string, around: number): string {
  const start = characterBoundary(line, Math.max(0, Math.min(around - LEAD_CHARS, line.length - MAX_LINE_CHARS)));
  return line.slice(start, characterBoundary(line, start + MAX_LINE_CHARS));
}

/** Turns places in one text, taken in order, into matches with their numbers and their context. */
export class MatchedLines {
  readonly matches: LineMatch[] = [];
  readonly #utf8: Buffer;
  readonly #context: number;
  readonly #tally = new Tally();
  /**
   * The lines decoded so far, by number. Matches that are near each other share their context, which may be long lines.
   */
  #contextLines: Map<number, Line> | undefined;
  #number = 1;
  #counted = 0;

  constructor(utf8: Buffer, context: number) {
    this.#utf8 = utf8;
    this.#context = context;
  }

  get isFull(): boolean {
    return this.#tally.fills(Infinity);
  }

  /** Adds the line that holds a place, and gives the start of the next. */
  add(place: number): number {
    const next = startOfNextLine(this.#utf8, place);
    const start = startOfLine(this.#utf8, place);
    this.#number += countNewlines(this.#utf8, this.#counted, start);
    this.#counted = start;
    const match = this.#shown(this.#number, start, next, place);
    if (this.#context > 0) Object.assign(match, { before: this.#before(start), after: this.#after(next) });
    this.matches.push(match);
    this.#tally.add(match);
    return next;
  }

  /** Of a long line, it decodes only what is near the place. */
  #shown(line: number, start: number, next: number, place: number): LineMatch {
    const utf8 = this.#utf8;
    const end = utf8[next - 1] === NEWLINE ? next - (utf8[next - 2] === CARRIAGE_RETURN ? 2 : 1) : next;
    const from = this.#wholeCharacter(Math.max(start, place - ENOUGH_BYTES));
    const text = utf8.toString("utf8", from, this.#wholeCharacter(Math.min(end, place + ENOUGH_BYTES)));
    if (text.length <= MAX_LINE_CHARS) return { line, text };
    // A copy, because a slice would keep all that was decoded in memory.
    const part = Buffer.from(clip(text, utf8.toString("utf8", from, place).length)).toString();
    return { line, text: part, clipped: true };
  }

  #wholeCharacter(position: number): number {
    let start = position;
    while (((this.#utf8[start] ?? 0) & 0xc0) === 0x80) start--;
    return start;
  }

  #contextLine(number: number, within: number): Line {
    this.#contextLines ??= new Map();
    let line = this.#contextLines.get(number);
    if (!line) {
      const [start, next] = [startOfLine(this.#utf8, within), startOfNextLine(this.#utf8, within)];
      line = { start, next, text: this.#shown(number, start, next, start).text };
      this.#contextLines.set(number, line);
    }
    return line;
  }

  #before(start: number): string[] {
    const texts: string[] = [];
    for (let edge = start; edge > 0 && texts.length < this.#context;) {
      const line = this.#contextLine(this.#number - texts.length - 1, edge - 1);
      texts.push(line.text);
      edge = line.start;
    }
    return texts.reverse();
  }

  #after(next: number): string[] {
    const texts: string[] = [];
    for (let edge = next; edge < this.#utf8.length && texts.length < this.#context;) {
      const line = this.#contextLine(this.#number + texts.length + 1, edge);
      texts.push(line.text);
      edge = line.next;
    }
    return texts;
  }
}
