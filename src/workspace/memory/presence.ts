import type { Volume } from "../../backends/backend.ts";
import { type CairnError, hasCode } from "../../core/errors.ts";
import type { Path } from "../../core/path.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { presenceOf } from "../../ledger/rows/tree.ts";
import type { View } from "../gate/view.ts";

/** Anything else, an outage above all, must fail the load. */
export const isAboutPath = (error: unknown): error is CairnError =>
  hasCode(error, "denied", "missing_identity", "invalid_path", "too_large", "not_text", "invalid_argument");

async function presentInStore(ledger: Ledger, volume: Volume, paths: readonly Path[]): Promise<Path[]> {
  const itemKeys: string[] = [];
  for (const path of paths) itemKeys.push(await volume.keyOf(path));
  const found = await presenceOf(ledger, volume.space.id, itemKeys);
  return paths.filter((_, index) => found[index]?.isItem || found[index]?.isDirectory);
}

async function presentOnDisk(volume: Volume, paths: readonly Path[]): Promise<Path[]> {
  const present: Path[] = [];
  for (const path of paths) {
    try {
      if (await volume.typeOf(volume.ignoresCase(path) ? volume.realPath(path, true) : path)) present.push(path);
    } catch (error) {
      if (!isAboutPath(error)) throw error;
      present.push(path);
    }
  }
  return present;
}

/** Leaves out paths at which nothing is, hidden or not, where that is far cheaper to learn than by opening each. */
export async function mayExist(view: View, paths: readonly Path[]): Promise<Set<Path>> {
  const { tree, ledger } = view;
  const present = new Set<Path>();
  const byVolume = new Map<Volume, Path[]>();
  for (const path of paths) {
    const volume = tree.mountOf(path)?.volume;
    if (tree.isJunction(path)) present.add(path);
    else if (volume && !byVolume.get(volume)?.push(path)) byVolume.set(volume, [path]);
  }
  const asked = [...byVolume].map(([volume, own]) => {
    if (volume.traits.inStore) return presentInStore(ledger, volume, own);
    // Over a network, asking whether a file is there costs as much as reading it.
    return volume.traits.onLocalDisk ? presentOnDisk(volume, own) : own;
  });
  for (const path of (await Promise.all(asked)).flat()) present.add(path);
  return present;
}
