// Keeps the journal's pointers and the records of runs in step with the pages that a commit adds or removes.
import { keys } from "../format/keys.ts";
import { actorOf, type PageInLane, pointersToPage, rowsOfRun, trailOf } from "../format/pointers.ts";
import { type Page, parseRecord, type RunMark, type Trail } from "../format/records.ts";
import type { Actor, Space } from "../space.ts";
import type { Transaction } from "./transaction.ts";

/** A run's mark is rewritten if it is older than this, which fails a removal that took the run for finished. */
const RENEW_MARK_MS = 60_000;

const NO_TRAIL: Trail = { actor: undefined, second: undefined, path: undefined };

/**
 * Records the run if it is new, and gives the `turn` for a page of its changes. That counts up when the run goes on in
 * another process, whose clock may be behind. Usually this writes nothing.
 *
 * @param writer Names this process. Only a page of changes takes a turn.
 */
export function noteRun(
  transaction: Transaction,
  space: Space,
  actor: Actor,
  { at, writer, isChange }: { at: number; writer: string; isChange: boolean },
): number | undefined {
  const key = keys.runMark(actor.run, actor.fingerprint);
  const mark = parseRecord<RunMark>(transaction.peek(key));
  const isDue = !mark?.space || Math.abs(at - (mark.renewedAt ?? mark.at)) > RENEW_MARK_MS;
  // Of two processes that start the same run at once, one must lose, or the run would have two records.
  if (isDue) transaction.get(key);
  if (!mark?.space) {
    for (const row of rowsOfRun(actor.fingerprint, { context: actor.context, at }, { writer }))
      transaction.put(space, row);
    return undefined;
  }
  // Processes that work on one run at the same time have no order to keep, and would only contend for its mark.
  const takesOver = isChange && mark.writer !== writer && !transaction.sharesRun(key);
  // An erasure or retention may have removed or changed the mark since it was read.
  if (takesOver) transaction.get(key);
  const turn = takesOver ? (mark.turn ?? 0) + 1 : mark.turn;
  if (isDue || takesOver)
    transaction.putRecord(space, key, { ...mark, renewedAt: at, ...(takesOver && { writer, turn }) } satisfies RunMark);
  return isChange ? turn : undefined;
}

/** Writes the pointers to a new page, and gives what its lane's head must remember for the next. */
export function indexPage(
  transaction: Transaction,
  space: Space,
  placed: PageInLane,
  actor: Actor | undefined,
  before: Trail,
): Trail {
  const trail = trailOf(placed.page, actor);
  for (const row of pointersToPage(placed, before, actor, trail)) transaction.put(space, row);
  return trail;
}

function setTrail(transaction: Transaction, space: Space, { lane, seq }: PageInLane, trail: Trail): void {
  if (transaction.peekHead(space, lane)?.seq === seq) transaction.updateHead(space, trail, lane);
}

/** For a page that is removed. If it is its lane's newest, the next page will get all its own pointers. */
export function unindexPage(transaction: Transaction, space: Space, removed: PageInLane): void {
  for (const { key } of pointersToPage(removed)) transaction.delete(space, key);
  setTrail(transaction, space, removed, NO_TRAIL);
}

/** For a page that now follows a gap, and so can no longer be reached from those before it. */
export function indexPageAfterGap(transaction: Transaction, space: Space, placed: PageInLane): void {
  for (const row of pointersToPage(placed)) transaction.put(space, row);
}

/** For a page from which an erasure takes names. */
export function reindexPage(transaction: Transaction, space: Space, old: PageInLane, page: Page): void {
  const stale = new Map(pointersToPage(old).map(({ key, value }) => [key, value]));
  for (const row of pointersToPage({ ...old, page })) {
    if (stale.get(row.key) !== row.value) transaction.put(space, row);
    stale.delete(row.key);
  }
  for (const key of stale.keys()) transaction.delete(space, key);
  setTrail(transaction, space, old, trailOf(page, actorOf(page)));
}
