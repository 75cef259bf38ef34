// What an entry has besides its bytes, and how a new one gets the same.

import { chmodSync, lchownSync, readlinkSync, type Stats } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { systemCode } from "../../core/errors.ts";
import { FOLDER_BITS, OWNER_BITS, PERMISSION_BITS } from "../../core/modes.ts";
import { composed } from "../../core/spelling.ts";
import type { Attributes, OtherEntry } from "../../ledger/format/records.ts";
import { lstat } from "./entries.ts";
import { type DiskRoot, makeFolder } from "./root.ts";

const UNSUPPORTED = ["EPERM", "ENOSYS", "ENOTSUP", "EOPNOTSUPP"];

/** What a disk answers when it has no such thing as a link, a mode or an owner. */
export const isUnsupported = (error: unknown): boolean => UNSUPPORTED.includes(systemCode(error) ?? "");

export function whereSupported(operation: () => void): void {
  try {
    operation();
  } catch (error) {
    if (!isUnsupported(error)) throw error;
  }
}

/** Only root can give an entry to someone else. */
export const maySetOwner = (): boolean => process.getuid?.() === 0;

function entryOf(hostPath: string, stats: Stats): OtherEntry | undefined {
  if (stats.isSymbolicLink()) return { type: "link", target: readlinkSync(hostPath) };
  return stats.isDirectory() ? { type: "folder" } : undefined;
}

/** The attributes of an entry. A pipe, a socket or a device has none. */
export function attributesOf(root: DiskRoot, hostPath: string, stats: Stats): Attributes | undefined {
  const entry = entryOf(hostPath, stats);
  if (!entry && !stats.isFile()) return undefined;
  const folderModes: number[] = [];
  for (let folder = dirname(hostPath); folder.length > root.folder.length; folder = dirname(folder))
    folderModes.push((lstat(folder)?.mode ?? OWNER_BITS) & FOLDER_BITS);
  const mode = stats.mode & (stats.isDirectory() ? FOLDER_BITS : PERMISSION_BITS);
  // FAT has no modes and shows everything as open to all, which a copy on another disk must not become.
  const hasModes = !(
    [mode, ...folderModes].every((bits) => bits === PERMISSION_BITS) && root.isOnCaselessDisk(hostPath)
  );
  const spelling = hostPath.slice(root.folder.length).replaceAll(sep, "/");
  return {
    ...(entry && { entry }),
    ...(hasModes && { mode }),
    ...(hasModes && folderModes.length > 0 && { folderModes }),
    ...(maySetOwner() && stats.uid + stats.gid > 0 && { owner: [stats.uid, stats.gid] }),
    ...(spelling !== composed(spelling) && { spelling }),
  };
}

/** The place of a new entry, with each name that is new too in the Unicode form that the original had. */
export function spelledLike(hostPath: string, spelling: string | undefined): string {
  if (!spelling || lstat(hostPath)) return hostPath;
  const end = spelling.lastIndexOf("/");
  const [name, original] = [basename(hostPath), spelling.slice(end + 1)];
  return join(spelledLike(dirname(hostPath), spelling.slice(0, end)), composed(original) === name ? original : name);
}

export function setOwner(hostPath: string, { owner }: Attributes): void {
  if (owner && maySetOwner()) whereSupported(() => lchownSync(hostPath, ...owner));
}

/** Makes folders like the ones that an entry was in. */
export class FolderMaker {
  /** Folders that were left open to their owner, so that they could be filled, each with its own mode. */
  readonly #unfinished = new Map<string, number>();

  /** `modes` are those of the folder and its ancestors. Gives the folders that gained an entry. */
  make(folder: string, modes: readonly (number | null | undefined)[], attributes: Attributes): string[] {
    const parents = makeFolder(folder);
    for (let depth = 0, made = folder; depth < parents.length; depth++, made = dirname(made)) {
      const mode = modes[depth];
      setOwner(made, attributes);
      if (typeof mode !== "number") continue;
      whereSupported(() => chmodSync(made, mode | OWNER_BITS));
      if ((mode & OWNER_BITS) !== OWNER_BITS) this.#unfinished.set(made, mode);
    }
    return parents;
  }

  /** Gives the folders their final modes. Call it when nothing more will be put into them. */
  finish(): void {
    const deepestFirst = [...this.#unfinished].sort(([a], [b]) => b.length - a.length);
    this.#unfinished.clear();
    for (const [folder, mode] of deepestFirst) if (lstat(folder)) whereSupported(() => chmodSync(folder, mode));
  }
}
