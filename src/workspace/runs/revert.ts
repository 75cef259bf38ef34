import { randomUUID } from "node:crypto";
import { checkFlag, checkOptions, checkString } from "../../core/arguments.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { CairnError } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import type { Details } from "../../ledger/format/records.ts";
import type { Located } from "../../ledger/journal/journal.ts";
import { PARTY_FIELDS, type Party } from "../../ledger/space.ts";
import { type Setup, View } from "../gate/view.ts";
import { planRevert, wavesOf } from "./revert-plan.ts";
import { narrowedRun, partyOf } from "./run.ts";
import { nameOf, trailsOf } from "./trails.ts";
import { isRefusal, type Undoing, undo, undoingOf } from "./undoing.ts";

/** `tenantId` and `userId` say whose run is meant, if several had its id. */
export interface RevertOptions extends Party {
  dryRun?: boolean | undefined;
  /** Who asked for it, for the journal. */
  by?: string | undefined;
  /** Undo it for every tenant and user who had the id, as far as it is not narrowed. */
  everyone?: boolean | undefined;
}

/** Paths. What the run changed only through the store is named as `item "editor" in ["users","alice"]`. */
export interface Reversion {
  reverted: string[];
  /**
   * Left alone: changed by someone else since, no longer in history, out of this workspace's reach,
   * or holding what the run moved there from a file that cannot go back.
   */
  conflicts: string[];
  /** The journal's retention has removed some of the run's entries, so there may be changes that neither list has. */
  truncated?: true;
}

const FILES_AT_ONCE = 100;
const PARTIES_NAMED = 5;

/** A run id that several parties had, so that the caller must say whose run is meant. */
export class SharedRun extends CairnError {}

function sharedRun(runId: string, events: readonly Located[]): CairnError {
  const parties = [...new Set(events.map((event) => JSON.stringify(partyOf(event))))].filter((party) => party !== "{}");
  const named = parties.slice(0, PARTIES_NAMED).join(", ") + (parties.length > PARTIES_NAMED ? " and more" : "");
  const hint = `The run id ${JSON.stringify(runId)} was used by ${named}. Say which tenant or user is meant, or ask for everyone.`;
  return new SharedRun("invalid_argument", { hint });
}

/** Ends every task of a batch before it passes on a failure, so that nothing changes after the call has failed. */
async function inBatches<T, Result>(items: readonly T[], task: (item: T) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const pacer = new Pacer();
  for (const batch of chunksOf(items, FILES_AT_ONCE)) {
    for (const outcome of await Promise.allSettled(batch.map(task))) {
      if (outcome.status === "rejected") throw outcome.reason;
      results.push(outcome.value);
    }
    if (pacer.due) await pacer.rest();
  }
  return results;
}

/**
 * In the store, what was done in one context goes back in one commit. A change of case goes back in one rename.
 * Otherwise it goes file by file, and stops at the first that cannot.
 */
async function undoGroup(group: Undoing[], details: Details): Promise<void> {
  const isOneChange =
    group.every(({ view, volume }) => view === group[0]?.view && volume && volume.traits.inStore) ||
    group.some((one) => one.isRespelled);
  let done = 0;
  try {
    for (const some of chunksOf(group, isOneChange ? group.length : 1)) {
      await undo(some, details);
      done += some.length;
    }
  } catch (error) {
    if (!isRefusal(error)) throw error;
    for (const undoing of group.slice(done)) undoing.state = "conflict";
  }
}

export async function revert(setup: Setup, runId: string, options: RevertOptions): Promise<Reversion> {
  checkOptions(options, ["dryRun", "by", "everyone", ...PARTY_FIELDS]);
  const [dryRun, everyone] = [checkFlag("dryRun", options.dryRun), checkFlag("everyone", options.everyone)];
  const details = { revertOf: runId, by: options.by === undefined ? undefined : checkString("by", options.by) };
  const { events, doubtful, isShared, isCut } = await narrowedRun(setup, runId, options);
  if (events.length === 0) {
    const isNarrowed = PARTY_FIELDS.some((field) => options[field] !== undefined);
    throw new CairnError("not_found", {
      path: `Run ${JSON.stringify(runId)}${isNarrowed ? " of that tenant or user" : ""}`,
    });
  }
  if (isShared && !everyone) throw sharedRun(runId, events);

  const own = { runId: `revert-${randomUUID()}`, operator: details.by };
  const views = new Map<string, View>();
  const viewFor = (context: Context): View => {
    const name = JSON.stringify(context);
    return views.getOrInsertComputed(name, () => new View(setup, { context: { ...context, ...own }, admin: true }));
  };
  const undoings = await inBatches(trailsOf(events), (trail) => undoingOf(viewFor(trail.context), trail));
  const groups = await planRevert(undoings);
  if (!dryRun) for (const wave of wavesOf(groups)) await inBatches(wave, (group) => undoGroup(group, details));
  const namesIn = (wanted: Undoing["state"]): string[] =>
    undoings.filter(({ state, trail }) => state === wanted && !trail.wasFilled).map(({ trail }) => nameOf(trail));
  return {
    reverted: namesIn("due").sort(compareText),
    conflicts: [
      ...namesIn("conflict"),
      ...trailsOf(doubtful)
        .filter((trail) => !trail.wasFilled)
        .map(nameOf),
    ].sort(compareText),
    ...(isCut && { truncated: true }),
  };
}
