// A change of many files goes into the store a batch at a time, so that other writers get their turn in between.

import { ALL_READABLE, isDeletion, type PlannedStep, type Versions, type Volume } from "../../backends/backend.ts";
import { BATCH_BYTES } from "../../backends/kept-bytes.ts";
import { checkRoomFor } from "../../backends/room.ts";
import { batchesOf, Pacer } from "../../core/concurrency.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { ancestorsOf, isWithin, type Path } from "../../core/path.ts";
import { checkWithinQuota } from "../../ledger/commit/quota.ts";
import { sweepExpired } from "../../ledger/rows/expiry.ts";
import { applySteps } from "./apply.ts";
import { authorize, type Plan } from "./plan.ts";
import { retryOnFile } from "./races.ts";
import type { View } from "./view.ts";

/** The steps that must share a commit: one, or a write and the deletion of its source. */
type FileSteps = readonly [PlannedStep] | readonly [write: PlannedStep, source: PlannedStep];

const FILES_PER_COMMIT = 250;

function* byFile(steps: readonly PlannedStep[]): Generator<FileSteps> {
  for (let index = 0; index < steps.length; index++) {
    const [step, next] = [steps[index] as PlannedStep, steps[index + 1]];
    const isPair = next !== undefined && isDeletion(next) && next.path === step.details?.from;
    yield isPair ? [step, next] : [step];
    if (isPair) index++;
  }
}

const batchesIn = (steps: readonly PlannedStep[]): Iterable<FileSteps[]> =>
  batchesOf(byFile(steps), { maxItems: FILES_PER_COMMIT, maxBytes: BATCH_BYTES }, ([step]) => step.bytes?.length ?? 0);

/** What a volume holds at and beneath the destination, from one walk. */
async function destinationIn(volume: Volume, destination: Path, pacer: Pacer) {
  const top = isWithin(destination, volume.root) ? destination : volume.root;
  const sizes = new Map<Path, number>();
  const folders = new Set<Path>();
  if ((await volume.typeOf(top)) !== "directory") await checkRoomFor(volume, top, volume.root);
  for (const { path, size } of await volume.walk(top, ALL_READABLE)) {
    sizes.set(path, size);
    for (const folder of ancestorsOf(path)) folders.add(folder);
    if (pacer.due) await pacer.rest();
  }
  const typeOf = async (path: Path) => (sizes.has(path) ? "file" : folders.has(path) ? "directory" : undefined);
  return { top, sizes, typeOf };
}

/** Refuses a plan if any of its commits would meet a name that is taken, or the volume's quota. */
async function checkAllFit(
  { ledger }: View,
  plan: Plan,
  volume: Volume,
  stored: readonly PlannedStep[],
): Promise<void> {
  const pacer = new Pacer();
  const { space } = volume;
  await sweepExpired(ledger, space);
  const there = await destinationIn(volume, plan.path, pacer);
  const { items = 0, bytes = 0 } = (await ledger.state(space.id)) ?? {};
  const usage = { items, bytes };
  for (const batch of batchesIn(stored)) {
    const before = { ...usage };
    for (const [{ volume: target, path, bytes, ifVersion }, source] of batch) {
      if (!bytes) continue;
      if (source?.volume.space.id === space.id)
        [usage.items, usage.bytes] = [usage.items - 1, usage.bytes - bytes.length];
      if (target !== volume) continue;
      const replaced = there.sizes.get(path);
      if (replaced !== undefined && ifVersion === null) throw new CairnError("exists", { path });
      if (there.sizes.size > 0) await checkRoomFor(there, path, there.top);
      usage.items += Number(replaced === undefined);
      usage.bytes += bytes.length - (replaced ?? 0);
    }
    checkWithinQuota(space.quota, before, usage, plan.path);
    if (pacer.due) await pacer.rest();
  }
}

/** The journal says of a move's or a copy's writes whether more were to follow, so that the same call can go on. */
const asUnfinished = (step: PlannedStep): PlannedStep =>
  step.bytes ? { ...step, details: { ...step.details, unfinished: true } } : step;

async function commitBatch(view: View, plan: Plan, batch: readonly FileSteps[], isLast: boolean): Promise<Versions> {
  const commit = (steps: readonly PlannedStep[]): Promise<Versions> =>
    applySteps(view, isLast ? steps : steps.map(asUnfinished));
  const { replan } = plan;
  try {
    return await commit(batch.flat());
  } catch (error) {
    if (!replan || !hasCode(error, "conflict")) throw error;
    // A file has changed since the plan was made. Halving finds it, and a small commit can overtake a busy writer.
    const half = batch.length >> 1;
    if (half > 0) {
      const first = await commitBatch(view, plan, batch.slice(0, half), false);
      return [...first, ...(await commitBatch(view, plan, batch.slice(half), isLast))];
    }
    const [stale] = batch as [FileSteps];
    const versions = await retryOnFile(view, stale[1] ?? stale[0], async () => {
      const steps = await replan(stale);
      // The paths are the ones that were judged, but a rule such as append-only also looks at the content.
      await authorize(view, { ...plan, steps });
      return commit(steps);
    });
    return stale.map((_, index) => versions[index]);
  }
}

/** As `applySteps`, but the store's part takes many commits. All of it is checked before the first. */
export async function applyInBatches(view: View, plan: Plan): Promise<Versions> {
  const stored = plan.steps.filter((step) => step.volume.traits.inStore);
  const destinations = new Set<Volume>();
  for (const { bytes, volume } of stored) if (bytes) destinations.add(volume);
  for (const volume of destinations) await checkAllFit(view, plan, volume, stored);
  return applySteps(view, plan.steps, async () => {
    const versions: Versions = [];
    const pacer = new Pacer();
    for (const batch of batchesIn(stored)) {
      versions.push(...(await commitBatch(view, plan, batch, batch.at(-1)?.at(-1) === stored.at(-1))));
      if (pacer.due) await pacer.rest();
    }
    return versions;
  });
}
