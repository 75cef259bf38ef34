import { CairnError } from "../core/errors.ts";
import { ancestorsOf, type Path } from "../core/path.ts";
import { beneathFile } from "../ledger/commit/directories.ts";
import type { EntryType } from "./backend.ts";

interface Entries {
  typeOf(path: Path): Promise<EntryType | undefined>;
}

async function nearestAbove(entries: Entries, path: Path, root: Path): Promise<[Path, EntryType] | []> {
  for (const folder of ancestorsOf(path)) {
    if (folder.length <= root.length) break;
    const type = await entries.typeOf(folder);
    if (type) return [folder, type];
  }
  return [];
}

/**
 * Refuses a new entry that would take the place of a directory, or lie beneath a file.
 * Gives the nearest folder above it that exists, unless that is `root`.
 */
export async function checkRoomFor(entries: Entries, path: Path, root: Path): Promise<Path | undefined> {
  const [type, [folder, typeAbove]] = await Promise.all([entries.typeOf(path), nearestAbove(entries, path, root)]);
  if (type === "directory") throw new CairnError("is_directory", { path });
  if (folder && typeAbove !== "directory") throw beneathFile(path);
  return folder;
}
