import { LRUCache } from "lru-cache";
import { chunksOf } from "../core/concurrency.ts";
import { CairnError } from "../core/errors.ts";
import { sha256 } from "../core/hash.ts";
import { blobKeys, contentLink, INLINE_BYTES } from "./content.ts";
import { keys, type SpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { type Content, type ItemRecord, isLive, type Piece, parseRecord, type VersionRecord } from "./records.ts";

export interface ContentRef {
  key: string;
  version: number;
  content: Content;
}

const CACHE_ENTRY_OVERHEAD_BYTES = 200;
const BLOBS_PER_GET = 500;

function damagedContent(): CairnError {
  return new CairnError("corrupt", { hint: "A file's content in the store is missing or altered. Run verify()." });
}

/** A database notices damage to its structure, but not inside a value. */
function intact(bytes: Uint8Array, piece: Piece): Uint8Array {
  if (sha256(bytes) !== piece.hash) throw damagedContent();
  return bytes;
}

function joined(parts: Uint8Array[]): Uint8Array {
  return parts.length === 1 ? (parts[0] as Uint8Array) : Buffer.concat(parts);
}

/** Fetches bytes. They are cached by hash, so the cache is never stale; callers must not change them. */
export class ContentReader {
  readonly #ledger: Ledger;
  readonly #cache: LRUCache<string, Uint8Array>;

  constructor(ledger: Ledger, cacheBytes: number) {
    this.#ledger = ledger;
    this.#cache = new LRUCache({
      maxSize: cacheBytes,
      sizeCalculation: (bytes) => bytes.length + CACHE_ENTRY_OVERHEAD_BYTES,
    });
  }

  /** A live item with its bytes, in one round trip where the engine can. */
  async readItem(space: SpaceId, key: string): Promise<{ item: ItemRecord; bytes: Uint8Array } | undefined> {
    const { engine } = this.#ledger;
    const rowKey = keys.item(space, key);
    const row = engine.getLinked
      ? await engine.getLinked(rowKey, contentLink(keys.blobs(space)))
      : (await engine.get([rowKey]))[0];
    const item = this.#ledger.liveItem(rowKey, row);
    if (!item) return undefined;
    const bytes =
      row?.data?.length === item.size
        ? intact(row.data, item)
        : await this.read(space, { key, version: item.version, content: item });
    this.keepForRecall(item.hash, bytes);
    return { item, bytes };
  }

  /** An item as this process last read or wrote it, where that spares a change a round trip. It may be out of date. */
  recall(space: SpaceId, key: string): { item: ItemRecord; bytes: Uint8Array } | undefined {
    const item = parseRecord<ItemRecord>(this.#ledger.guesses?.of(keys.item(space, key)));
    const bytes = isLive(item, this.#ledger.now()) && this.#atHand(item);
    return item && bytes ? { item, bytes } : undefined;
  }

  keepForRecall(hash: string, bytes: Uint8Array): void {
    if (this.#ledger.guesses && bytes.length > INLINE_BYTES) this.#cache.set(hash, bytes);
  }

  async read(space: SpaceId, ref: ContentRef): Promise<Uint8Array> {
    return this.#atHand(ref.content) ?? ((await this.readMany(space, [ref]))[0] as Uint8Array);
  }

  async readMany(space: SpaceId, refs: readonly ContentRef[]): Promise<Uint8Array[]> {
    const results = refs.map((ref) => this.#atHand(ref.content));
    const pieceLists: Piece[][] = [];
    for (const [index, ref] of refs.entries()) {
      if (results[index]) pieceLists.push([]);
      else pieceLists.push(ref.content.since ? await this.#appendedPieces(space, ref) : [ref.content]);
    }
    const parts = await this.readPieces(keys.blobs(space), pieceLists.flat());
    let next = 0;
    return refs.map(({ content }, index) => {
      const atHand = results[index];
      if (atHand) return atHand;
      const start = next;
      next += (pieceLists[index] as Piece[]).length;
      const bytes = joined(parts.slice(start, next));
      if (bytes.length !== content.size) throw damagedContent();
      this.#cache.set(content.hash, bytes);
      return bytes;
    });
  }

  /** Straight from the engine, past the cache. */
  async readPieces(blobsPrefix: string, pieces: readonly Piece[]): Promise<Uint8Array[]> {
    const keyLists = pieces.map((piece) => blobKeys(blobsPrefix, piece));
    const chunks: Uint8Array[] = [];
    for (const rowKeys of chunksOf(keyLists.flat(), BLOBS_PER_GET)) {
      for (const row of await this.#ledger.engine.get(rowKeys, { withData: true })) {
        if (!row?.data) throw damagedContent();
        chunks.push(row.data);
      }
    }
    let next = 0;
    return pieces.map((piece, index) => {
      if (piece.text !== undefined) return intact(Buffer.from(piece.text), piece);
      const start = next;
      next += (keyLists[index] as string[]).length;
      return intact(joined(chunks.slice(start, next)), piece);
    });
  }

  clear(): void {
    this.#cache.clear();
  }

  #atHand(content: Content): Uint8Array | undefined {
    return content.text === undefined ? this.#cache.get(content.hash) : intact(Buffer.from(content.text), content);
  }

  async #appendedPieces(space: SpaceId, { key, version, content }: ContentRef): Promise<Piece[]> {
    const range = {
      from: keys.version(space, key, content.since ?? version),
      to: keys.version(space, key, version + 1),
    };
    return (await this.#ledger.rows(range)).map((row) => {
      const record = parseRecord<VersionRecord>(row.value);
      const piece = record.appended ?? record.content;
      if (!piece) throw damagedContent();
      return piece;
    });
  }
}
