// The terms of a run of texts. A posting is a text's number within the run, then a byte for the term's count there.
import type { Pacer } from "../../core/concurrency.ts";
import type { TermHash } from "./term-hash.ts";

/** Counts stop at 255, far past the point where BM25 tells them apart. */
export type PostingVisitor = (text: number, count: number) => void;

const COUNT_BITS = 8;
const MAX_COUNT = 2 ** COUNT_BITS - 1;
/** With no more texts than this, a text's number is one byte and a sealed posting is 16 bits. */
export const MAX_SEALED_TEXTS = 256;

/** A slot is the two hashes, the term's newest posting, and its number of postings. */
const SLOT = 4;
/** Stands in for the newest posting of a term that is wanted and has not been seen. An empty slot has 0 there. */
const UNSEEN = -1;
/** A term in a sealed segment starts with three 16-bit numbers. Two are the halves of its `low` hash. The third has a
 * byte of its `high` hash, and a byte for its number of postings less one. */
const HEADER = 3;
const TERMS_PER_BUCKET = 4;
const FIELDS_BETWEEN_RESTS = 64 * 1024;

const checkByte = (high: number): number => (high >>> 4) & 0xff;

/** An open segment after packing. It takes a fifth of the room, and never changes. */
export class SealedSegment {
  /** The whole segment: the shift, then `starts`, then `entries`. */
  readonly bytes: Uint8Array;
  /** A term's bucket is its `high` hash, shifted right by this many bits. */
  readonly #shift: number;
  /** Where each bucket's terms start in `entries`, and where the last ends. */
  readonly #starts: Uint32Array;
  /** For each term, a header and its postings. */
  readonly #entries: Uint16Array;

  constructor(bytes: Uint8Array) {
    this.bytes = new Uint8Array(bytes);
    const { buffer } = this.bytes;
    this.#shift = new Uint32Array(buffer, 0, 1)[0] as number;
    this.#starts = new Uint32Array(buffer, 4, 2 ** (32 - this.#shift) + 1);
    this.#entries = new Uint16Array(buffer, 4 + this.#starts.byteLength);
  }

  /** `first` is the number to give its first text. */
  forEach([low, high]: TermHash, first: number, visit: PostingVisitor): void {
    const entries = this.#entries;
    const bucket = high >>> this.#shift;
    for (let at = this.#starts[bucket] as number, end = at; at < (this.#starts[bucket + 1] as number); at = end) {
      const mixed = entries[at + 2] as number;
      end = at + HEADER + (mixed & 0xff) + 1;
      if ((((entries[at] as number) << 16) | (entries[at + 1] as number)) !== low) continue;
      if (mixed >>> 8 !== checkByte(high)) continue;
      for (at += HEADER; at < end; at++)
        visit(first + ((entries[at] as number) >>> COUNT_BITS), (entries[at] as number) & MAX_COUNT);
    }
  }
}

/** The term's slot, or the empty one where it belongs. */
function slotIn(slots: Int32Array, shift: number, low: number, high: number): number {
  let slot = (high >>> shift) * SLOT;
  while (slots[slot + 2] !== 0 && (slots[slot] !== low || slots[slot + 1] !== high))
    slot = (slot + SLOT) & (slots.length - 1);
  return slot;
}

function moveTerms(old: Int32Array, slots: Int32Array, shift: number): void {
  for (let from = 0; from < old.length; from += SLOT) {
    if (old[from + 2] === 0) continue;
    const to = slotIn(slots, shift, old[from] as number, old[from + 1] as number);
    for (let field = 0; field < SLOT; field++) slots[to + field] = old[from + field] as number;
  }
}

/** A hash map of terms, each with a linked list of postings. */
export class OpenSegment {
  texts = 0;
  #slots = new Int32Array(SLOT * 16);
  #shift = 28;
  #terms = 0;
  /** Each posting is followed by the place of its term's previous one. */
  #postings = new Int32Array(32);
  #nextPosting = 2;
  /** Postings from this one on are of the text that is being counted. */
  #firstOfText = 2;
  #textTag = 0;
  readonly #isSelective: boolean;

  /** With `only`, it records no other terms, and so stays small. */
  constructor(only?: readonly TermHash[]) {
    this.#isSelective = only !== undefined;
    for (const [low, high] of only ?? []) this.#claim(this.#slotOf(low, high), low, high, UNSEEN);
  }

  get bytes(): number {
    return this.#slots.byteLength + this.#postings.byteLength;
  }

  get postings(): number {
    return this.#nextPosting / 2 - 1;
  }

  startText(): void {
    this.#firstOfText = this.#nextPosting;
    this.#textTag = this.texts++ << COUNT_BITS;
  }

  count(low: number, high: number): void {
    const slot = this.#slotOf(low, high);
    const newest = this.#slots[slot + 2] as number;
    if (newest >= this.#firstOfText) {
      if (((this.#postings[newest] as number) & MAX_COUNT) < MAX_COUNT) (this.#postings[newest] as number)++;
      return;
    }
    if (newest === 0 && this.#isSelective) return;
    const posting = this.#nextPosting;
    if (posting === this.#postings.length) {
      const larger = new Int32Array(posting * 2);
      larger.set(this.#postings);
      this.#postings = larger;
    }
    this.#nextPosting += 2;
    this.#postings[posting] = this.#textTag | 1;
    this.#postings[posting + 1] = newest;
    (this.#slots[slot + 3] as number)++;
    if (newest === 0) this.#claim(slot, low, high, posting);
    else this.#slots[slot + 2] = posting;
  }

  forEach([low, high]: TermHash, first: number, visit: PostingVisitor): void {
    const postings = this.#postings;
    for (let at = this.#slots[this.#slotOf(low, high) + 2] as number; at > 0; at = postings[at + 1] as number)
      visit(first + ((postings[at] as number) >>> COUNT_BITS), (postings[at] as number) & MAX_COUNT);
  }

  /** Packs what it holds. That takes long for a text of millions of different words, so it rests in between. */
  async sealed(pacer: Pacer): Promise<SealedSegment> {
    const [slots, postings] = [this.#slots, this.#postings];
    const shift = Math.min(Math.clz32(this.#terms / TERMS_PER_BUCKET), 31);
    // Each element holds its bucket's end at first, and moves down to its start as the bucket fills.
    const starts = new Uint32Array(2 ** (32 - shift) + 1);
    for (let slot = 0; slot < slots.length; slot += SLOT) {
      if (slot % FIELDS_BETWEEN_RESTS === 0 && pacer.due) await pacer.rest();
      const length = slots[slot + 3] as number;
      if (length > 0) (starts[(slots[slot + 1] as number) >>> shift] as number) += HEADER + length;
    }
    for (let bucket = 1; bucket < starts.length; bucket++) (starts[bucket] as number) += starts[bucket - 1] as number;
    const entries = new Uint16Array(starts.at(-1) as number);
    for (let slot = 0; slot < slots.length; slot += SLOT) {
      if (slot % FIELDS_BETWEEN_RESTS === 0 && pacer.due) await pacer.rest();
      const length = slots[slot + 3] as number;
      if (length === 0) continue;
      const high = slots[slot + 1] as number;
      let to = (starts[high >>> shift] as number) - HEADER - length;
      starts[high >>> shift] = to;
      entries[to++] = (slots[slot] as number) >>> 16;
      entries[to++] = slots[slot] as number;
      entries[to++] = (checkByte(high) << 8) | (length - 1);
      for (let at = slots[slot + 2] as number; at > 0; at = postings[at + 1] as number)
        entries[to++] = postings[at] as number;
    }
    if (pacer.due) await pacer.rest();
    return new SealedSegment(
      Buffer.concat([Uint32Array.of(shift), starts, entries].map(({ buffer }) => Buffer.from(buffer))),
    );
  }

  /** Forgets all texts, and keeps its memory for the next ones. */
  clear(): void {
    this.#slots.fill(0);
    [this.texts, this.#terms, this.#nextPosting] = [0, 0, 2];
  }

  /** A large map takes long to grow, so it does that here, with rests, before `count` would have to. */
  async makeRoom(terms: number, pacer: Pacer): Promise<void> {
    if (this.#terms < terms || !this.#isFullAt(this.#terms + terms)) return;
    for (const _ of this.#growing()) if (pacer.due) await pacer.rest();
  }

  #isFullAt(terms: number): boolean {
    return terms * SLOT >= this.#slots.length * 0.6;
  }

  /** Doubles the map. Until it ends, the old one can still be read. */
  *#growing(): Generator<void> {
    const old = this.#slots;
    const [slots, shift] = [new Int32Array(old.length * 2), this.#shift - 1];
    for (let from = 0; from < old.length; from += FIELDS_BETWEEN_RESTS) {
      moveTerms(old.subarray(from, from + FIELDS_BETWEEN_RESTS), slots, shift);
      yield;
    }
    [this.#slots, this.#shift] = [slots, shift];
  }

  #slotOf(low: number, high: number): number {
    return slotIn(this.#slots, this.#shift, low, high);
  }

  #claim(slot: number, low: number, high: number, posting: number): void {
    const slots = this.#slots;
    slots[slot] = low;
    slots[slot + 1] = high;
    slots[slot + 2] = posting;
    if (this.#isFullAt(++this.#terms)) Array.from(this.#growing());
  }
}
