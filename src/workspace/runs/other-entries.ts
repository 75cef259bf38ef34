// Links and empty folders have no versions. The journal alone tells what they were, and so how they go back.
import { isDeepStrictEqual } from "node:util";
import type { Volume } from "../../backends/backend.ts";
import type { Path } from "../../core/path.ts";
import type { Details, OtherEntry } from "../../ledger/format/records.ts";
import type { PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";
import { attributesBefore, hashOfLink, type Trail } from "./trails.ts";
import type { Undoing } from "./undoing.ts";

/** Stands in an undoing for the version of something that is there. */
const PRESENT = 0;

export const isFolder = ({ trail }: Undoing): boolean =>
  trail.isOther && attributesBefore(trail)?.entry?.type === "folder";

async function stateOf(volume: Volume, trail: Trail, now: OtherEntry | undefined): Promise<Undoing["state"]> {
  const last = trail.changes.at(-1);
  const left = last?.created ? last.entry : undefined;
  const before = attributesBefore(trail)?.entry;
  if (isDeepStrictEqual(now, before) || (!before && !left)) return "undone";
  if (now?.type === "link") return isDeepStrictEqual(now, left) ? "due" : "conflict";
  if (before) return "due";
  // A folder that has been filled goes with its last file, or stays for it.
  return left?.type === "folder" && (await volume.list(trail.path as Path)).length === 0 ? "due" : "undone";
}

/** `volume` is absent if the path no longer leads to where the run's changes are. */
export async function undoingOfOther(view: View, volume: Volume | undefined, trail: Trail): Promise<Undoing> {
  const before = attributesBefore(trail)?.entry;
  const now = (await volume?.attributesOf(trail.path as Path))?.entry;
  return {
    trail,
    view,
    volume,
    state: volume ? await stateOf(volume, trail, now) : "conflict",
    ifVersion: before && now?.type !== "link" ? null : PRESENT,
    restores: before ? PRESENT : null,
    wasInterleaved: false,
    removedHash: before && hashOfLink(before),
  };
}

/** The removal of what the run left, and the making of what it found, as far as there are any. */
export function stepsOfOther({ trail, volume, ifVersion }: Undoing, details: Details): PlannedStep[] {
  const step = {
    path: trail.path as Path,
    volume: volume as Volume,
    action: "revert",
    bytes: null,
    other: true,
    details,
  } as const;
  const attributes = attributesBefore(trail);
  return [...(ifVersion === null ? [] : [step]), ...(attributes ? [{ ...step, attributes }] : [])];
}
