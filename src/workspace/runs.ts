import { randomUUID } from "node:crypto";
import type { Intent } from "../backends/mirror.ts";
import { checkOptions, checkString } from "../core/arguments.ts";
import { chunksOf } from "../core/concurrency.ts";
import type { Context } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import { compareText } from "../core/order.ts";
import { type Path, segmentsOf } from "../core/path.ts";
import { sameBytes } from "../core/text.ts";
import { deleteRows } from "../store/erasure.ts";
import { readVersion } from "../store/history.ts";
import { eventsOfRun, type Located } from "../store/journal.ts";
import { keys, type SpaceId, spaceOfRow } from "../store/keys.ts";
import { parseRecord } from "../store/records.ts";
import { applySteps, type PlannedStep } from "./plan.ts";
import type { RequestRecord, RequestStatus } from "./requests.ts";
import { type Setup, View } from "./view.ts";

export interface FileVersion {
  path: string;
  version: number;
}

/** Each list is in the order things happened. `files.read(path, { version })` gives the exact text. */
export interface Explanation {
  /** Grep hits too. Each version once. */
  read: FileVersion[];
  changed: FileVersion[];
  denied: { path: string; operation: string }[];
  approvals: { id: string; path: string; status: RequestStatus; by?: string; reason?: string }[];
}

export interface RevertOptions {
  dryRun?: boolean | undefined;
  /** Who asked for it, for the journal. */
  by?: string | undefined;
}

export interface Reversion {
  reverted: string[];
  /** Left alone: changed by someone else since, no longer in history, or out of this workspace's reach. */
  conflicts: string[];
}

/** What one run did to one file. */
interface Trail {
  path: Path;
  space: SpaceId;
  key: string;
  context: Context;
  created: boolean;
  versions: number[];
}

const ABANDONED_AFTER_MS = 60 * 60 * 1000;
const FILES_AT_ONCE = 100;

/** Journals the changes to plain files that a crash left unrecorded, by looking at those files. */
export async function reconcile(setup: Setup, runId?: string): Promise<void> {
  const { ledger } = setup;
  for (const row of await ledger.rows(keys.allIntents())) {
    const { context, path, at, base, offset } = parseRecord<Intent>(row.value);
    if (runId !== undefined && context.runId !== runId) continue;
    const space = spaceOfRow(row.key);
    const volume = new View(setup, { context, admin: true }).tree.mountOf(path)?.volume;
    const reachable = volume?.space.id === space || volume?.archive?.id === space;
    if (!reachable) continue;
    const state = await volume.stat(path);
    // Half of an append stays hidden only for as long as its intent is there.
    const mayBeHalfDone = offset > 0 && state?.item.version === base;
    if (!mayBeHalfDone && ledger.now() - at > ABANDONED_AFTER_MS) await deleteRows(ledger, { id: space }, [row.key]);
  }
}

async function eventsOf(setup: Setup, runId: string): Promise<Located[]> {
  await reconcile(setup, checkString("runId", runId));
  await setup.ledger.flush();
  return eventsOfRun(setup.ledger, runId);
}

export async function explain(setup: Setup, runId: string): Promise<Explanation> {
  const read = new Map<string, FileVersion>();
  const explanation: Explanation = { read: [], changed: [], denied: [], approvals: [] };
  const requestIds = new Set<string>();
  for (const { event } of await eventsOf(setup, runId)) {
    const { action, path, version, operation = "", approvalId } = event;
    if (path === undefined) continue;
    if (action === "denied") explanation.denied.push({ path, operation });
    else if (action === "requested" && approvalId) requestIds.add(approvalId);
    else if (version === undefined) continue;
    else if (action === "read") read.set(`${version}${path}`, { path, version });
    else explanation.changed.push({ path, version });
  }
  for (const id of requestIds) {
    const request = await setup.ledger.record<RequestRecord>(keys.request(id));
    const { by, reason } = request?.decision ?? {};
    if (request)
      explanation.approvals.push({
        id,
        path: request.path,
        status: request.status,
        ...(by && { by }),
        ...(reason && { reason }),
      });
  }
  return { ...explanation, read: [...read.values()] };
}

function trailsOf(events: readonly Located[]): Trail[] {
  const trails = new Map<string, Trail>();
  const changes = events
    .filter(({ event }) => event.space === undefined)
    .sort((a, b) => (a.event.version ?? 0) - (b.event.version ?? 0));
  for (const { chain, page, event } of changes) {
    const { key, path, version, created = false } = event;
    if (key === undefined || path === undefined || version === undefined) continue;
    const trail = trails.get(chain + key) ?? {
      path: path as Path,
      space: chain,
      key,
      context: page.context ?? {},
      created,
      versions: [],
    };
    trails.set(chain + key, trail);
    trail.versions.push(version);
  }
  return [...trails.values()];
}

const sameContent = (a: Uint8Array | null | undefined, b: Uint8Array | null | undefined): boolean =>
  a && b ? sameBytes(a, b) : a === null && b === null;

/** Contents are compared, not versions, so that runs can be undone one after another, newest first. */
async function undoingStep(
  view: View,
  { path, space, key, created, versions }: Trail,
): Promise<PlannedStep | "conflict" | "undone"> {
  const volume = view.tree.mountOf(path)?.volume;
  if (volume?.space.id !== space || view.resolve(path).path !== path) return "conflict";
  const past = (version: number) => readVersion(view.ledger, space, key, version);
  const before = created ? { bytes: null, shape: undefined } : await past((versions[0] as number) - 1);
  const current = await volume.read(path);
  if (before && sameContent(current?.bytes ?? null, before.bytes)) return "undone";
  if (!before || !sameContent(current?.bytes ?? null, (await past(versions.at(-1) as number))?.bytes))
    return "conflict";
  // Someone else's change between two of the run's own would be lost with them.
  for (const [index, version] of versions.slice(1).entries()) {
    const own = versions[index] as number;
    if (version !== own + 1 && !sameContent((await past(own))?.bytes, (await past(version - 1))?.bytes))
      return "conflict";
  }
  return {
    path,
    volume,
    action: "revert",
    bytes: before.bytes,
    inherits: { shape: before.shape },
    ifVersion: current?.item.version ?? null,
  };
}

export async function revert(setup: Setup, runId: string, options: RevertOptions): Promise<Reversion> {
  checkOptions(options, ["dryRun", "by"]);
  const details = { revertOf: runId, by: options.by === undefined ? undefined : checkString("by", options.by) };
  const ownRunId = `revert-${randomUUID()}`;
  const outcome: Reversion = { reverted: [], conflicts: [] };
  const undo = async (trail: Trail): Promise<void> => {
    const view = new View(setup, { context: { ...trail.context, runId: ownRunId, operator: details.by }, admin: true });
    try {
      const step = await undoingStep(view, trail);
      if (step === "undone") return;
      if (step !== "conflict" && !options.dryRun) await applySteps(view, [{ ...step, details }]);
      outcome[step === "conflict" ? "conflicts" : "reverted"].push(trail.path);
    } catch (error) {
      if (!hasCode(error, "conflict", "is_directory", "not_directory", "denied", "quota_exceeded", "too_large"))
        throw error;
      outcome.conflicts.push(trail.path);
    }
  };
  const trails = trailsOf(await eventsOf(setup, runId));
  // What the run created goes first: it may stand where a deleted file or directory must return.
  // Then shallow before deep, so that if a file and something beneath it both want to return, the file always wins.
  const turnOf = ({ created, path }: Trail): number => (created ? 0 : segmentsOf(path).length);
  for (const turn of [...new Set(trails.map(turnOf))].sort((a, b) => a - b)) {
    for (const batch of chunksOf(
      trails.filter((trail) => turnOf(trail) === turn),
      FILES_AT_ONCE,
    )) {
      const failure = (await Promise.allSettled(batch.map(undo))).find((result) => result.status === "rejected");
      if (failure) throw failure.reason;
    }
  }
  return { reverted: outcome.reverted.sort(compareText), conflicts: outcome.conflicts.sort(compareText) };
}
