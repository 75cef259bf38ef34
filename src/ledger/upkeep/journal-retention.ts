import { batchesOf, chunksOf } from "../../core/concurrency.ts";
import { ROWS_PER_COMMIT } from "../commit/deleting.ts";
import { indexPageAfterGap, unindexPage } from "../commit/page-index.ts";
import type { Transaction } from "../commit/transaction.ts";
import { keys, type Lane } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { isActorSpace } from "../format/names.ts";
import { actorOf } from "../format/pointers.ts";
import type { PageRecord, RunMark } from "../format/records.ts";
import { toggleGap } from "../journal/gaps.ts";
import type { PlacedPage } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { cutRuns, dropRunsWithoutPages } from "../rows/runs.ts";
import { sightingKey } from "../rows/sightings.ts";
import { dropOldBookmarks } from "../rows/thread-reads.ts";
import { type Actor, type Space, SYSTEM_SPACE } from "../space.ts";
import { type Surveyed, surveyJournal } from "./old-pages.ts";

/** Neighbouring rows of one lane, which are to become one gap. */
interface Stretch {
  lane: Lane;
  rows: Surveyed[];
}

/** Each takes its pointers with it. */
const PAGES_PER_COMMIT = ROWS_PER_COMMIT / 4;

/** A long stretch comes in parts, each of which begins with the gap that the part before it has become. */
function* stretchesIn(lane: Lane, rows: readonly Surveyed[]): Generator<Stretch> {
  for (let start = 0, end = 0; start < rows.length; start = ++end) {
    while (end < rows.length && rows[end]?.fate !== "stays") end++;
    if (end === start + 1 && rows[start]?.fate === "gap") continue;
    let before: Surveyed[] = [];
    for (const part of chunksOf(rows.slice(start, end), PAGES_PER_COMMIT)) {
      yield { lane, rows: [...before, ...part] };
      before = part.slice(-1);
    }
  }
}

/** So that `explain` and `revert` can say that they no longer see all of the run. */
function markRunAsCut(transaction: Transaction, space: Space, actor: Actor): void {
  const key = keys.runMark(actor.run, actor.fingerprint);
  const mark = transaction.record<RunMark>(key);
  if (mark && !mark.cut) transaction.putRecord(space, key, { ...mark, cut: true } satisfies RunMark);
}

/** Gives the number of entries that it removed. It leaves a stretch that has changed since the survey. */
function makeGap(transaction: Transaction, space: Space, { lane, rows }: Stretch): number {
  const keyOf = (seq: number): string => keys.page(space.id, lane, seq);
  const pages = rows.map(
    ({ seq }) => ({ lane, seq, record: transaction.record<PageRecord>(keyOf(seq)) }) as PlacedPage,
  );
  const [first, last] = [pages[0], pages.at(-1)] as [PlacedPage, PlacedPage];
  const [previous, next] = [first.seq - 1, last.seq + 1].map((seq) => transaction.record<PageRecord>(keyOf(seq)));
  const head = transaction.peekHead(space, lane);
  // A page that is missing for no known reason is for `verify` to report, and must not be covered up.
  const isAsSurveyed = pages.every(
    ({ seq, record }, index) =>
      record?.hash === rows[index]?.hash && (index === 0 || (record.gap?.from ?? seq) - 1 === pages[index - 1]?.seq),
  );
  const before = first.record?.gap?.before ?? (first.seq === 1 ? head?.id : previous?.hash);
  if (!isAsSurveyed || before === undefined) return 0;

  let { gaps } = transaction.peekSpace(space) ?? {};
  for (const page of pages) {
    const { seq, record } = page;
    if (record.gap) gaps = toggleGap(gaps, page);
    unindexPage(transaction, space, { space: space.id, lane, seq, page: record.page });
    const [actor, sighting] = [actorOf(record.page), sightingKey(space.id, record.page, page)];
    if (actor) markRunAsCut(transaction, space, actor);
    if (sighting) transaction.delete(space, sighting);
    transaction.delete(space, keyOf(seq));
  }
  const gap = { from: first.record.gap?.from ?? first.seq, before };
  const record: PageRecord = { hash: last.record.hash, gap, page: { events: [] } };
  transaction.putRecord(space, keyOf(last.seq), record);
  transaction.updateSpace(space, { gaps: toggleGap(gaps, { ...last, record }) });
  if (next) {
    indexPageAfterGap(transaction, space, { space: space.id, lane, seq: last.seq + 1, page: next.page });
    // Written again as it is, so that the commit fails if an erasure has taken from it what those pointers name.
    transaction.putRecord(space, keyOf(last.seq + 1), next);
  }
  return pages.reduce((sum, page) => sum + page.record.page.events.length, 0);
}

export async function pruneJournalOf(ledger: Ledger, id: SpaceId, cutoff: number): Promise<number> {
  const space = { id };
  const stretches = [...(await surveyJournal(ledger, id, cutoff))].flatMap(([lane, rows]) => [
    ...stretchesIn(lane, rows),
  ]);
  let removed = 0;
  for (const batch of batchesOf(stretches, { maxBytes: PAGES_PER_COMMIT }, ({ rows }) => rows.length)) {
    removed += await ledger.transact({
      spaces: [space],
      reads: batch.flatMap(({ lane, rows }) => rows.map(({ seq }) => keys.page(id, lane, seq))),
      run(transaction) {
        const before = transaction.peekSpace(space)?.gaps;
        const entries = batch.reduce((sum, stretch) => sum + makeGap(transaction, space, stretch), 0);
        const gaps = transaction.peekSpace(space)?.gaps;
        if (gaps !== before) transaction.journal(space, undefined, [ledger.withTime({ action: "prune", gaps })]);
        return entries;
      },
    });
  }
  if (isActorSpace(id)) await dropOldBookmarks(ledger, space);
  return removed;
}

/**
 * Removes the journal's pages from up to `cutoff` on which nothing rests, and the runs that they were the last of.
 * The record of erasures stays, since it is what accounts for the chains that are gone. Gives the number of entries.
 */
export async function pruneJournal(ledger: Ledger, cutoff: number): Promise<number> {
  let removed = 0;
  for (const { id } of await ledger.spaces())
    if (id !== SYSTEM_SPACE.id) removed += await pruneJournalOf(ledger, id, cutoff);
  for await (const runs of cutRuns(ledger)) await dropRunsWithoutPages(ledger, runs);
  return removed;
}
