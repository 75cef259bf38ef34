// What a plan needs on a disk that ignores case, where two spellings of a name cannot exist side by side.

import { isDeletion, type Step, type Volume } from "../../backends/backend.ts";
import { withBytes } from "../../backends/kept-bytes.ts";
import { CairnError } from "../../core/errors.ts";
import { ancestorsOf, isWithin, type Path, stripRoot } from "../../core/path.ts";
import { composed, foldCase } from "../../core/spelling.ts";
import { sameBytes } from "../../core/text.ts";
import type { PlannedStep } from "./plan.ts";

/** A name that a plan deletes and creates again in another case, with the steps at or beneath the two spellings. */
export interface Respelling {
  volume: Volume;
  from: Path;
  to: Path;
  deletions: PlannedStep[];
  creations: PlannedStep[];
}

const outermostFirst = (path: Path): Path[] => [...ancestorsOf(path).reverse(), path];

export function sameNameError(path: Path, other: Path): CairnError {
  const hint = `It differs from ${other} only in case or Unicode form, and this place cannot hold both. Rename one first.`;
  return new CairnError("invalid_argument", { path, hint });
}

/** Refuses a plan that would create two names which their disk takes for one. */
export function checkSpellings(steps: readonly PlannedStep[]): void {
  const spellings = new Map<string, Path>();
  for (const step of steps) {
    if (!step.volume.traits.reportsCase || isDeletion(step)) continue;
    for (const path of outermostFirst(step.path)) {
      const other = spellings.get(path.toLowerCase()) ?? path;
      if (other !== path && step.volume.ignoresCase(step.path)) throw sameNameError(path, other);
      spellings.set(path.toLowerCase(), path);
    }
  }
}

function respellingsOn(volume: Volume, steps: readonly PlannedStep[]): Respelling[] {
  const deletions = steps.filter(isDeletion);
  const creations = steps.filter((step) => !isDeletion(step));
  if (deletions.length === 0 || creations.length === 0) return [];
  const going = new Map(deletions.flatMap(({ path }) => outermostFirst(path)).map((path) => [foldCase(path), path]));
  const found = new Map<Path, Respelling>();
  for (const { path } of creations) {
    const to = outermostFirst(path).find((name) => composed(going.get(foldCase(name)) ?? name) !== composed(name));
    const from = to && going.get(foldCase(to));
    if (!to || !from || found.has(to) || !volume.ignoresCase(path) || volume.realPath(to, true) !== from) continue;
    const within = (root: Path) => (step: Step) => isWithin(step.path, root);
    found.set(to, {
      volume,
      from,
      to,
      deletions: deletions.filter(within(from)),
      creations: creations.filter(within(to)),
    });
  }
  return [...found.values()];
}

export function respellingsIn(steps: readonly PlannedStep[]): Respelling[] {
  const on = (volume: Volume): PlannedStep[] => steps.filter((step) => step.volume === volume);
  return [...new Set(steps.map((step) => step.volume))].flatMap((volume) =>
    volume.traits.reportsCase ? respellingsOn(volume, on(volume)) : [],
  );
}

/** Whether nothing changes but the name. It is a `conflict` if the plan leaves something under the old spelling. */
export async function isPlainRename({ volume, from, to, deletions, creations }: Respelling): Promise<boolean> {
  const deleted = new Set(deletions.map((step) => step.path));
  const refuse = (): never => {
    throw new CairnError("conflict", { path: from, hint: "It holds something else now. Look again, then repeat it." });
  };
  const staying = await volume.walk(from, { everything: true, accept: (path) => !deleted.has(path), skip: refuse });
  if (staying.length > 0) refuse();
  const created = new Map(creations.map((step) => [stripRoot(step.path, to), step]));
  if (created.size !== deletions.length) return false;
  for (const { path, other } of deletions) {
    const planned = created.get(stripRoot(path, from));
    const [step] = await withBytes(planned ? [planned] : []);
    const bytes = other ? undefined : (await volume.read(path))?.bytes;
    if (!step || (step.bytes && bytes ? !sameBytes(step.bytes, bytes) : !(step.other && other))) return false;
  }
  return true;
}
