import { lstatSync, opendirSync, readdirSync, type Stats } from "node:fs";
import { sep } from "node:path";
import { unlessMissing } from "./host-errors.ts";

/** Lock and temporary files. They are never listed and cannot be named. */
export const OWN_FILE_PREFIX = ".cairnfs-";

export function lstat(hostPath: string): Stats | undefined {
  return unlessMissing(() => lstatSync(hostPath, { throwIfNoEntry: false }));
}

/** The names in a folder as the disk spells them. Empty if there is no such folder. */
export function namesIn(folder: string): string[] {
  return unlessMissing(() => readdirSync(folder)) ?? [];
}

const MAX_WITNESSES = 1000;
/** An entry that each folder was last seen to hold. Looking for it again is far cheaper than opening the folder. */
const witnesses = new Map<string, string>();

/** A folder that cannot be read is not known to be empty. */
export function isEmptyFolder(folder: string): boolean {
  try {
    const witness = witnesses.get(folder);
    if (witness && lstat(witness)) return false;
    const entries = opendirSync(folder, { bufferSize: 1 });
    try {
      const first = entries.readSync();
      if (witnesses.size >= MAX_WITNESSES) witnesses.clear();
      if (first) witnesses.set(folder, folder + sep + first.name);
      return !first;
    } finally {
      entries.closeSync();
    }
  } catch {
    return false;
  }
}

export function isInside(hostPath: string, folder: string): boolean {
  return hostPath === folder || hostPath.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}
