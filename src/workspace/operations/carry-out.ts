import { withBytes } from "../../backends/kept-bytes.ts";
import { CairnError } from "../../core/errors.ts";
import { pendingError, requestApproval } from "../approvals/requests.ts";
import { applySteps } from "../gate/apply.ts";
import { applyInBatches } from "../gate/batches.ts";
import { authorize, type Plan, type Versions } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";

/** What follows the planning of every change: the rules judge the plan, and it is applied or waits for a person. */
export async function carryOut(view: View, plan: Plan): Promise<Versions> {
  const { needsApproval } = await authorize(view, plan);
  if (needsApproval)
    throw pendingError(plan.path, await requestApproval(view, { ...plan, steps: await withBytes(plan.steps) }));
  if (view.options.plansOnly) throw new CairnError("denied", { path: plan.path, hint: "This is a rehearsal." });
  return plan.inBatches ? applyInBatches(view, plan) : applySteps(view, plan.steps);
}
