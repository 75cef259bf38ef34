// Whether and how one file or item can go back, taken by itself.
import { isDeepStrictEqual } from "node:util";
import type { Volume } from "../../backends/backend.ts";
import { hasCode } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { sameBytes } from "../../core/text.ts";
import { versionConflict } from "../../ledger/commit/change.ts";
import { newContent } from "../../ledger/content/new-content.ts";
import type { Details } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { fixedExpiryOf } from "../../ledger/rows/expiry.ts";
import { type PastVersion, readVersion } from "../../ledger/rows/history.ts";
import { applySteps } from "../gate/apply.ts";
import type { PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";
import { stepsOfOther, undoingOfOther } from "./other-entries.ts";
import { attributesBefore, type Trail } from "./trails.ts";

/**
 * How one file or item goes back. It holds no content, so that a large run can be planned whole before anything
 * changes.
 */
export interface Undoing {
  trail: Trail;
  /** The view that the revert acts through, with the ids of the run. */
  view: View;
  /** Absent for an item, and if the path no longer leads to where the run's changes are. */
  volume: Volume | undefined;
  /** `undone`: it already holds what the run found. */
  state: "due" | "undone" | "conflict";
  /** The version that is there now. */
  ifVersion: number | null;
  /** The version to bring back. `null`: it must go. */
  restores: number | null;
  /** Someone else changed it between two of the run's own changes, or history can no longer tell. */
  wasInterleaved: boolean;
  /** The hash of the bytes that it held, if the run left it deleted. */
  removedHash: string | undefined;
  /** Another spelling of its name stands in its way, and one rename may take its whole group back. */
  isRespelled?: boolean | undefined;
}

/** What a version holds. */
type Held = Pick<PastVersion, "bytes" | "shape"> & { expiresAt?: number | undefined };

const ABSENT: Held = { bytes: null, shape: undefined };

/** Whether an error only keeps one file from going back, and says nothing about the others. */
export const isRefusal = (error: unknown): boolean =>
  hasCode(error, "conflict", "is_directory", "not_directory", "denied", "quota_exceeded", "too_large");

/** A shape without `modified_at`, which any change to a file sets, its revert included. */
const timeless = ({ shape }: Held) => shape && { ...shape, fields: { ...shape.fields, modified_at: undefined } };

/** A put can change a file value's other fields and leave its bytes. */
function sameContent(a: Held | undefined, b: Held | undefined): boolean {
  if (!a || !b || !isDeepStrictEqual(timeless(a), timeless(b))) return false;
  return a.bytes && b.bytes ? sameBytes(a.bytes, b.bytes) : a.bytes === b.bytes;
}

/** The trail's volume. Nothing if the path no longer leads to where the run's changes are. */
function volumeOf(view: View, { path, space }: Trail): Volume | undefined {
  try {
    const volume = path && view.tree.mountOf(path)?.volume;
    return path && volume?.space.id === space && view.resolvePlanned(path).path === path ? volume : undefined;
  } catch (error) {
    if (isRefusal(error) || hasCode(error, "invalid_path")) return undefined;
    throw error;
  }
}

/** What the file or item holds now. Nothing if it is out of this workspace's reach. */
async function currentOf(
  view: View,
  trail: Trail,
): Promise<{ held: Held; version: number | null; volume: Volume | undefined } | undefined> {
  const { path, space, key } = trail;
  const volume = volumeOf(view, trail);
  if (path && !volume) return undefined;
  try {
    // A link or a pipe cannot be read. It is only in the way.
    if (path && volume?.traits.hasAttributes && (await volume.typeOf(path)) === "other")
      return { held: ABSENT, version: null, volume };
    const found = await (path && volume ? volume.read(path) : view.ledger.contents.readItem(space, key));
    const held = { bytes: found?.bytes ?? null, shape: found?.item.shape, expiresAt: fixedExpiryOf(found?.item) };
    return { held, version: found?.item.version ?? null, volume };
  } catch (error) {
    if (isRefusal(error)) return undefined;
    throw error;
  }
}

async function wasInterleaved(ledger: Ledger, { space, key, changes }: Trail): Promise<boolean> {
  const past = (version: number) => readVersion(ledger, space, key, version);
  for (const [index, { version }] of changes.entries()) {
    const own = changes[index - 1]?.version ?? version - 1;
    if (version !== own + 1 && !sameContent(await past(own), await past(version - 1))) return true;
  }
  return false;
}

/** A deleted file has not come back if what answers to its path is its twin in another Unicode form. */
async function isTwinInItsPlace(volume: Volume | undefined, trail: Trail): Promise<boolean> {
  const spelling = trail.path && (await volume?.attributesOf(trail.path))?.spelling;
  return spelling !== undefined && spelling !== attributesBefore(trail)?.spelling;
}

/** A run can bring a file's bytes back without its mode, as `gzip` and `gunzip` do. */
async function hasOtherMode(volume: Volume | undefined, trail: Trail): Promise<boolean> {
  const mode = attributesBefore(trail)?.mode;
  if (mode === undefined || !trail.path) return false;
  return mode !== ((await volume?.attributesOf(trail.path))?.mode ?? mode);
}

/** Contents are compared, not versions, so that runs can be undone one after another, newest first. */
export async function undoingOf(view: View, trail: Trail): Promise<Undoing> {
  if (trail.isOther) return undoingOfOther(view, volumeOf(view, trail), trail);
  const { ledger } = view;
  const { path, space, key, created, changes } = trail;
  const [first, last] = [changes[0], changes.at(-1)] as [Trail["changes"][0], Trail["changes"][0]];
  const current = await currentOf(view, trail);
  const replaced = created ? ABSENT : await readVersion(ledger, space, key, first.version - 1);
  // An item comes back exactly, `modified_at` and expiry included. One whose time is up would be gone by now.
  const before = path === undefined && (replaced?.expiresAt ?? Infinity) <= ledger.now() ? ABSENT : replaced;
  const undoing: Undoing = {
    trail,
    view,
    volume: current?.volume,
    state: "conflict",
    ifVersion: current?.version ?? null,
    restores: before?.bytes ? first.version - 1 : null,
    wasInterleaved: await wasInterleaved(ledger, trail),
    removedHash: last.hash === undefined && before?.bytes?.length ? sha256(before.bytes) : undefined,
  };
  if (!current || !before) return undoing;
  const { held } = current;
  if (held.bytes && last.hash === undefined && (await isTwinInItsPlace(current.volume, trail))) return undoing;
  const isExact =
    path !== undefined || (isDeepStrictEqual(held.shape, before.shape) && held.expiresAt === before.expiresAt);
  const isAsFound = isExact && sameContent(held, before);
  if (isAsFound && !(current.version === last.version && (await hasOtherMode(current.volume, trail))))
    return { ...undoing, state: "undone" };
  // A deletion needs no history to be recognised, and `gc` may have removed it.
  const left = last.hash === undefined ? ABSENT : await readVersion(ledger, space, key, last.version);
  return sameContent(held, left) && !undoing.wasInterleaved ? { ...undoing, state: "due" } : undoing;
}

async function heldBefore({ view, trail: { path, space, key }, restores }: Undoing): Promise<Held> {
  const held = restores === null ? ABSENT : await readVersion(view.ledger, space, key, restores);
  // `gc` removed it after the plan was made.
  if (!held) throw versionConflict(path ?? key, restores, null);
  return held;
}

/** Takes files back in one change, or one item. It fails with `conflict` if any has changed since it was planned. */
export async function undo(undoings: readonly Undoing[], details: Details): Promise<void> {
  const steps: PlannedStep[] = [];
  for (const undoing of undoings) {
    const { view, volume, trail, ifVersion } = undoing;
    if (trail.isOther) {
      const own = stepsOfOther(undoing, details);
      // Where the run put one link in the place of another, its own must be gone first.
      if (own.length > 1) await applySteps(view, own.splice(0, 1));
      steps.push(...own);
      continue;
    }
    const { bytes, shape, expiresAt } = await heldBefore(undoing);
    const attributes = bytes ? attributesBefore(trail) : undefined;
    const common = { action: "revert", ifVersion, details } as const;
    if (volume && trail.path)
      steps.push({ ...common, path: trail.path, volume, bytes, attributes, inherits: { shape, expiresAt } });
    else {
      const content = bytes && newContent(bytes, { shape });
      await view.ledger.commit(view.actor, [
        { ...common, space: { id: trail.space }, key: trail.key, content, expiresAt },
      ]);
    }
  }
  if (undoings[0] && steps.length > 0) await applySteps(undoings[0].view, steps);
}
