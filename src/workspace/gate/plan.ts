import { isDeletion, type PlannedStep, type Versions } from "../../backends/backend.ts";
import { type Loaded, withBytes } from "../../backends/kept-bytes.ts";
import { Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import type { Path } from "../../core/path.ts";
import { sameBytes } from "../../core/text.ts";
import { checkHash, versionConflict } from "../../ledger/commit/change.ts";
import { checkRulesBeneathLink, linksInTheWay } from "./links.ts";
import { checkSpellings } from "./respelling.ts";
import type { Access } from "./rules.ts";
import type { View } from "./view.ts";

export type { PlannedStep, Versions };

/** Every change is first worked out as a plan, so that the rules can judge all of it before any of it happens. */
export interface Plan {
  operation: string;
  /** What the caller asked about. */
  path: Path;
  steps: PlannedStep[];
  /** How many places an edit replaces. */
  occurrences?: number | undefined;
  /** Its steps in the store need not share a commit. A move's then come as each write and the deletion of its source. */
  inBatches?: boolean | undefined;
  /** For a plan in batches: one file's steps anew, after another writer has changed it. None if it has gone. */
  replan?: ((stale: readonly PlannedStep[]) => Promise<PlannedStep[]>) | undefined;
}

/** A plan whose steps hold their bytes. */
export interface LoadedPlan extends Plan {
  steps: Loaded<PlannedStep>[];
}

const REFUSALS: Partial<Record<Access, string>> = {
  "read-only": "It is read-only. Write somewhere else.",
  "append-only": "It is append-only: text can be added at the end, and nothing else can change.",
  "write-once": "It is write-once, and has been written. Use a new name.",
};

function refusal(access: Access, path: Path): CairnError {
  return new CairnError("denied", { path, hint: REFUSALS[access] });
}

function limitsOn(view: View, { path, alias }: Pick<PlannedStep, "path" | "alias">): Access[] {
  return alias === undefined ? view.policy.limitsOn(path) : [path, alias].flatMap((name) => view.policy.limitsOn(name));
}

/** Refuses early what no plan could get past, so that the refusal comes before any other complaint. */
export function checkMayChange(view: View, step: Pick<PlannedStep, "path" | "alias">): void {
  if (limitsOn(view, step).includes("read-only")) throw refusal("read-only", step.alias ?? step.path);
}

/** Pins the step to the version that is there now, so that what the rules judged is what changes. */
async function pin(step: PlannedStep): Promise<void> {
  if (step.other) return;
  const item = (await step.volume.stat(step.path, step.append))?.item;
  const version = item?.version ?? null;
  if (step.ifVersion !== undefined && step.ifVersion !== version)
    throw versionConflict(step.path, step.ifVersion, version);
  checkHash(step.path, step.ifHash, item);
  step.ifVersion = version;
}

async function onlyExtends(step: PlannedStep): Promise<boolean> {
  const [{ volume, path, bytes, append }] = (await withBytes([step])) as [Loaded<PlannedStep>];
  if (append) return true;
  const before = bytes && (await volume.read(path))?.bytes;
  return Boolean(before && sameBytes(bytes.subarray(0, before.length), before));
}

/** The one place where changes meet the rules. It throws `denied`, or tells whether a person must approve. */
export async function authorize(view: View, plan: Plan): Promise<{ needsApproval: boolean }> {
  const limited: { step: PlannedStep; limits: Access[] }[] = [];
  // A change of one file that rested would miss the commit that it shares with its neighbours.
  const pacer = plan.steps.length > 1 ? new Pacer() : undefined;
  for (const step of plan.steps) {
    const limits = limitsOn(view, step);
    if (limits.length > 0) limited.push({ step, limits });
    if (pacer?.due) await pacer.rest();
  }
  // First, so that no other refusal can be told apart from this one by what it names.
  if (limited.some(({ limits }) => limits.includes("deny"))) {
    throw new CairnError("denied", { path: plan.path, hint: "It would touch something that is off limits here." });
  }
  // What lies behind a link cannot be pinned, or shown to an approver, while the link is there.
  const [replaced] = limited.length > 0 ? linksInTheWay(plan.steps) : [];
  if (replaced) {
    const hint = "Under these rules a link cannot be replaced in one change. Delete it first. Nothing has changed.";
    throw new CairnError("invalid_argument", { path: replaced.path, hint });
  }
  for (const { step, limits } of limited) {
    if (pacer?.due) await pacer.rest();
    checkMayChange(view, step);
    const guard = limits.find((access) => access === "write-once") ?? limits.find((access) => access === "append-only");
    if (!guard) continue;
    await pin(step);
    const creates = step.bytes ? step.ifVersion === null : !isDeletion(step);
    if (!creates && (guard === "write-once" || !(await onlyExtends(step)))) throw refusal(guard, step.path);
  }
  for (const { volume, path, attributes } of plan.steps) {
    if (attributes?.entry?.type !== "link") continue;
    checkRulesBeneathLink(view, volume, path, attributes.entry.target);
    if (pacer?.due) await pacer.rest();
  }
  if (plan.steps.length > 1) checkSpellings(plan.steps);
  const needsApproval = limited.some(({ limits }) => limits.includes("ask"));
  for (const step of needsApproval ? plan.steps : []) {
    await pin(step);
    if (pacer?.due) await pacer.rest();
  }
  return { needsApproval };
}
