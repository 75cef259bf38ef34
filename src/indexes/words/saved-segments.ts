import { endianness } from "node:os";
import { hasCode } from "../../core/errors.ts";
import { fingerprint, sha256 } from "../../core/hash.ts";
import type { Transaction } from "../../ledger/commit/transaction.ts";
import { blobKeys, blobRows, hashLengthAt, newContent } from "../../ledger/content/new-content.ts";
import { keys } from "../../ledger/format/keys.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import { type ItemRecord, type Piece, parseRecord } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { MAX_SEALED_TEXTS, SealedSegment } from "./segments.ts";

/** A segment with what its texts are. */
export interface Archived {
  stamps: string[];
  /** In words. */
  lengths: number[];
  segment: SealedSegment;
}

interface SegmentRecord extends Omit<Archived, "segment"> {
  piece: Piece;
}

/** Raise it with any change to what counts as a word, to the hashes of terms or to a segment's bytes. */
const SEGMENT_FORMAT = 1;

/** Names a stored file with this very content. */
export const stampOfItem = (key: string, { hash }: ItemRecord): string => hash + key;

const keyOfStamp = (stamp: string): string => stamp.slice(hashLengthAt(stamp));

/**
 * Parts of a space's word index, kept in the space so that a new process need not read its files.
 * They only save time: one that is missing or damaged is built again, and one that cannot be written is let go.
 */
export class SegmentArchive {
  readonly #ledger: Ledger;
  readonly #space: SpaceId;
  readonly #files: number;
  readonly #records: string;
  readonly #blobs: string;
  #isWritable = true;

  /** `files` is how many the whole space has. */
  constructor(ledger: Ledger, space: SpaceId, files: number, encoding: string) {
    const variant = fingerprint([SEGMENT_FORMAT, encoding, process.versions.unicode, endianness()]);
    this.#ledger = ledger;
    this.#space = space;
    this.#files = files;
    this.#records = keys.segments(space, variant);
    this.#blobs = keys.segmentBlobs(space, variant);
  }

  /** The segments that `isUseful` takes, which it is asked about one at a time, each after the last was given. */
  async *load(isUseful: (stamps: readonly string[]) => boolean): AsyncGenerator<Archived> {
    const unused: string[][] = [];
    let texts = 0;
    for await (const rows of this.#ledger.pages(this.#records, { firstPage: 64 })) {
      for (const { key, value } of rows) {
        if (key !== this.#records + sha256(value)) continue;
        const { stamps, lengths, piece } = parseRecord<SegmentRecord>(value);
        texts += stamps.length;
        const bytes = isUseful(stamps) && (await this.#read(piece));
        if (bytes) yield { stamps, lengths, segment: new SealedSegment(bytes) };
        else unused.push([key, ...blobKeys(this.#blobs, piece)]);
      }
    }
    // Until then, they may well be of files that only other callers search.
    if (texts <= this.#files * 2 + MAX_SEALED_TEXTS) return;
    await this.#write([], 0, (transaction) => {
      for (const key of unused.flat()) transaction.delete({ id: this.#space }, key);
    });
  }

  /** Only while all its files are still there, so that an erasure or a pruning under way leaves no word behind. */
  async save({ stamps, lengths, segment }: Archived): Promise<void> {
    const content = newContent(segment.bytes, { indexed: false });
    const value = JSON.stringify({ stamps, lengths, piece: content.piece } satisfies SegmentRecord);
    const itemKeys = stamps.map((stamp) => keys.item(this.#space, keyOfStamp(stamp)));
    await this.#write(itemKeys, content.bytes.length, (transaction) => {
      const isThere = (stamp: string, index: number): boolean =>
        transaction.record<ItemRecord>(itemKeys[index] as string)?.hash === stamp.slice(0, hashLengthAt(stamp));
      if (!stamps.every(isThere)) return;
      transaction.put({ id: this.#space }, { key: this.#records + sha256(value), value });
      for (const row of blobRows(this.#blobs, content)) transaction.put({ id: this.#space }, row);
    });
  }

  async #read(piece: Piece): Promise<Uint8Array | undefined> {
    try {
      return (await this.#ledger.contents.readPieces(this.#blobs, [piece]))[0];
    } catch (error) {
      if (hasCode(error, "corrupt")) return undefined;
      throw error;
    }
  }

  async #write(reads: string[], bytes: number, write: (transaction: Transaction) => void): Promise<void> {
    if (!this.#isWritable) return;
    const space = { id: this.#space };
    try {
      // A space that has been erased must not come back.
      const run = (transaction: Transaction) => transaction.peekSpace(space) && write(transaction);
      await this.#ledger.transact({ spaces: [space], reads, bytes, run });
    } catch (error) {
      if (!hasCode(error, "unavailable", "conflict")) throw error;
      this.#isWritable = false;
    }
  }
}
