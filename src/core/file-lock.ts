// Node has no file locks, but SQLite does. The system frees them when a process dies, and the driver frees them when a
// worker thread ends, so no lock is ever stale.
//
// Only SQLite may open a lock file. Closing any descriptor of a file drops every lock that the process has on it, also
// another thread's. SQLite knows which of its connections hold locks, and puts off closing until none does.
import { randomInt, randomUUID } from "node:crypto";
import { constants, lstatSync, lutimesSync, rmSync, type Stats, unlinkSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import type Database from "better-sqlite3";
import { Backoff, KeyedQueue } from "./concurrency.ts";
import { CairnError, systemCode } from "./errors.ts";
import { lazyModule } from "./lazy.ts";

const sqlite = lazyModule<typeof Database>("better-sqlite3");
const inThisThread = new KeyedQueue();

const LOCK = "PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE";
/** On a file that it may only read, SQLite takes BEGIN EXCLUSIVE for a read. This write, never committed, then fails. */
const PROOF = "PRAGMA user_version = 1";
/** The years 1982 to 2020, which every disk can store. */
const MARK_SECONDS = [400_000_000, 1_600_000_000] as const;

const statsOf = (file: string): Stats | undefined => lstatSync(file, { throwIfNoEntry: false });
const isOwn = ({ uid }: Stats): boolean => uid === (process.geteuid?.() ?? uid);

/** SQLite says only that it cannot open a file. This throws the system's reason, if the folder is at fault. */
function checkCanCreate(file: string): void {
  const probe = `${file}-${randomUUID()}`;
  writeFileSync(probe, "", { flag: "wx" });
  rmSync(probe, { force: true });
}

function createIfMissing(file: string): void {
  const stats = statsOf(file);
  // SQLite would follow a link, and lock or create whatever it leads to.
  if (stats && !stats.isFile()) {
    const hint = `A link or a folder is in the place of the lock file ${basename(file)}. Remove it.`;
    throw new CairnError("unavailable", { hint });
  }
  try {
    if (!stats) new (sqlite())(file).close();
  } catch (error) {
    checkCanCreate(file);
    if (!statsOf(file)) throw error;
  }
}

/**
 * Gives the lock file a random modification time. A new file often gets the old one's inode number, but not that time.
 */
function markByTime(file: string): Stats | undefined {
  const time = randomInt(...MARK_SECONDS);
  try {
    lutimesSync(file, time, time);
  } catch {
    // The file has gone already, or it is another user's and has the time that they gave it.
  }
  return statsOf(file);
}

/** Gives the function that unlocks, or nothing if someone else has the lock. */
function tryLock(file: string): (() => void) | undefined {
  createIfMissing(file);
  const before = markByTime(file);
  if (!before) return undefined;
  // The holder before removes the file as it leaves, and a lock on a removed file keeps nobody out.
  const isCurrent = (): boolean => {
    const now = statsOf(file);
    return now?.ino === before.ino && now.mtimeMs === before.mtimeMs;
  };
  let db: Database.Database | undefined;
  try {
    db = new (sqlite())(file, { timeout: 0, fileMustExist: true });
    db.exec(isOwn(before) && before.mode & constants.S_IWUSR ? LOCK : `${LOCK}; ${PROOF}`);
    if (isCurrent()) return unlocker(file, db);
    db.close();
  } catch (error) {
    db?.close();
    if (systemCode(error) === "SQLITE_BUSY" || !isCurrent()) return undefined;
    checkCanCreate(file);
    // Another user's lock file cannot be locked, only waited for.
    if (isOwn(before)) throw error;
  }
  return undefined;
}

function unlocker(file: string, db: Database.Database): () => void {
  return () => {
    try {
      unlinkSync(file);
    } catch {
      // Windows cannot remove an open file. It stays, hidden, and serves the next writer.
    }
    db.close();
  };
}

/**
 * Runs the task while every other taker of the lock, in any thread or process, waits. `file` is a real path, and exists
 * only while the lock is held. `translate` gets the system's errors from taking the lock, and not the task's.
 */
export function withFileLock<T>(
  file: string,
  translate: (error: unknown) => unknown,
  task: () => Promise<T>,
): Promise<T> {
  return inThisThread.run(file, async () => {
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
    const hint = `Another writer keeps the folder locked. If it was another user's and has died, remove ${basename(file)}.`;
    throw new CairnError("unavailable", { hint });
  });
}
