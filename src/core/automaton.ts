// Written here because no library can pause in the middle of a line or count its work. "Linear time" is the length of
// the text times the size of the pattern, which can still be minutes.
import { CairnError, hasCode } from "./errors.ts";
import { CARRIAGE_RETURN, NEWLINE } from "./lines.ts";
import { MATCH, PLACE, type Program, START, type Step } from "./program.ts";

/** A class of characters that all the program's tests treat alike. */
interface Kind {
  passes: Uint8Array;
  isWord: boolean;
}

type Behind = "start" | "word" | "other";

/** Where matching stands after some text. */
interface State {
  /** The steps that may come next. */
  steps: number[];
  behind: Behind;
  /** A match ended just before the last character. Only an anchored automaton reads on after one. */
  followsMatch: boolean;
  /** The state that follows each kind of character, by the kind's index. It is filled in as the text needs it. */
  after: (State | undefined)[];
}

/** Work is counted in steps visited, which take about 10 ns each. Any pattern may use this much. */
const FREE_WORK = 20_000_000;
/** A text may spend the work of this many of its characters before it has read them. */
const CHARACTERS_IN_ADVANCE = 512;
const WORK_PER_NEW_STATE = 24;
const WORK_BETWEEN_PAUSES = 200_000;
const BYTES_BETWEEN_PAUSES = 256 * 1024;
/** The states are forgotten once they hold this many numbers. */
const MAX_REMEMBERED = 2_000_000;
const LINE_END = 0;
const UNKNOWN = -1;
const WORD = /\w/;
const emptyState = (behind: Behind): State => ({ steps: [], behind, followsMatch: false, after: [] });
const MATCHED = emptyState("other");

function widthAt(utf8: Uint8Array, at: number): number {
  const byte = utf8[at] as number;
  return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

function codePointAt(utf8: Uint8Array, at: number, width: number): number {
  let codePoint = (utf8[at] as number) & (width === 1 ? 0x7f : 0x7f >> width);
  for (let index = 1; index < width; index++) codePoint = (codePoint << 6) | ((utf8[at + index] as number) & 0x3f);
  return codePoint;
}

export function tooMuchWork(path?: string): CairnError {
  const hint = "The pattern takes too much work to match here. Use fewer wildcards, alternatives or long repeats.";
  return new CairnError("too_large", { path, hint });
}

/** Runs a program over text in one pass, and fails with `too_large` once that is out of proportion to the text. */
export class Automaton {
  readonly #program: Program;
  readonly #workPerCharacter: number;
  /** A match must begin where the reading does. */
  readonly #isAnchored: boolean;
  readonly #kinds: Kind[] = [{ passes: new Uint8Array(0), isWord: false }];
  readonly #kindsBySignature = new Map<string, number>();
  readonly #kindsOfAscii: number[] = new Array(0x80).fill(UNKNOWN);
  readonly #kindsOfOthers = new Map<number, number>();
  /** The states that have been built so far, by a hash of their steps. */
  readonly #states = new Map<number, State[]>();
  /** For each step, the last round that visited it, so that no round visits a step twice. */
  readonly #marks: number[];
  #initial = emptyState("start");
  #backward: Automaton | undefined;
  #round = 0;
  #remembered = 0;
  #work = 0;
  #read = 0;
  #freeWork = FREE_WORK;
  #refusals = 0;

  constructor(program: Program, workPerCharacter: number, isAnchored = false) {
    this.#isAnchored = isAnchored;
    this.#program = program;
    this.#workPerCharacter = workPerCharacter;
    this.#marks = program.steps.map(() => 0);
    this.#kindsOfAscii[NEWLINE] = LINE_END;
  }

  /** Lets the next text get started, however much work those before it took. */
  admit(length: number): void {
    this.#read += Math.min(length, CHARACTERS_IN_ADVANCE);
  }

  /** After `too_large`, lets other texts be searched. The free work halves each time, so all of it together is bounded. */
  recover(): void {
    this.#work = this.#read = 0;
    this.#freeWork = FREE_WORK / 2 ** ++this.#refusals;
  }

  /** Whether there is a match in a short text that has no line break. */
  test(text: string): boolean {
    this.#read += text.length;
    let state = this.#initial;
    for (let at = 0; at < text.length && state !== MATCHED; at++) {
      const codePoint = text.codePointAt(at) as number;
      if (codePoint > 0xffff) at++;
      state = this.#after(state, this.#kindOf(codePoint));
    }
    return state === MATCHED || this.#after(state, LINE_END) === MATCHED;
  }

  /**
   * Where the first match within one line ends, or -1. The bytes must be whole lines of valid UTF-8.
   * It yields every few milliseconds, so that the caller can rest.
   */
  *search(utf8: Uint8Array, from: number, to: number): Generator<void, number> {
    const cursor = { at: from, state: this.#initial };
    for (;;) {
      const start = cursor.at;
      this.#advance(utf8, cursor, Math.min(to, start + BYTES_BETWEEN_PAUSES));
      this.#read += cursor.at - start;
      if (cursor.state === MATCHED) return cursor.at;
      if (cursor.at >= to) break;
      yield;
    }
    return to > from && utf8[to - 1] !== NEWLINE && this.#after(cursor.state, LINE_END) === MATCHED ? to : -1;
  }

  /** Where the longest match that ends at `end` starts. If that is too much work to find, it gives a later place. */
  *startOfMatch(utf8: Uint8Array, lineStart: number, end: number): Generator<void, number> {
    this.#backward ??= new Automaton(this.#program.reversed(), this.#workPerCharacter, true);
    const cursor = { at: end, state: MATCHED, start: end };
    try {
      cursor.state = this.#backward.#stateBefore(utf8, end);
      while (!this.#backward.#retreats(utf8, cursor, lineStart)) yield;
    } catch (error) {
      if (!hasCode(error, "too_large")) throw error;
    }
    return cursor.start;
  }

  #stateBefore(utf8: Uint8Array, at: number): State {
    const byte = utf8[at] ?? NEWLINE;
    const endsLine = byte === NEWLINE || (byte === CARRIAGE_RETURN && utf8[at + 1] === NEWLINE);
    const behind = endsLine ? "start" : WORD.test(String.fromCharCode(byte)) ? "word" : "other";
    return this.#stateAfter([{ test: -1, needs: 0, next: [START] }], behind, false);
  }

  /** Reads backward, and notes each place where a match starts. False if it stops for a pause. */
  #retreats(utf8: Uint8Array, cursor: { at: number; state: State; start: number }, lineStart: number): boolean {
    const [pausesAt, stop] = [this.#work + WORK_BETWEEN_PAUSES, cursor.at - BYTES_BETWEEN_PAUSES];
    while (cursor.at > stop && this.#work < pausesAt) {
      const { at } = cursor;
      let before = at - 1;
      while (before > lineStart && ((utf8[before] as number) & 0xc0) === 0x80) before--;
      const kind = at > lineStart ? this.#kindOf(codePointAt(utf8, before, at - before)) : LINE_END;
      cursor.state = this.#after(cursor.state, kind);
      if (cursor.state.followsMatch) cursor.start = at;
      if (cursor.state.steps.length === 0) return true;
      cursor.at = before;
      this.#read++;
    }
    return false;
  }

  /** Reads forward from the cursor. It stops early at a match, or when it has done a good deal of work. */
  #advance(utf8: Uint8Array, cursor: { at: number; state: State }, to: number): void {
    const kindsOfAscii = this.#kindsOfAscii;
    const pausesAt = this.#work + WORK_BETWEEN_PAUSES;
    let { at, state } = cursor;
    while (at < to) {
      const byte = utf8[at] as number;
      const known = byte < 0x80 && byte !== CARRIAGE_RETURN ? (kindsOfAscii[byte] as number) : UNKNOWN;
      const next = known === UNKNOWN ? undefined : state.after[known];
      if (next !== undefined && next !== MATCHED) {
        state = next;
        at++;
        continue;
      }
      let width = widthAt(utf8, at);
      let codePoint = codePointAt(utf8, at, width);
      if (byte === CARRIAGE_RETURN && utf8[at + 1] === NEWLINE) {
        codePoint = NEWLINE;
        width = 2;
      }
      state = this.#after(state, this.#kindOf(codePoint));
      if (state === MATCHED) break;
      at += width;
      if (this.#work >= pausesAt) break;
    }
    cursor.at = at;
    cursor.state = state;
  }

  #charge(work: number): void {
    this.#work += work;
    if (this.#work <= this.#freeWork + this.#workPerCharacter * (this.#read + 1)) return;
    throw tooMuchWork();
  }

  #kindOf(codePoint: number): number {
    const known = codePoint < 0x80 ? this.#kindsOfAscii[codePoint] : this.#kindsOfOthers.get(codePoint);
    if (known !== undefined && known !== UNKNOWN) return known;
    const { tests } = this.#program;
    this.#charge(4 * tests.length);
    const isWord = codePoint < 0x80 && WORD.test(String.fromCharCode(codePoint));
    const passed: number[] = [];
    for (let index = 0; index < tests.length; index++) if (tests[index]?.(codePoint)) passed.push(index);
    const signature = `${isWord} ${passed}`;
    let kind = this.#kindsBySignature.get(signature);
    if (kind === undefined) {
      const passes = new Uint8Array(tests.length);
      for (const index of passed) passes[index] = 1;
      kind = this.#kinds.push({ passes, isWord }) - 1;
      this.#kindsBySignature.set(signature, kind);
    }
    if (codePoint < 0x80) this.#kindsOfAscii[codePoint] = kind;
    else this.#kindsOfOthers.set(codePoint, kind);
    return kind;
  }

  #after(state: State, kind: number): State {
    const known = state.after[kind];
    if (known) return known;
    if (this.#remembered > MAX_REMEMBERED) {
      this.#states.clear();
      this.#initial = emptyState("start");
      this.#remembered = 0;
    }
    const next = this.#workOut(state, kind);
    for (; state.after.length < kind; this.#remembered++) state.after.push(undefined);
    state.after[kind] = next;
    return next;
  }

  /**
   * Builds the next state: it follows every step that takes no character, and then takes one character of this kind.
   */
  #workOut({ steps, behind }: State, kind: number): State {
    const { passes, isWord } = this.#kinds[kind] as Kind;
    const place =
      (behind === "start" ? PLACE.start : 0) |
      (kind === LINE_END ? PLACE.end : 0) |
      (isWord === (behind === "word") ? PLACE.noWordBoundary : PLACE.wordBoundary);
    const [marks, all, round] = [this.#marks, this.#program.steps, ++this.#round];
    const pending = this.#isAnchored ? steps.slice() : steps.concat(START);
    const taken: Step[] = [];
    let visited = WORK_PER_NEW_STATE;
    for (let index = pending.pop(); index !== undefined; index = pending.pop(), visited++) {
      if (marks[index] === round) continue;
      marks[index] = round;
      const step = all[index] as Step;
      if (step.test < 0 && (step.needs & ~place) === 0) for (const next of step.next) pending.push(next);
      else if (step.test >= 0 && passes[step.test]) taken.push(step);
    }
    this.#charge(visited + taken.length);
    const isMatch = marks[MATCH] === round;
    if (this.#isAnchored) return this.#stateAfter(taken, isWord ? "word" : "other", isMatch);
    if (isMatch) return MATCHED;
    return kind === LINE_END ? this.#initial : this.#stateAfter(taken, isWord ? "word" : "other", false);
  }

  #stateAfter(taken: readonly Step[], behind: Behind, followsMatch: boolean): State {
    const [marks, round] = [this.#marks, ++this.#round];
    const steps: number[] = [];
    let hash = 0;
    for (const step of taken) {
      for (const next of step.next) {
        if (marks[next] === round) continue;
        marks[next] = round;
        steps.push(next);
        // A sum, so that the order of the steps does not matter.
        const mixed = Math.imul(next, 0x9e3779b1);
        hash = (hash + Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b)) | 0;
      }
    }
    const alike = this.#states.get(hash >> 1) ?? [];
    this.#charge(steps.length * (1 + alike.length));
    const isSame = (other: State): boolean =>
      other.behind === behind &&
      other.followsMatch === followsMatch &&
      other.steps.length === steps.length &&
      other.steps.every((step) => marks[step] === round);
    const known = alike.find(isSame);
    if (known) return known;
    const state: State = { steps, behind, followsMatch, after: [] };
    this.#states.set(hash >> 1, alike.concat(state));
    this.#remembered += steps.length + 2 * WORK_PER_NEW_STATE;
    return state;
  }
}
