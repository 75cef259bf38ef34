// What an interrupted move or copy has left at its destination, so that the same call can finish it.
import { isDeepStrictEqual } from "node:util";
import type { Volume } from "../../backends/backend.ts";
import { ALL_READABLE } from "../../backends/backend.ts";
import { Pacer } from "../../core/concurrency.ts";
import { compareText } from "../../core/order.ts";
import { joinPaths, type Path, stripRoot } from "../../core/path.ts";
import type { JournalEvent } from "../../ledger/format/records.ts";
import { versionsOf } from "../../ledger/rows/history.ts";
import type { Target, View } from "../gate/view.ts";
import type { Placement } from "./placement.ts";

export interface Transfer {
  action: "move" | "copy";
  from: Target;
  to: Target;
  overwrite: boolean;
}

/** How many of the destination's last files are asked whether a transfer brought them. */
const FILES_ASKED = 250;

/** Whether the destination has this link or directory already. */
async function isThere({ step: { path, volume, attributes } }: Placement): Promise<boolean> {
  return isDeepStrictEqual((await volume.attributesOf(path))?.entry, attributes?.entry);
}

/** The journal entry of the change that made a file's current version. */
async function lastChange({ ledger }: View, volume: Volume, path: Path): Promise<JournalEvent | undefined> {
  const state = await volume.stat(path);
  if (!state) return undefined;
  for await (const { event } of versionsOf(ledger, { space: volume.space.id, key: state.key }, 1)) return event;
  return undefined;
}

/** Whether this very version of the file is at its destination too. */
async function hasArrived(view: View, { action }: Transfer, { member, step }: Placement): Promise<boolean> {
  const event = await lastChange(view, step.volume, step.path);
  if (event?.action !== action || event.from !== member.path) return false;
  return event.fromVersion === (await member.volume.stat(member.path))?.item.version;
}

/** Links are made first and deleted last, so an interrupted move may have only them at one end, and no file. */
async function isCutShortAtLinks(
  to: Target,
  placed: readonly Placement[],
  present: ReadonlySet<Placement>,
): Promise<boolean> {
  if (![...present].some(({ step }) => step.path !== to.path || step.attributes?.entry?.type === "link")) return false;
  if (present.size === placed.length) return true;
  const known = new Set([...present].map(({ step }) => step.path));
  const query = { everything: true, accept: (path: Path) => !known.has(path), skip: () => {} };
  return (await to.mount.volume?.walk(to.path, query))?.length === 0;
}

/** The files that the store holds beneath the destination. */
async function storedBeneath(view: View, to: Target): Promise<Map<Path, Volume>> {
  const stored = new Map<Path, Volume>();
  const pacer = new Pacer();
  for (const { volume, directory } of view.reach(to)) {
    for (const { path } of volume.traits.inStore ? await volume.walk(directory, ALL_READABLE) : []) {
      stored.set(path, volume);
      if (pacer.due) await pacer.rest();
    }
  }
  return stored;
}

/**
 * Whether a transfer in batches stopped early. They go in path order, so the last file to have come from the source
 * tells.
 */
async function isCutShortBetweenBatches(
  view: View,
  { action, from, to }: Transfer,
  stored: ReadonlyMap<Path, Volume>,
): Promise<boolean> {
  for (const path of [...stored.keys()].sort(compareText).slice(-FILES_ASKED).reverse()) {
    const event = await lastChange(view, stored.get(path) as Volume, path);
    if (event?.action === action && event.from === joinPaths(from.path, stripRoot(path, to.path)))
      return event.unfinished === true;
  }
  return false;
}

/** The members that need not be written again, and whether the destination is what an interruption left of this transfer. */
export async function progressOf(
  view: View,
  transfer: Transfer,
  placed: readonly Placement[],
): Promise<{ arrived: Set<Placement>; resumes: boolean }> {
  const { action, to, overwrite } = transfer;
  const arrived = new Set<Placement>();
  const pacer = new Pacer();
  for (const placement of placed.filter(({ member }) => member.type === "other")) {
    if (await isThere(placement)) arrived.add(placement);
    if (pacer.due) await pacer.rest();
  }
  const existing = overwrite ? undefined : await view.typeOf(to);
  if (!existing) return { arrived, resumes: false };
  const stored = existing === "directory" ? await storedBeneath(view, to) : undefined;
  let resumes = stored !== undefined && (await isCutShortBetweenBatches(view, transfer, stored));
  // A copy leaves its source, so files at both ends are no sign that it was interrupted.
  if (action === "copy" && !resumes) return { arrived, resumes };
  resumes ||= await isCutShortAtLinks(to, placed, arrived);
  for (const placement of placed) {
    const { member, step } = placement;
    if (pacer.due) await pacer.rest();
    if (member.type !== "file" || (stored && step.volume.traits.inStore && !stored.has(step.path))) continue;
    if (!(await hasArrived(view, transfer, placement))) continue;
    arrived.add(placement);
    resumes = true;
  }
  return { arrived, resumes };
}
