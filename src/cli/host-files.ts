import { randomUUID } from "node:crypto";
import { chmodSync, lstatSync, renameSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { whereSupported } from "../backends/disk/attributes.ts";
import { CairnError } from "../core/errors.ts";
import { whenNotInUse } from "../core/open-files.ts";

export function checkVacant(file: string, overwrite: boolean | undefined): void {
  const stats = lstatSync(file, { throwIfNoEntry: false });
  if (stats?.isDirectory()) throw new CairnError("is_directory", { path: file });
  if (stats && !stats.isFile())
    throw new CairnError("exists", { path: file, hint: "It is a link or a device, which is never replaced." });
  if (stats && !overwrite) throw new CairnError("exists", { path: file, hint: "Add --overwrite to replace it." });
}

/** For a folder within a copy's target, so that nothing lands outside that. */
export function checkNoLink(folder: string): void {
  if (lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink())
    throw new CairnError("exists", { path: folder, hint: "It is a link, which a copy does not go through." });
}

/** Whole or not at all: an interruption leaves what was there. */
export async function writeHostFile(
  file: string,
  pieces: Iterable<string | Uint8Array> | AsyncIterable<string>,
  mode?: number,
): Promise<void> {
  const draft = join(dirname(file), `.cairnfs-${randomUUID()}`);
  const kept = mode ?? lstatSync(file, { throwIfNoEntry: false })?.mode;
  try {
    await writeFile(draft, pieces, { flag: "wx", mode: kept });
    if (mode !== undefined) whereSupported(() => chmodSync(draft, mode));
    await whenNotInUse(() => renameSync(draft, file));
  } catch (error) {
    rmSync(draft, { force: true });
    throw Object.assign(error as Error, { path: file });
  }
}
