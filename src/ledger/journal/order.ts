// The order of journal entries. Clocks step back, and two machines' disagree, so time decides only where nothing that
// was recorded does: the order of a lane, of a file's versions, of one process's ticks,
// and of the turns that processes took at a run.
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { compareText } from "../../core/order.ts";
import { makesVersion, type Page } from "../format/records.ts";
import type { Located } from "./journal.ts";

export const TICKS_PER_MS = 1000;

/** An event's place. `behind` counts the events that share its moment and tick, and are known to come before it. */
interface Ranked {
  located: Located;
  moment: number;
  tick: number;
  behind: number;
}

/** Its time, in ticks, unless its process's clock had been further on before. */
export const momentOf = ({ at, tick = 0 }: { at: number; tick?: number | undefined }): number =>
  Math.max(at * TICKS_PER_MS, tick);

const byRank = (a: Ranked, b: Ranked): number => a.moment - b.moment || a.tick - b.tick || a.behind - b.behind;
const isChange = ({ event }: Located): boolean => event.key !== undefined && event.space === undefined;

function groupsOf(all: readonly Ranked[], nameOf: (located: Located) => string): Ranked[][] {
  return [...Map.groupBy(all, ({ located }) => nameOf(located)).values()];
}

/** Moves each event that its time would put too early to just behind the one before it. True if it moved any. */
function keepInOrder(known: readonly Ranked[]): boolean {
  let hasMoved = false;
  for (const [index, ranked] of known.entries()) {
    const before = known[index - 1];
    if (!before || byRank(before, ranked) < 0) continue;
    Object.assign(ranked, { moment: before.moment, tick: before.tick, behind: before.behind + 1 });
    hasMoved = true;
  }
  return hasMoved;
}

const byPlace = (a: Located, b: Located): number =>
  (a.chain === b.chain ? compareText(a.lane, b.lane) : compareText(a.chain, b.chain)) ||
  a.seq - b.seq ||
  a.index - b.index;

/** Keeping one order can upset another. Only clocks that disagree need more than one pass. */
const MAX_PASSES = 8;

/** Oldest first. */
export function inOrder(events: readonly Located[]): Located[] {
  const actors = new Map<Page, string>();
  const actorOf = ({ page }: Located): string =>
    actors.getOrInsertComputed(page, () => JSON.stringify([page.context, page.admin]));
  const all = events
    .toSorted(byPlace)
    .map((located) => ({ located, moment: momentOf(located.event), tick: located.event.tick, behind: 0 }));
  // Reads are journalled in batches, so a chain tells only the order of one actor's.
  const chains = groupsOf(all, (located) => located.chain + located.lane + (isChange(located) ? "" : actorOf(located)));
  chains.forEach(keepInOrder);
  if (events.some(({ page }) => page.turn)) {
    const byTurn = (a: Ranked, b: Ranked): number =>
      (a.located.page.turn ?? 0) - (b.located.page.turn ?? 0) || byRank(a, b);
    const changes = all.filter(({ located }) => isChange(located) && located.page.context).sort(byTurn);
    groupsOf(changes, actorOf).forEach(keepInOrder);
    chains.forEach(keepInOrder);
  }
  if (events.some(({ lane }) => lane)) {
    const versions = all
      .filter(({ located }) => makesVersion(located.event))
      .sort((a, b) => (a.located.event.version ?? 0) - (b.located.event.version ?? 0));
    const files = groupsOf(versions, ({ chain, event }) => chain + event.key);
    // The files come last, because a revert rests on their order.
    for (let pass = 1; files.filter(keepInOrder).length > 0 && pass < MAX_PASSES; pass++) chains.forEach(keepInOrder);
  }
  return all.sort(byRank).map(({ located }) => located);
}

/** Putting this many in order takes a few milliseconds. */
const WINDOW_EVENTS = 5000;
/** A page of reads holds up to 1,000 events, and other pages' events may belong between them. */
const HELD_BACK_EVENTS = 1500;
const EVENTS_BETWEEN_RESTS = 500;

/** Puts events that come nearly in order into order, in bounded memory. For a few thousand it is exactly `inOrder`. */
export async function* inOrderByWindows(batches: AsyncIterable<readonly Located[]>): AsyncGenerator<Located[]> {
  const pacer = new Pacer();
  let waiting: Located[] = [];
  for await (const batch of batches) {
    for (const located of batch) waiting.push(located);
    if (waiting.length < WINDOW_EVENTS) continue;
    const ordered = inOrder(waiting);
    waiting = ordered.splice(-HELD_BACK_EVENTS);
    for (const part of chunksOf(ordered, EVENTS_BETWEEN_RESTS)) {
      if (pacer.due) await pacer.rest();
      yield part;
    }
  }
  yield inOrder(waiting);
}
