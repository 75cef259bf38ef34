// Gets, puts and deletes that take effect together, in order.
import { retry } from "../../core/concurrency.ts";
import { checkLimit } from "../../core/limits.ts";
import { type Change, preparationOf } from "../commit/change.ts";
import type { Transaction } from "../commit/transaction.ts";
import type { Loaded } from "../content/reader.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, isLive } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Actor } from "../space.ts";
import { parseItem } from "./items.ts";

export interface BatchStep {
  space: SpaceId;
  key: string;
  /** Absent for a get. */
  change: Change | undefined;
}

export interface BatchOutcome {
  /** The version that a change made. Absent for the deletion of what was not there. */
  version?: number | undefined;
  /** What a get found. */
  found?: Loaded | undefined;
}

/** A get found content that had not been read beforehand. */
class NotAtHand extends Error {}

const CAREFUL_ATTEMPTS = 3;

/**
 * Content that a batch replaces can be pruned the moment after its commit, which cannot be repeated. So the content
 * that its gets find is read beforehand. It stops insisting on that if the items keep changing.
 */
export async function commitBatch(
  ledger: Ledger,
  actor: Actor | undefined,
  steps: readonly BatchStep[],
): Promise<BatchOutcome[]> {
  const jobs = steps.map(({ change }) => change && ledger.changeJob(actor, [change]));
  const bytes = jobs.reduce((sum, job) => sum + (job?.bytes ?? 0), 0);
  checkLimit("changeBytes", bytes);
  const contents = new Map<string, Uint8Array>();
  for (const { change } of steps)
    if (change?.content?.bytes) contents.set(change.content.piece.hash, change.content.bytes);

  function run(transaction: Transaction, isCareful: boolean) {
    const outcomes = steps.map(({ space, key }, index): { version?: number | undefined; item?: ItemRecord } => {
      const job = jobs[index];
      if (job) return { version: job.run(transaction)[0] };
      const item = parseItem(transaction.get(keys.item(space, key)));
      if (!isLive(item, transaction.now)) return {};
      const atHand = contents.get(item.hash) ?? ledger.contents.atHand(item);
      if (atHand) contents.set(item.hash, atHand);
      else if (isCareful) throw new NotAtHand();
      return { item };
    });
    // What the batch only looked at must be unchanged too when its changes to the same namespace land.
    const changed = new Set(steps.flatMap(({ space }, index) => (outcomes[index]?.version ? space : [])));
    for (const { space, key } of steps)
      if (changed.has(space)) transaction.relyOn({ id: space }, keys.item(space, key));
    return outcomes;
  }

  async function attempt(failures: number) {
    if (failures > 0) {
      const reads = steps.map(({ space, key, change }) => !change && ledger.contents.readItem(space, key));
      for (const found of await Promise.all(reads)) if (found) contents.set(found.item.hash, found.bytes);
    }
    return ledger.transact({
      spaces: steps.map(({ space }) => ({ id: space })),
      reads: steps.flatMap(({ space, key }, index) => jobs[index]?.reads ?? keys.item(space, key)),
      actors: [actor],
      bytes,
      prepare: preparationOf(
        ledger.contents,
        steps.flatMap(({ change }) => change ?? []),
      ),
      run: (transaction) => run(transaction, failures < CAREFUL_ATTEMPTS),
    });
  }

  const outcomes = await retry(attempt, { when: (error) => error instanceof NotAtHand });
  return Promise.all(
    steps.map(async ({ space, key }, index) => {
      const { version, item } = outcomes[index] ?? {};
      if (!item) return { version };
      const bytes = contents.get(item.hash);
      return { found: bytes ? { item, bytes } : (await ledger.contents.readListed(space, [{ key, item }]))[0] };
    }),
  );
}
