import { kindOf, LETTER, searchable, UNSPACED } from "./terms.ts";

// A term is known by two 32-bit hashes and never becomes a string, which is what makes indexing fast.
const SEED = 0x811c9dc5 | 0;
const stepLow = (hash: number, unit: number): number => Math.imul(hash ^ unit, 0x01000193);
const stepHigh = (hash: number, unit: number): number => Math.imul(((hash << 13) | (hash >>> 19)) + unit, 0x5bd1e995);

function hashesOf(term: string): [low: number, high: number] {
  let low = SEED;
  let high = SEED;
  for (let index = 0; index < term.length; index++) {
    low = stepLow(low, term.charCodeAt(index));
    high = stepHigh(high, term.charCodeAt(index));
  }
  return [low, high];
}

const scratch = new Uint16Array(64 * 1024);

/** The text's UTF-16 units and a 0, good until the next call. A loop reads these faster than it reads a string. */
function unitsOf(text: string): Uint16Array {
  const units = text.length < scratch.length ? scratch : new Uint16Array(text.length + 1);
  Buffer.from(units.buffer).write(text, "utf16le");
  units[text.length] = 0;
  return units;
}

/** A slot is the two hashes, then the term's newest posting. */
const SLOT = 3;
/** In a slot: a term that is wanted and has not been seen. An empty slot has 0. */
const UNSEEN = -1;
const COUNT_BITS = 8;
const MAX_COUNT = 2 ** COUNT_BITS - 1;

/** An inverted index that only grows. Texts are numbered from 0 in the order they are added. */
export class TermIndex {
  /** Of each text, in words. */
  readonly lengths: number[] = [];
  #slots = new Int32Array(SLOT * 16);
  #shift = 28;
  #terms = 0;
  /** A posting is the text's number with the term's count, then the term's previous posting. */
  #postings = new Int32Array(32);
  #nextPosting = 2;
  /** Postings from this one on are of the text that is being added. */
  #firstOfText = 2;
  readonly #closed: boolean;

  /** With `only`, it records no other terms, and so stays small. */
  constructor(only?: readonly string[]) {
    this.#closed = only !== undefined;
    for (const [low, high] of only?.map(hashesOf) ?? []) this.#claim(this.#slotOf(low, high), low, high, UNSEEN);
  }

  get bytes(): number {
    return this.#slots.byteLength + this.#postings.byteLength + this.lengths.length * 8;
  }

  add(text: string): number {
    const folded = searchable(text);
    this.#firstOfText = this.#nextPosting;
    return this.lengths.push(this.#countAll(unitsOf(folded), folded.length, this.lengths.length << COUNT_BITS)) - 1;
  }

  #countAll(units: Uint16Array, length: number, tag: number): number {
    let words = 0;
    let previous = 0;
    for (let index = 0; index < length; index++) {
      let unit = units[index] as number;
      const kind = kindOf(unit);
      if (kind === LETTER) {
        let low = SEED;
        let high = SEED;
        do {
          low = stepLow(low, unit);
          high = stepHigh(high, unit);
          unit = units[++index] as number;
        } while (kindOf(unit) === LETTER);
        index--;
        this.#count(low, high, tag);
        words++;
      } else if (kind === UNSPACED) {
        this.#count(stepLow(SEED, unit), stepHigh(SEED, unit), tag);
        if (previous)
          this.#count(stepLow(stepLow(SEED, previous), unit), stepHigh(stepHigh(SEED, previous), unit), tag);
        words++;
      }
      previous = kind === UNSPACED ? unit : 0;
    }
    return words;
  }

  /** Visits each text that holds the term. Counts stop at 255, far past the point where BM25 tells them apart. */
  forEach(term: string, visit: (text: number, count: number) => void): void {
    const postings = this.#postings;
    const [low, high] = hashesOf(term);
    for (let at = this.#slots[this.#slotOf(low, high) + 2] as number; at > 0; at = postings[at + 1] as number) {
      visit((postings[at] as number) >>> COUNT_BITS, (postings[at] as number) & MAX_COUNT);
    }
  }

  /** The term's slot, or the empty one where it belongs. */
  #slotOf(low: number, high: number): number {
    const slots = this.#slots;
    let slot = (high >>> this.#shift) * SLOT;
    while (slots[slot + 2] !== 0 && (slots[slot] !== low || slots[slot + 1] !== high)) {
      slot += SLOT;
      if (slot === slots.length) slot = 0;
    }
    return slot;
  }

  #count(low: number, high: number, tag: number): void {
    const slot = this.#slotOf(low, high);
    const newest = this.#slots[slot + 2] as number;
    if (newest >= this.#firstOfText) {
      if (((this.#postings[newest] as number) & MAX_COUNT) < MAX_COUNT) (this.#postings[newest] as number)++;
      return;
    }
    if (newest === 0 && this.#closed) return;
    const posting = this.#nextPosting;
    if (posting === this.#postings.length) {
      const larger = new Int32Array(posting * 2);
      larger.set(this.#postings);
      this.#postings = larger;
    }
    this.#nextPosting += 2;
    this.#postings[posting] = tag | 1;
    this.#postings[posting + 1] = newest;
    if (newest === 0) this.#claim(slot, low, high, posting);
    else this.#slots[slot + 2] = posting;
  }

  #fill(slot: number, low: number, high: number, posting: number): void {
    this.#slots[slot] = low;
    this.#slots[slot + 1] = high;
    this.#slots[slot + 2] = posting;
  }

  #claim(slot: number, low: number, high: number, posting: number): void {
    this.#fill(slot, low, high, posting);
    const old = this.#slots;
    if (++this.#terms * SLOT < old.length * 0.6) return;
    this.#slots = new Int32Array(old.length * 2);
    this.#shift--;
    for (let at = 0; at < old.length; at += SLOT) {
      if (old[at + 2] === 0) continue;
      const [oldLow, oldHigh] = [old[at] as number, old[at + 1] as number];
      this.#fill(this.#slotOf(oldLow, oldHigh), oldLow, oldHigh, old[at + 2] as number);
    }
  }
}
