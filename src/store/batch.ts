import { checkOptions, isPlainObject } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import type { Job } from "../ledger/commit/committer.ts";
import type { Loaded } from "../ledger/content/reader.ts";
import { keys } from "../ledger/format/keys.ts";
import type { SpaceId } from "../ledger/format/names.ts";
import { type ItemRecord, isLive } from "../ledger/format/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { renewed } from "../ledger/rows/renewal.ts";
import type { Actor } from "../ledger/space.ts";
import { itemOf } from "./item.ts";
import { changeFor, locate, type Operation, type OperationResult } from "./operations.ts";

interface Step {
  operation: Operation;
  space: SpaceId;
  /** Absent for a get. */
  job: Required<Job<(number | undefined)[]>> | undefined;
}

interface Outcome {
  version?: number | undefined;
  record?: ItemRecord | undefined;
}

/** A get found content that had not been read beforehand. */
class NotAtHand extends Error {}

const CAREFUL_ATTEMPTS = 3;

function commitSteps(
  ledger: Ledger,
  actor: Actor | undefined,
  steps: readonly Step[],
  isAtHand: (record: ItemRecord) => boolean,
): Promise<Outcome[]> {
  return ledger.transact({
    spaces: steps.map(({ space }) => ({ id: space })),
    reads: steps.flatMap(({ job, space, operation }) => job?.reads ?? keys.item(space, operation.key)),
    actors: [actor],
    bytes: bytesOf(steps),
    run(transaction) {
      const outcomes = steps.map(({ job, space, operation }): Outcome => {
        if (job) return { version: job.run(transaction)[0] };
        const record = transaction.record<ItemRecord>(keys.item(space, operation.key));
        if (!isLive(record, transaction.now)) return {};
        if (!isAtHand(record)) throw new NotAtHand();
        return { record };
      });
      // What the batch only looked at must be unchanged too when its changes to the same namespace land.
      const changed = new Set(steps.flatMap(({ space }, index) => (outcomes[index]?.version ? space : [])));
      for (const { space, operation } of steps)
        if (changed.has(space)) transaction.relyOn({ id: space }, keys.item(space, operation.key));
      return outcomes;
    },
  });
}

const bytesOf = (steps: readonly Step[]): number => steps.reduce((sum, { job }) => sum + (job?.bytes ?? 0), 0);

/**
 * Content that a batch replaces can be pruned the moment after its commit, which cannot be repeated. So the content
 * that its gets find is put into `contents` beforehand. It stops insisting on that if the items keep changing.
 */
async function commitWithContents(
  ledger: Ledger,
  actor: Actor | undefined,
  steps: readonly Step[],
  contents: Map<string, Uint8Array>,
): Promise<Outcome[]> {
  const isAtHand = (item: ItemRecord): boolean => {
    const bytes = contents.get(item.hash) ?? ledger.contents.atHand(item);
    if (bytes) contents.set(item.hash, bytes);
    return bytes !== undefined;
  };
  for (let attempt = 0; attempt < CAREFUL_ATTEMPTS; attempt++) {
    try {
      return await commitSteps(ledger, actor, steps, isAtHand);
    } catch (error) {
      if (!(error instanceof NotAtHand)) throw error;
    }
    const reads = steps.map(({ job, space, operation }) => !job && ledger.contents.readItem(space, operation.key));
    for (const found of await Promise.all(reads)) if (found) contents.set(found.item.hash, found.bytes);
  }
  return commitSteps(ledger, actor, steps, () => true);
}

export async function runBatch(
  ledger: Ledger,
  actor: Actor | undefined,
  operations: readonly Operation[],
): Promise<OperationResult[]> {
  const given: unknown = operations;
  if (!Array.isArray(given) || !given.every(isPlainObject)) throw invalidArgument("A batch is an array of operations.");
  checkLimit("batchOperations", operations.length);
  if (operations.length === 0) return [];
  const contents = new Map<string, Uint8Array>();
  const steps = operations.map((operation): Step => {
    checkOptions(operation, ["type", "namespace", "key", "value", "ifVersion", "ttlSeconds", "refreshOnRead", "index"]);
    const space = locate(operation);
    const change = operation.type === "get" ? undefined : changeFor(ledger, operation);
    if (change?.content?.bytes) contents.set(change.content.piece.hash, change.content.bytes);
    return { operation, space, job: change && ledger.changeJob(actor, [change]) };
  });
  checkLimit("changeBytes", bytesOf(steps));
  const outcomes = await commitWithContents(ledger, actor, steps, contents);
  const load = async (space: SpaceId, key: string, item: ItemRecord): Promise<Loaded | undefined> => {
    const bytes = contents.get(item.hash);
    return bytes ? { item, bytes } : (await ledger.contents.readListed(space, [{ key, item }]))[0];
  };
  return Promise.all(
    steps.map(async ({ operation: { type, namespace, key }, space }, index) => {
      const { version, record } = outcomes[index] ?? {};
      if (type !== "get") return type === "put" ? { version: version as number } : version !== undefined;
      const found = record && (await load(space, key, record));
      if (!found) return undefined;
      return itemOf<Record<string, unknown>>(
        namespace,
        key,
        await renewed(ledger, space, key, found.item),
        found.bytes,
      );
    }),
  );
}
