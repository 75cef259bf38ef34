// The order of journal entries. Clocks step back, and two machines' disagree, so time decides only where nothing that
// was recorded does: the order of a chain, of one process's ticks, and of the turns that processes took at a run.
import { compareText } from "../../core/order.ts";
import type { Page } from "../format/records.ts";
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

/** Moves each event that its time would put too early to just behind the one before it. */
function keepInOrder(known: readonly Ranked[]): void {
  for (const [index, ranked] of known.entries()) {
    const before = known[index - 1];
    if (before && byRank(before, ranked) >= 0)
      Object.assign(ranked, { moment: before.moment, tick: before.tick, behind: before.behind + 1 });
  }
}

/** Oldest first. */
export function inOrder(events: readonly Located[]): Located[] {
  const actors = new Map<Page, string>();
  const actorOf = ({ page }: Located): string =>
    actors.getOrInsertComputed(page, () => JSON.stringify([page.context, page.admin]));
  const all = events
    .toSorted((a, b) => (a.chain === b.chain ? a.seq - b.seq || a.index - b.index : compareText(a.chain, b.chain)))
    .map((located) => ({ located, moment: momentOf(located.event), tick: located.event.tick, behind: 0 }));
  // Reads are journalled in batches, so a chain tells only the order of one actor's.
  const chains = groupsOf(all, (located) => located.chain + (isChange(located) ? "" : actorOf(located)));
  chains.forEach(keepInOrder);
  if (events.some(({ page }) => page.turn)) {
    const byTurn = (a: Ranked, b: Ranked): number =>
      (a.located.page.turn ?? 0) - (b.located.page.turn ?? 0) || byRank(a, b);
    const changes = all.filter(({ located }) => isChange(located) && located.page.context).sort(byTurn);
    groupsOf(changes, actorOf).forEach(keepInOrder);
    chains.forEach(keepInOrder);
  }
  return all.sort(byRank).map(({ located }) => located);
}
