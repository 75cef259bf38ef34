// Statements that go through much of the database run on a connection in another thread, to keep the event loop free.
import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import type Database from "better-sqlite3";

/** Work on up to this many bytes takes less time than starting a thread. */
const MAX_INLINE_BYTES = 4 * 1024 * 1024;
/** How long the thread waits for a lock. After that the caller decides whether to try again. */
const THREAD_BUSY_MS = 500;

// After each statement but the last it rests as long as it worked, so other writers get the lock for half of the time.
const PROGRAM = `
  const { parentPort, workerData: { driver, file, statements } } = require("node:worker_threads");
  let db, result, tookMs = 0;
  try {
    db = new (require(driver))(file, { fileMustExist: true, timeout: ${THREAD_BUSY_MS} });
    db.exec("PRAGMA fullfsync = ON; PRAGMA synchronous = FULL");
    for (const sql of statements) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, tookMs);
      const start = performance.now();
      result = sql.startsWith("SELECT") ? db.prepare(sql).pluck().get() : void db.exec(sql);
      tookMs = performance.now() - start;
    }
  } catch ({ code, message }) {
    throw Object.assign(new Error(message), { code });
  } finally {
    db?.close();
  }
  parentPort.postMessage(result);`;

/** Empty for a database in memory. */
export const fileOf = (db: Database.Database): string =>
  db.prepare("SELECT file FROM pragma_database_list WHERE name = 'main'").pluck().get() as string;

/** Nothing where threads are forbidden, or where a bundler has left the driver no file of its own. */
function startThread(db: Database.Database, statements: readonly string[]): Worker | undefined {
  try {
    const driver = createRequire(import.meta.url).resolve("better-sqlite3");
    return new Worker(PROGRAM, { eval: true, execArgv: [], workerData: { driver, file: fileOf(db), statements } });
  } catch {
    return undefined;
  }
}

/** `bytes` is about how much the statements read or write. If the last is a SELECT, this gives its value. */
export async function runLong(db: Database.Database, statements: readonly string[], bytes: number): Promise<unknown> {
  const thread = db.memory || bytes <= MAX_INLINE_BYTES ? undefined : startThread(db, statements);
  if (thread) return (await once(thread, "message"))[0];
  return statements.map((sql) => (sql.startsWith("SELECT") ? db.prepare(sql).pluck().get() : void db.exec(sql))).at(-1);
}
