import type Database from "better-sqlite3";
import { chunksOf } from "../../core/concurrency.ts";
import { compareText } from "../../core/order.ts";
import {
  type Commit,
  type Link,
  linkedIdIn,
  type ReadOptions,
  type Row,
  type Scan,
  sizeOf,
  visibleRow,
} from "../engine.ts";
import { SortedMap } from "../sorted-map.ts";
import { CommitLog, type Writes } from "./commit-log.ts";
import { inPageOrder } from "./page-order.ts";
import { openTables, SMALL_DATA_BYTES, type Tables } from "./tables.ts";

const ROWS_PER_ORDERING = 256;
const FOLD_AT_ENTRIES = 128;
/** Deletions take few bytes of the log, but folding each takes as long as folding a put. */
const FOLD_AT_ROWS = 2048;
/** A commit this large gains nothing from being written twice. */
const DIRECT_BYTES = 30 * 1024;

const MAX_LOOKED = { rows: 256, valueChars: 1024 };

/** A put, or the key of a deleted row. */
type Recent = Row | string;

/**
 * A commit's rows lie all over the tables, and syncing a page for each is most of what a write would cost.
 * So a small commit is one entry of a log, and now and then a commit folds the log into the tables.
 * Every operation first reads what other processes have added to the log. All must run inside a transaction.
 */
export class BufferedRows {
  readonly #tables: Tables;
  readonly #log: CommitLog;
  /** Changes whenever another connection has committed. */
  readonly #dataVersion: Database.Statement<[], number>;
  #seenVersion: number | undefined;
  #recent = new SortedMap<Recent>();
  /**
   * What the tables were last found to hold, without data. `null` stands for no row. A commit checks the rows that were
   * just read, and the next commit mostly reads them again. It holds until any connection folds.
   */
  readonly #looked = new Map<string, Row | null>();

  constructor(db: Database.Database) {
    this.#tables = openTables(db);
    this.#log = new CommitLog(db);
    this.#dataVersion = db.prepare<[], number>("PRAGMA data_version").pluck();
  }

  /** Makes the next operation read the log afresh. Call it after a rollback, which may have undone what is remembered. */
  forget(): void {
    this.#seenVersion = undefined;
    this.#log.forget();
  }

  #catchUp(): void {
    const version = this.#dataVersion.get();
    if (version === this.#seenVersion) return;
    const { restarted, entries } = this.#log.readNew();
    this.#looked.clear();
    if (restarted) this.#recent = new SortedMap();
    for (const entry of entries) this.#remember(entry);
    this.#seenVersion = version;
  }

  #remember({ puts, deletes }: Writes): void {
    for (const key of deletes) this.#recent.set(key, key);
    for (const row of puts) this.#recent.set(row.key, row);
  }

  #row(key: string, options?: ReadOptions): Row | undefined {
    const recent = this.#recent.get(key);
    if (recent === undefined) return options?.withData ? this.#tables.get(key, true) : this.#tableRow(key);
    return typeof recent === "string" ? undefined : visibleRow(recent, options);
  }

  #tableRow(key: string): Row | undefined {
    const known = this.#looked.get(key);
    if (known !== undefined) return known ?? undefined;
    const row = this.#tables.get(key, false);
    if (this.#looked.size >= MAX_LOOKED.rows) this.#looked.clear();
    if (!row || row.value.length <= MAX_LOOKED.valueChars) this.#looked.set(key, row ?? null);
    return row;
  }

  get(keys: readonly string[], options: ReadOptions | undefined): (Row | undefined)[] {
    this.#catchUp();
    return keys.map((key) => this.#row(key, options));
  }

  getLinked(key: string, link: Link): Row | undefined {
    this.#catchUp();
    const value = this.#row(key)?.value;
    if (value === undefined) return undefined;
    const id = linkedIdIn(value, link);
    return {
      key,
      value,
      data: id === undefined ? undefined : this.#row(link.prefix + id + link.suffix, { withData: true })?.data,
    };
  }

  scan(scan: Scan): Row[] {
    this.#catchUp();
    const recent = this.#recent.scan(scan, Infinity);
    if (recent.length === 0) return this.#tables.scan(scan, scan.limit);
    const newer = recent.filter((row) => typeof row !== "string");
    const deleted = recent.length - newer.length;
    const older = this.#tables
      .scan(scan, scan.limit + deleted)
      .filter((row) => this.#recent.get(row.key) === undefined);
    const direction = scan.reverse ? -1 : 1;
    return [...older, ...newer.slice(0, scan.limit).map((row) => visibleRow(row, scan))]
      .sort((a, b) => direction * compareText(a.key, b.key))
      .slice(0, scan.limit);
  }

  commit(commit: Commit): boolean {
    this.#catchUp();
    if (commit.checks.some(({ key, value }) => value !== this.#row(key)?.value)) return false;
    let bytes = 0;
    for (const key of commit.deletes) bytes += key.length;
    for (const row of commit.puts) bytes += sizeOf(row);
    this.#remember(commit);
    if (bytes >= DIRECT_BYTES || this.#log.length >= FOLD_AT_ENTRIES || this.#recent.size >= FOLD_AT_ROWS) this.#fold();
    else this.#log.append(commit);
    return true;
  }

  /** Leaves everything in the tables, and no old entry in the log. */
  settle(): void {
    this.#catchUp();
    this.#fold();
    this.#log.dropSlots();
  }

  #fold(): void {
    const withSmallData: Row[] = [];
    for (const recent of this.#recent.values()) {
      if (typeof recent === "string") this.#tables.delete(recent);
      else if (recent.data && recent.data.length <= SMALL_DATA_BYTES) withSmallData.push(recent);
      else this.#tables.put(recent);
    }
    for (const rows of chunksOf(withSmallData, ROWS_PER_ORDERING))
      for (const row of inPageOrder(rows)) this.#tables.put(row);
    if (this.#log.length > 0) this.#log.restart();
    this.#looked.clear();
    this.#recent = new SortedMap();
  }
}
