// Commits that lie over a store's rows and never reach the store. There can be several for each journal page, so they are
// kept in a temporary SQLite database. That stays in memory while it is small, and its file has no name, so none is left.
import type Database from "better-sqlite3";
import { Pacer } from "../../core/concurrency.ts";
import { lazyModule } from "../../core/lazy.ts";
import { compareText } from "../../core/order.ts";
import { type Engine, type ReadOptions, type Row, type Scan, visibleRow } from "../../engines/engine.ts";
import type { Rows } from "./rows.ts";

export type Reader = Pick<Engine, "get" | "scan">;

/** Without a value, the row was deleted. */
type Change = [key: string, value: string | null, data: Uint8Array | null];

interface Changes {
  get(key: string): Change | undefined;
  scan(scan: Scan, limit: number): Change[];
}

const sqlite = lazyModule<typeof Database>("better-sqlite3");

const SCHEMA = `
  PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -65536;
  CREATE TABLE changes (key TEXT PRIMARY KEY, value TEXT, data BLOB) WITHOUT ROWID;
  CREATE TABLE authors (author INTEGER, key TEXT, PRIMARY KEY (author, key)) WITHOUT ROWID;
  BEGIN`;
const KEYS_PER_DROP = 1000;

const rowOf = ([key, value, data]: Change, options: ReadOptions | undefined): Row | undefined =>
  value === null ? undefined : visibleRow(data ? { key, value, data } : { key, value }, options);

/** Gives a promise while the changes are not fit to be read. */
type Busy = () => Promise<unknown> | undefined;

function merge(base: Reader, changes: Changes, busy?: Busy): Reader {
  return {
    async get(keys, options) {
      const stored = await base.get(keys, options);
      for (let wait = busy?.(); wait; wait = busy?.()) await wait;
      return keys.map((key, index) => {
        const change = changes.get(key);
        return change ? rowOf(change, options) : stored[index];
      });
    },

    async scan(scan) {
      const direction = scan.reverse ? -1 : 1;
      // Deleted rows take places on both sides, so a page that comes out short is fetched again with a higher limit.
      for (let limit = scan.limit; ; limit *= 2) {
        const stored = await base.scan({ ...scan, limit });
        for (let wait = busy?.(); wait; wait = busy?.()) await wait;
        const byKey = new Map<string, Row | undefined>(stored.map((row) => [row.key, row]));
        for (const change of changes.scan(scan, limit)) byKey.set(change[0], rowOf(change, scan));
        const keys = [...byKey.keys()].sort((a, b) => direction * compareText(a, b)).slice(0, limit);
        const rows = keys.flatMap((key) => byKey.get(key) ?? []);
        if (rows.length >= scan.limit || keys.length < limit) return rows.slice(0, scan.limit);
      }
    },
  };
}

/** Each change has one or more authors, which are numbers that the caller chooses. */
export class RowOverlay {
  readonly #db = new (sqlite())("").exec(SCHEMA);
  readonly #statements = new Map<string, Database.Statement>();

  #statement(sql: string): Database.Statement {
    return this.#statements.getOrInsertComputed(sql, () => this.#db.prepare(sql));
  }

  #changes(author?: number): Changes {
    const from = author === undefined ? "changes WHERE" : "authors CROSS JOIN changes USING (key) WHERE author = ? AND";
    const select = (rest: string, ...values: unknown[]): Change[] =>
      this.#statement(`SELECT key, value, data FROM ${from} ${rest}`)
        .raw()
        .all(...(author === undefined ? values : [author, ...values])) as Change[];
    return {
      get: (key) => select("key = ?", key)[0],
      scan: ({ from, to, reverse }, limit) =>
        select(`key >= ? AND key < ? ORDER BY key ${reverse ? "DESC" : "ASC"} LIMIT (? + 0)`, from, to, limit),
    };
  }

  /** The base with everyone's changes. */
  over(base: Reader, busy?: Busy): Reader {
    return merge(base, this.#changes(), busy);
  }

  /** The base with one author's changes. Checks are ignored, since the caller watches the base for changes itself. */
  writerOver(base: Reader, author: number): Rows {
    return {
      ...merge(base, this.#changes(author)),
      commit: async ({ puts, deletes }) => {
        const write = (...[key, value, data]: Change): void => {
          this.#statement("INSERT OR REPLACE INTO changes VALUES (?, ?, ?)").run(key, value, data);
          this.#statement("INSERT OR IGNORE INTO authors VALUES (?, ?)").run(author, key);
        };
        for (const { key, value, data = null } of puts) write(key, value, data);
        for (const key of deletes) write(key, null, null);
        return true;
      },
    };
  }

  /** Takes back all that the author has changed. */
  async drop(author: number): Promise<void> {
    const pacer = new Pacer();
    const someKeys = `SELECT key FROM authors WHERE author = $author ORDER BY key LIMIT ${KEYS_PER_DROP}`;
    for (let dropped = KEYS_PER_DROP; dropped === KEYS_PER_DROP;) {
      this.#statement(`DELETE FROM changes WHERE key IN (${someKeys})`).run({ author });
      dropped = this.#statement(`DELETE FROM authors WHERE author = $author AND key IN (${someKeys})`).run({
        author,
      }).changes;
      if (pacer.due) await pacer.rest();
    }
  }

  close(): void {
    this.#db.close();
  }
}
