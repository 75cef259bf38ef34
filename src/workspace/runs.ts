import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Intent } from "../backends/mirror.ts";
import { checkOptions, checkString } from "../core/arguments.ts";
import { chunksOf, Pacer } from "../core/concurrency.ts";
import type { Context } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import { compareText } from "../core/order.ts";
import { type Path, segmentsOf } from "../core/path.ts";
import { sameBytes } from "../core/text.ts";
import { newContent } from "../store/content.ts";
import { deleteRows } from "../store/erasure.ts";
import { type PastVersion, readVersion } from "../store/history.ts";
import { eventsOfRun, type Located } from "../store/journal.ts";
import { keys, parseSpaceId, type SpaceId, spaceOfRow } from "../store/keys.ts";
import type { Ledger } from "../store/ledger.ts";
import { type Details, parseRecord } from "../store/records.ts";
import { applySteps } from "./plan.ts";
import type { RequestRecord, RequestStatus } from "./requests.ts";
import { type Setup, View } from "./view.ts";

export interface FileVersion {
  path: string;
  version: number;
}

export interface ItemVersion {
  namespace: string[];
  key: string;
  version: number;
}

/** Each list is in the order things happened. `files.read(path, { version })` gives the exact text. */
export interface Explanation {
  /** Grep hits too. Each version once. */
  read: FileVersion[];
  changed: FileVersion[];
  /** Changed by `store.put` or `store.delete` in the run's name, and so under no path. */
  changedItems: ItemVersion[];
  denied: { path: string; operation: string }[];
  approvals: { id: string; path: string; status: RequestStatus; by?: string; reason?: string }[];
}

export interface RevertOptions {
  dryRun?: boolean | undefined;
  /** Who asked for it, for the journal. */
  by?: string | undefined;
}

/** Paths. What the run changed only through the store is named as `item "editor" in ["users","alice"]`. */
export interface Reversion {
  reverted: string[];
  /** Left alone: changed by someone else since, no longer in history, or out of this workspace's reach. */
  conflicts: string[];
}

/** What one run did to one file or item. */
interface Trail {
  /** Absent if the run changed it only through the store. */
  path: Path | undefined;
  space: SpaceId;
  key: string;
  /** One in which `path` led to the space. */
  context: Context;
  created: boolean;
  versions: number[];
}

/** What a version holds. */
type Held = Pick<PastVersion, "bytes" | "shape"> & { expiresAt?: number | undefined };

/** A file or item as it is now. `restore` fails with `conflict` if it has changed since. */
interface Subject {
  current: Held;
  restore(before: Held, details: Details): Promise<unknown>;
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

/** Elsewhere, a change under no path is the deletion of a thread, which is neither shown nor undone. */
const holdsItems = (space: SpaceId): boolean => parseSpaceId(space).kind === "store";

export async function explain(setup: Setup, runId: string): Promise<Explanation> {
  const read = new Map<string, FileVersion>();
  const explanation: Explanation = { read: [], changed: [], changedItems: [], denied: [], approvals: [] };
  const requestIds = new Set<string>();
  for (const { chain, event } of await eventsOf(setup, runId)) {
    const { action, path, key, version, operation = "", approvalId } = event;
    if (path === undefined) {
      if (action !== "read" && key !== undefined && version !== undefined && holdsItems(chain))
        explanation.changedItems.push({ namespace: parseSpaceId(chain).namespace, key, version });
    } else if (action === "denied") explanation.denied.push({ path, operation });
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
    if (key === undefined || version === undefined || (path === undefined && !holdsItems(chain))) continue;
    const trail = trails.get(chain + key) ?? {
      path: undefined,
      space: chain,
      key,
      context: page.context ?? {},
      created,
      versions: [],
    };
    trails.set(chain + key, trail);
    if (trail.path === undefined && path !== undefined) {
      trail.path = path as Path;
      trail.context = page.context ?? {};
    }
    trail.versions.push(version);
  }
  return [...trails.values()];
}

const ABSENT: Held = { bytes: null, shape: undefined };

/** Any change to a file sets `modified_at`, and so does its revert. */
const timeless = ({ shape }: Held) => shape && { ...shape, fields: { ...shape.fields, modified_at: undefined } };

/** A put can change a file value's other fields and leave its bytes. */
function sameContent(a: Held | undefined, b: Held | undefined): boolean {
  if (!a || !b || !isDeepStrictEqual(timeless(a), timeless(b))) return false;
  return a.bytes && b.bytes ? sameBytes(a.bytes, b.bytes) : a.bytes === b.bytes;
}

const nameOf = ({ path, space, key }: Trail): string =>
  path ?? `item ${JSON.stringify(key)} in ${JSON.stringify(parseSpaceId(space).namespace)}`;

/** Nothing if the path no longer leads to where the run's changes are. */
async function asFile(view: View, { space }: Trail, path: Path): Promise<Subject | undefined> {
  const volume = view.tree.mountOf(path)?.volume;
  if (volume?.space.id !== space || view.resolve(path).path !== path) return undefined;
  const file = await volume.read(path);
  const ifVersion = file?.item.version ?? null;
  return {
    current: { bytes: file?.bytes ?? null, shape: file?.item.shape },
    restore: ({ bytes, shape, expiresAt }, details) =>
      applySteps(view, [{ path, volume, action: "revert", bytes, inherits: { shape, expiresAt }, ifVersion, details }]),
  };
}

async function asItem({ ledger, actor }: View, { space: id, key }: Trail): Promise<Subject> {
  const found = await ledger.contents.readItem(id, key);
  const ifVersion = found?.item.version ?? null;
  return {
    current: { bytes: found?.bytes ?? null, shape: found?.item.shape, expiresAt: found?.item.expiresAt },
    restore({ bytes, shape, expiresAt }, details) {
      const content = bytes && newContent(bytes, { shape });
      return ledger.commit(actor, [{ space: { id }, key, action: "revert", content, ifVersion, expiresAt, details }]);
    },
  };
}

/** Contents are compared, not versions, so that runs can be undone one after another, newest first. */
async function stateToRestore(
  ledger: Ledger,
  { path, space, key, created, versions }: Trail,
  current: Held,
): Promise<Held | "conflict" | "undone"> {
  const past = (version: number) => readVersion(ledger, space, key, version);
  const replaced = created ? ABSENT : await past((versions[0] as number) - 1);
  if (!replaced) return "conflict";
  // An item comes back exactly, `modified_at` and expiry included. One whose time is up would be gone by now.
  const before = path === undefined && (replaced.expiresAt ?? Infinity) <= ledger.now() ? ABSENT : replaced;
  const isExact =
    path !== undefined || (isDeepStrictEqual(current.shape, before.shape) && current.expiresAt === before.expiresAt);
  if (isExact && sameContent(current, before)) return "undone";
  if (!sameContent(current, await past(versions.at(-1) as number))) return "conflict";
  // Someone else's change between two of the run's own would be lost with them.
  for (const [index, version] of versions.slice(1).entries()) {
    const own = versions[index] as number;
    if (version !== own + 1 && !sameContent(await past(own), await past(version - 1))) return "conflict";
  }
  return before;
}

export async function revert(setup: Setup, runId: string, options: RevertOptions): Promise<Reversion> {
  checkOptions(options, ["dryRun", "by"]);
  const details = { revertOf: runId, by: options.by === undefined ? undefined : checkString("by", options.by) };
  const ownRunId = `revert-${randomUUID()}`;
  const outcome: Reversion = { reverted: [], conflicts: [] };
  const undo = async (trail: Trail): Promise<void> => {
    const view = new View(setup, { context: { ...trail.context, runId: ownRunId, operator: details.by }, admin: true });
    try {
      const subject = await (trail.path === undefined ? asItem(view, trail) : asFile(view, trail, trail.path));
      const before = subject ? await stateToRestore(view.ledger, trail, subject.current) : "conflict";
      if (before === "undone") return;
      if (before !== "conflict" && !options.dryRun) await subject?.restore(before, details);
      outcome[before === "conflict" ? "conflicts" : "reverted"].push(nameOf(trail));
    } catch (error) {
      if (!hasCode(error, "conflict", "is_directory", "not_directory", "denied", "quota_exceeded", "too_large"))
        throw error;
      outcome.conflicts.push(nameOf(trail));
    }
  };
  const trails = trailsOf(await eventsOf(setup, runId));
  const pacer = new Pacer();
  // What the run created goes first: it may stand where a deleted file or directory must return.
  // Then shallow before deep, so that if a file and something beneath it both want to return, the file always wins.
  const turnOf = ({ created, path }: Trail): number => (created || path === undefined ? 0 : segmentsOf(path).length);
  for (const turn of [...new Set(trails.map(turnOf))].sort((a, b) => a - b)) {
    for (const batch of chunksOf(
      trails.filter((trail) => turnOf(trail) === turn),
      FILES_AT_ONCE,
    )) {
      const failure = (await Promise.allSettled(batch.map(undo))).find((result) => result.status === "rejected");
      if (failure) throw failure.reason;
      if (pacer.due) await pacer.rest();
    }
  }
  return { reverted: outcome.reverted.sort(compareText), conflicts: outcome.conflicts.sort(compareText) };
}
