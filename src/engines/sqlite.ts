import { mkdirSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import Database from "better-sqlite3";
import { Backoff } from "../core/concurrency.ts";
import { CairnError, systemCode } from "../core/errors.ts";
import type { Commit, Engine, Row } from "./engine.ts";

export interface SqliteOptions {
  /** Created, with its folder, if it is missing. */
  file: string;
  /** How long to wait while another process holds the write lock. Default 10 seconds. */
  busyTimeoutMs?: number;
}

// Data sits in a table of its own, in arrival order, so that the key tree stays dense and a commit dirties few pages.
const SCHEMA = `
  CREATE TABLE IF NOT EXISTS cairnfs_rows (key TEXT PRIMARY KEY, value TEXT NOT NULL, data_id INTEGER) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS cairnfs_data (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
  CREATE TRIGGER IF NOT EXISTS cairnfs_row_replaced AFTER UPDATE ON cairnfs_rows WHEN old.data_id IS NOT NULL
    BEGIN DELETE FROM cairnfs_data WHERE id = old.data_id; END;
  CREATE TRIGGER IF NOT EXISTS cairnfs_row_deleted AFTER DELETE ON cairnfs_rows WHEN old.data_id IS NOT NULL
    BEGIN DELETE FROM cairnfs_data WHERE id = old.data_id; END;`;
const DATA = "(SELECT data FROM cairnfs_data WHERE id = data_id)";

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
  const code = primaryCode(cause);
  const damaged = code === "SQLITE_CORRUPT" || code === "SQLITE_NOTADB";
  return new CairnError(damaged ? "corrupt" : "unavailable", {
    hint: HINTS[code] ?? `SQLite failed (${code}).`,
    cause,
  });
}

function prepareOperations(db: Database.Database) {
  const getValue = db.prepare<[string], string>("SELECT value FROM cairnfs_rows WHERE key = ?").pluck();
  const getWithData = db
    .prepare<[string], [string, Buffer | null]>(`SELECT value, ${DATA} FROM cairnfs_rows WHERE key = ?`)
    .raw();
  const scanner = (columns: string, order: string) =>
    db
      .prepare<[string, string, number], [string, string, (Buffer | null)?]>(
        `SELECT ${columns} FROM cairnfs_rows WHERE key >= ? AND key < ? ORDER BY key ${order} LIMIT (? + 0)`,
      )
      .raw();
  const scanners = (columns: string) => ({ forward: scanner(columns, "ASC"), reverse: scanner(columns, "DESC") });
  const putData = db.prepare("INSERT INTO cairnfs_data (data) VALUES (?)");
  const putRow = db.prepare(
    "INSERT INTO cairnfs_rows VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value, data_id = excluded.data_id",
  );
  const deleteRow = db.prepare("DELETE FROM cairnfs_rows WHERE key = ?");

  const get = (keys: readonly string[], withData: boolean | undefined): (Row | undefined)[] =>
    keys.map((key) => {
      const [value, data] = withData ? (getWithData.get(key) ?? []) : [getValue.get(key)];
      return value === undefined ? undefined : { key, value, data: data ?? undefined };
    });

  return {
    get,
    getInOneTransaction: db.transaction(get),
    scanValues: scanners("key, value"),
    scanWithData: scanners(`key, value, ${DATA}`),
    commit: db.transaction(({ checks, puts, deletes }: Commit): boolean => {
      if (checks.some(({ key, value }) => getValue.get(key) !== value)) return false;
      for (const key of deletes) deleteRow.run(key);
      for (const { key, value, data } of puts) putRow.run(key, value, data ? putData.run(data).lastInsertRowid : null);
      return true;
    }).immediate,
  };
}

/** One SQLite file in WAL mode, synced on every commit. Any number of processes on one machine may share it. */
export async function sqliteEngine({ file, busyTimeoutMs = 10_000 }: SqliteOptions): Promise<Engine> {
  // SQLite's own busy handler would sleep on the event loop, so it is off and the waiting happens here.
  async function whenFree<T>(operation: () => T): Promise<T> {
    let backoff: Backoff | undefined;
    for (;;) {
      try {
        return operation();
      } catch (error) {
        backoff ??= new Backoff(busyTimeoutMs);
        if (primaryCode(error) !== "SQLITE_BUSY" || !(await backoff.wait())) throw translate(error);
      }
    }
  }

  const db = await whenFree(() => {
    mkdirSync(dirname(file), { recursive: true });
    return new Database(file, { timeout: 0 });
  });
  const sql = await whenFree(() => {
    // Small pages waste less around 4 KB files, and a commit writes fewer bytes. A longer log is folded in less often.
    db.pragma("page_size = 2048");
    db.pragma("wal_autocheckpoint = 8000");
    db.pragma("journal_mode = WAL");
    db.pragma("synchronous = FULL");
    db.exec(SCHEMA);
    return prepareOperations(db);
  }).catch((error) => {
    db.close();
    throw error;
  });

  return {
    name: "SQLite",
    durable: !db.memory,
    singleWriter: true,
    hostPaths: db.memory ? [] : ["", "-wal", "-shm", "-journal"].map((suffix) => realpathSync.native(file) + suffix),

    get: (keys, options) =>
      whenFree(() => (keys.length > 2 ? sql.getInOneTransaction : sql.get)(keys, options?.withData)),

    scan: ({ from, to, limit, reverse, withData }) =>
      whenFree(() =>
        (withData ? sql.scanWithData : sql.scanValues)[reverse ? "reverse" : "forward"]
          .all(from, to, limit)
          .map(([key, value, data]) => ({ key, value, data: data ?? undefined })),
      ),

    commit: (commit) => whenFree(() => sql.commit(commit)),

    // secure_delete would miss the copies that page splits leave behind; only a rebuild removes those.
    async scrub() {
      await whenFree(() => db.exec("VACUUM"));
      await whenFree(() => {
        const busy = db.pragma("wal_checkpoint(TRUNCATE)", { simple: true });
        if (busy) throw new Database.SqliteError("a reader holds the write-ahead log", "SQLITE_BUSY");
      });
    },

    async close() {
      db.close();
    },
  };
}
