import {
  type CommittingVolume,
  isDeletion,
  type StagingVolume,
  type Step,
  type Volume,
} from "../../backends/backend.ts";
import { Pacer } from "../../core/concurrency.ts";
import { ancestorsOf } from "../../core/path.ts";
import type { Change } from "../../ledger/commit/change.ts";
import { linksInTheWay } from "./links.ts";
import type { PlannedStep, Versions } from "./plan.ts";
import { isPlainRename, respellingsIn } from "./respelling.ts";
import type { View } from "./view.ts";

const LARGE_FILE_BYTES = 1024 * 1024;

/**
 * Steps in the store commit as one. Files elsewhere are written before that and deleted after it,
 * so an interruption can leave a file in two places but never in none.
 */
export async function applySteps(view: View, steps: readonly PlannedStep[]): Promise<Versions> {
  const { ledger, actor } = view;
  const staged = steps.filter((step) => "stage" in step.volume);
  const changes: Change[] = [];
  const pacer = new Pacer();
  for (const step of staged) {
    changes.push(await (step.volume as StagingVolume).stage(step));
    // Hashing and indexing a large file takes about as long as committing it.
    // A small change that rested would miss the commit that it shares with its neighbours.
    const isSmall = staged.length === 1 && (step.bytes?.length ?? 0) < LARGE_FILE_BYTES;
    if (!isSmall && pacer.due) await pacer.rest();
  }
  if (staged.length === steps.length) return ledger.commit(actor, changes);

  const versions = new Map<Step, number | undefined>();
  const keep = (done: readonly Step[], results: Versions): void => {
    for (const [index, step] of done.entries()) versions.set(step, results[index]);
  };
  const commitElsewhere = async (writes: boolean): Promise<void> => {
    const due = steps.filter((step) => "commit" in step.volume && isDeletion(step) !== writes && !versions.has(step));
    for (const volume of new Set(due.map((step) => step.volume as CommittingVolume))) {
      const own = due.filter((step) => step.volume === volume);
      keep(own, await volume.commit(actor, own));
    }
  };

  const volumes =
    steps.length > 1 ? [...new Set(steps.map((step) => step.volume))].filter((one) => "commit" in one) : [];
  const on = (volume: Volume): PlannedStep[] => steps.filter((step) => step.volume === volume && !versions.has(step));
  for (const volume of volumes) await volume.checkAhead?.(on(volume));
  for (const respelling of steps.length > 1 ? respellingsIn(steps) : []) {
    const { volume, from, to, deletions, creations } = respelling;
    const both = [...creations, ...deletions];
    if (volume.respell && (await isPlainRename(respelling))) keep(both, await volume.respell(actor, both, from, to));
    // Otherwise the old spelling must make room. Its content is in history by then.
    else keep(deletions, await volume.commit(actor, deletions));
  }
  for (const volume of volumes) {
    const links = linksInTheWay(on(volume));
    if (links.length === 0) continue;
    // The writes that need no link gone come first, so that the links are still there if one of those is refused.
    const names = new Set(links.map((link) => link.path));
    const isFree = (step: Step): boolean => ![step.path, ...ancestorsOf(step.path)].some((name) => names.has(name));
    const free = on(volume).filter((step) => !isDeletion(step) && isFree(step));
    for (const some of [free, links]) if (some.length > 0) keep(some, await volume.commit(actor, some));
  }
  await commitElsewhere(true);
  keep(staged, await ledger.commit(actor, changes));
  await commitElsewhere(false);
  return steps.map((step) => versions.get(step));
}
