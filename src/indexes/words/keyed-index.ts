import type { Pacer } from "../../core/concurrency.ts";
import type { SegmentArchive } from "./saved-segments.ts";
import { MAX_SEALED_TEXTS } from "./segments.ts";
import { TermIndex } from "./term-index.ts";

/** In place of a text's number. */
export const NOT_TEXT = -1;

const STAMP_BYTES = 150;
/** A segment is stored only if it takes no more than this of its texts' room. */
const MAX_STORED_SHARE = 1 / 4;

/** A term index whose texts are known by their stamps. */
export class KeyedIndex {
  readonly terms = new TermIndex();
  readonly #numbers = new Map<string, number>();
  /** The texts of the open segment. */
  #open = { stamps: [] as string[], chars: 0 };

  /** How many documents it knows. */
  get size(): number {
    return this.#numbers.size;
  }

  get bytes(): number {
    return this.terms.bytes + this.size * STAMP_BYTES;
  }

  numberOf(stamp: string | undefined): number | undefined {
    return stamp === undefined ? undefined : this.#numbers.get(stamp);
  }

  async add(stamp: string, text: string | undefined, pacer: Pacer, archive?: SegmentArchive): Promise<number> {
    const number = text === undefined ? NOT_TEXT : await this.terms.add(text, pacer);
    this.#numbers.set(stamp, number);
    if (text === undefined) return number;
    this.#open.stamps.push(stamp);
    this.#open.chars += text.length;
    if (this.terms.isFull) await this.#seal(pacer, archive);
    return number;
  }

  /** Takes in the stored segments of which at least half is wanted, for as long as it has room. */
  async restore(archive: SegmentArchive, wanted: ReadonlySet<unknown>, maxBytes: number, pacer: Pacer): Promise<void> {
    if (this.size > 0 && wanted.size < MAX_SEALED_TEXTS / 2) return;
    const isNeeded = (stamp: string): boolean => wanted.has(stamp) && !this.#numbers.has(stamp);
    const isUseful = (stamps: readonly string[]): boolean =>
      this.bytes < maxBytes && stamps.filter(isNeeded).length * 2 >= stamps.length;
    for await (const { stamps, lengths, segment } of archive.load(isUseful)) {
      if (this.#open.stamps.length > 0) await this.#seal(pacer);
      const first = this.terms.append(segment, lengths);
      for (const [offset, stamp] of stamps.entries()) if (isNeeded(stamp)) this.#numbers.set(stamp, first + offset);
      if (pacer.due) await pacer.rest();
    }
  }

  async #seal(pacer: Pacer, archive?: SegmentArchive): Promise<void> {
    const segment = await this.terms.seal(pacer);
    const { stamps, chars } = this.#open;
    this.#open = { stamps: [], chars: 0 };
    if (segment.bytes.length <= chars * MAX_STORED_SHARE)
      await archive?.save({ stamps, lengths: this.terms.lengths.slice(-stamps.length), segment });
  }
}
