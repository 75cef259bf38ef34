import { accessSync, constants, mkdirSync, renameSync, rmdirSync, rmSync, type Stats, unlinkSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { systemCode } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { OWN_FILE_PREFIX } from "./root.ts";

export const PERMISSION_BITS = 0o777;

/** One name per root is enough under its lock, and what a crash leaves is replaced by the next write. */
function temporaryIn(folder: string, root: string): string {
  return join(folder, `${OWN_FILE_PREFIX}tmp-${fingerprint(root)}`);
}

export async function syncFolder(folder: string): Promise<void> {
  if (process.platform === "win32") return;
  const handle = await open(folder, "r");
  await handle.sync().finally(() => handle.close());
}

/** Readers see the old content or the new. Gives the folders that must be synced for it to last. */
export async function replaceFile(
  root: string,
  file: string,
  bytes: Uint8Array,
  existing: Stats | undefined,
  like: { mode: number; uid?: number; gid?: number } | undefined = existing,
): Promise<string[]> {
  // A rename would go straight past the file's own write protection.
  if (existing) accessSync(file, constants.W_OK);
  const folder = dirname(file);
  const firstCreated = mkdirSync(folder, { recursive: true });
  const temporary = temporaryIn(folder, root);
  rmSync(temporary, { force: true });
  const handle = await open(temporary, "wx", like ? 0o600 : 0o666);
  try {
    await handle.writeFile(bytes);
    if (like && process.getuid?.() === 0) await handle.chown(like.uid ?? -1, like.gid ?? -1);
    if (like) await handle.chmod(like.mode & PERMISSION_BITS);
    await handle.sync();
    await handle.close();
    renameSync(temporary, file);
  } catch (error) {
    await handle.close();
    rmSync(temporary, { force: true });
    throw error;
  }
  const changed = [folder];
  for (let created = folder; firstCreated && created.length >= firstCreated.length; created = dirname(created))
    changed.push(dirname(created));
  return changed;
}

/** In place, so that it costs only the new bytes. A failed append is cut off again. */
export async function appendToFile(file: string, bytes: Uint8Array, at: number, existing: Stats): Promise<void> {
  const handle = await open(file, constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW);
  try {
    if (existing.size > at) await handle.truncate(at);
    await handle.writeFile(bytes);
    await handle.datasync();
  } catch (error) {
    await handle.truncate(at);
    throw error;
  } finally {
    await handle.close();
  }
}

function removeIfEmpty(folder: string, root: string): boolean {
  try {
    rmSync(temporaryIn(folder, root), { force: true });
    rmdirSync(folder);
    return true;
  } catch (error) {
    if (systemCode(error) === undefined) throw error;
    return false;
  }
}

/** Also removes the folders that this empties, as every other backend does. Gives the folder that must be synced. */
export function removeEntry(root: string, hostPath: string, existing: Stats): string {
  if (existing.isDirectory()) removeIfEmpty(hostPath, root);
  else unlinkSync(hostPath);
  let folder = dirname(hostPath);
  while (folder.length > root.length && removeIfEmpty(folder, root)) folder = dirname(folder);
  return folder;
}
