import { closeSync, fsync, openSync } from "node:fs";
import { promisify } from "node:util";
import { chunksOf } from "./concurrency.ts";
import { systemCode } from "./errors.ts";

/** Enough to keep the thread pool busy, and far from the limit on open files. */
export const SYNCS_AT_ONCE = 32;

export const syncDescriptor: (descriptor: number) => Promise<void> = promisify(fsync);

/** Makes a file's bytes, or a folder's entries, outlast a power cut. What is not there has nothing to sync. */
export async function syncPath(path: string, kind: "file" | "folder"): Promise<void> {
  if (kind === "folder" && process.platform === "win32") return;
  let descriptor: number;
  try {
    descriptor = openSync(path, kind === "file" ? "r+" : "r");
  } catch (error) {
    if (systemCode(error) === "ENOENT") return;
    throw error;
  }
  await syncDescriptor(descriptor).finally(() => closeSync(descriptor));
}

export async function syncPaths(paths: Iterable<string>, kind: "file" | "folder"): Promise<void> {
  for (const some of chunksOf([...paths], SYNCS_AT_ONCE)) await Promise.all(some.map((path) => syncPath(path, kind)));
}
