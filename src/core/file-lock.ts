// Node has no file locks, but SQLite does, and the system frees them when a process dies: no lock is ever stale.
import { closeSync, constants, fstatSync, lstatSync, openSync, unlinkSync } from "node:fs";
import { Backoff, KeyedQueue } from "./concurrency.ts";
import { CairnError, systemCode } from "./errors.ts";
import { lazyModule } from "./lazy.ts";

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
  const isCurrent = (): boolean => lstatSync(file, { throwIfNoEntry: false })?.ino === fstatSync(pin).ino;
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

/**
 * Runs the task while every other taker of the lock, in any process, waits. `file` is a real path, and exists only
 * while the lock is held. `translate` gets the system's errors from taking the lock, and not the task's.
 */
export function withFileLock<T>(
  file: string,
  translate: (error: unknown) => unknown,
  task: () => Promise<T>,
): Promise<T> {
  return inThisProcess.run(file, async () => {
    const backoff = new Backoff();
    do {
      let unlock: (() => void) | undefined;
      try {
        unlock = tryLock(file);
      } catch (error) {
        throw translate(error);
      }
      if (unlock) return task().finally(unlock);
    } while (await backoff.wait());
    throw new CairnError("unavailable", { hint: "Another process keeps the folder locked." });
  });
}
