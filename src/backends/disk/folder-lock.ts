// Node has no file locks, but SQLite does, and the system frees them when a process dies: no lock is ever stale.
import { closeSync, constants, fstatSync, openSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { Backoff, KeyedQueue } from "../../core/concurrency.ts";
import { CairnError, systemCode } from "../../core/errors.ts";
import { lazyModule } from "../../core/lazy.ts";
import { diskError } from "./host-errors.ts";
import { lstat, OWN_FILE_PREFIX } from "./root.ts";

const sqlite = lazyModule<typeof import("better-sqlite3")>("better-sqlite3");
const inThisProcess = new KeyedQueue();

/** Gives the function that unlocks, or nothing if another process has the lock. */
function tryLock(file: string): (() => void) | undefined {
  // While this is open, its inode number cannot go to another file.
  const pin = openSync(file, constants.O_RDWR | constants.O_CREAT | constants.O_NOFOLLOW, 0o666);
  let db: import("better-sqlite3").Database | undefined;
  const close = (): undefined => {
    db?.close();
    closeSync(pin);
  };
  const isCurrent = (): boolean => lstat(file)?.ino === fstatSync(pin).ino;
  try {
    db = new (sqlite())(file, { timeout: 0, fileMustExist: true });
    db.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
  } catch (error) {
    const lostRace = systemCode(error) === "SQLITE_BUSY" || !isCurrent();
    close();
    if (lostRace) return undefined;
    throw error;
  }
  // The holder before may have removed the file between our open and our lock.
  if (!isCurrent()) return close();
  return () => {
    try {
      unlinkSync(file);
    } catch {
      // Windows cannot remove an open file. It stays, hidden, and serves the next writer.
    }
    close();
  };
}

/** Runs the task while every other cairnfs writer of the folder, in any process, waits. */
export function withFolderLock<T>(folder: string, task: () => Promise<T>): Promise<T> {
  return inThisProcess.run(folder, async () => {
    const backoff = new Backoff();
    do {
      let unlock: (() => void) | undefined;
      try {
        unlock = tryLock(join(folder, `${OWN_FILE_PREFIX}lock`));
      } catch (error) {
        throw diskError(error, undefined);
      }
      if (unlock) return task().finally(unlock);
    } while (await backoff.wait());
    throw new CairnError("unavailable", { hint: "Another process keeps the folder locked." });
  });
}
