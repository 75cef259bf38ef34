// Gives the room of deleted rows back to the disk.
import { statSync } from "node:fs";
import type Database from "better-sqlite3";
import { fileOf, runLong } from "./long-statements.ts";

const MIB = 1024 * 1024;
/** Less than this, or than this share of the file, is not worth a rebuild. */
const [MIN_GAIN_BYTES, MIN_GAIN_SHARE] = [MIB / 4, 0.1];
/** A rebuild holds the write lock for as long as it takes to copy the content, so only small databases get one. */
const MAX_PACKED_BYTES = 64 * MIB;
/** A database that was created without incremental vacuum has no other way to shrink, and needs only one rebuild. */
const MAX_CONVERTED_BYTES = 256 * MIB;
const PAGES_PER_STEP = 256;
const INCREMENTAL = 2;

const REBUILD = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM";
/** The unused bytes within pages that are in use. SQLite keeps pages at least a third full. */
const SLACK = "SELECT total(unused) FROM dbstat WHERE aggregate = 1";
/** The share of its pages, in thousandths, that the last rebuild left unused. The commit log ignores negative slots. */
const GET_PACKED_SLACK = "SELECT epoch FROM cairnfs_log WHERE slot = -1";
const SET_PACKED_SLACK = "INSERT OR REPLACE INTO cairnfs_log VALUES (-1, ?, NULL)";

/** Repeats an operation while another process holds the write lock. */
type WhenFree = <T>(operation: () => T | Promise<T>) => Promise<T>;

export class Shrinker {
  /** The statements that it is running, which may hold the write lock from another thread. */
  readonly running = new Set<Promise<unknown>>();
  readonly #db: Database.Database;
  readonly #whenFree: WhenFree;

  constructor(db: Database.Database, whenFree: WhenFree) {
    this.#db = db;
    this.#whenFree = whenFree;
  }

  #run(statements: readonly string[], bytes: number): Promise<unknown> {
    const result = runLong(this.#db, statements, bytes).finally(() => this.running.delete(result));
    this.running.add(result);
    return result;
  }

  #pragma(name: string): number {
    return this.#db.pragma(name, { simple: true }) as number;
  }

  #sizes(): { used: number; free: number } {
    const [pageBytes, freePages] = [this.#pragma("page_size"), this.#pragma("freelist_count")];
    return { used: (this.#pragma("page_count") - freePages) * pageBytes, free: freePages * pageBytes };
  }

  async #slack(): Promise<number> {
    // Reading pages is far quicker than writing them.
    return (await this.#run([SLACK], this.#sizes().used / 4)) as number;
  }

  async #needsRebuild(): Promise<boolean> {
    const { used, free } = this.#sizes();
    const isWorthIt = (gain: number): boolean => gain >= Math.max(MIN_GAIN_BYTES, (used + free) * MIN_GAIN_SHARE);
    if (this.#pragma("auto_vacuum") !== INCREMENTAL && used <= MAX_CONVERTED_BYTES && isWorthIt(free)) return true;
    if (used > 3 * MAX_PACKED_BYTES) return false;
    const unavoidable = (used * Number(this.#db.prepare(GET_PACKED_SLACK).pluck().get() ?? 0)) / 1000;
    const slack = await this.#slack();
    // Where a third of the file is free, trimming is not much cheaper than a rebuild, and leaves the slack.
    return used - slack <= MAX_PACKED_BYTES && (isWorthIt(slack - unavoidable) || (2 * free > used && isWorthIt(free)));
  }

  async shrink(): Promise<void> {
    if (await this.#whenFree(() => this.#needsRebuild())) {
      await this.rebuild();
      const share = await this.#whenFree(async () => (await this.#slack()) / this.#sizes().used);
      await this.#whenFree(() => this.#db.prepare(SET_PACKED_SLACK).run(Math.ceil(1000 * share)));
    } else await this.#whenFree(() => this.#trim());
    await this.#whenFree(() => this.#emptyLog());
  }

  /** Cuts free pages off the end of the file, a few at a time. */
  async #trim(): Promise<void> {
    const { free } = this.#sizes();
    if (this.#pragma("auto_vacuum") !== INCREMENTAL || free < MIN_GAIN_BYTES) return;
    const steps = Math.ceil(this.#pragma("freelist_count") / PAGES_PER_STEP);
    await this.#run(Array(steps).fill(`PRAGMA incremental_vacuum(${PAGES_PER_STEP})`), free);
  }

  /** The passive checkpoint does the copying without the write lock. If a reader holds the log, it stays for next time. */
  async #emptyLog(): Promise<void> {
    const bytes = this.#db.memory ? 0 : (statSync(`${fileOf(this.#db)}-wal`, { throwIfNoEntry: false })?.size ?? 0);
    await this.#run(["PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)"], bytes);
  }

  /** Writes the database afresh, with full pages and no trace of deleted rows. Readers go on meanwhile. */
  rebuild(): Promise<void> {
    return this.#whenFree(async () => void (await this.#run([REBUILD], this.#sizes().used)));
  }
}
