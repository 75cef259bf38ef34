import type { Pacer } from "../../core/concurrency.ts";
import { MAX_SEALED_TEXTS, OpenSegment, type PostingVisitor, type SealedSegment } from "./segments.ts";
import { hashOf, SEED, stepHigh, stepLow, type TermHash } from "./term-hash.ts";
import { kindOf, LETTER, searchable, slicesOf, UNSPACED } from "./terms.ts";

/** Keeps the open segment within the processor's caches, and sealing it short. */
const SEAL_AT_POSTINGS = 400_000;
const SEGMENT_OVERHEAD_BYTES = 500;

const scratch = new Uint16Array(128 * 1024);
const scratchBytes = Buffer.from(scratch.buffer);

/** The text's UTF-16 units and a 0, good until the next call. A loop reads these faster than it reads a string. */
function unitsOf(text: string): Uint16Array {
  const units = text.length < scratch.length ? scratch : new Uint16Array(text.length + 1);
  (units === scratch ? scratchBytes : Buffer.from(units.buffer)).write(text, "utf16le");
  units[text.length] = 0;
  return units;
}

/** Gives the number of words. */
function countTerms(units: Uint16Array, length: number, segment: OpenSegment): number {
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
      segment.count(low, high);
      words++;
    } else if (kind === UNSPACED) {
      segment.count(stepLow(SEED, unit), stepHigh(SEED, unit));
      if (previous) segment.count(stepLow(stepLow(SEED, previous), unit), stepHigh(stepHigh(SEED, previous), unit));
      words++;
    }
    previous = kind === UNSPACED ? unit : 0;
  }
  return words;
}

/** An inverted index that only grows. Texts are numbered from 0 in the order they are added. */
export class TermIndex {
  /** The length of each text, in words. */
  readonly lengths: number[] = [];
  readonly #sealed: { segment: SealedSegment; first: number }[] = [];
  #sealedBytes = 0;
  readonly #open: OpenSegment;

  /** With `only`, it records no other terms, and so stays small. Such an index is never sealed. */
  constructor(only?: readonly string[]) {
    this.#open = new OpenSegment(only?.map(hashOf));
  }

  get bytes(): number {
    return this.#sealedBytes + this.#open.bytes + this.lengths.length * 8;
  }

  /** Whether it is time to `seal`. */
  get isFull(): boolean {
    return this.#open.texts === MAX_SEALED_TEXTS || this.#open.postings >= SEAL_AT_POSTINGS;
  }

  /** Gives the text's number. Calls must not overlap. */
  async add(text: string, pacer: Pacer): Promise<number> {
    const number = this.lengths.push(0) - 1;
    this.#open.startText();
    for (const slice of slicesOf(text)) {
      const folded = searchable(slice);
      // Only a long text comes in slices. Each of its characters makes two terms at most.
      if (slice.length < text.length) await this.#open.makeRoom(2 * folded.length, pacer);
      (this.lengths[number] as number) += countTerms(unitsOf(folded), folded.length, this.#open);
      if (pacer.due) await pacer.rest();
    }
    return number;
  }

  /** Packs the texts that were added since the last time. */
  async seal(pacer: Pacer): Promise<SealedSegment> {
    const segment = await this.#open.sealed(pacer);
    const lengths = this.lengths.splice(this.lengths.length - this.#open.texts);
    this.#open.clear();
    this.append(segment, lengths);
    return segment;
  }

  /** Every text so far must be sealed. It gives the number of the segment's first text. */
  append(segment: SealedSegment, lengths: readonly number[]): number {
    const first = this.lengths.length;
    this.lengths.push(...lengths);
    this.#sealed.push({ segment, first });
    this.#sealedBytes += SEGMENT_OVERHEAD_BYTES + segment.bytes.length;
    return first;
  }

  /** Visits each text that holds the term. */
  forEach(hash: TermHash, visit: PostingVisitor): void {
    for (const { segment, first } of this.#sealed) segment.forEach(hash, first, visit);
    this.#open.forEach(hash, this.lengths.length - this.#open.texts, visit);
  }
}
