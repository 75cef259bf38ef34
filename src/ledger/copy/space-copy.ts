import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { Backoff, chunksOf } from "../../core/concurrency.ts";
import type { Path } from "../../core/path.ts";
import { ancestorsOf } from "../../core/path.ts";
import type { Check, Range, Row } from "../../engines/engine.ts";
import { EARLIER_ENTRIES } from "../commit/directories.ts";
import { blobKeys, blobKeysOfVersion } from "../content/new-content.ts";
import { FAMILIES } from "../format/families.ts";
import { keys, type Lane, parseItemRow, parsePagePlace } from "../format/keys.ts";
import { isActorSpace, isPathKey, type SpaceId } from "../format/names.ts";
import { pointersToPageRow, pointersToRequest, pointersToSpace } from "../format/pointers.ts";
import {
  FENCE,
  type Head,
  type ItemRecord,
  makesVersion,
  parseRecord,
  type SpaceRecord,
  type VersionRecord,
} from "../format/records.ts";
import { blobsOfRequest, isOpen, type RequestRecord } from "../format/request-record.ts";
import { cursorAt, type PlacedPage, pagesAfter } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { sightingKey } from "../rows/sightings.ts";
import { type Comparison, type Side, sideOf } from "./comparison.ts";
import { type Batch, type Pair, pairsIn, RowWriter } from "./row-writer.ts";

/** One of the two stores changed in a way that this pass cannot follow. */
export class Overtaken extends Error {}

export interface SpaceCopyOptions {
  source: Ledger;
  target: Ledger;
  space: SpaceId;
  /** Without a source, the space is removed from the target. */
  comparison: Comparison;
  onCommit(rows: number): Promise<void>;
}

const BLOBS_PER_GET = 64;
const ROWS_PER_GET = 1000;

const keyOf = ({ key }: Row): string => key;

/**
 * One pass that makes the target's space equal to the source's as of one moment. It compares all rows while agents go
 * on writing, then follows the journal and reads again what they changed, until it draws level.
 */
export class SpaceCopy {
  readonly #options: SpaceCopyOptions;
  readonly #source: Ledger;
  readonly #target: Ledger;
  readonly #space: SpaceId;
  readonly #writer = new RowWriter((batch, last) => this.#commit(batch, last));
  /** The keys of the requests that may differ. They are written last, because two can claim one pointer in turn. */
  readonly #requests = new Set<string>();
  /** By item key: the expiry rows that the comparison met. */
  readonly #expiries = new Map<string, string[]>();
  /** The value of the target's row of the space, which guards each commit. */
  #targetRow: string | undefined;
  #isMarked = false;
  /** The source as of the moment that the target is given. */
  #final: Side | undefined;

  constructor(options: SpaceCopyOptions) {
    this.#options = options;
    this.#source = options.source;
    this.#target = options.target;
    this.#space = options.space;
    this.#targetRow = options.comparison.target?.row.value;
  }

  /** Gives the source's heads that the target now has. */
  async run(): Promise<ReadonlyMap<Lane, Head> | undefined> {
    const space = this.#space;
    const { source } = this.#options.comparison;
    for (const family of FAMILIES) {
      const range = family.range(space);
      if ("large" in family) await this.#compareLarge(range);
      else if (family.name === "expiries") await this.#compare(range, (row) => this.#noteExpiry(row));
      else if (family.name === "pages") await this.#comparePages(range);
      else if (family.name === "requests") await this.#compareRequests(range);
      else await this.#compare(range);
    }

    const fresh = new Map<string, Row | undefined>();
    if (source) this.#final = await this.#catchUp(source, fresh);
    const blobs = [...this.#writeFresh(fresh), ...(await this.#writeRequests(fresh))];
    if (!(await this.#addBlobs([...new Set(blobs)]))) {
      // Unless the source has moved on, it lacks them itself, and verify() says so of both stores.
      if (!isDeepStrictEqual((await sideOf(this.#source, space))?.heads, this.#final?.heads)) throw new Overtaken();
    }
    await this.#writer.finish();
    return this.#final?.heads;
  }

  #pairs(range: Range, withData: boolean): AsyncGenerator<Pair[]> {
    const { source, target } = this.#options.comparison;
    return pairsIn(source && this.#source, target && this.#target, range, { withData });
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
  async #compareLarge(range: Range): Promise<void> {
    for await (const pairs of this.#pairs(range, false)) {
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

  async #comparePages(range: Range): Promise<void> {
    const space = this.#space;
    let previous: Row | undefined;
    for await (const pairs of this.#pairs(range, false)) {
      for (const { key, source, target } of pairs) {
        const { lane, seq } = parsePagePlace(key);
        if (this.#options.comparison.readersLanes.has(lane)) continue;
        // A page that now follows a gap has gained the pointers that it shared with the pages that were there.
        const followsGap = previous?.key === keys.page(space, lane, seq - 1) && previous.value.includes('"gap":');
        if (source?.value !== target?.value || followsGap) {
          const puts = source ? pointersToPageRow(space, source, previous) : [];
          if (!target) await this.#writer.add(source as Row, puts);
          else this.#writer.replace(key, source, { puts, deletes: pointersToPageRow(space, target).map(keyOf) });
        }
        previous = source ?? previous;
      }
    }
  }

  async #compareRequests(range: Range): Promise<void> {
    if (!isActorSpace(this.#space)) return;
    for await (const pairs of this.#pairs(range, false))
      for (const { key, source, target } of pairs) if (source?.value !== target?.value) this.#requests.add(key);
  }

  #noteExpiry(row: Row): void {
    const { key } = parseRecord<{ key: string }>(row.value);
    this.#expiries.getOrInsert(key, []).push(row.key);
  }

  /** The rows that a page's commit wrote, apart from blobs, expiries and directories. */
  #rowsBehind({ lane, seq, record: { page } }: PlacedPage): string[] {
    const space = this.#space;
    const rowKeys = page.events.flatMap((event) => {
      const { action, key, version, approvalId } = event;
      if (action === "prune" || action === "erase") throw new Overtaken();
      if (key !== undefined && version !== undefined && !event.space)
        return [keys.version(space, key, version), keys.tombstone(space, key), keys.item(space, key)];
      if (!approvalId || !isActorSpace(space)) return [];
      this.#requests.add(keys.request(space, approvalId));
      return keys.request(space, approvalId);
    });
    return rowKeys.concat(sightingKey(space, page, { lane, seq }) ?? []);
  }

  /** Fills `fresh` with the rows that changed since `start`, as they are in the source that it gives. */
  async #catchUp(start: Side, fresh: Map<string, Row | undefined>): Promise<Side> {
    const space = this.#space;
    const stale = new Set(this.#requests);
    const folders = new Set<Path>();
    const cursor = cursorAt(start.heads);
    const patience = new Backoff();
    let lastPage: Row | undefined;
    for (; ; stale.clear(), folders.clear()) {
      for await (const placed of pagesAfter(this.#source, space, cursor)) {
        const page = { key: keys.page(space, placed.lane, placed.seq), value: JSON.stringify(placed.record) };
        const previousKey = keys.page(space, placed.lane, placed.seq - 1);
        const previous = lastPage?.key === previousKey ? lastPage : (await this.#source.engine.get([previousKey]))[0];
        // The target may have another page in this place, from a space that has been erased since.
        const deletes = this.#writer.deletesWith(page.key);
        this.#writer.replace(page.key, page, { puts: pointersToPageRow(space, page, previous), deletes });
        lastPage = page;
        for (const rowKey of this.#rowsBehind(placed)) stale.add(rowKey);
        for (const { key = "" } of placed.record.page.events.filter(makesVersion))
          for (const folder of isPathKey(key) ? ancestorsOf(key) : []) folders.add(folder);
      }
      for (const folder of folders) {
        stale.add(keys.directory(space, folder));
        for (const lane of [EARLIER_ENTRIES, ...cursor.keys()]) stale.add(keys.count(space, folder, lane));
      }
      for (const batch of chunksOf([...stale], ROWS_PER_GET)) {
        const rows = await this.#source.engine.get(batch, { withData: true });
        for (const [index, rowKey] of batch.entries()) fresh.set(rowKey, rows[index]);
      }
      // The heads come last: if they are still at the pages that were followed, no row before them is any newer.
      const now = await sideOf(this.#source, space);
      if (now?.record.id !== start.record.id) throw new Overtaken();
      if ([...now.heads].every(([lane, { seq }]) => seq <= (cursor.get(lane) ?? 0))) return now;
      if (!(await patience.wait())) throw new Overtaken();
    }
  }

  /** Gives the keys of the blobs that the rows need. */
  *#writeFresh(fresh: ReadonlyMap<string, Row | undefined>): Generator<string> {
    const space = this.#space;
    for (const [rowKey, row] of fresh) {
      this.#writer.replace(rowKey, row);
      if (row && rowKey.startsWith(keys.allVersions(space)))
        yield* blobKeysOfVersion(keys.blobs(space), parseRecord<VersionRecord>(row.value));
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
    const rowKeys = [...this.#requests];
    const pointersTo = (row: Row | undefined): Row[] => (row ? pointersToRequest(parseRecord(row.value)) : []);
    const kept = new Set(rowKeys.flatMap((rowKey) => pointersTo(fresh.get(rowKey)).map(keyOf)));
    for (const batch of chunksOf(rowKeys, ROWS_PER_GET)) {
      const olds = await this.#target.engine.get(batch);
      for (const [index, rowKey] of batch.entries()) {
        const deletes = pointersTo(olds[index]).flatMap(({ key }) => (kept.has(key) ? [] : key));
        this.#writer.replace(rowKey, fresh.get(rowKey), { puts: pointersTo(fresh.get(rowKey)), deletes });
      }
    }
    return rowKeys.flatMap((rowKey) => {
      const request = parseRecord<RequestRecord>(fresh.get(rowKey)?.value);
      if (!request) return [];
      const diff = blobKeys(blobsOfRequest(request), request.diff);
      const contents = request.steps.flatMap(({ piece }) => (piece ? blobKeys(blobsOfRequest(request), piece) : []));
      if (isOpen(request)) return [...diff, ...contents];
      for (const blob of contents) this.#writer.replace(blob, undefined);
      return diff;
    });
  }

  /** The first commit stops the target's own writers: it replaces every head, and forbids every lane that has none. */
  #holdTarget({ puts, deletes }: Batch, checks: Check[]): void {
    const { target } = this.#options.comparison;
    if (this.#isMarked || !target) return;
    const values = new Map(target.headRows.map(({ key, value }) => [key, value]));
    for (const lane of this.#target.lanes.all(this.#space, target.record.lanes)) {
      const [key, head] = [keys.head(this.#space, lane), target.heads.get(lane)];
      checks.push({ key, value: values.get(key) });
      if (head) puts.push({ key, value: JSON.stringify({ ...head, commits: head.commits + 1 }) });
      else deletes.push(key);
    }
  }

  /** By key, the rows of the space itself once it has arrived. `undefined` removes one. */
  #finalRows(): Map<string, string | undefined> {
    const space = this.#space;
    const { source, target, readersLanes } = this.#options.comparison;
    const final = this.#final;
    const record = final && {
      ...final.record,
      lanes: Math.max(final.record.lanes, target?.record.lanes ?? 1),
      allowance: undefined,
    };
    const rows = new Map([
      [keys.space(space), record && JSON.stringify(record)],
      [keys.fence(space), final && FENCE],
    ]);
    for (const lane of new Set([...(target?.heads.keys() ?? []), ...(final?.heads.keys() ?? [])]).difference(
      readersLanes,
    )) {
      const head = final?.heads.get(lane);
      const copied = { seq: head?.seq, commits: source?.heads.get(lane)?.commits ?? 0 };
      rows.set(keys.head(space, lane), head && JSON.stringify({ ...head, copied }));
    }
    return rows;
  }

  /** Until the last commit, the target keeps its heads, so that a rerun starts from there. */
  #unfinishedRows(): Map<string, string | undefined> {
    const { source, target, readersLanes } = this.#options.comparison;
    const hasHistory = [...(target?.heads ?? [])].some(([lane, { seq }]) => seq > 0 && !readersLanes.has(lane));
    const { id } = (source && !hasHistory ? source : (target as Side)).record;
    const record: SpaceRecord = { lanes: 1, ...target?.record, id, copying: randomUUID() };
    return new Map([
      [keys.space(this.#space), JSON.stringify(record)],
      [keys.fence(this.#space), FENCE],
    ]);
  }

  async #commit(batch: Batch, last: boolean): Promise<void> {
    const spaceKey = keys.space(this.#space);
    const checks: Check[] = [{ key: spaceKey, value: this.#targetRow }];
    this.#holdTarget(batch, checks);
    const own = last ? this.#finalRows() : this.#unfinishedRows();
    for (const { key } of pointersToSpace(this.#space, parseRecord(this.#targetRow))) own.set(key, undefined);
    for (const { key, value } of pointersToSpace(this.#space, parseRecord(own.get(spaceKey)))) own.set(key, value);
    const puts = batch.puts.filter(({ key }) => !own.has(key));
    const deletes = batch.deletes.filter((key) => !own.has(key));
    for (const [key, value] of own) {
      if (value === undefined) deletes.push(key);
      else puts.push({ key, value });
    }
    if (!(await this.#target.engine.commit({ checks, puts, deletes }))) throw new Overtaken();
    [this.#targetRow, this.#isMarked] = [own.get(spaceKey), true];
    await this.#options.onCommit(puts.length + deletes.length);
  }
}
