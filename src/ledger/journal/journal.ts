import { checkCount, checkOptions, checkString } from "../../core/arguments.ts";
import { Pacer } from "../../core/concurrency.ts";
import { type Context, ID_FIELDS } from "../../core/context.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import { isWithin, type Path, parsePath, ROOT } from "../../core/path.ts";
import { inChunks } from "../../core/streams.ts";
import type { PagePlace } from "../format/keys.ts";
import { parseSpaceId, type SpaceId, type SpaceKind, spaceId } from "../format/names.ts";
import { actorOf, type PageInLane, secondOf } from "../format/pointers.ts";
import { type Action, type Details, isoTime, type JournalEvent, type Page } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { readVersion } from "../rows/history.ts";
import { hasIds, pagesOfRun, runsOf, type StoredRun } from "../rows/runs.ts";
import { belongsTo, runKey } from "../space.ts";
import { findPages, pagesAbout, pagesInTime, pagesOfRunId, pagesThatRead } from "./lookup.ts";
import { inOrder, inOrderByWindows } from "./order.ts";
import { pagesOfSpace } from "./pages.ts";

/** Where a file's versions are kept, whichever route led to it. */
export interface Source {
  kind: SpaceKind;
  namespace: string[];
  key: string;
}

export interface JournalEntry extends Details {
  action: Action;
  at: string;
  context: Context;
  /** The rules did not apply. */
  admin?: true;
  /** Its author was erased. */
  erased?: true;
  path?: string;
  /** What a listing showed. */
  paths?: string[];
  source?: Source;
  version?: number;
  /** Set on every change but a deletion, and on a read that showed the current version to its thread. */
  hash?: string;
  /** The change made a file where there was none. */
  created?: true;
}

export interface RunQuery {
  tenantId?: string | undefined;
  userId?: string | undefined;
  threadId?: string | undefined;
  runId?: string | undefined;
  /** Inclusive. */
  since?: string | Date | undefined;
  /** Exclusive. */
  until?: string | Date | undefined;
  /** Keeps the newest. */
  limit?: number | undefined;
}

export interface JournalQuery extends RunQuery {
  /** A file, or a directory with all that is beneath it. */
  path?: string | undefined;
  action?: Action | undefined;
}

export interface Run {
  runId: string;
  context: Context;
  startedAt: string;
}

/** An event with the chain and page that it is on. */
export interface Located extends PagePlace {
  /** The space whose journal has it. */
  chain: SpaceId;
  page: Page;
  event: JournalEvent;
  /** Its place on the page. */
  index: number;
}

const RUN_OPTIONS = [...ID_FIELDS, "since", "until", "limit"];
const RUNS_AT_ONCE = 256;

function parseTime(name: string, value: string | Date | undefined, fallback: number): number {
  const at =
    value === undefined
      ? fallback
      : value instanceof Date || typeof value === "string"
        ? new Date(value).getTime()
        : Number.NaN;
  if (Number.isNaN(at)) throw invalidArgument(`${name} must be a Date or an ISO 8601 time.`);
  return at;
}

function checkQuery(query: RunQuery, known: readonly string[]): void {
  checkOptions(query, known);
  for (const field of ID_FIELDS) if (query[field] !== undefined) checkString(field, query[field]);
}

/** Two contexts of one run, as the earlier one with the tenant and the user that either has. */
function merged(a: Run, b: Run): Run {
  const [first, later] = a.startedAt < b.startedAt ? [a, b] : [b, a];
  const { tenantId, userId } = later.context;
  return { ...first, context: { ...(tenantId && { tenantId }), ...(userId && { userId }), ...first.context } };
}

function eventsOn({ space: chain, lane, seq, page }: PageInLane): Located[] {
  return page.events.map((event, index) => ({ chain, lane, seq, page, event, index }));
}

function entryOf({ chain, page, event }: Located): JournalEntry {
  const {
    action,
    at,
    tick: _tick,
    space = chain,
    key,
    redacted: _redacted,
    dropped: _dropped,
    gaps: _gaps,
    ...rest
  } = event;
  return {
    action,
    at: isoTime(at),
    context: page.context ?? {},
    ...(page.admin && { admin: true }),
    ...(page.erased && { erased: true }),
    ...rest,
    ...(key !== undefined && { source: { ...parseSpaceId(space), key } }),
  };
}

/** The wanted events of each page. It rests now and then, since an engine in this process never makes it wait. */
async function* eventsOnEach(
  pages: AsyncIterable<PageInLane>,
  isWanted: (located: Located) => boolean = () => true,
): AsyncGenerator<Located[]> {
  const pacer = new Pacer();
  for await (const page of pages) {
    yield eventsOn(page).filter(isWanted);
    if (pacer.due) await pacer.rest();
  }
}

const allInOrder = async (batches: AsyncIterable<Located[]>): Promise<Located[]> =>
  inOrder((await Array.fromAsync(batches)).flat());

const pagesWithRunId = (ledger: Ledger, runId: string): AsyncGenerator<PageInLane> =>
  findPages(ledger, pagesOfRunId(runKey(runId)), ({ context }) => context?.runId === runId);

/** Oldest first. It costs that run's events, however many others there are. */
export const eventsOfRun = (ledger: Ledger, runId: string): Promise<Located[]> =>
  allInOrder(eventsOnEach(pagesWithRunId(ledger, runId)));

/** The journalled reads of one version of a file, by whatever path, oldest first. */
export function readsOfVersion(ledger: Ledger, space: SpaceId, key: string, version: number): Promise<Located[]> {
  const isRead = (event: JournalEvent): boolean =>
    event.action === "read" && event.space === space && event.key === key && event.version === version;
  const pages = findPages(ledger, pagesThatRead(space, key, version), ({ events }) => events.some(isRead));
  return allInOrder(eventsOnEach(pages, ({ event }) => isRead(event)));
}

async function* pagesOfRuns(ledger: Ledger, runs: AsyncIterable<StoredRun>): AsyncGenerator<PageInLane> {
  for await (const batch of inChunks(runs, RUNS_AT_ONCE)) {
    const actors = new Set<string | undefined>(batch.map(({ actor }) => actor));
    const lookups = batch.map((run) => ({ within: pagesOfRun(run) }));
    yield* findPages(ledger, lookups, (page) => actors.has(actorOf(page)?.fingerprint));
  }
}

/** Oldest first. */
export async function allEntriesOfRuns(ledger: Ledger, runs: AsyncIterable<StoredRun>): Promise<JournalEntry[]> {
  return (await allInOrder(eventsOnEach(pagesOfRuns(ledger, runs)))).map(entryOf);
}

/** The entries of runs that come oldest first, in bounded memory. Each run's are in order. */
export async function* entriesOfRuns(ledger: Ledger, runs: AsyncIterable<StoredRun>): AsyncGenerator<JournalEntry> {
  for await (const batch of inOrderByWindows(eventsOnEach(pagesOfRuns(ledger, runs)))) yield* batch.map(entryOf);
}

async function* allPages(ledger: Ledger): AsyncGenerator<PageInLane> {
  for (const { id: space } of await ledger.spaces())
    for await (const { lane, seq, record } of pagesOfSpace(ledger, space))
      yield { space, lane, seq, page: record.page };
}

const hasAnyId = (query: RunQuery): boolean => ID_FIELDS.some((field) => query[field] !== undefined);

const isAbout = ({ path, paths }: JournalEvent, root: Path): boolean =>
  (path !== undefined && isWithin(path as Path, root)) ||
  paths?.some((shown) => isWithin(shown as Path, root)) === true;

/** The record of what was read, changed, refused and approved. No `files` view leads here. */
export class Journal {
  readonly #ledger: Ledger;

  /** @internal */
  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Makes this process's reads durable now. */
  flush(): Promise<void> {
    return this.#ledger.flush();
  }

  /** Newest first, by the time of their first entry. An id that several tenants or users had comes once for each. */
  async runs(query: RunQuery = {}): Promise<Run[]> {
    checkQuery(query, RUN_OPTIONS);
    const limit = checkCount("limit", query.limit, 1) ?? Infinity;
    const [since, until] = [parseTime("since", query.since, 0), parseTime("until", query.until, 2 ** 52)];
    await this.flush();
    const byId = new Map<string, Run[]>();
    const runs: Run[] = [];
    const stored = runsOf(this.#ledger, { ...query, since, until, newestFirst: true, expected: limit + 1 });
    for await (const { context, at } of stored) {
      if (context.runId === undefined || at < since || at >= until) continue;
      const run = { runId: context.runId, context, startedAt: isoTime(at) };
      const namesakes = byId.getOrInsert(run.runId, []);
      const same = namesakes.find((other) => belongsTo(other.context, context) || belongsTo(context, other.context));
      if (same) Object.assign(same, merged(same, run));
      else if (runs.length >= limit) break;
      else for (const list of [runs, namesakes]) list.push(run);
    }
    // A run that took in an earlier context of its own now starts earlier than its place says.
    return query.runId === undefined ? runs : runs.sort((a, b) => compareText(b.startedAt, a.startedAt));
  }

  /** Oldest first. It reads the entries of the query's ids, or else of its path, or else of its time. */
  async search(query: JournalQuery = {}): Promise<JournalEntry[]> {
    const matches = this.#matches(query);
    const limit = checkCount("limit", query?.limit, 1) ?? Infinity;
    let found: Located[] = [];
    for await (const batch of matches) {
      for (const located of batch) found.push(located);
      if (found.length > 2 * limit + 1000) found = inOrder(found).slice(-limit);
    }
    return inOrder(found).slice(-limit).map(entryOf);
  }

  /** JSON Lines, streamed: in order within a run or a chain, but not across them. */
  async *export(query: Omit<JournalQuery, "limit"> = {}): AsyncGenerator<string> {
    const matches = this.#matches(query);
    for await (const batch of hasAnyId(query ?? {}) ? inOrderByWindows(matches) : matches)
      for (const located of batch) yield `${JSON.stringify(entryOf(located))}\n`;
  }

  /** The exact bytes that an entry read or wrote. */
  async content(entry: Pick<JournalEntry, "source" | "version" | "path">): Promise<Uint8Array> {
    const { source, version, path } = entry ?? {};
    if (typeof source?.key !== "string" || typeof version !== "number")
      throw invalidArgument("This entry is not about a version of a file.");
    const past = await readVersion(this.#ledger, spaceId(source.kind, source.namespace), source.key, version);
    if (!past?.bytes)
      throw new CairnError("not_found", { path, hint: `Version ${version} is a deletion, or is no longer kept.` });
    return new Uint8Array(past.bytes);
  }

  async *#matches(query: JournalQuery): AsyncGenerator<Located[]> {
    checkQuery(query, [...RUN_OPTIONS, "path", "action"]);
    const [since, until] = [parseTime("since", query.since, -Infinity), parseTime("until", query.until, Infinity)];
    const root = query.path === undefined ? undefined : parsePath(query.path);
    const wanted = ({ page, event }: Located): boolean =>
      event.at >= since &&
      event.at < until &&
      hasIds(page.context, query) &&
      (query.action === undefined || event.action === query.action) &&
      (!root || isAbout(event, root));
    await this.flush();
    yield* eventsOnEach(this.#candidates(query, { since, until, root }), wanted);
  }

  /** Pages that hold all the entries that the query matches, from the index that fits it best. */
  #candidates(
    query: RunQuery,
    { since, until, root }: { since: number; until: number; root: Path | undefined },
  ): AsyncIterable<PageInLane> {
    const ledger = this.#ledger;
    const { tenantId, userId, threadId, runId } = query;
    if (runId !== undefined && tenantId === undefined && userId === undefined) return pagesWithRunId(ledger, runId);
    if (hasAnyId(query)) return pagesOfRuns(ledger, runsOf(ledger, { tenantId, userId, threadId, runId, until }));
    if (root && root !== ROOT)
      return findPages(ledger, pagesAbout(root), ({ events }) => events.some((event) => isAbout(event, root)));
    if (since === -Infinity && until === Infinity) return allPages(ledger);
    const isInTime = ({ at }: JournalEvent): boolean =>
      secondOf(at) >= secondOf(since) && secondOf(at) <= secondOf(until);
    return findPages(ledger, pagesInTime(since, until), ({ events }) => events.some(isInTime));
  }
}
