// `indexOf` can take the product of the two lengths, as for a long run of "a" with one "b" in it. So it only looks for
// the start of the needle here, and the Knuth-Morris-Pratt method, which never steps back, confirms the rest.

const HEAD_BYTES = 32;
/** Looking at this many bytes takes about as long as one call of `indexOf`. */
const NEARBY_BYTES = 16;
/** Up to this length, the tables that V8 searches strings with cover the whole needle. */
const SHORT_NEEDLE_CHARS = 250;
const WINDOW_BYTES = 256 * 1024;

/** For each prefix of the needle, the length of the longest shorter prefix that it ends with. */
function fallbacksOf(needle: Buffer): Int32Array {
  const fallbacks = new Int32Array(needle.length + 1);
  for (let at = 1, length = 0; at < needle.length; at++) {
    while (length > 0 && needle[at] !== needle[length]) length = fallbacks[length] as number;
    if (needle[at] === needle[length]) length++;
    fallbacks[at + 1] = length;
  }
  return fallbacks;
}

/** Finds bytes in time linear in the text and the needle, which must not be empty. */
export class ByteSearch {
  /** A caller who searches this many bytes at a time can rest in between, at little extra cost. */
  readonly windowBytes: number;
  readonly #needle: Buffer;
  readonly #head: Buffer;
  #fallbacks: Int32Array | undefined;
  /**
   * Whether the last occurrence was close by. The next is then likely to be too, and is first looked for without
   * `indexOf`.
   */
  #wasNearby = false;

  constructor(needle: Buffer) {
    this.windowBytes = Math.max(WINDOW_BYTES, needle.length);
    this.#needle = needle;
    this.#head = needle.length > HEAD_BYTES ? needle.subarray(0, HEAD_BYTES) : needle;
  }

  /** The first occurrence that starts at `from` or later and before `to`, or -1. */
  find(bytes: Buffer, from: number, to: number): number {
    const found = this.#find(bytes, from, to);
    this.#wasNearby = found >= 0 && found - from < NEARBY_BYTES;
    return found;
  }

  #find(bytes: Buffer, from: number, to: number): number {
    const needle = this.#needle;
    const end = Math.min(bytes.length, to + needle.length - 1);
    let skipsAt = this.#wasNearby ? from + NEARBY_BYTES : from;
    for (let at = from, matched = 0; at < end; at++) {
      if (matched === 0 && at >= skipsAt) {
        at = (end === bytes.length ? bytes : bytes.subarray(0, end)).indexOf(this.#head, at);
        if (at < 0 || needle.length <= HEAD_BYTES) return at;
        skipsAt = at + NEARBY_BYTES;
      }
      const byte = bytes[at];
      while (matched > 0 && byte !== needle[matched]) {
        this.#fallbacks ??= fallbacksOf(needle);
        matched = this.#fallbacks[matched] as number;
      }
      if (byte === needle[matched] && ++matched === needle.length) return at + 1 - matched;
    }
    return -1;
  }
}

/** `includes`, in linear time however long the needle is. */
export function includesTest(needle: string): (text: string) => boolean {
  if (needle.length <= SHORT_NEEDLE_CHARS) return (text) => text.includes(needle);
  const [head, search] = [needle.slice(0, HEAD_BYTES), new ByteSearch(Buffer.from(needle))];
  return (text) => text.includes(head) && search.find(Buffer.from(text), 0, Infinity) >= 0;
}
