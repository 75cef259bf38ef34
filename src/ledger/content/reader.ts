import type { Cache, CacheSection } from "../../core/cache.ts";
import { chunksOf } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import {
  type Content,
  type ItemRecord,
  isLive,
  type Piece,
  parseRecord,
  type VersionRecord,
} from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { keeperOf } from "./lost.ts";
import { blobKeys, chainedHash, contentLink, INLINE_BYTES } from "./new-content.ts";

export interface ContentRef {
  key: string;
  version: number;
  content: Content;
}

export interface Loaded {
  item: ItemRecord;
  bytes: Uint8Array;
}

const CACHE_ENTRY_OVERHEAD_BYTES = 200;
const BLOBS_PER_GET = 500;

function damagedContent(): CairnError {
  return new CairnError("corrupt", { hint: "A file's content in the store is missing or altered. Run verify()." });
}

/** A database notices damage to its structure, but not inside a value. */
function ifIntact(bytes: Uint8Array | undefined, piece: Piece): Uint8Array | undefined {
  return bytes && sha256(bytes) === piece.hash ? bytes : undefined;
}

/** Nothing if a part is missing. */
function joined(parts: (Uint8Array | undefined)[]): Uint8Array | undefined {
  if (parts.length === 1) return parts[0];
  return parts.every((part) => part !== undefined) ? Buffer.concat(parts) : undefined;
}

const refOf = (key: string, item: ItemRecord): ContentRef => ({ key, version: item.version, content: item });

/**
 * Fetches bytes. They are cached by hash, so the cache is never stale; callers must not change them.
 * A record and its bytes are read at different moments, and `gc` or an erasure may come in between. So missing bytes
 * are `corrupt` only while the store still keeps their version.
 */
export class ContentReader {
  readonly #ledger: Ledger;
  readonly #cache: CacheSection<Uint8Array>;

  constructor(ledger: Ledger, cache: Cache) {
    this.#ledger = ledger;
    this.#cache = cache.section("contents", "", (bytes: Uint8Array) => bytes.length + CACHE_ENTRY_OVERHEAD_BYTES);
  }

  /** A live item with its bytes, in one round trip where the engine can. */
  async readItem(space: SpaceId, key: string): Promise<Loaded | undefined> {
    const { engine } = this.#ledger;
    const rowKey = keys.item(space, key);
    for (let lost: string | undefined; ;) {
      const row = engine.getLinked
        ? await engine.getLinked(rowKey, contentLink(keys.blobs(space)))
        : (await engine.get([rowKey]))[0];
      const item = this.#ledger.liveItem(rowKey, row);
      // Only an erasure under way leaves an item's row for a moment after its content.
      if (!item || row?.value === lost) return undefined;
      const linked = row?.data?.length === item.size ? ifIntact(row.data, item) : undefined;
      const bytes = linked ?? (await this.readIfKept(space, refOf(key, item)));
      lost = row?.value;
      if (!bytes) continue;
      this.keepForRecall(item.hash, bytes);
      return { item, bytes };
    }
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

  keepForRecall(hash: string, bytes: Uint8Array): void {
    if (this.#ledger.guesses && bytes.length > INLINE_BYTES) this.#cache.set(hash, bytes);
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
    const found = await this.#fetchPieces(blobsPrefix, pieces);
    if (!found.every((bytes) => bytes !== undefined)) throw damagedContent();
    return found;
  }

  /** What one append added to its file. Nothing if that version is no longer kept. */
  async readAppended(space: SpaceId, ref: ContentRef, appended: Piece): Promise<Uint8Array | undefined> {
    const [bytes] = await this.#fetchPieces(keys.blobs(space), [appended]);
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

  /** Reads between two looks at the version, since its space may have been erased and written alike meanwhile. */
  async #readMissing(space: SpaceId, ref: ContentRef): Promise<Uint8Array | undefined> {
    const keeper = await keeperOf(this.#ledger, space, ref);
    if (keeper === undefined) return undefined;
    const [bytes] = await this.#fetch(space, [ref]);
    if (!bytes && keeper === (await keeperOf(this.#ledger, space, ref))) throw damagedContent();
    return bytes;
  }

  /** Nothing for content that is missing or altered. */
  async #fetch(space: SpaceId, refs: readonly ContentRef[]): Promise<(Uint8Array | undefined)[]> {
    const atHand = refs.map((ref) => this.atHand(ref.content));
    if (!atHand.includes(undefined)) return atHand;
    const pieceLists: Piece[][] = [];
    for (const [index, ref] of refs.entries()) {
      if (atHand[index]) pieceLists.push([]);
      else pieceLists.push(ref.content.since ? await this.#appendedPieces(space, ref) : [ref.content]);
    }
    const parts = await this.#fetchPieces(keys.blobs(space), pieceLists.flat());
    let next = 0;
    return refs.map(({ content }, index) => {
      const start = next;
      next += (pieceLists[index] as Piece[]).length;
      if (start === next) return atHand[index];
      const bytes = joined(parts.slice(start, next));
      if (bytes?.length !== content.size) return undefined;
      this.#cache.set(content.hash, bytes);
      return bytes;
    });
  }

  async #fetchPieces(blobsPrefix: string, pieces: readonly Piece[]): Promise<(Uint8Array | undefined)[]> {
    const keyLists = pieces.map((piece) => blobKeys(blobsPrefix, piece));
    const chunks: (Uint8Array | undefined)[] = [];
    for (const rowKeys of chunksOf(keyLists.flat(), BLOBS_PER_GET))
      for (const row of await this.#ledger.engine.get(rowKeys, { withData: true })) chunks.push(row?.data);
    let next = 0;
    return pieces.map((piece, index) => {
      if (piece.text !== undefined) return ifIntact(Buffer.from(piece.text), piece);
      const start = next;
      next += (keyLists[index] as string[]).length;
      return ifIntact(joined(chunks.slice(start, next)), piece);
    });
  }

  /** None unless they are this content's own: after an erasure or a restore, the same version numbers hold others. */
  async #appendedPieces(space: SpaceId, { key, version, content }: ContentRef): Promise<Piece[]> {
    const range = {
      from: keys.version(space, key, content.since ?? version),
      to: keys.version(space, key, version + 1),
    };
    const pieces: Piece[] = [];
    let hash: string | undefined;
    for await (const rows of this.#ledger.pages(range)) {
      for (const row of rows) {
        const { content: whole, appended: piece = whole } = parseRecord<VersionRecord>(row.value);
        if (!piece) return [];
        hash = hash === undefined ? piece.hash : chainedHash(hash, piece.hash);
        pieces.push(piece);
      }
    }
    return hash === content.hash ? pieces : [];
  }
}
