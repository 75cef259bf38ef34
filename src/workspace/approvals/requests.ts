// How a plan that needs approval is stored. A request's rows are guarded by the space of the actor who asked.

import { randomBytes } from "node:crypto";
import type { Step } from "../../backends/backend.ts";
import type { Loaded } from "../../backends/kept-bytes.ts";
import { mirroredContent } from "../../backends/mirror/mirror.ts";
import { Pacer } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { CairnError } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import type { Path } from "../../core/path.ts";
import { sameBytes } from "../../core/text.ts";
import { deleteRows } from "../../ledger/commit/deleting.ts";
import { blobRows } from "../../ledger/content/new-content.ts";
import { keys } from "../../ledger/format/keys.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import { type Piece, parseRecord } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { Actor } from "../../ledger/space.ts";
import { unifiedDiff } from "../../text/diff.ts";
import type { LoadedPlan, PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";

/** `approved` has been decided and not yet applied. `stale` was overtaken by another change. */
export type RequestStatus = "pending" | "approved" | "applied" | "rejected" | "stale";

export interface StoredStep extends Omit<Step, "bytes"> {
  space: SpaceId;
  piece: Piece | null;
}

export interface RequestRecord {
  id: string;
  status: RequestStatus;
  /** Names the asker and the exact change, so that asking twice finds the first request. */
  change: string;
  context: Context;
  at: number;
  /** As in the journal. Absent from what 0.1.0 stored. */
  tick?: number | undefined;
  operation: string;
  path: Path;
  steps: StoredStep[];
  occurrences?: number | undefined;
  diff: Piece;
  /** It changes a graph's state, so only the resumed run can apply it. */
  inGraph?: boolean | undefined;
  /** Calls that wait for it across an interrupt. */
  tickets: string[];
  /** Attempts to apply it that have begun and were not refused. Any of them may still land. */
  attempts?: number | undefined;
  decision?: { by: string; reason?: string | undefined; at: number } | undefined;
}

export const isOpen = ({ status }: RequestRecord): boolean => status === "pending" || status === "approved";

export const requesterOf = (request: RequestRecord): Actor => new Actor(request.context);

/** The prefix of the blobs that hold a request's content and diff. */
export const shelfOf = (request: Pick<RequestRecord, "id" | "context">): string =>
  keys.blobs(new Actor(request.context).space.id, `${request.id}:`);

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
  const event = ledger.withTime({ action: "requested", operation, path });
  const request: RequestRecord = {
    id,
    status: "pending",
    change,
    context: actor.context,
    at: event.at,
    tick: event.tick,
    operation,
    path,
    steps: stored,
    occurrences,
    diff: diff.piece,
    inGraph,
    tickets: [],
  };

  return ledger.transact({
    spaces: [actor.space],
    actors: [actor],
    reads: [keys.openRequest(change)],
    run(transaction) {
      const earlier = transaction.get(keys.openRequest(change));
      transaction.journal(actor.space, actor, [{ ...event, approvalId: earlier ?? id }]);
      if (earlier) return earlier;
      transaction.put(actor.space, { key: keys.openRequest(change), value: id });
      transaction.putRecord(actor.space, keys.request(id), request);
      for (const content of [...contents, diff])
        for (const row of content ? blobRows(shelfOf(request), content) : []) transaction.put(actor.space, row);
      return id;
    },
  });
}

export async function allRequests(ledger: Ledger): Promise<RequestRecord[]> {
  return (await ledger.rows(keys.requests)).map((row) => parseRecord<RequestRecord>(row.value));
}

/** Removes a request without a trace, content and diff included. */
export async function forgetRequest(ledger: Ledger, request: RequestRecord): Promise<void> {
  const blobs = (await ledger.rows(shelfOf(request))).map((row) => row.key);
  const links = [...request.tickets.map(keys.ticket), ...(isOpen(request) ? [keys.openRequest(request.change)] : [])];
  await deleteRows(ledger, requesterOf(request).space, [...links, ...blobs, keys.request(request.id)]);
}
