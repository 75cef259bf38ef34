// The part of `verify` that holds versions, items and their bytes against the journal.
import { createHash } from "node:crypto";
import { Cache } from "../../core/cache.ts";
import { Pacer } from "../../core/concurrency.ts";
import { hasCode } from "../../core/errors.ts";
import { keys, parseItemRow, parseVersionRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import {
  type Content,
  type ItemRecord,
  type JournalEvent,
  type Pack,
  type Piece,
  parseRecord,
  type VersionRecord,
} from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { bytesOfPack, packsOf, type Series } from "./appends.ts";
import { bytesOfChunk } from "./codec.ts";
import { applyDelta } from "./delta.ts";
import { blobKeys, chainedHash, sizeOfChunk } from "./new-content.ts";
import { type FilledPack, keyOfPack, packsAfter } from "./packing.ts";
import { fetchPieces, ifIntact } from "./pieces.ts";
import { ContentReader } from "./reader.ts";

export interface Fault {
  message: string;
  key: string;
  version: number;
}

export type Versioned = JournalEvent & { key: string; version: number };

/** A version that agrees with its journal entry, and the bytes that it says it has. */
type Claim = { change: Versioned; piece: Piece; isAppend: boolean };

const BYTES_PER_GET = 1024 * 1024;
const CACHE_BYTES = 128 * 1024 * 1024;
const ALTERED = "This version's content was altered or removed.";

const sameContent = (a: Content, b: Content | undefined): boolean =>
  a.hash === b?.hash &&
  a.size === b.size &&
  a.text === b.text &&
  a.since === b.since &&
  JSON.stringify(a.shape) === JSON.stringify(b.shape);

const faultOf = (message: string, { key, version }: Omit<Fault, "message">): Fault => ({ message, key, version });

/** Give it every change in a space's journal, then call `checkItems`, and then ask for the `faults`. */
export class ContentCheck {
  readonly #ledger: Ledger;
  readonly #space: SpaceId;
  readonly #pacer = new Pacer();
  /** Per key, the newest change in the journal and what its version holds. */
  readonly #newest = new Map<string, { version: number; hash: string | undefined; content: Content | undefined }>();
  readonly #prunedThrough = new Map<string, number>();
  readonly #soundBlobs = new Set<string>();
  /** By hash, bytes that this check has read, and that the next delta of their file will apply to. */
  readonly #soundBytes = new Cache(CACHE_BYTES).section("contents", "", ({ length }: Uint8Array) => length);
  readonly #certain: Fault[] = [];
  /** Pruning may explain these. */
  readonly #missing: Fault[] = [];
  /** A change that landed during the check may explain these. */
  readonly #ofItems: Fault[] = [];

  constructor(ledger: Ledger, space: SpaceId) {
    this.#ledger = ledger;
    this.#space = space;
  }

  notePruned(key: string, version: number): void {
    this.#prunedThrough.set(key, Math.max(version, this.#prunedThrough.get(key) ?? 0));
  }

  /** `changedSince` has the keys that the journal has named since the check began. */
  faults(changedSince: ReadonlySet<string | undefined>): Fault[] {
    return [
      ...this.#certain,
      ...this.#ofItems.filter(({ key }) => !changedSince.has(key)),
      ...this.#missing.filter(({ key, version }) => version > (this.#prunedThrough.get(key) ?? 0)),
    ];
  }

  async checkVersions(changes: Versioned[]): Promise<void> {
    const rows = await this.#ledger.engine.get(
      changes.map(({ key, version }) => keys.version(this.#space, key, version)),
    );
    const claims: Claim[] = [];
    let bytes = 0;
    for (const [index, change] of changes.entries()) {
      const record = parseRecord<VersionRecord>(rows[index]?.value);
      const newest = this.#newest.get(change.key);
      // The version before it may be in a lane that has not been read yet. Its row is checked in its own turn.
      const isNext = newest?.version === change.version - 1;
      const before = isNext || !record?.appended ? newest : await this.#contentOf(change.key, change.version - 1);
      if (change.version >= (newest?.version ?? 0))
        this.#newest.set(change.key, { version: change.version, hash: change.hash, content: record?.content });
      const piece = record?.appended ?? record?.content;
      const hash = record?.appended ? chainedHash(before?.hash ?? "", record.appended.hash) : piece?.hash;
      if (!record) this.#missing.push(faultOf("This version was removed from history.", change));
      else if (record.appended && !before)
        this.#missing.push(faultOf("The version that this one adds to was removed.", change));
      else if (hash !== change.hash || record.content?.hash !== hash)
        this.#certain.push(faultOf("This version differs from its journal entry.", change));
      else if (record.content?.delta)
        await this.#checkDelta(change, record.content, isNext ? newest?.content : undefined);
      else if (piece && (piece.text !== undefined || !this.#soundBlobs.has(piece.hash))) {
        const claim = { change, piece, isAppend: Boolean(record.appended) };
        if (blobKeys("", piece).length > 1) {
          await this.#settle(claim, await this.#hasSoundChunks(piece));
          continue;
        }
        claims.push(claim);
        bytes += piece.size;
      }
      if (bytes < BYTES_PER_GET) continue;
      await this.#checkContents(claims.splice(0));
      bytes = 0;
    }
    await this.#checkContents(claims);
  }

  async #contentOf(key: string, version: number): Promise<Content | undefined> {
    return (await this.#ledger.record<VersionRecord>(keys.version(this.#space, key, version)))?.content;
  }

  async #checkContents(claims: readonly Claim[]): Promise<void> {
    if (this.#pacer.due) await this.#pacer.rest();
    const found = await fetchPieces(
      this.#ledger,
      keys.blobs(this.#space),
      claims.map(({ piece }) => piece),
    );
    for (const [index, claim] of claims.entries()) await this.#settle(claim, found[index] !== undefined);
  }

  /** `before` is the content of the version before it, if that has been checked. */
  async #checkDelta(change: Versioned, content: Content, before: Content | undefined): Promise<void> {
    if (this.#pacer.due) await this.#pacer.rest();
    const old = before && this.#soundBytes.get(before.hash);
    const made = old && content.delta && ifIntact(applyDelta(old, content.delta, content.size), content);
    const bytes = made ?? (await this.#readAfresh(change, content));
    if (bytes) this.#soundBytes.set(content.hash, bytes);
    else this.#missing.push(faultOf(ALTERED, change));
  }

  /** Past every cache, and in whatever way `gc` has come to store the version. Nothing if it is damaged or gone. */
  async #readAfresh({ key, version }: Versioned, content: Content): Promise<Uint8Array | undefined> {
    try {
      return await new ContentReader(this.#ledger, new Cache(1)).readIfKept(this.#space, { key, version, content });
    } catch (error) {
      if (hasCode(error, "corrupt")) return undefined;
      throw error;
    }
  }

  /** A chunk at a time, so that a large file takes neither the event loop nor its size in memory. */
  async #hasSoundChunks(piece: Piece): Promise<boolean> {
    const hash = createHash("sha256");
    for (const [chunk, key] of blobKeys(keys.blobs(this.#space), piece).entries()) {
      const [row] = await this.#ledger.engine.get([key], { withData: true });
      const bytes = bytesOfChunk(row, sizeOfChunk(piece, chunk));
      if (!bytes) return false;
      hash.update(bytes);
      if (this.#pacer.due) await this.#pacer.rest();
    }
    return hash.digest("base64url") === piece.hash;
  }

  async #settle({ change, piece, isAppend }: Claim, isSound: boolean): Promise<void> {
    if (isSound && piece.text === undefined) this.#soundBlobs.add(piece.hash);
    if (isSound) return;
    // Since its row was read, `gc` may have made the version a delta and deleted its blob.
    const now = isAppend ? undefined : await this.#contentOf(change.key, change.version);
    if (!now?.delta || now.hash !== piece.hash || !(await this.#readAfresh(change, now)))
      this.#missing.push(faultOf(ALTERED, change));
  }

  /** An item whose newest version is a delta must have a patch that makes its bytes from the snapshot that it names. */
  async #hasSoundPatch(key: string, item: ItemRecord, newest: Content | undefined): Promise<boolean> {
    if (!item.base) return !newest?.delta;
    const snapshot = await this.#contentOf(key, item.base.version);
    if (snapshot?.hash !== item.base.hash || snapshot.delta) return false;
    return (await fetchPieces(this.#ledger, keys.blobs(this.#space), [item]))[0] !== undefined;
  }

  /** Makes each pack again. Where the pieces are missing, the check of their versions has the word. */
  async #checkPacks(): Promise<void> {
    const [ledger, space] = [this.#ledger, this.#space];
    let current: { series: Series; expected: AsyncGenerator<FilledPack> } | undefined;
    for await (const rows of ledger.pages(keys.allPacks(space), { withData: true, firstPage: 64 })) {
      for (const row of rows) {
        const { key, version: since } = parseVersionRow(space, row.key);
        const stored = parseRecord<Pack>(row.value);
        const series = { space, key, since };
        if (!current || packsOf(current.series) !== packsOf(series))
          current = {
            series,
            expected: packsAfter(ledger, series, { id: stored.series, last: Number.MAX_SAFE_INTEGER - 1 }),
          };
        const next = await current.expected.next();
        if (next.done) continue;
        const { pack } = next.value;
        const isSame = row.key === keyOfPack(series, pack) && row.value === JSON.stringify(pack);
        if (isSame && (!pack.codec || (await bytesOfPack(ledger, series, pack, row.data)))) continue;
        this.#missing.push(
          faultOf("The packed copy of this version and those after it was altered.", { key, version: pack.first }),
        );
        await current.expected.return(undefined);
      }
    }
  }

  /** Checks the items against the newest versions, and the packs against the pieces that they copy. */
  async checkItems(): Promise<void> {
    await this.#checkPacks();
    const problems = this.#ofItems;
    for await (const rows of this.#ledger.pages(keys.items(this.#space))) {
      for (const row of rows) {
        const { key, isDirectory } = parseItemRow(this.#space, row.key);
        if (isDirectory) continue;
        const item = parseRecord<ItemRecord>(row.value);
        const newest = this.#newest.get(key);
        this.#newest.delete(key);
        if (
          item.version === newest?.version &&
          sameContent(item, newest.content) &&
          (await this.#hasSoundPatch(key, item, newest.content))
        )
          continue;
        problems.push(faultOf("The item differs from its newest journal entry.", { key, version: item.version }));
      }
    }
    for (const [key, { version, hash }] of this.#newest) {
      // Retention may have taken the page of its deletion, once all its versions had been pruned.
      if (hash && version > (this.#prunedThrough.get(key) ?? 0))
        problems.push(faultOf("The item was removed without a journal entry.", { key, version }));
    }
  }
}
