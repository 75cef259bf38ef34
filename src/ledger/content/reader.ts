import type { Cache, CacheSection } from "../../core/cache.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import type { Row } from "../../engines/engine.ts";
import type { Excerpt, PageRequest } from "../../text/paging.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type Content, type ItemRecord, isLive, type Piece, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { appendedBytes } from "./appends.ts";
import { decompress } from "./codec.ts";
import { mayTakeDelta } from "./layout.ts";
import { lookUpKept } from "./lost.ts";
import { CHUNK_BYTES, contentLink, INLINE_BYTES } from "./new-content.ts";
import { PackReader } from "./pack-reader.ts";
import { fetchPieces, ifIntact, patched, pieceOf } from "./pieces.ts";

export interface ContentRef {
  key: string;
  version: number;
  content: Content;
}

export interface Loaded {
  item: ItemRecord;
  bytes: Uint8Array;
}

export interface LoadedPage {
  item: ItemRecord;
  bytes: Uint8Array | Excerpt;
}

/** A new content for a key. */
export interface Replacement {
  space: SpaceId;
  key: string;
  piece: Piece;
}

const CACHE_ENTRY_OVERHEAD_BYTES = 200;
/** Keeping a smaller content costs a plain read or write a tenth of its time, and saves little. */
const ALWAYS_KEPT_BYTES = 16 * 1024;

function damagedContent(): CairnError {
  return new CairnError("corrupt", { hint: "A file's content in the store is missing or altered. Run verify()." });
}

const refOf = (key: string, item: ItemRecord): ContentRef => ({ key, version: item.version, content: item });

/**
 * Fetches bytes. They are cached by hash, so the cache is never stale; callers must not change them.
 * A record and its bytes are read at different moments, and `gc` or an erasure may come in between. So missing bytes
 * are `corrupt` only while the store still keeps their version.
 */
export class ContentReader {
  readonly packs: PackReader;
  readonly #ledger: Ledger;
  readonly #cache: CacheSection<Uint8Array>;

  constructor(ledger: Ledger, cache: Cache) {
    this.#ledger = ledger;
    this.#cache = cache.section("contents", "=", (bytes: Uint8Array) => bytes.length + CACHE_ENTRY_OVERHEAD_BYTES);
    this.packs = new PackReader(ledger, cache, this.#cache);
  }

  /**
   * A live item with its bytes, in one round trip where the engine can.
   * Given a `page` of lines, it may give only an excerpt of a file with many appends.
   */
  readItem(space: SpaceId, key: string): Promise<Loaded | undefined>;
  readItem(space: SpaceId, key: string, page: PageRequest | undefined): Promise<LoadedPage | undefined>;
  async readItem(space: SpaceId, key: string, page?: PageRequest): Promise<LoadedPage | undefined> {
    const { engine } = this.#ledger;
    const rowKey = keys.item(space, key);
    for (let lost: string | undefined; ;) {
      const row = engine.getLinked
        ? await engine.getLinked(rowKey, contentLink(keys.blobs(space)))
        : (await engine.get([rowKey]))[0];
      const item = this.#ledger.liveItem(rowKey, row);
      // Only an erasure under way leaves an item's row for a moment after its content.
      if (!item || row?.value === lost) return undefined;
      const bytes =
        this.#fromLink(item, row) ??
        (page && item.since ? await this.packs.excerpt({ space, key }, item, page) : undefined) ??
        (await this.readIfKept(space, refOf(key, item)));
      if (bytes) return { item, bytes };
      lost = row?.value;
    }
  }

  /** The item's bytes, if the chunk that came with its row is all that they need. */
  #fromLink(item: ItemRecord, row: Row | undefined): Uint8Array | undefined {
    const blob = item.base ?? item;
    if (!row?.data || blob.size > CHUNK_BYTES) return undefined;
    // The chunk comes without the name of its codec, but only a compressed one is shorter than its bytes.
    const isPlain = row.data.length === blob.size;
    const patchedBefore = isPlain && item.base && this.#cache.get(item.hash);
    if (patchedBefore) return patchedBefore;
    const known = isPlain ? undefined : this.#cache.get(blob.hash);
    if (known && !item.base) return known;
    const bytes = isPlain ? row.data : (known ?? decompress(row.data, blob.size));
    const whole = item.base ? patched(bytes, item) : ifIntact(bytes, item);
    if (!bytes || !whole) return undefined;
    if (isPlain) this.keepIfCheap(item.hash, whole);
    else this.keep(item.hash, whole);
    const isBaseWorthKeeping = item.base && !isPlain && !known && blob.size >= ALWAYS_KEPT_BYTES;
    if (isBaseWorthKeeping && ifIntact(bytes, blob)) this.keep(blob.hash, bytes);
    return whole;
  }

  /**
   * The bytes of items that were listed earlier, each with the very record that was given.
   * If that version is no longer kept, the item comes as it is now, or not at all.
   */
  async readListed(
    space: SpaceId,
    listed: readonly { key: string; item: ItemRecord }[],
  ): Promise<(Loaded | undefined)[]> {
    const contents = await this.#readMany(
      space,
      listed.map(({ key, item }) => refOf(key, item)),
    );
    const loaded: (Loaded | undefined)[] = [];
    for (const [index, { key, item }] of listed.entries()) {
      const bytes = contents[index];
      loaded.push(bytes ? { item, bytes } : await this.readItem(space, key));
    }
    return loaded;
  }

  /** An item as this process last read or wrote it, where that spares a change a round trip. It may be out of date. */
  recall(space: SpaceId, key: string): Loaded | undefined {
    const item = parseRecord<ItemRecord>(this.#ledger.guesses?.of(keys.item(space, key)));
    const bytes = isLive(item, this.#ledger.now()) && this.atHand(item);
    return item && bytes ? { item, bytes } : undefined;
  }

  /** Keeps bytes at hand, so that the next change to their file can be stored as a delta. */
  keep(hash: string, bytes: Uint8Array): void {
    if (bytes.length > INLINE_BYTES) this.#cache.set(hash, bytes);
  }

  /** As `keep`, for a file that may well never change. With guesses, its bytes can also spare an edit a round trip. */
  keepIfCheap(hash: string, bytes: Uint8Array): void {
    if (this.#ledger.guesses || bytes.length >= ALWAYS_KEPT_BYTES) this.keep(hash, bytes);
  }

  /**
   * Brings to hand the contents that these will replace, where a delta is likely and the cache has room for them.
   * Old content that is damaged is passed over, so that it can be overwritten.
   */
  async fetchReplaced(replacements: readonly Replacement[]): Promise<void> {
    let room = this.#cache.maxBytes / 2;
    for (const [space, inSpace] of Map.groupBy(replacements, ({ space }) => space)) {
      const unknown = inSpace.filter(({ key, piece }) => piece.size <= room && !this.recall(space, key));
      if (unknown.length === 0) continue;
      const rowKeys = unknown.map(({ key }) => keys.item(space, key));
      const rows = await this.#ledger.engine.get(rowKeys);
      const refs: ContentRef[] = [];
      try {
        for (const [index, { key, piece }] of unknown.entries()) {
          const item = this.#ledger.liveItem(rowKeys[index] as string, rows[index]);
          if (!item || item.size > room || !mayTakeDelta(item, piece.size)) continue;
          room -= item.size;
          refs.push(refOf(key, item));
        }
        await this.#fetch(space, refs);
      } catch (error) {
        if (!hasCode(error, "corrupt")) throw error;
      }
    }
  }

  /** For a change that builds on the version, and so has a `conflict` if that is no longer kept. */
  async read(space: SpaceId, ref: ContentRef): Promise<Uint8Array> {
    const bytes = await this.readIfKept(space, ref);
    if (!bytes) throw new CairnError("conflict", { hint: "The file was replaced or erased. Try again." });
    return bytes;
  }

  /** Nothing if the version is no longer kept. */
  async readIfKept(space: SpaceId, ref: ContentRef): Promise<Uint8Array | undefined> {
    return this.atHand(ref.content) ?? (await this.#readMany(space, [ref]))[0];
  }

  /** Straight from the engine, past the cache. A piece that is missing or altered is `corrupt`. */
  async readPieces(blobsPrefix: string, pieces: readonly Piece[]): Promise<Uint8Array[]> {
    const found = await fetchPieces(this.#ledger, blobsPrefix, pieces);
    if (!found.every((bytes) => bytes !== undefined)) throw damagedContent();
    return found;
  }

  /** What one append added to its file. Nothing if that version is no longer kept. */
  async readAppended(space: SpaceId, ref: ContentRef, appended: Piece): Promise<Uint8Array | undefined> {
    const [bytes] = await fetchPieces(this.#ledger, keys.blobs(space), [appended]);
    return bytes ?? (await this.readIfKept(space, ref))?.subarray(ref.content.size - appended.size);
  }

  /** The bytes, if they need no reading. */
  atHand(content: Content): Uint8Array | undefined {
    return content.text === undefined ? this.#cache.get(content.hash) : ifIntact(Buffer.from(content.text), content);
  }

  async #readMany(space: SpaceId, refs: readonly ContentRef[]): Promise<(Uint8Array | undefined)[]> {
    const contents = await this.#fetch(space, refs);
    if (!contents.includes(undefined)) return contents;
    for (const [index, ref] of refs.entries()) contents[index] ??= await this.#readMissing(space, ref);
    return contents;
  }

  /** The bytes are damaged only if they cannot be read between two looks at the version with no clean-up in between. */
  async #readMissing(space: SpaceId, ref: ContentRef): Promise<Uint8Array | undefined> {
    let kept = await lookUpKept(this.#ledger, space, ref);
    while (kept) {
      const { content, spaceRow } = kept;
      const [bytes] = await this.#fetch(space, [{ ...ref, content }]);
      if (bytes) return bytes;
      kept = await lookUpKept(this.#ledger, space, ref);
      if (kept && kept.spaceRow === spaceRow) throw damagedContent();
    }
    return undefined;
  }

  /** Nothing for content that is missing or altered. */
  async #fetch(space: SpaceId, refs: readonly ContentRef[]): Promise<(Uint8Array | undefined)[]> {
    const ledger = this.#ledger;
    const found = refs.map((ref) => this.atHand(ref.content));
    const take = (index: number, bytes: Uint8Array | undefined): void => {
      const { hash, size } = (refs[index] as ContentRef).content;
      if (bytes?.length !== size) return;
      found[index] = bytes;
      this.#cache.set(hash, bytes);
    };
    const pieces = new Map<number, Piece>();
    for (const [index, { key, version, content }] of refs.entries()) {
      if (found[index]) continue;
      const { since, hash, delta } = content;
      if (since) {
        take(index, await appendedBytes(ledger, { space, key, since }, { version, hash }));
        continue;
      }
      const piece = delta ? await pieceOf(ledger, { space, key }, version, content) : content;
      if (piece) pieces.set(index, piece);
    }
    const fetched = await fetchPieces(ledger, keys.blobs(space), [...pieces.values()], this.#cache);
    for (const [position, index] of [...pieces.keys()].entries()) take(index, fetched[position]);
    return found;
  }
}
