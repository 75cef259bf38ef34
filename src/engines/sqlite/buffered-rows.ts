import type Database from "better-sqlite3";
import { CairnError } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import type { Commit, Row, Scan } from "../engine.ts";
import { SortedMap } from "../sorted-map.ts";
import { openTables, type Tables, type Write } from "./tables.ts";

const FOLD_AT_ROWS = 2000;
const FOLD_AT_CHARS = 1024 * 1024;
/** A commit this large gains nothing from being written twice. */
const DIRECT_BYTES = 64 * 1024;

/** What the entries of `cairnfs_recent` add up to. */
class Recent {
  readonly writes = new SortedMap<Write>();
  /** Data of writes that later ones replaced. */
  readonly orphans: number[] = [];
  lastId: number;
  chars = 0;

  constructor(lastId: number) {
    this.lastId = lastId;
  }

  add(writes: readonly Write[], chars: number): void {
    for (const write of writes) {
      const replacedData = this.writes.get(write[0])?.[2];
      if (replacedData) this.orphans.push(replacedData);
      this.writes.set(write[0], write);
    }
    this.chars += chars;
  }
}

function parseWrites(json: string): Write[] {
  try {
    return JSON.parse(json);
  } catch (cause) {
    throw new CairnError("corrupt", { hint: "A recent commit in the SQLite database is not valid JSON.", cause });
  }
}

/**
 * A commit's rows lie all over the key tree, and syncing a page for each is most of what a write would cost.
 * So a commit is one entry at the end of `cairnfs_recent`, and now and then one folds all entries into the tree.
 * Every operation first reads the entries that it has not seen, so every process sees every commit.
 * All methods must run inside a transaction.
 */
export class BufferedRows {
  readonly #tables: Tables;
  readonly #entriesAfter: Database.Statement<[number], [number, string | null]>;
  readonly #addEntry: Database.Statement<[number, string | null]>;
  readonly #deleteEntries: Database.Statement;
  #recent = new Recent(0);

  constructor(db: Database.Database) {
    this.#tables = openTables(db);
    this.#entriesAfter = db
      .prepare<[number], [number, string | null]>("SELECT id, writes FROM cairnfs_recent WHERE id > ?")
      .raw();
    this.#addEntry = db.prepare("INSERT INTO cairnfs_recent VALUES (?, ?)");
    this.#deleteEntries = db.prepare("DELETE FROM cairnfs_recent");
  }

  /** After a transaction that was rolled back. */
  forget(): void {
    this.#recent = new Recent(0);
  }

  #catchUp(): Recent {
    for (const [id, json] of this.#entriesAfter.all(this.#recent.lastId)) {
      // An entry without writes marks a fold: all before it is in the tree.
      if (json === null) this.#recent = new Recent(id);
      else this.#recent.add(parseWrites(json), json.length);
      this.#recent.lastId = id;
    }
    return this.#recent;
  }

  #rowOf([key, value, dataId]: Write, withData: boolean | undefined): Row | undefined {
    if (value === null) return undefined;
    return { key, value, data: withData && dataId ? this.#tables.getData(dataId) : undefined };
  }

  get(keys: readonly string[], withData: boolean | undefined): (Row | undefined)[] {
    const { writes } = this.#catchUp();
    return keys.map((key) => {
      const write = writes.get(key);
      return write ? this.#rowOf(write, withData) : this.#tables.get(key, withData);
    });
  }

  scan(scan: Scan): Row[] {
    const { writes } = this.#catchUp();
    const newer = writes.scan(scan, Infinity);
    if (newer.length === 0) return this.#tables.scan(scan, scan.limit);
    const deleted = newer.filter(([, value]) => value === null).length;
    const older = this.#tables.scan(scan, scan.limit + deleted).filter((row) => !writes.get(row.key));
    const direction = scan.reverse ? -1 : 1;
    return [
      ...older,
      ...newer.slice(0, scan.limit + deleted).flatMap((write) => this.#rowOf(write, scan.withData) ?? []),
    ]
      .sort((a, b) => direction * compareText(a.key, b.key))
      .slice(0, scan.limit);
  }

  commit({ checks, puts, deletes }: Commit): boolean {
    const checked = this.get(
      checks.map((check) => check.key),
      false,
    );
    if (checks.some((check, index) => check.value !== checked[index]?.value)) return false;

    const writes: Write[] = deletes.map((key) => [key, null, null]);
    for (const { key, value, data } of puts) writes.push([key, value, data ? this.#tables.addData(data) : null]);
    const chars = writes.reduce((sum, [key, value]) => sum + key.length + (value?.length ?? 0), 0);
    const recent = this.#recent;
    recent.add(writes, chars);
    const isLarge = chars >= DIRECT_BYTES || puts.some(({ data }) => data && data.length >= DIRECT_BYTES);
    if (isLarge || recent.chars >= FOLD_AT_CHARS || recent.writes.size >= FOLD_AT_ROWS) this.fold();
    else this.#addEntry.run(++recent.lastId, JSON.stringify(writes));
    return true;
  }

  fold(): void {
    const { writes, orphans, lastId } = this.#catchUp();
    if (writes.size === 0) return;
    for (const write of writes.values()) this.#tables.apply(write);
    for (const id of orphans) this.#tables.deleteData(id);
    this.#deleteEntries.run();
    this.#addEntry.run(lastId + 1, null);
    this.#recent = new Recent(lastId + 1);
  }
}
