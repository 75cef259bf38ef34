import { createHash } from "node:crypto";
import { isPlainObject } from "../../core/arguments.ts";
import { Pacer } from "../../core/concurrency.ts";
import { hasCode, invalidArgument } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { compareText } from "../../core/order.ts";
import { pageHash } from "../commit/transaction.ts";
import { isBeingErased } from "../content/lost.ts";
import { blobKeys, chainedHash } from "../content/new-content.ts";
import {
  keys,
  parseItemRow,
  parseSpaceId,
  prefixRange,
  type SpaceId,
  type SpaceKind,
  spaceOfRow,
} from "../format/keys.ts";
import {
  type Content,
  type Head,
  type ItemRecord,
  type JournalEvent,
  makesVersion,
  type Piece,
  parseRecord,
  type VersionRecord,
} from "../format/records.ts";
import { pagesOfChain } from "../journal/journal.ts";
import type { Ledger } from "../ledger.ts";
import { SYSTEM_SPACE } from "../space.ts";

/** The newest hash of every journal chain, under random ids. It names nobody, so it can be kept anywhere. */
export interface JournalHead {
  chains: Record<string, { seq: number; hash: string }>;
}

export interface Problem {
  kind: "journal" | "content" | "head";
  message: string;
  space?: { kind: SpaceKind; namespace: string[] };
  key?: string;
  version?: number;
}

export interface Verification {
  ok: boolean;
  problems: Problem[];
}

type Versioned = JournalEvent & { key: string; version: number };

/** A version that agrees with its journal entry, and the bytes that it says it has. */
type Claim = { change: Versioned; piece: Piece };

const VERSIONS_PER_GET = 200;
const BYTES_PER_GET = 1024 * 1024;

const sameContent = (a: Content, b: Content | undefined): boolean =>
  a.hash === b?.hash &&
  a.size === b.size &&
  a.text === b.text &&
  a.since === b.since &&
  JSON.stringify(a.shape) === JSON.stringify(b.shape);

export async function journalHead(ledger: Ledger): Promise<JournalHead> {
  await ledger.flush();
  const chains: JournalHead["chains"] = {};
  for (const space of await ledger.spaces()) {
    const head = await ledger.head(space.id);
    if (head) chains[head.id] = { seq: head.seq, hash: head.hash };
  }
  return { chains };
}

/** Checks one space as of the head that it is given. Commits that land meanwhile are left for the next check. */
class SpaceCheck {
  readonly problems: Problem[] = [];
  readonly #ledger: Ledger;
  readonly #space: SpaceId;
  readonly #pacer = new Pacer();
  /** Per key, the newest change in the journal and what its version holds. */
  readonly #newest = new Map<string, { version: number; hash: string | undefined; content: Content | undefined }>();
  readonly #prunedThrough = new Map<string, number>();
  readonly #soundBlobs = new Set<string>();
  /** Pages that differ from their first digest, with the digest that they have now. */
  readonly #rewritten = new Map<number, string>();
  readonly #vouched = new Map<number, string>();
  #missing: Problem[] = [];

  constructor(ledger: Ledger, space: SpaceId) {
    this.#ledger = ledger;
    this.#space = space;
  }

  #problem(kind: Problem["kind"], message: string, where?: { key: string; version?: number }): Problem {
    return {
      kind,
      message,
      space: parseSpaceId(this.#space),
      ...(where && { key: where.key, version: where.version }),
    };
  }

  report(kind: Problem["kind"], message: string, where?: { key: string; version?: number }): void {
    this.problems.push(this.#problem(kind, message, where));
  }

  async run(head: Head, saved: { seq: number; hash: string } | undefined): Promise<void> {
    await this.#checkChain(head, saved);
    const itemProblems = await this.#checkItems();
    // Later pages explain what changed, was pruned or was redacted while this check ran.
    const changedSince = new Set<string | undefined>();
    for await (const { record } of pagesOfChain(this.#ledger, this.#space, head.seq + 1)) {
      for (const event of record.page.events) {
        this.#noteHousekeeping(event);
        changedSince.add(event.key);
      }
    }
    this.problems.push(...itemProblems.filter((problem) => !changedSince.has(problem.key)));
    this.#missing = this.#missing.filter(({ key = "", version = 0 }) => version > (this.#prunedThrough.get(key) ?? 0));
    this.problems.push(...this.#missing);
    for (const [seq, digest] of this.#rewritten) {
      if (this.#vouched.get(seq) !== digest)
        this.report("journal", `Page ${seq} was rewritten, and no erasure accounts for it.`);
    }
  }

  #noteHousekeeping({ action, key = "", version = 0, redacted = {} }: JournalEvent): void {
    if (action === "prune") this.#prunedThrough.set(key, version);
    for (const [seq, digest] of Object.entries(redacted)) this.#vouched.set(Number(seq), digest);
  }

  async #checkChain(head: Head, saved: { seq: number; hash: string } | undefined): Promise<void> {
    let last = { seq: 0, hash: head.id };
    let savedFound = !saved || saved.seq === 0;
    const changes: Versioned[] = [];
    for await (const { seq, record } of pagesOfChain(this.#ledger, this.#space)) {
      if (seq > head.seq) {
        if (seq > ((await this.#ledger.head(this.#space))?.seq ?? 0))
          this.report("journal", `Page ${seq} lies beyond the head.`);
        break;
      }
      const digest = sha256(JSON.stringify(record.page));
      if (record.digest) this.#rewritten.set(seq, digest);
      if (seq !== last.seq + 1) this.report("journal", `Pages ${last.seq + 1} to ${seq - 1} were removed.`);
      else if (record.hash !== pageHash(last.hash, seq, record.digest ?? digest))
        this.report("journal", `Page ${seq} was altered or moved.`);
      last = { seq, hash: record.hash };
      if (seq === saved?.seq) savedFound = record.hash === saved.hash;
      for (const event of record.page.events) {
        this.#noteHousekeeping(event);
        if (makesVersion(event)) changes.push(event as Versioned);
      }
      if (changes.length >= VERSIONS_PER_GET) await this.#checkVersions(changes.splice(0));
      if (this.#pacer.due) await this.#pacer.rest();
    }
    await this.#checkVersions(changes);
    if (last.seq !== head.seq || last.hash !== head.hash)
      this.report("journal", `The chain does not end at its head, page ${head.seq}.`);
    if (!savedFound) this.report("head", "The chain no longer passes through the saved head.");
  }

  async #checkVersions(changes: Versioned[]): Promise<void> {
    const rows = await this.#ledger.engine.get(
      changes.map(({ key, version }) => keys.version(this.#space, key, version)),
    );
    const claims: Claim[] = [];
    let bytes = 0;
    for (const [index, change] of changes.entries()) {
      const record = parseRecord<VersionRecord>(rows[index]?.value);
      const before = this.#newest.get(change.key);
      this.#newest.set(change.key, { version: change.version, hash: change.hash, content: record?.content });
      const piece = record?.appended ?? record?.content;
      const hash = record?.appended ? chainedHash(before?.hash ?? "", record.appended.hash) : piece?.hash;
      if (!record) this.#missing.push(this.#problem("content", "This version was removed from history.", change));
      else if (hash !== change.hash || record.content?.hash !== hash)
        this.report("content", "This version differs from its journal entry.", change);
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
    if (!isSound)
      this.#missing.push(this.#problem("content", "This version's content was altered or removed.", change));
    else if (piece.text === undefined) this.#soundBlobs.add(piece.hash);
  }

  async #checkItems(): Promise<Problem[]> {
    const problems: Problem[] = [];
    for await (const rows of this.#ledger.pages(keys.items(this.#space))) {
      for (const row of rows) {
        const { key, isDirectory } = parseItemRow(this.#space, row.key);
        if (isDirectory) continue;
        const item = parseRecord<ItemRecord>(row.value);
        const newest = this.#newest.get(key);
        this.#newest.delete(key);
        if (item.version === newest?.version && sameContent(item, newest.content)) continue;
        problems.push(
          this.#problem("content", "The item differs from its newest journal entry.", { key, version: item.version }),
        );
      }
    }
    for (const [key, { version, hash }] of this.#newest) {
      if (hash)
        problems.push(this.#problem("content", "The item was removed without a journal entry.", { key, version }));
    }
    return problems;
  }
}

/** A space whose own row is gone would otherwise never be checked. It looks at one item row of each space. */
async function unlistedSpaces(ledger: Ledger, known: ReadonlySet<SpaceId>): Promise<Problem[]> {
  const problems: Problem[] = [];
  const pacer = new Pacer();
  for (let range = prefixRange(keys.items("")); ;) {
    const [row] = await ledger.engine.scan({ ...range, limit: 1 });
    if (!row) return problems;
    const space = spaceOfRow(row.key);
    if (!space || compareText(row.key, range.from) < 0)
      return [...problems, { kind: "content", message: "The key of an item was altered." }];
    // Read in this order, so that a space that is being erased meanwhile has lost the item too.
    const [listed, item] = known.has(space) ? [] : await ledger.engine.get([keys.space(space), row.key]);
    if (item && !listed)
      problems.push({ kind: "journal", message: "It has items, but is not listed.", space: parseSpaceId(space) });
    range = { from: prefixRange(keys.items(space)).to, to: range.to };
    if (pacer.due) await pacer.rest();
  }
}

/** Whether an erasure has been taking the space's rows away since its head was read. */
async function isOvertakenByErasure(ledger: Ledger, space: SpaceId, head: Head | undefined): Promise<boolean> {
  try {
    const [listed, headRow] = await ledger.engine.get([keys.space(space), keys.head(space)]);
    // A space that had no head is either gone by now, or has been made anew.
    if (!head) return !listed || headRow !== undefined;
    return headRow?.value !== JSON.stringify(head) && (await isBeingErased(ledger, head.id));
  } catch (error) {
    if (hasCode(error, "corrupt")) return false;
    throw error;
  }
}

/** Recomputes every chain and every content hash. It reads the whole store, and may run while agents write. */
export async function verify(ledger: Ledger, saved: JournalHead = { chains: {} }): Promise<Verification> {
  if (!isPlainObject(saved?.chains)) throw invalidArgument("head must be a value that head() returned.");
  await ledger.flush();
  const spaces = await ledger.spaces();
  const problems = await unlistedSpaces(ledger, new Set(spaces.map(({ id }) => id)));
  const unseen = new Set(Object.keys(saved.chains));
  for (const space of spaces) {
    const check = new SpaceCheck(ledger, space.id);
    let head: Head | undefined;
    try {
      head = await ledger.head(space.id);
      if (head) {
        unseen.delete(head.id);
        await check.run(head, saved.chains[head.id]);
      } else check.report("journal", "The chain's head was removed.");
    } catch (error) {
      // A record that is valid JSON of the wrong shape fails with a TypeError.
      if (!hasCode(error, "corrupt") && !(error instanceof TypeError)) throw error;
      check.report("journal", "A record was altered and can no longer be read.");
    }
    if (check.problems.length > 0 && (await isOvertakenByErasure(ledger, space.id, head))) continue;
    for (const problem of check.problems) problems.push(problem);
  }
  if (unseen.size > 0 && problems.length === 0) {
    for await (const { record } of pagesOfChain(ledger, SYSTEM_SPACE.id)) {
      for (const id of record.page.events.flatMap((event) => event.dropped ?? [])) unseen.delete(id);
    }
    for (const id of unseen)
      problems.push({ kind: "head", message: `Chain ${id} is gone, and no erasure accounts for it.` });
  }
  return { ok: problems.length === 0, problems };
}
