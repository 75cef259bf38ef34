import { ByteSearch } from "../core/byte-search.ts";

/** Finds the next place whose line is worth confirming. It is asked about one window of a text at a time. */
export interface Seeker {
  readonly windowBytes: number;
  /** A place from `from` on and before `to`, or -1. */
  find(utf8: Buffer, from: number, to: number): number;
}

/** With more literals than this, or longer ones, looking for them could cost more than it saves. */
const [MAX_NEEDLES, MAX_NEEDLE_BYTES] = [32, 24];

/** As Latin-1, each byte is one character, so places in a string are places in the bytes. */
class AnyNeedle implements Seeker {
  readonly windowBytes = 64 * 1024;
  readonly #pattern: RegExp;
  #window: { utf8: Buffer; from: number; to: number; text: string } | undefined;

  constructor(needles: readonly string[], ignoreCase: boolean) {
    const heads = needles.map((needle) => Buffer.from(needle).toString("latin1", 0, MAX_NEEDLE_BYTES));
    this.#pattern = new RegExp(heads.map(RegExp.escape).join("|"), ignoreCase ? "gi" : "g");
  }

  find(utf8: Buffer, from: number, to: number): number {
    if (this.#window?.utf8 !== utf8 || this.#window.to !== to || this.#window.from > from)
      this.#window = { utf8, from, to, text: utf8.toString("latin1", from, to + MAX_NEEDLE_BYTES) };
    this.#pattern.lastIndex = from - this.#window.from;
    const found = this.#window.from + (this.#pattern.exec(this.#window.text)?.index ?? Infinity);
    return found < to ? found : -1;
  }
}

/**
 * A seeker for any of the needles, or nothing if every line must be confirmed. With one needle and no `ignoreCase`, it
 * is exact.
 */
export function seekerFor(needles: readonly string[], ignoreCase: boolean): Seeker | undefined {
  if (needles.includes("") || needles.length > MAX_NEEDLES) return undefined;
  if (needles.length > 1 || ignoreCase) return new AnyNeedle(needles, ignoreCase);
  return new ByteSearch(Buffer.from(needles[0] as string));
}

/** Whether a seeker that ignores case finds exactly the occurrences of this needle. */
export function isSoughtInAnyCase(needle: string): boolean {
  return needle.length <= MAX_NEEDLE_BYTES && Buffer.byteLength(needle) === needle.length;
}
