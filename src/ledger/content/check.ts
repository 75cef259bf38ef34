// The part of `verify` that holds versions, items and their bytes against the journal.
import { createHash } from "node:crypto";
import { Pacer } from "../../core/concurrency.ts";
import { hasCode } from "../../core/errors.ts";
import { keys, parseItemRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import {
  type Content,
  type ItemRecord,
  type JournalEvent,
  type Piece,
  parseRecord,
  type VersionRecord,
} from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { blobKeys, chainedHash } from "./new-content.ts";

export interface Fault {
  message: string;
  key: string;
  version: number;
}

export type Versioned = JournalEvent & { key: string; version: number };

/** A version that agrees with its journal entry, and the bytes that it says it has. */
type Claim = { change: Versioned; piece: Piece };

const BYTES_PER_GET = 1024 * 1024;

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
      else if (piece && (piece.text !== undefined || !this.#soundBlobs.has(piece.hash))) {
        if (blobKeys("", piece).length > 1) {
          this.#settle({ change, piece }, await this.#hasSoundChunks(piece));
          continue;
        }
        claims.push({ change, piece });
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

  /** Together, and one by one only to tell which are damaged. */
  async #checkContents(claims: readonly Claim[]): Promise<void> {
    if (this.#pacer.due) await this.#pacer.rest();
    const pieces = claims.map(({ piece }) => piece);
    try {
      await this.#ledger.contents.readPieces(keys.blobs(this.#space), pieces);
      for (const claim of claims) this.#settle(claim, true);
    } catch (error) {
      if (!hasCode(error, "corrupt")) throw error;
      for (const claim of claims) {
        if (claims.length > 1) await this.#checkContents([claim]);
        else this.#settle(claim, false);
      }
    }
  }

  /** A chunk at a time, so that a large file takes neither the event loop nor its size in memory. */
  async #hasSoundChunks(piece: Piece): Promise<boolean> {
    const hash = createHash("sha256");
    for (const key of blobKeys(keys.blobs(this.#space), piece)) {
      const [row] = await this.#ledger.engine.get([key], { withData: true });
      if (!row?.data) return false;
      hash.update(row.data);
      if (this.#pacer.due) await this.#pacer.rest();
    }
    return hash.digest("base64url") === piece.hash;
  }

  #settle({ change, piece }: Claim, isSound: boolean): void {
    if (!isSound) this.#missing.push(faultOf("This version's content was altered or removed.", change));
    else if (piece.text === undefined) this.#soundBlobs.add(piece.hash);
  }

  async checkItems(): Promise<void> {
    const problems = this.#ofItems;
    for await (const rows of this.#ledger.pages(keys.items(this.#space))) {
      for (const row of rows) {
        const { key, isDirectory } = parseItemRow(this.#space, row.key);
        if (isDirectory) continue;
        const item = parseRecord<ItemRecord>(row.value);
        const newest = this.#newest.get(key);
        this.#newest.delete(key);
        if (item.version === newest?.version && sameContent(item, newest.content)) continue;
        problems.push(faultOf("The item differs from its newest journal entry.", { key, version: item.version }));
      }
    }
    for (const [key, { version, hash }] of this.#newest) {
      if (hash) problems.push(faultOf("The item was removed without a journal entry.", { key, version }));
    }
  }
}
