import { checkCount, checkOptions, checkString } from "../../core/arguments.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { type Context, ID_FIELDS } from "../../core/context.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import { isWithin, type Path, parsePath } from "../../core/path.ts";
import { keys, type PagePlace, parseRunLink, prefixRange } from "../format/keys.ts";
import { parseSpaceId, type SpaceId, type SpaceKind, spaceId } from "../format/names.ts";
import {
  type Action,
  type Details,
  isoTime,
  type JournalEvent,
  type Page,
  parseRecord,
  type RunRecord,
} from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { readVersion } from "../rows/history.ts";
import { Actor, belongsTo, runKey } from "../space.ts";
import { inOrder } from "./order.ts";
import { type PlacedPage, pagesFrom, pagesOfSpace } from "./pages.ts";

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
const LINKS_AT_ONCE = 32;
const RUNS_AT_ONCE = 8;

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

function hasIds(context: Context | undefined, query: RunQuery): boolean {
  return ID_FIELDS.every((field) => query[field] === undefined || query[field] === context?.[field]);
}

/** Two contexts of one run, as the earlier one with the tenant and the user that either has. */
function merged(a: Run, b: Run): Run {
  const [first, later] = a.startedAt < b.startedAt ? [a, b] : [b, a];
  const { tenantId, userId } = later.context;
  return { ...first, context: { ...(tenantId && { tenantId }), ...(userId && { userId }), ...first.context } };
}

function eventsOn(chain: SpaceId, { lane, seq, record: { page } }: PlacedPage): Located[] {
  return page.events.map((event, index) => ({ chain, lane, seq, page, event, index }));
}

function entryOf({ chain, page, event }: Located): JournalEntry {
  const { action, at, tick: _tick, space = chain, key, redacted: _redacted, dropped: _dropped, ...rest } = event;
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

/** Oldest first. It costs that run's events, however many others there are. */
export async function eventsOfRun(ledger: Ledger, runId: string): Promise<Located[]> {
  const run = runKey(runId);
  const events: Located[] = [];
  for (const links of chunksOf(await ledger.rows(keys.runLinks(run)), LINKS_AT_ONCE)) {
    const stretches = links.map(async (link) => {
      const { space: chain, ...first } = parseRunLink(run, link.key);
      let author: string | undefined;
      for await (const placed of pagesFrom(ledger, chain, first, 2)) {
        const { context, admin } = placed.record.page;
        const thisAuthor = JSON.stringify([context, admin]);
        if (!author && context && new Actor(context, admin).fingerprint === link.value) author = thisAuthor;
        if (thisAuthor !== author) break;
        for (const located of eventsOn(chain, placed)) events.push(located);
      }
    });
    await Promise.all(stretches);
  }
  return inOrder(events);
}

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
    const inTime = { from: keys.run(Math.max(since, 0), ""), to: keys.run(Math.max(until, 0), "") };
    const range = query.runId === undefined ? inTime : prefixRange(keys.runMarks(runKey(query.runId)));
    const runs: Run[] = [];
    const byId = new Map<string, Run[]>();
    const newestFirst = (): Run[] =>
      query.runId === undefined ? runs : runs.sort((a, b) => compareText(b.startedAt, a.startedAt));
    for await (const rows of this.#ledger.pages(range, { reverse: true, firstPage: 100 })) {
      for (const row of rows) {
        const { context, at } = parseRecord<RunRecord>(row.value);
        if (context.runId === undefined || at < since || at >= until || !hasIds(context, query)) continue;
        const run = { runId: context.runId, context, startedAt: isoTime(at) };
        const namesakes = byId.get(run.runId) ?? [];
        const same = namesakes.find((other) => belongsTo(other.context, context) || belongsTo(context, other.context));
        if (same) Object.assign(same, merged(same, run));
        else if (runs.length >= limit) return newestFirst();
        else {
          runs.push(run);
          byId.set(run.runId, [...namesakes, run]);
        }
      }
    }
    return newestFirst();
  }

  /** Oldest first. With an id in the query it reads only the matching runs; without, the whole journal. */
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
    for await (const batch of this.#matches(query))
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
      (!root ||
        [event.path, ...(event.paths ?? [])].some((path) => path !== undefined && isWithin(path as Path, root)));

    await this.flush();
    const { tenantId, userId, threadId, runId } = query;
    const pacer = new Pacer();
    if (ID_FIELDS.some((field) => query[field] !== undefined)) {
      const runs = await this.runs({ tenantId, userId, threadId, runId, until: query.until });
      for (const batch of chunksOf([...new Set(runs.reverse().map((run) => run.runId))], RUNS_AT_ONCE)) {
        yield (await Promise.all(batch.map((id) => eventsOfRun(this.#ledger, id)))).flat().filter(wanted);
        if (pacer.due) await pacer.rest();
      }
      return;
    }
    for (const { id: chain } of await this.#ledger.spaces()) {
      for await (const placed of pagesOfSpace(this.#ledger, chain)) {
        yield eventsOn(chain, placed).filter(wanted);
        if (pacer.due) await pacer.rest();
      }
    }
  }
}
