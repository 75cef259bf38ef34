// What is left to do of a stored request, and whether it still fits the files.

import { isDeepStrictEqual } from "node:util";
import type { FileState } from "../../backends/backend.ts";
import { Backoff } from "../../core/concurrency.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { versionConflict } from "../../ledger/commit/change.ts";
import type { RequestRecord, StoredStep } from "../../ledger/format/request-record.ts";
import { historyOf, type MadeVersion, versionsOf } from "../../ledger/rows/history.ts";
import { readRequestPiece } from "../../ledger/rows/requests.ts";
import { authorize, type PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";

const VERSIONS_AT_ONCE = 32;

/** Whether an earlier or concurrent approval has made this step. */
async function isDone(view: View, { id }: RequestRecord, step: StoredStep): Promise<boolean> {
  const volume = view.volumeForFile(view.resolvePlanned(step.path));
  const entry = step.attributes?.entry;
  if (entry) return isDeepStrictEqual((await volume.attributesOf(step.path))?.entry, entry);
  if (step.other) return (await volume.typeOf(step.path)) === undefined;
  await volume.stat(step.path);
  const history = await historyOf(view.ledger, step.space, await volume.keyOf(step.path));
  return history.some((entry) => entry.approvalId === id);
}

/** Whether any step of the request has been made, or with `done` false, whether any has not. */
export async function hasStep(view: View, request: RequestRecord, { done }: { done: boolean }): Promise<boolean> {
  for (const step of request.steps) if ((await isDone(view, request, step)) === done) return true;
  return false;
}

/** Tasks of a graph that resume in different rounds do not see each other's state, so there an append stays pinned. */
const mayFollowAppends = ({ inGraph }: RequestRecord, step: StoredStep): boolean => !inGraph && !!step.append;

/** Whether nothing but appends has happened to the file since the step was planned. */
async function hasOnlyGrown(view: View, { space, ifVersion }: StoredStep, { key, item }: FileState): Promise<boolean> {
  let first: MadeVersion | undefined;
  for await (const made of versionsOf(view.ledger, { space, key, newest: item.version }, VERSIONS_AT_ONCE)) {
    // If there was no file, its earlier lives do not matter, and their history may be gone.
    if (ifVersion ? made.version <= ifVersion : !made.content) break;
    if (made.action !== "append") return false;
    first = made;
  }
  if (ifVersion) return first?.version === ifVersion + 1;
  // An erased author's entry no longer says that it made the file, and that must not make another's request stale.
  return Boolean(first?.event?.created || first?.page?.erased);
}

/** The steps that have not been made, each pinned to the current version. `conflict` if the request no longer fits. */
async function remainingSteps(view: View, request: RequestRecord): Promise<PlannedStep[]> {
  const remaining: PlannedStep[] = [];
  for (const stored of request.steps) {
    const { space, piece, ...step } = stored;
    const target = view.resolvePlanned(step.path);
    const volume = view.volumeForFile(target);
    if (volume.space.id !== space || target.path !== step.path) {
      throw new CairnError("invalid_argument", {
        path: step.path,
        hint: "This workspace routes it elsewhere than the one that asked.",
      });
    }
    // The version comes first: if another approval makes the step after this, the pin stops a second one.
    const state = step.other ? undefined : await volume.stat(step.path);
    if (request.status === "approved" && (await isDone(view, request, stored))) continue;
    const version = step.other ? undefined : (state?.item.version ?? null);
    const fits =
      version === step.ifVersion ||
      (state && mayFollowAppends(request, stored) && (await hasOnlyGrown(view, stored, state)));
    if (!fits) throw versionConflict(step.path, step.ifVersion ?? null, version ?? null);
    const bytes = piece && (await readRequestPiece(view.ledger, request, piece));
    remaining.push({ ...step, volume, bytes, ifVersion: version });
  }
  return remaining;
}

/** Whether to plan the request again after this failure, because another append may have got ahead of its own. */
export async function mayTryAgain(request: RequestRecord, error: unknown, backoff: Backoff): Promise<boolean> {
  return hasCode(error, "conflict") && request.steps.some((step) => mayFollowAppends(request, step)) && backoff.wait();
}

/** The steps that are left, once the rules allow them. `conflict` if the request no longer fits the files. */
export async function authorizedSteps(view: View, request: RequestRecord): Promise<PlannedStep[]> {
  for (const backoff = new Backoff(); ;) {
    const steps = await remainingSteps(view, request);
    try {
      await authorize(view, { operation: request.operation, path: request.path, steps });
      return steps;
    } catch (error) {
      if (!(await mayTryAgain(request, error, backoff))) throw error;
    }
  }
}
