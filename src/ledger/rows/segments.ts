import { hasCode } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import type { Transaction } from "../commit/transaction.ts";
import { blobKeys, blobRows, hashLengthAt, newContent } from "../content/new-content.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, type Piece, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { parseItem } from "./items.ts";

/** A part of a word index, with what its texts are. */
export interface SavedSegment {
  contentKeys: string[];
  /** The length of each text, in words. */
  lengths: number[];
  bytes: Uint8Array;
}

interface SegmentRecord {
  /** The content keys. */
  stamps: string[];
  lengths: number[];
  piece: Piece;
}

/** Names a stored file with this very content. */
export const contentKeyOfItem = (key: string, { hash }: ItemRecord): string => hash + key;

/**
 * Parts of a space's word index, kept in the space so that a new process need not read its files.
 * They only save time: one that is missing or damaged is built again, and one that cannot be written is let go.
 */
export class SavedSegments {
  readonly #ledger: Ledger;
  readonly #space: SpaceId;
  readonly #maxTexts: number;
  readonly #records: string;
  readonly #blobs: string;
  #isWritable = true;

  /**
   * `variant` stands for everything besides the texts that a segment's bytes depend on.
   * Segments that a load does not use are deleted once all of them together hold more than `maxTexts`.
   */
  constructor(ledger: Ledger, space: SpaceId, variant: string, maxTexts: number) {
    this.#ledger = ledger;
    this.#space = space;
    this.#maxTexts = maxTexts;
    this.#records = keys.segments(space, variant);
    this.#blobs = keys.segmentBlobs(space, variant);
  }

  /** The segments that `isUseful` takes, which it is asked about one at a time, each after the last was given. */
  async *load(isUseful: (contentKeys: readonly string[]) => boolean): AsyncGenerator<SavedSegment> {
    const unused: string[][] = [];
    let texts = 0;
    for await (const rows of this.#ledger.pages(this.#records, { firstPage: 64 })) {
      for (const { key, value } of rows) {
        if (key !== this.#records + sha256(value)) continue;
        const { stamps: contentKeys, lengths, piece } = parseRecord<SegmentRecord>(value);
        texts += contentKeys.length;
        const bytes = isUseful(contentKeys) && (await this.#read(piece));
        if (bytes) yield { contentKeys, lengths, bytes };
        else unused.push([key, ...blobKeys(this.#blobs, piece)]);
      }
    }
    // A few unused ones may well be of files that only other callers search.
    if (texts <= this.#maxTexts) return;
    await this.#write([], 0, (transaction) => {
      for (const key of unused.flat()) transaction.delete({ id: this.#space }, key);
    });
  }

  /** Saves it only while all its files are still there, so that an erasure or a pruning under way leaves no word behind. */
  async save({ contentKeys, lengths, bytes }: SavedSegment): Promise<void> {
    const content = newContent(bytes, { indexed: false });
    const value = JSON.stringify({ stamps: contentKeys, lengths, piece: content.piece } satisfies SegmentRecord);
    const itemKeys = contentKeys.map((each) => keys.item(this.#space, each.slice(hashLengthAt(each))));
    await this.#write(itemKeys, content.bytes.length, (transaction) => {
      const isThere = (contentKey: string, index: number): boolean =>
        parseItem(transaction.get(itemKeys[index] as string))?.hash === contentKey.slice(0, hashLengthAt(contentKey));
      if (!contentKeys.every(isThere)) return;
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
