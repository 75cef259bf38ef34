// Turns a plan that needs approval into a request.

import { randomBytes } from "node:crypto";
import type { Loaded } from "../../backends/kept-bytes.ts";
import { mirroredContent } from "../../backends/mirror/mirror.ts";
import { Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { sameBytes } from "../../core/text.ts";
import type { StoredStep } from "../../ledger/format/request-record.ts";
import { addRequest } from "../../ledger/rows/requests.ts";
import { unifiedDiff } from "../../text/diff.ts";
import type { LoadedPlan, PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";

/** Once the diff of a request is this long, its further files are only named. */
const MAX_DIFF_CHARS = 32_000_000;

export function pendingError(path: string, approvalId: string): CairnError {
  const hint = `Nothing has changed yet. Request ${approvalId} is pending, and is applied if a person approves it. Do not repeat it or work around it.`;
  return new CairnError("approval_required", { path, approvalId, hint });
}

async function diffOf({ volume, path, bytes, append, other, attributes }: Loaded<PlannedStep>): Promise<string> {
  const entry = attributes?.entry;
  if (entry)
    return `Creates ${path}, ${entry.type === "link" ? `a link to ${JSON.stringify(entry.target)}` : "an empty directory"}\n`;
  if (other) return `Removes ${path}, which is a link or an empty directory\n`;
  const before = (await volume.read(path))?.bytes ?? null;
  const after = append && before && bytes ? Buffer.concat([before, bytes]) : bytes;
  const same = before && after && sameBytes(before, after) ? `${path}: the bytes stay the same\n` : "";
  return same + unifiedDiff(path, before, after, volume.encoding);
}

async function diffOfAll(steps: readonly Loaded<PlannedStep>[]): Promise<string> {
  const pacer = new Pacer();
  let text = "";
  for (const step of steps) {
    const hasRoom = text.length < MAX_DIFF_CHARS;
    text += hasRoom
      ? await diffOf(step)
      : `No room to show how it ${step.bytes ? "changes" : "removes"} ${step.path}\n`;
    if (pacer.due) await pacer.rest();
  }
  return text;
}

/** Gives the id of the request. The plan's steps must be pinned to their base versions. */
export async function requestApproval(
  view: View,
  { operation, path, steps, occurrences }: LoadedPlan,
): Promise<string> {
  const { ledger, actor } = view;
  const contents = steps.map((step) => step.bytes && mirroredContent(step.bytes));
  const stored = steps.map(
    ({ volume, bytes: _bytes, alias: _alias, ...step }, index): StoredStep => ({
      ...step,
      space: volume.space.id,
      piece: contents[index]?.piece ?? null,
    }),
  );
  const change = fingerprint([
    actor.space.id,
    stored.map((step) => [
      step.space,
      step.path,
      step.ifVersion,
      step.append,
      step.piece?.hash ?? step.attributes?.entry,
    ]),
    // Equal appends add up, so another conversation's is no repeat of this one.
    ...(steps.some((step) => step.append) && actor.context.threadId ? [actor.context.threadId] : []),
    ...(view.options.call === undefined ? [] : [view.options.call]),
  ]);

  const diff = mirroredContent(Buffer.from(await diffOfAll(steps)));
  const inGraph = view.options.graphFiles && steps.some((step) => step.volume.traits.perThread);
  const id = randomBytes(8).toString("hex");
  return addRequest(
    ledger,
    actor,
    {
      id,
      status: "pending",
      change,
      operation,
      path,
      steps: stored,
      occurrences,
      diff: diff.piece,
      inGraph,
      tickets: [],
    },
    [...contents.filter((content) => content !== null), diff],
  );
}
