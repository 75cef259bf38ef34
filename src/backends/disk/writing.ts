import {
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  fdatasync,
  ftruncateSync,
  openSync,
  readdirSync,
  rmdirSync,
  rmSync,
  type Stats,
  unlinkSync,
  writeFile,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { syncDescriptor } from "../../core/disk-sync.ts";
import { systemCode } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { PERMISSION_BITS, PRIVATE_MODES, READ_WRITE_BITS, SHARED_READ_BITS } from "../../core/modes.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import { maySetOwner, whereSupported } from "./attributes.ts";
import { lstat, OWN_FILE_PREFIX } from "./entries.ts";

/** Below this, a trip to the thread pool costs more than the write. */
const SYNC_WRITE_BYTES = 128 * 1024;

async function writeAll(descriptor: number, bytes: Uint8Array): Promise<void> {
  if (bytes.length <= SYNC_WRITE_BYTES) writeFileSync(descriptor, bytes);
  else await promisify(writeFile)(descriptor, bytes);
}

/** A temporary file's name says which root it belongs to, because roots may nest and each has a lock of its own. */
const temporaryPrefix = (root: string): string => `${OWN_FILE_PREFIX}tmp-${fingerprint(root)}-`;

/**
 * Removes the temporary files that a crash left. Number 0 is the first to come and the last to go, so without it there
 * are none.
 */
export function removeLeftovers(folder: string, root: string): void {
  const prefix = temporaryPrefix(root);
  if (!lstat(join(folder, `${prefix}0`))) return;
  const leftovers = readdirSync(folder).filter((name) => name.startsWith(prefix));
  for (const name of leftovers.sort().reverse()) rmSync(join(folder, name), { force: true });
}

/** Names the temporary files of one batch, under the root's lock. What a crash left in their folders goes first. */
export class TemporaryNames {
  readonly #root: string;
  readonly #prefix: string;
  readonly #counts = new Map<string, number>();

  constructor(root: string) {
    this.#root = root;
    this.#prefix = temporaryPrefix(root);
  }

  nextIn(folder: string): string {
    const count = this.#counts.get(folder) ?? 0;
    if (count === 0) removeLeftovers(folder, this.#root);
    this.#counts.set(folder, count + 1);
    return join(folder, this.#prefix + count);
  }
}

export async function writeSynced(file: string, bytes: Uint8Array, { mode, owner }: Attributes): Promise<void> {
  const descriptor = openSync(file, "wx", mode === undefined ? READ_WRITE_BITS : PRIVATE_MODES.file);
  try {
    // This also lets the files that start together all be written before any is synced, which is several times faster.
    await writeAll(descriptor, bytes);
    if (owner && maySetOwner()) whereSupported(() => fchownSync(descriptor, ...owner));
    if (mode !== undefined) whereSupported(() => fchmodSync(descriptor, mode & PERMISSION_BITS));
    await syncDescriptor(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Appends in place, so that it costs only the new bytes. A failed append is cut off again. */
export async function appendToFile(file: string, bytes: Uint8Array, at: number, existing: Stats): Promise<void> {
  const descriptor = openSync(file, constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW);
  try {
    if (existing.size > at) ftruncateSync(descriptor, at);
    await writeAll(descriptor, bytes);
    await promisify(fdatasync)(descriptor);
  } catch (error) {
    ftruncateSync(descriptor, at);
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

function removeIfEmpty(folder: string, root: string): boolean {
  try {
    removeLeftovers(folder, root);
    rmdirSync(folder);
    return true;
  } catch (error) {
    if (systemCode(error) === undefined) throw error;
    return false;
  }
}

/**
 * Whether a folder keeps out someone whom its parent lets in. If it were removed, a later write would make it anew and
 * open.
 */
function isPrivate(folder: string): boolean {
  const [own = PERMISSION_BITS, around = 0] = [folder, dirname(folder)].map((path) => lstat(path)?.mode);
  return (around & ~own & SHARED_READ_BITS) !== 0;
}

/**
 * Removes the emptied folders above an entry, and gives the nearest that stays. A private one goes only among the first
 * `named`.
 */
export function removeEmptyParents(root: string, hostPath: string, named = Infinity): string {
  let folder = dirname(hostPath);
  for (let up = 0; folder.length > root.length; up++, folder = dirname(folder))
    if ((up >= named && isPrivate(folder)) || !removeIfEmpty(folder, root)) break;
  return folder;
}

/** Also removes the folders that this empties, as every other backend does. Gives the folder that must be synced. */
export function removeEntry(root: string, hostPath: string, existing: Stats, namedFolders?: number): string {
  if (existing.isDirectory()) removeIfEmpty(hostPath, root);
  else unlinkSync(hostPath);
  return removeEmptyParents(root, hostPath, namedFolders);
}
