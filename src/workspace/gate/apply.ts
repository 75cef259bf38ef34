import { isDeletion, type PlannedStep, type Step, type Versions, type Volume } from "../../backends/backend.ts";
import { ancestorsOf } from "../../core/path.ts";
import { linksInTheWay } from "./links.ts";
import { isPlainRename, respellingsIn } from "./respelling.ts";
import type { View } from "./view.ts";

/**
 * Steps in the store commit as one, unless `commitStored` makes them. Files elsewhere are written before that and deleted after it,
 * so an interruption can leave a file in two places but never in none.
 */
export async function applySteps(
  { actor }: View,
  steps: readonly PlannedStep[],
  commitStored?: () => Promise<Versions>,
): Promise<Versions> {
  const stored = steps.filter((step) => step.volume.traits.inStore);
  const isOneCommit = !commitStored && (steps.length === 1 || stored.length === steps.length);
  if (isOneCommit) return steps[0]?.volume.commit(actor, steps) ?? [];

  const versions = new Map<Step, number | undefined>();
  const keep = (done: readonly Step[], results: Versions): void => {
    for (const [index, step] of done.entries()) versions.set(step, results[index]);
  };
  const commit = async (some: readonly PlannedStep[]): Promise<void> => {
    if (some[0]) keep(some, await some[0].volume.commit(actor, some));
  };
  const leftOn = (volume: Volume): PlannedStep[] =>
    steps.filter((step) => step.volume === volume && !versions.has(step));
  const volumes = [...new Set(steps.map((step) => step.volume))];
  const elsewhere = volumes.filter((volume) => !volume.traits.inStore);

  for (const volume of volumes) await volume.checkAhead(leftOn(volume));
  if (commitStored && elsewhere.length === 0) return commitStored();
  for (const respelling of respellingsIn(steps)) {
    const { volume, from, to, deletions, creations } = respelling;
    const both = [...creations, ...deletions];
    const renamed = (await isPlainRename(respelling)) && (await volume.respell(actor, both, from, to));
    if (renamed) keep(both, renamed);
    // Otherwise the old spelling must make room. Its content is in history by then.
    else await commit(deletions);
  }
  for (const volume of elsewhere) {
    const links = linksInTheWay(leftOn(volume));
    if (links.length === 0) continue;
    // The writes that need no link gone come first, so that the links are still there if one of those is refused.
    const names = new Set(links.map((link) => link.path));
    const isFree = (step: Step): boolean => ![step.path, ...ancestorsOf(step.path)].some((name) => names.has(name));
    await commit(leftOn(volume).filter((step) => !isDeletion(step) && isFree(step)));
    await commit(links);
  }
  for (const volume of elsewhere) await commit(leftOn(volume).filter((step) => !isDeletion(step)));
  if (commitStored) keep(stored, await commitStored());
  else await commit(stored);
  for (const volume of elsewhere) await commit(leftOn(volume));
  return steps.map((step) => versions.get(step));
}
