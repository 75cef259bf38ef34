// A link that is moved or copied keeps its text, so it may mean something new. These checks keep that harmless.
import { isDeletion, type Volume } from "../../backends/backend.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { expandBraces } from "../../core/glob.ts";
import { ancestorsOf, isWithin, joinPaths, type Path, ROOT, segmentsOf } from "../../core/path.ts";
import { foldCase } from "../../core/spelling.ts";
import type { PlannedStep } from "./plan.ts";
import type { BoundRule } from "./rules.ts";
import type { Target, View } from "./view.ts";

/**
 * Matches a link's text that has `..` after a name. That name may be a link itself, so the text does not tell where it
 * leads.
 */
const CLIMBS_BACK = /(?:^|\/)(?!\.\.?\/)[^/]+\/+(?:\.\/+)*\.\.(?:\/|$)/;

function isOpenTo(view: View, { mount }: Target, path: Path): boolean {
  try {
    return view.resolve(path).mount === mount;
  } catch (error) {
    if (hasCode(error, "denied", "invalid_path")) return false;
    throw error;
  }
}

/**
 * A link may go on leading where it did, or to something that travels with it. Any other new target must be one
 * that the caller can reach. `tree` is where the whole transfer goes.
 */
export function checkNewTarget(
  view: View,
  text: string,
  from: { path: Path; volume: Volume },
  to: Target,
  tree: Path,
): void {
  const volume = view.volumeForFile(to);
  const [before, after] = [from.volume.linkTarget(from.path, text), volume.linkTarget(to.path, text)];
  const isAbsolute = text.startsWith("/");
  const isAsDeep = segmentsOf(from.path).length === segmentsOf(to.path).length;
  const isSame = volume === from.volume && before === after && (isAbsolute || isAsDeep || after !== undefined);
  const isSafe = isSame || (after !== undefined && (isWithin(after, tree) || isOpenTo(view, to, after)));
  if (isSafe && (isAbsolute || !CLIMBS_BACK.test(text))) return;
  throw new CairnError("denied", {
    path: from.path,
    hint: `It is a link. From ${to.path} it could lead out of the folder, or to something off limits. Delete it first.`,
  });
}

/** The deletions of links whose names the same plan gives to something else. They must be made first. */
export function linksInTheWay(steps: readonly PlannedStep[]): PlannedStep[] {
  const going = steps.filter((step) => step.other && isDeletion(step));
  if (going.length === 0) return [];
  const needed = new Set(steps.flatMap((step) => (isDeletion(step) ? [] : [step.path, ...ancestorsOf(step.path)])));
  return going.filter((step) => needed.has(step.path));
}

/** The endings of a rule's pattern, as paths. A wildcard stands for itself, since it matches its own text. */
function endingsOf({ pattern }: BoundRule): Path[] {
  return expandBraces(pattern).flatMap((alternative) => {
    const names = alternative.replace(/\\(.)/g, "$1").split("/").filter(Boolean);
    return names.map((_, start) => `/${names.slice(start).join("/")}` as Path);
  });
}

/** A link shows its target's files under its own name, so the rules there must be no stricter than at the target. */
export function checkRulesBeneathLink(view: View, volume: Volume, path: Path, text: string): void {
  const target = volume.linkTarget(path, text);
  // Nothing can be read or written through a link that leaves the root.
  if (target === undefined) return;
  const { policy } = view;
  // Where the link itself waits for approval, a person sees where it leads.
  const own = policy.limitsOn(path).filter((access) => access === "ask");
  const mayBind = (rule: BoundRule): boolean =>
    rule.access !== "read-write" && rule.foldedGlobs().some((glob) => glob.mayMatchBeneath(foldCase(path)));
  for (const ending of [ROOT, ...policy.layers.flat().filter(mayBind).flatMap(endingsOf)]) {
    const binding = [...own, ...policy.limitsOn(joinPaths(target, ending))];
    if (policy.limitsOn(joinPaths(path, ending)).every((access) => binding.includes(access))) continue;
    throw new CairnError("denied", {
      path,
      hint: "A link here would get past the rules for this path, or for what lies beneath it.",
    });
  }
}
