// The records of runs. There is one for each actor: a context, with or without the rules.
import { chunksOf } from "../../core/concurrency.ts";
import { type Context, ID_FIELDS, type IdField } from "../../core/context.ts";
import { fingerprint } from "../../core/hash.ts";
import { mergeSorted } from "../../core/streams.ts";
import type { Range, Row } from "../../engines/engine.ts";
import { actorOfRunRow, keys, parsePageTarget, prefixRange, recordOfRunPointer } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { rowsOfRun } from "../format/pointers.ts";
import { parseRecord, type RunMark, type RunRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { actorSpaceOf, runKey, SYSTEM_SPACE } from "../space.ts";

export interface StoredRun extends RunRecord {
  /** The actor's fingerprint. */
  actor: string;
}

export interface RunFilter extends Pick<Context, IdField> {
  /** Bounds on the time of a run's first entry. They only spare reading, so runs just outside them may come too. */
  since?: number | undefined;
  until?: number | undefined;
  newestFirst?: boolean | undefined;
  /** How many the caller expects to take. */
  expected?: number | undefined;
}

const RECORDS_PER_GET = 200;
const RUNS_AT_ONCE = 32;
const END_OF_TIME = 2 ** 52;

export const parseRun = ({ key, value }: Row): StoredRun => ({
  ...parseRecord<RunRecord>(value),
  actor: actorOfRunRow(key),
});

/** The key of the record that a mark leads to. */
export function recordOfMark({ key, value }: Row): string {
  const { space, at } = parseRecord<RunMark>(value);
  return keys.run(keys.runs(space), at, actorOfRunRow(key));
}

async function* runsAt(ledger: Ledger, rowKeys: readonly string[]): AsyncGenerator<StoredRun> {
  for (const batch of chunksOf(rowKeys, RECORDS_PER_GET))
    for (const row of await ledger.engine.get(batch)) if (row) yield parseRun(row);
}

/** The runs in a range of records, or of pointers to them. */
async function* runsIn(ledger: Ledger, range: Range, { newestFirst = false, expected = 100 }: RunFilter) {
  const holdsRecords = range.from.startsWith(keys.runs(""));
  for await (const rows of ledger.pages(range, { reverse: newestFirst, firstPage: Math.min(expected, 100) }))
    yield* holdsRecords ? rows.map(parseRun) : runsAt(ledger, rows.map(recordOfRunPointer));
}

/** The keys of the records of one run id, or of one thread, in no order. */
async function recordsOf(ledger: Ledger, { tenantId, userId, threadId = "", runId }: RunFilter): Promise<string[]> {
  if (runId !== undefined) return (await ledger.rows(keys.runMarks(runKey(runId)))).map(recordOfMark);
  const ids = userId === undefined ? [] : tenantId === undefined ? [userId] : [userId, tenantId];
  return (await ledger.rows(keys.runsOfThread(fingerprint(threadId), ...ids))).map(recordOfRunPointer);
}

/** The runs whose contexts have these ids, by the time of their first entry. It reads no other party's. */
export async function* runsOf(ledger: Ledger, filter: RunFilter): AsyncGenerator<StoredRun> {
  const { tenantId, userId, threadId, runId, since = 0, until = END_OF_TIME, newestFirst } = filter;
  const rankOf = ({ at }: StoredRun): number => (newestFirst ? -at : at);
  if (runId !== undefined || threadId !== undefined) {
    const runs = await Array.fromAsync(runsAt(ledger, await recordsOf(ledger, filter)));
    const ordered = runs.filter(({ context }) => hasIds(context, filter)).sort((a, b) => rankOf(a) - rankOf(b));
    return yield* ordered;
  }
  const space = actorSpaceOf(filter);
  const lists = tenantId && userId ? [keys.runs(space)] : [keys.runs(space), keys.runsWithin(space)];
  const bound = (list: string, at: number): string => keys.run(list, Math.min(Math.max(at, 0), END_OF_TIME), "");
  const streams = lists.map((list) => runsIn(ledger, { from: bound(list, since), to: bound(list, until + 1) }, filter));
  for await (const run of mergeSorted(streams, rankOf)) if (hasIds(run.context, filter)) yield run;
}

/** The runs whose reads are journalled in this space, or by default all runs, one space after another. */
export function runsUnder(ledger: Ledger, space?: SpaceId): AsyncGenerator<StoredRun> {
  return runsIn(ledger, prefixRange(keys.runs(space ?? "")), {});
}

export function hasIds(context: Context | undefined, ids: Pick<Context, IdField>): boolean {
  return ID_FIELDS.every((field) => ids[field] === undefined || ids[field] === context?.[field]);
}

/** The prefix of the pointers to the run's pages. */
export const pagesOfRun = ({ context, actor }: StoredRun): string => keys.byRun(runKey(context.runId), actor);

/** The spaces whose journals have a page of any of these runs. */
export async function spacesUsedBy(ledger: Ledger, runs: readonly StoredRun[]): Promise<Set<SpaceId>> {
  const spaces = new Set<SpaceId>();
  const addSpaces = async (run: StoredRun): Promise<void> => {
    for await (const rows of ledger.pages(pagesOfRun(run)))
      for (const { key } of rows) spaces.add(parsePageTarget(key).space);
  };
  for (const batch of chunksOf(runs, RUNS_AT_ONCE)) await Promise.all(batch.map(addSpaces));
  return spaces;
}

export async function hasPages(ledger: Ledger, run: StoredRun): Promise<boolean> {
  return (await ledger.engine.scan({ ...prefixRange(pagesOfRun(run)), limit: 1 })).length > 0;
}

export const keysOfRun = ({ actor, context, at }: StoredRun): string[] =>
  rowsOfRun(actor, { context, at }).map(({ key }) => key);

/** The runs that retention has removed entries of, with this id or with any, a page at a time. */
export async function* cutRuns(ledger: Ledger, runId?: string): AsyncGenerator<StoredRun[]> {
  for await (const marks of ledger.pages(runId === undefined ? keys.allRunMarks : keys.runMarks(runKey(runId)))) {
    const cut = marks.filter(({ value }) => parseRecord<RunMark>(value).cut);
    yield await Array.fromAsync(runsAt(ledger, cut.map(recordOfMark)));
  }
}

/** Removes the record of each of these runs that has no page left. One that goes on meanwhile keeps its record. */
export async function dropRunsWithoutPages(ledger: Ledger, runs: readonly StoredRun[]): Promise<void> {
  const drop = async (stored: StoredRun): Promise<void> => {
    const key = keys.runMark(runKey(stored.context.runId), stored.actor);
    const [mark] = await ledger.engine.get([key]);
    if (!mark || (await hasPages(ledger, stored))) return;
    await ledger.transact({
      spaces: [SYSTEM_SPACE],
      reads: [key],
      run(transaction) {
        if (transaction.get(key) !== mark.value) return;
        for (const rowKey of keysOfRun(stored)) transaction.delete(SYSTEM_SPACE, rowKey);
      },
    });
  };
  for (const batch of chunksOf(runs, RUNS_AT_ONCE)) await Promise.all(batch.map(drop));
}
