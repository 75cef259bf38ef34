import { randomUUID } from "node:crypto";
import { Backoff, chunksOf } from "../../core/concurrency.ts";
import { ancestorsOf } from "../../core/path.ts";
import type { Range, Row } from "../../engines/engine.ts";
import { type RequestRecord, shelfOf } from "../../workspace/approvals/requests.ts";
import { blobKeys } from "../content/new-content.ts";
import { isPathKey, keys, numberAfter, parseItemRow, prefixRange, type SpaceId } from "../format/keys.ts";
import { type Head, type ItemRecord, type PageRecord, parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { isSighting, readerOf } from "../rows/sightings.ts";
import { type Batch, type Pair, pairsIn, RowWriter } from "./row-writer.ts";

/** The head of a space that a copy wrote. */
export interface CopiedHead extends Head {
  /**
   * While `seq` is the head's, the space holds nothing of the target's own. `commits` is the source's as the copy
   * began: what later ones removed without a journal entry, such as unused blobs, waits for the next copy.
   */
  copied?: Pick<Head, "seq" | "commits"> | undefined;
}

/** One of the two stores changed in a way that this pass cannot follow. */
export class Overtaken extends Error {}

export interface SpaceCopyOptions {
  source: Ledger;
  target: Ledger;
  space: SpaceId;
  /** Nothing removes the space from the target. */
  sourceHead: Head | undefined;
  /** The value of the target's head row. */
  targetHead: string | undefined;
  onCommit(rows: number): Promise<void>;
}

const BLOBS_PER_GET = 64;
const ROWS_PER_GET = 1000;

const isOpen = ({ status }: RequestRecord): boolean => status === "pending" || status === "approved";

/** The rows that lead to a request. */
function linksTo(request: RequestRecord | undefined): Row[] {
  if (!request) return [];
  const tickets = request.tickets.map((ticket) => ({ key: keys.ticket(ticket), value: JSON.stringify(request.id) }));
  return isOpen(request) ? [...tickets, { key: keys.openRequest(request.change), value: request.id }] : tickets;
}

/**
 * One pass that makes the target's space equal to the source's as of one head. It compares all rows while agents go
 * on writing, then follows the journal and reads again what they changed, until it draws level.
 */
export class SpaceCopy {
  readonly #options: SpaceCopyOptions;
  readonly #source: Ledger;
  readonly #target: Ledger;
  readonly #space: SpaceId;
  readonly #writer = new RowWriter((batch, last) => this.#commit(batch, last));
  readonly #requestIds = new Set<string>();
  /** By item key: the expiry rows that the comparison met. */
  readonly #expiries = new Map<string, string[]>();
  #targetHead: string | undefined;
  #spaceRow: Row | undefined;
  #finalHead: Head | undefined;

  constructor(options: SpaceCopyOptions) {
    this.#options = options;
    this.#source = options.source;
    this.#target = options.target;
    this.#space = options.space;
    this.#targetHead = options.targetHead;
  }

  /** Gives the head that the target now has. */
  async run(): Promise<Head | undefined> {
    const space = this.#space;
    const { sourceHead } = this.#options;
    [this.#spaceRow] = await this.#source.engine.get([keys.space(space)]);
    await this.#compareLarge(keys.blobs(space));
    await this.#compareLarge(keys.vectors(space));
    await this.#compare(prefixRange(keys.allVersions(space)));
    await this.#compare(prefixRange(keys.bookmarks(space)));
    await this.#compare({ from: keys.journal(space), to: keys.head(space) }, (row) => this.#noteRequests(row));
    await this.#compare(prefixRange(keys.tombstones(space)));
    await this.#compare(prefixRange(keys.allIntents(space)));
    await this.#compare(prefixRange(keys.expiries(space)), (row) => this.#noteExpiry(row));
    await this.#compare(prefixRange(keys.items(space)));

    const fresh = new Map<string, Row | undefined>();
    if (sourceHead) this.#finalHead = await this.#catchUp(sourceHead, fresh);
    const blobs = [...this.#writeFresh(fresh), ...(await this.#writeRequests(fresh))];
    if (!(await this.#addBlobs([...new Set(blobs)]))) {
      // Unless the source has moved on, it lacks them itself, and verify() says so of both stores.
      if ((await this.#source.head(space))?.commits !== this.#finalHead?.commits) throw new Overtaken();
    }
    await this.#writer.finish();
    return this.#finalHead;
  }

  #pairs(range: Range, withData: boolean): AsyncGenerator<Pair[]> {
    const { sourceHead, targetHead } = this.#options;
    return pairsIn(sourceHead && this.#source, targetHead ? this.#target : undefined, range, { withData });
  }

  async #compare(range: Range, see?: (row: Row) => void): Promise<void> {
    for await (const pairs of this.#pairs(range, true)) {
      for (const { key, source, target } of pairs) {
        if (source) see?.(source);
        if (source?.value === target?.value) continue;
        if (target) {
          see?.(target);
          this.#writer.replace(key, source);
        } else await this.#writer.add(source as Row);
      }
    }
  }

  /** Their data is fetched a few rows at a time, and only where the target lacks it. */
  async #compareLarge(prefix: string): Promise<void> {
    for await (const pairs of this.#pairs(prefixRange(prefix), false)) {
      for (const { key, source } of pairs) if (!source) this.#writer.replace(key, undefined);
      await this.#addBlobs(
        pairs.flatMap(({ key, source, target }) => (source && source.value !== target?.value ? key : [])),
      );
    }
  }

  /** False if the source no longer has them all. */
  async #addBlobs(rowKeys: readonly string[]): Promise<boolean> {
    let complete = true;
    for (const batch of chunksOf(rowKeys, BLOBS_PER_GET)) {
      for (const row of await this.#source.engine.get(batch, { withData: true })) {
        if (row) await this.#writer.add(row);
        else complete = false;
      }
    }
    return complete;
  }

  #noteRequests(page: Row): void {
    if (!page.value.includes('"approvalId"')) return;
    for (const { action, approvalId, key } of parseRecord<PageRecord>(page.value).page.events) {
      // A change names its approval too, but a request belongs to the space of the one who asked.
      if (approvalId && key === undefined && action !== "delete") this.#requestIds.add(approvalId);
    }
  }

  #noteExpiry(row: Row): void {
    const { key } = parseRecord<{ key: string }>(row.value);
    this.#expiries.getOrInsert(key, []).push(row.key);
  }

  /** The rows that a page's commit wrote, apart from blobs and expiries. */
  #rowsBehind(page: Row): string[] {
    const space = this.#space;
    const written = parseRecord<PageRecord>(page.value).page;
    return written.events.flatMap((event) => {
      if (isSighting(event)) return keys.sighting(space, readerOf(written), numberAfter(keys.journal(space), page.key));
      const { action, key, version, approvalId } = event;
      if (action === "prune" || action === "erase") throw new Overtaken();
      if (key === undefined || version === undefined || event.space) {
        return approvalId && this.#requestIds.has(approvalId) ? keys.request(approvalId) : [];
      }
      const folders = isPathKey(key) ? ancestorsOf(key).map((folder) => keys.directory(space, folder)) : [];
      return [keys.version(space, key, version), keys.tombstone(space, key), keys.item(space, key), ...folders];
    });
  }

  /** Fills `fresh` with the rows that changed since `start`, as they are at the head that it gives. */
  async #catchUp(start: Head, fresh: Map<string, Row | undefined>): Promise<Head> {
    const space = this.#space;
    const stale = new Set([...this.#requestIds].map(keys.request));
    const patience = new Backoff();
    for (let { seq } = start; ; stale.clear()) {
      for (const page of await this.#source.rows({ from: keys.page(space, seq + 1), to: keys.head(space) })) {
        fresh.set(page.key, page);
        this.#noteRequests(page);
        for (const rowKey of this.#rowsBehind(page)) stale.add(rowKey);
        seq = numberAfter(keys.journal(space), page.key);
      }
      // The head comes last: if it is still at the newest page, no row before it is any newer.
      for (const batch of chunksOf([...stale, keys.head(space)], ROWS_PER_GET)) {
        const rows = await this.#source.engine.get(batch, { withData: true });
        for (const [index, rowKey] of batch.entries()) fresh.set(rowKey, rows[index]);
      }
      const head = parseRecord<Head>(fresh.get(keys.head(space))?.value);
      fresh.delete(keys.head(space));
      if (head?.id !== start.id) throw new Overtaken();
      if (head.seq <= seq) return head;
      if (!(await patience.wait())) throw new Overtaken();
    }
  }

  /** Gives the keys of the blobs that the rows need. */
  *#writeFresh(fresh: ReadonlyMap<string, Row | undefined>): Generator<string> {
    const space = this.#space;
    for (const [rowKey, row] of fresh) {
      this.#writer.replace(rowKey, row);
      if (row && rowKey.startsWith(keys.allVersions(space))) {
        const { content, appended = content } = parseRecord<VersionRecord>(row.value);
        if (appended) yield* blobKeys(keys.blobs(space), appended);
      }
      const place = rowKey.startsWith(keys.items(space)) ? parseItemRow(space, rowKey) : undefined;
      if (!place || place.isDirectory) continue;
      const { key } = place;
      for (const expiry of this.#expiries.get(key) ?? []) this.#writer.replace(expiry, undefined);
      const { expiresAt, version } = parseRecord<ItemRecord>(row?.value) ?? {};
      if (expiresAt === undefined) continue;
      const expiry = keys.expiry(space, expiresAt, key);
      this.#writer.replace(expiry, { key: expiry, value: JSON.stringify({ key, version }) });
    }
  }

  /** Gives the keys of the blobs that the requests need. */
  async #writeRequests(fresh: ReadonlyMap<string, Row | undefined>): Promise<string[]> {
    const rowKeys = [...this.#requestIds].map(keys.request);
    for (const batch of chunksOf(rowKeys, ROWS_PER_GET)) {
      for (const row of await this.#target.engine.get(batch)) {
        if (!row) continue;
        this.#writer.replace(row.key, fresh.get(row.key));
        for (const link of linksTo(parseRecord(row.value))) this.#writer.replace(link.key, undefined);
      }
    }
    return rowKeys.flatMap((rowKey) => {
      const request = parseRecord<RequestRecord>(fresh.get(rowKey)?.value);
      if (!request) return [];
      for (const link of linksTo(request)) this.#writer.replace(link.key, link);
      const diff = blobKeys(shelfOf(request), request.diff);
      const contents = request.steps.flatMap(({ piece }) => (piece ? blobKeys(shelfOf(request), piece) : []));
      if (isOpen(request)) return [...diff, ...contents];
      for (const blob of contents) this.#writer.replace(blob, undefined);
      return diff;
    });
  }

  /** Until the last commit, the target keeps its place in the journal, so that a rerun starts from there. */
  #unfinishedHead(): CopiedHead {
    const { sourceHead } = this.#options;
    const before = parseRecord<CopiedHead>(this.#targetHead);
    const copying = randomUUID();
    if (before && (before.seq > 0 || !sourceHead)) return { ...before, copying };
    const { id } = sourceHead as Head;
    return { id, commits: 0, seq: 0, hash: id, items: 0, bytes: 0, copied: { seq: 0, commits: 0 }, copying };
  }

  async #commit({ puts, deletes }: Batch, last: boolean): Promise<void> {
    const [headKey, spaceKey] = [keys.head(this.#space), keys.space(this.#space)];
    const copied = { seq: this.#finalHead?.seq, commits: this.#options.sourceHead?.commits };
    const final = this.#finalHead && { ...this.#finalHead, copied };
    const head = last ? final : this.#unfinishedHead();
    const value = head && JSON.stringify(head);
    if (value === undefined) deletes.push(headKey, spaceKey);
    else puts.push({ key: headKey, value }, ...(this.#spaceRow ? [this.#spaceRow] : []));
    const checks = [{ key: headKey, value: this.#targetHead }];
    if (!(await this.#target.engine.commit({ checks, puts, deletes }))) throw new Overtaken();
    this.#targetHead = value;
    await this.#options.onCommit(puts.length + deletes.length);
  }
}
