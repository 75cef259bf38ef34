// A run's id is the application's to choose, so several tenants or users may have used the same one.

import { checkString } from "../../core/arguments.ts";
import { invalidArgument } from "../../core/errors.ts";
import { parseSpaceId } from "../../ledger/format/names.ts";
import { eventsOfRun, type Located } from "../../ledger/journal/journal.ts";
import { cutRuns } from "../../ledger/rows/runs.ts";
import { differ, PARTY_FIELDS, type Party } from "../../ledger/space.ts";
import type { Setup } from "../gate/view.ts";
import { reconcile } from "./reconcile.ts";

export interface NarrowedRun {
  /** In the order that they happened. */
  events: Located[];
  /** Events that lack an id that was asked for, and so may be someone else's. */
  doubtful: Located[];
  /** The events have more than one tenant, or more than one user. */
  isShared: boolean;
  /** Retention has removed some of its entries. */
  isCut?: boolean;
}

export const partyOf = ({ page }: Located): Party => ({
  ...(page.context?.tenantId !== undefined && { tenantId: page.context.tenantId }),
  ...(page.context?.userId !== undefined && { userId: page.context.userId }),
});

function idsIn(events: readonly Located[], field: keyof Party): Set<string> {
  return new Set(events.flatMap(({ page }) => page.context?.[field] ?? []));
}

/** A change to a file under its path, or to an item through the store. Deleting a thread is neither shown nor undone. */
export function isChange({ chain, event: { action, space, key, version, path } }: Located): boolean {
  if (space !== undefined || key === undefined || version === undefined) return false;
  return path !== undefined || (action !== "expire" && parseSpaceId(chain).kind === "store");
}

export async function narrowedRun(setup: Setup, runId: string, party: Party): Promise<NarrowedRun> {
  for (const field of PARTY_FIELDS) {
    // An id from a variable that was never set must not widen the run.
    if (party[field] !== undefined && checkString(field, party[field]) === "")
      throw invalidArgument(`${field} is empty.`);
  }
  await reconcile(setup, checkString("runId", runId));
  await setup.ledger.flush();
  let events = await eventsOfRun(setup.ledger, runId);
  let doubtful: Located[] = [];
  for (const field of PARTY_FIELDS) {
    const wanted = party[field];
    if (wanted === undefined) continue;
    const ids = idsIn(events, field);
    if (!ids.has(wanted)) return { events: [], doubtful: [], isShared: false };
    // The application's own calls may leave an id out. A caller without it has a tree of their own, and may be another.
    const isMeant = (located: Located): boolean =>
      partyOf(located)[field] === undefined
        ? ids.size === 1 && located.page.admin === true
        : partyOf(located)[field] === wanted;
    doubtful = doubtful.concat(events.filter((located) => !isMeant(located)));
    events = events.filter(isMeant);
  }
  const cut = (await Array.fromAsync(cutRuns(setup.ledger, runId))).flat();
  return {
    events,
    isCut: cut.some(({ context }) => !differ(context, party)),
    doubtful: doubtful.filter((event) => !differ(partyOf(event), party)),
    isShared: PARTY_FIELDS.some((field) => idsIn(events, field).size > 1),
  };
}
