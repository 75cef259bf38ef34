// Gives the room of deleted rows back to the disk.
import { once } from "node:events";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import type Database from "better-sqlite3";

const MIB = 1024 * 1024;
/** Less than this, or than this share of the file, is not worth the work. */
const [MIN_GAIN_BYTES, MIN_GAIN_SHARE] = [MIB / 4, 0.1];
/** A rebuild holds the write lock for as long as it takes to copy what is in use, so only small databases get one. */
const MAX_PACKED_BYTES = 64 * MIB;
/** A database that was created without incremental vacuum has no other way to shrink, and needs only one rebuild. */
const MAX_CONVERTED_BYTES = 512 * MIB;
/** Up to this size, a rebuild takes less time than starting a thread. */
const MAX_INLINE_BYTES = 4 * MIB;
const PAGES_PER_STEP = 256;
const INCREMENTAL = 2;

const REBUILD = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM";
const REBUILD_IN_THREAD = `
  const { driver, file, sql } = require("node:worker_threads").workerData;
  const db = new (require(driver))(file, { fileMustExist: true });
  try {
    db.exec(sql);
  } catch ({ code, message }) {
    throw Object.assign(new Error(message), { code });
  } finally {
    db.close();
  }`;

/** The share of its pages, in thousandths, that the last rebuild left unused. The commit log ignores negative slots. */
const GET_PACKED_SLACK = "SELECT epoch FROM cairnfs_log WHERE slot = -1";
const SET_PACKED_SLACK = "INSERT OR REPLACE INTO cairnfs_log VALUES (-1, ?, NULL)";

/** Repeats an operation while another process holds the write lock. */
type WhenFree = <T>(operation: () => T | Promise<T>) => Promise<T>;

export class Shrinker {
  /** Settles when the rebuild that another thread is running for this engine has ended. It never rejects. */
  rebuilding: Promise<unknown> | undefined;
  readonly #db: Database.Database;
  readonly #whenFree: WhenFree;

  constructor(db: Database.Database, whenFree: WhenFree) {
    this.#db = db;
    this.#whenFree = whenFree;
  }

  #pragma(name: string): number {
    return this.#db.pragma(name, { simple: true }) as number;
  }

  #sizes(): { used: number; free: number } {
    const [pageBytes, freePages] = [this.#pragma("page_size"), this.#pragma("freelist_count")];
    return { used: (this.#pragma("page_count") - freePages) * pageBytes, free: freePages * pageBytes };
  }

  /** The unused bytes within pages that are in use. This reads every page. */
  #slack(): number {
    return this.#db.prepare("SELECT total(unused) FROM dbstat WHERE aggregate = 1").pluck().get() as number;
  }

  #choose(): "rebuild" | "trim" | undefined {
    const { used, free } = this.#sizes();
    const isWorthIt = (gain: number): boolean => gain >= Math.max(MIN_GAIN_BYTES, (used + free) * MIN_GAIN_SHARE);
    const canTrim = this.#pragma("auto_vacuum") === INCREMENTAL;
    if (used <= MAX_PACKED_BYTES) {
      const unavoidable = (used * Number(this.#db.prepare(GET_PACKED_SLACK).pluck().get() ?? 0)) / 1000;
      if (isWorthIt(this.#slack() - unavoidable)) return "rebuild";
    }
    if (canTrim) return free >= MIN_GAIN_BYTES ? "trim" : undefined;
    return isWorthIt(free) && used <= MAX_CONVERTED_BYTES ? "rebuild" : undefined;
  }

  async shrink(): Promise<void> {
    const way = await this.#whenFree(() => this.#choose());
    if (way === "trim") await this.#trim();
    if (way !== "rebuild") return;
    await this.rebuild();
    await this.#whenFree(() => {
      const { used } = this.#sizes();
      if (used <= MAX_PACKED_BYTES) this.#db.prepare(SET_PACKED_SLACK).run(Math.ceil((1000 * this.#slack()) / used));
    });
  }

  /** Cuts free pages off the end of the file, a few at a time. Other writers get the lock for half of the time. */
  async #trim(): Promise<void> {
    const freePages = await this.#whenFree(() => this.#pragma("freelist_count"));
    for (let done = 0; done < freePages; done += PAGES_PER_STEP) {
      const tookMs = await this.#whenFree(() => {
        const start = performance.now();
        this.#db.exec(`PRAGMA incremental_vacuum(${PAGES_PER_STEP})`);
        return performance.now() - start;
      });
      await sleep(tookMs);
    }
  }

  /** Writes the database afresh, with full pages and no trace of deleted rows. Readers go on meanwhile. */
  rebuild(): Promise<void> {
    return this.#whenFree(async () => {
      while (this.rebuilding) await this.rebuilding;
      const thread = this.#db.memory || this.#sizes().used <= MAX_INLINE_BYTES ? undefined : this.#startThread();
      if (!thread) return void this.#db.exec(REBUILD);
      const ended = once(thread, "exit");
      this.rebuilding = Promise.allSettled([ended]).then(() => {
        this.rebuilding = undefined;
      });
      await ended;
    });
  }

  /** Nothing where threads are forbidden, or where a bundler has left the driver no file of its own. */
  #startThread(): Worker | undefined {
    try {
      const workerData = {
        driver: createRequire(import.meta.url).resolve("better-sqlite3"),
        file: this.#db.prepare("SELECT file FROM pragma_database_list WHERE name = 'main'").pluck().get(),
        sql: `PRAGMA fullfsync = ON; PRAGMA synchronous = FULL; ${REBUILD}; PRAGMA wal_checkpoint(PASSIVE)`,
      };
      return new Worker(REBUILD_IN_THREAD, { eval: true, execArgv: [], workerData });
    } catch {
      return undefined;
    }
  }
}
