import { realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { checkCount, checkOptions, checkString } from "../core/arguments.ts";
import { Backoff } from "../core/concurrency.ts";
import { CairnError, invalidArgument, systemCode } from "../core/errors.ts";
import type { Commit, Engine } from "./engine.ts";
import { makeStoreFolder, openPrivately } from "./private-files.ts";
import { BufferedRows } from "./sqlite/buffered-rows.ts";
import { LOG_SCHEMA } from "./sqlite/commit-log.ts";
import { FENCE_SCHEMA, passFence } from "./sqlite/fence.ts";
import { Shrinker } from "./sqlite/shrink.ts";
import { TABLES_SCHEMA } from "./sqlite/tables.ts";

export interface SqliteOptions {
  /** Created, with its folder, if it is missing. Only its owner can then read it. */
  file: string;
  /** How long to wait while another process holds the write lock. Default 10 seconds. */
  busyTimeoutMs?: number;
}

const FILE_SUFFIXES = ["", "-wal", "-shm", "-journal"];

/** A longer write-ahead log rewrites the same pages of the database less often. */
const CHECKPOINT_PAGES = 4000;
const HUGE_COMMIT_BYTES = 32 * 1024 * 1024;

const UPKEEP_POLL_MS = 2;

const HINTS: Record<string, string> = {
  SQLITE_BUSY: "Another process keeps the SQLite database locked.",
  SQLITE_FULL: "The disk that holds the SQLite database is full.",
  SQLITE_READONLY: "The SQLite database or its folder is read-only.",
  SQLITE_CANTOPEN: "The SQLite database cannot be opened. Check its path and permissions.",
  SQLITE_CORRUPT: "The SQLite database is damaged. Restore it from a backup.",
  SQLITE_NOTADB: "The file is not a SQLite database.",
};

/** SQLITE_BUSY_SNAPSHOT is a kind of SQLITE_BUSY. */
function primaryCode(error: unknown): string {
  return systemCode(error)?.split("_", 2).join("_") ?? "no code";
}

function translate(cause: unknown): CairnError {
  if (cause instanceof CairnError) return cause;
  const code = primaryCode(cause);
  const damaged = code === "SQLITE_CORRUPT" || code === "SQLITE_NOTADB";
  return new CairnError(damaged ? "corrupt" : "unavailable", {
    hint: HINTS[code] ?? `SQLite failed (${code}).`,
    cause,
  });
}

/** One SQLite file in WAL mode, synced on every commit. Any number of processes and threads on one machine may share it. */
export async function sqliteEngine(options: SqliteOptions): Promise<Engine> {
  checkOptions(options, ["file", "busyTimeoutMs"]);
  // The driver trims the name, and takes an empty one for a database that is deleted when it is closed.
  const file = checkString("file", options.file).trim();
  if (file === "") throw invalidArgument("file must name a file.");
  const busyTimeoutMs = checkCount("busyTimeoutMs", options.busyTimeoutMs) ?? 10_000;

  let shrinker: Shrinker | undefined;

  // SQLite's own busy handler would sleep on the event loop, so it is off and the waiting happens here.
  async function whenFree<T>(operation: () => T | Promise<T>): Promise<T> {
    let backoff: Backoff | undefined;
    for (;;) {
      try {
        return await operation();
      } catch (error) {
        if (primaryCode(error) !== "SQLITE_BUSY") throw translate(error);
        // The timeout is for other processes. This engine's own upkeep is waited for, however long it takes.
        if (shrinker?.running.size) {
          backoff = undefined;
          await sleep(UPKEEP_POLL_MS);
          continue;
        }
        backoff ??= new Backoff(busyTimeoutMs);
        if (!(await backoff.wait())) throw translate(error);
      }
    }
  }

  const inMemory = file === ":memory:";
  const besideIt = inMemory ? [] : await whenFree(() => makeStoreFolder(dirname(resolve(file))));
  const open = (): Database.Database => new Database(file, { timeout: 0 });
  // SQLite gives its side files the mode of the database.
  const db = await whenFree(() => (inMemory ? open() : openPrivately(file, open)));
  const rows = await whenFree(() => {
    db.pragma(`wal_autocheckpoint = ${CHECKPOINT_PAGES}`);
    // On macOS a plain fsync leaves the bytes in the drive's cache. Other systems ignore this.
    db.pragma("fullfsync = ON");
    // This takes effect only before the first page is written, and on any other database it would take the write lock.
    if (db.pragma("page_count", { simple: true }) === 0) db.pragma("auto_vacuum = INCREMENTAL");
    db.pragma("journal_mode = WAL");
    db.pragma("synchronous = FULL");
    // CREATE TRIGGER takes the write lock even if the trigger exists. The log's table is made last.
    if (!db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'cairnfs_log'").get())
      db.exec(TABLES_SCHEMA + LOG_SCHEMA);
    passFence(db);
    return new BufferedRows(db);
  }).catch((error) => {
    db.close();
    throw error;
  });

  const [beginRead, beginWrite] = [db.prepare("BEGIN"), db.prepare("BEGIN IMMEDIATE")];
  const [commit, rollback] = [db.prepare("COMMIT"), db.prepare("ROLLBACK")];
  function transaction<T>(begin: Database.Statement, operation: () => T): T {
    begin.run();
    try {
      const result = operation();
      commit.run();
      return result;
    } catch (error) {
      rows.forget();
      if (db.inTransaction) rollback.run();
      throw error;
    }
  }

  let hasWritten = false;
  function write(changes: Commit): boolean {
    const landed = transaction(beginWrite, () => rows.commit(changes));
    hasWritten ||= landed;
    return landed;
  }

  /** The checkpoint after a huge commit takes as long as the commit, so it waits for the next turn of the event loop. */
  function writeHuge(changes: Commit): boolean {
    db.pragma("wal_autocheckpoint = 0");
    try {
      return write(changes);
    } finally {
      db.pragma(`wal_autocheckpoint = ${CHECKPOINT_PAGES}`);
      setImmediate(checkpoint);
    }
  }

  function checkpoint(): void {
    try {
      db.pragma("wal_checkpoint(PASSIVE)");
    } catch {
      // The log is durable, and the next commit or close() copies it.
    }
  }

  const settle = (): void => transaction(beginWrite, () => rows.settle());
  const upkeep = new Shrinker(db, whenFree);
  shrinker = upkeep;

  return {
    name: "SQLite",
    durable: !inMemory,
    singleWriter: true,
    hostPaths: inMemory ? [] : [...FILE_SUFFIXES.map((suffix) => realpathSync.native(file) + suffix), ...besideIt],

    get: (keys, options) => whenFree(() => transaction(beginRead, () => rows.get(keys, options))),
    getLinked: (key, link) => whenFree(() => transaction(beginRead, () => rows.getLinked(key, link))),
    scan: (scan) => whenFree(() => transaction(beginRead, () => rows.scan(scan))),
    commit(changes) {
      const isHuge = changes.puts.reduce((bytes, { data }) => bytes + (data?.length ?? 0), 0) > HUGE_COMMIT_BYTES;
      return whenFree(() => (isHuge ? writeHuge : write)(changes));
    },

    // secure_delete would miss the copies that page splits leave behind; only a rebuild removes those.
    async scrub() {
      await whenFree(settle);
      await upkeep.rebuild();
      await whenFree(() => {
        const busy = db.pragma("wal_checkpoint(TRUNCATE)", { simple: true });
        if (busy) throw new Database.SqliteError("a reader holds the write-ahead log", "SQLITE_BUSY");
      });
    },

    async shrink() {
      await whenFree(settle);
      await upkeep.shrink();
    },

    async fence() {
      await whenFree(() => transaction(beginWrite, () => db.exec(FENCE_SCHEMA)));
      return true;
    },

    async close() {
      if (upkeep.running.size > 0) await Promise.allSettled(upkeep.running);
      try {
        // A reader leaves the file as it found it, since that may be an earlier release's, in an earlier layout.
        if (hasWritten) settle();
      } catch {
        // Folding the log only spares the next process some reading. Every commit is durable without it.
      }
      db.close();
    },
  };
}
