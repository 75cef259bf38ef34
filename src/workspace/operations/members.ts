// What a delete, a move or a copy takes in.

import type { EntryType, FileState, Volume } from "../../backends/backend.ts";
import { Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { byPath } from "../../core/order.ts";
import { joinPaths, type Path, parsePath, segmentsOf, stripRoot } from "../../core/path.ts";
import type { PlannedStep } from "../gate/plan.ts";
import type { Target, View } from "../gate/view.ts";
import { notFound } from "./read.ts";

export interface Rearranged {
  path: string;
  /** How many files it took in. */
  files: number;
}

/** A change of more files than this goes in batches, unless it is a move that promises to be atomic. */
export const MANY_FILES = 1000;

export interface Member {
  path: Path;
  /** The same entry under the name that the caller used, if that led through a link. */
  alias: Path | undefined;
  type: EntryType;
  size: number;
  volume: Volume;
  state?: FileState | undefined;
}

export function aliasOf(path: Path, target: Target, rawPath: unknown): Path | undefined {
  const named = parsePath(rawPath);
  return named === target.path ? undefined : joinPaths(named, stripRoot(path, target.path));
}

/** Everything at or beneath a path. It is all or nothing, so one hidden entry refuses the whole. */
export async function membersOf(view: View, target: Target, rawPath: unknown): Promise<Member[]> {
  const { path } = target;
  const type = await view.typeOf(target);
  if (!type) throw notFound(path);
  if (type !== "directory")
    return [{ path, alias: aliasOf(path, target, rawPath), type, size: 0, volume: view.volumeForFile(target) }];
  const offLimits = (): never => {
    throw new CairnError("denied", { path, hint: "It holds something that is off limits here." });
  };
  const members: Member[] = [];
  const pacer = new Pacer();
  for (const { mount, volume, directory } of view.reach(target)) {
    const accept = (found: Path): boolean => view.serves(mount, found, "file");
    for (const entry of await volume.walk(directory, { everything: true, accept, skip: offLimits })) {
      const alias = aliasOf(entry.path, target, rawPath);
      if (view.policy.hides(entry.path) || (alias && view.policy.hides(alias))) offLimits();
      members.push({ path: entry.path, alias, type: entry.type, size: entry.size, volume, state: entry.state });
      if (pacer.due) await pacer.rest();
    }
  }
  return members.sort(byPath);
}

export function deletion({ path, alias, volume, type }: Member, named: Path): PlannedStep {
  const namedFolders = segmentsOf(stripRoot(path, named)).length;
  return { path, alias, volume, action: "delete", bytes: null, other: type === "other", namedFolders };
}
