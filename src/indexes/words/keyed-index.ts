import { endianness } from "node:os";
import type { Pacer } from "../../core/concurrency.ts";
import { fingerprint } from "../../core/hash.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { SavedSegments } from "../../ledger/rows/segments.ts";
import { MAX_SEALED_TEXTS, SealedSegment } from "./segments.ts";
import { TermIndex } from "./term-index.ts";

/** Stands in for the number of a document that is not text. */
export const NOT_TEXT = -1;

const CONTENT_KEY_BYTES = 150;
/** A segment is saved only if its size is at most this share of the size of its texts. */
const MAX_STORED_SHARE = 1 / 4;

/** Raise it with any change to what counts as a word, to the hashes of terms or to a segment's bytes. */
const SEGMENT_FORMAT = 1;

/** `files` is how many the whole space has. */
export function savedSegmentsOf(ledger: Ledger, space: SpaceId, files: number, encoding: string): SavedSegments {
  const variant = fingerprint([SEGMENT_FORMAT, encoding, process.versions.unicode, endianness()]);
  return new SavedSegments(ledger, space, variant, files * 2 + MAX_SEALED_TEXTS);
}

/** A term index whose texts are known by their content keys. */
export class KeyedIndex {
  readonly terms = new TermIndex();
  readonly #numbers = new Map<string, number>();
  /** The texts of the open segment. */
  #open = { contentKeys: [] as string[], chars: 0 };

  /** How many documents it knows. */
  get size(): number {
    return this.#numbers.size;
  }

  get bytes(): number {
    return this.terms.bytes + this.size * CONTENT_KEY_BYTES;
  }

  numberOf(contentKey: string | undefined): number | undefined {
    return contentKey === undefined ? undefined : this.#numbers.get(contentKey);
  }

  async add(contentKey: string, text: string | undefined, pacer: Pacer, saved?: SavedSegments): Promise<number> {
    const number = text === undefined ? NOT_TEXT : await this.terms.add(text, pacer);
    this.#numbers.set(contentKey, number);
    if (text === undefined) return number;
    this.#open.contentKeys.push(contentKey);
    this.#open.chars += text.length;
    if (this.terms.isFull) await this.#seal(pacer, saved);
    return number;
  }

  /** Takes in the saved segments of which at least half is wanted, for as long as it has room. */
  async restore(saved: SavedSegments, wanted: ReadonlySet<unknown>, maxBytes: number, pacer: Pacer): Promise<void> {
    if (this.size > 0 && wanted.size < MAX_SEALED_TEXTS / 2) return;
    const isNeeded = (contentKey: string): boolean => wanted.has(contentKey) && !this.#numbers.has(contentKey);
    const isUseful = (contentKeys: readonly string[]): boolean =>
      this.bytes < maxBytes && contentKeys.filter(isNeeded).length * 2 >= contentKeys.length;
    for await (const { contentKeys, lengths, bytes } of saved.load(isUseful)) {
      if (this.#open.contentKeys.length > 0) await this.#seal(pacer);
      const first = this.terms.append(new SealedSegment(bytes), lengths);
      for (const [offset, contentKey] of contentKeys.entries())
        if (isNeeded(contentKey)) this.#numbers.set(contentKey, first + offset);
      if (pacer.due) await pacer.rest();
    }
  }

  async #seal(pacer: Pacer, saved?: SavedSegments): Promise<void> {
    const segment = await this.terms.seal(pacer);
    const { contentKeys, chars } = this.#open;
    this.#open = { contentKeys: [], chars: 0 };
    if (segment.bytes.length <= chars * MAX_STORED_SHARE)
      await saved?.save({ contentKeys, lengths: this.terms.lengths.slice(-contentKeys.length), bytes: segment.bytes });
  }
}
