import { randomUUID } from "node:crypto";
import type Database from "better-sqlite3";
import { CairnError } from "../../core/errors.ts";
import type { Commit } from "../engine.ts";

export type Writes = Pick<Commit, "puts" | "deletes">;

/** Slot 0 holds the current epoch. The slots after it that have that epoch are the log; the others wait for reuse. */
export const LOG_SCHEMA = `
  CREATE TABLE IF NOT EXISTS cairnfs_log (slot INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, entry BLOB);`;

const MIN_SLOT_BYTES = 8 * 1024;
/**
 * A slot is this much short of a power of two. SQLite then keeps nearly a whole page of it beside the epoch, which
 * changes anyway, instead of a few hundred bytes, and so each commit has one page less to write.
 */
const SLOT_SHORTFALL_BYTES = 128;
const HEADER_BYTES = 4;

/** The length of a JSON index, the index, then each put's data, then padding. A random id makes each entry unique. */
function encodeEntry({ puts, deletes }: Writes): Buffer {
  const rows = puts.map(({ key, value, data }) => [key, value, data?.length ?? 0]);
  const index = JSON.stringify([rows, deletes, randomUUID()]);
  const indexBytes = Buffer.byteLength(index);
  let end = HEADER_BYTES + indexBytes;
  const needed = puts.reduce((sum, { data }) => sum + (data?.length ?? 0), end);
  const entry = Buffer.allocUnsafe(
    Math.max(MIN_SLOT_BYTES, 2 ** Math.ceil(Math.log2(needed + SLOT_SHORTFALL_BYTES))) - SLOT_SHORTFALL_BYTES,
  );
  entry.writeUInt32BE(indexBytes);
  entry.write(index, HEADER_BYTES);
  for (const { data } of puts) {
    if (data) entry.set(data, end);
    end += data?.length ?? 0;
  }
  return entry.fill(0, end);
}

function decodeEntry(entry: Buffer): Writes {
  try {
    let end = HEADER_BYTES + entry.readUInt32BE();
    const [puts, deletes]: [[string, string, number][], string[]] = JSON.parse(
      entry.toString("utf8", HEADER_BYTES, end),
    );
    const takeData = (length: number): Buffer | undefined => {
      end += length;
      return length > 0 ? Buffer.from(entry.subarray(end - length, end)) : undefined;
    };
    return { puts: puts.map(([key, value, length]) => ({ key, value, data: takeData(length) })), deletes };
  } catch (cause) {
    throw new CairnError("corrupt", { hint: "A recent commit in the SQLite database cannot be read.", cause });
  }
}

/**
 * The commits that are not yet in the tables. Slots are padded to a few fixed sizes and reused,
 * because SQLite overwrites a row of unchanged size in place, and then has only that row's pages to sync.
 */
export class CommitLog {
  readonly #getEpoch: Database.Statement<[], number>;
  readonly #getEntry: Database.Statement<[number, number], Buffer>;
  readonly #putSlot: Database.Statement<[number, number, Buffer | null]>;
  readonly #deleteSlots: Database.Statement;
  #epoch: number | undefined;
  #length = 0;
  #newest: Buffer | undefined;

  constructor(db: Database.Database) {
    this.#getEpoch = db.prepare<[], number>("SELECT epoch FROM cairnfs_log WHERE slot = 0").pluck();
    this.#getEntry = db
      .prepare<[number, number], Buffer>("SELECT entry FROM cairnfs_log WHERE slot = ? AND epoch = ?")
      .pluck();
    this.#putSlot = db.prepare(
      "INSERT INTO cairnfs_log VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET epoch = excluded.epoch, entry = excluded.entry",
    );
    this.#deleteSlots = db.prepare("DELETE FROM cairnfs_log WHERE slot > 0");
  }

  get length(): number {
    return this.#length;
  }

  /** The entries that this process has not seen. `restarted` means that the earlier ones must be forgotten. */
  readNew(): { restarted: boolean; entries: Writes[] } {
    const epoch = this.#getEpoch.get() ?? 0;
    const restarted = epoch !== this.#epoch || this.#wentBack(epoch);
    if (restarted) [this.#epoch, this.#length] = [epoch, 0];
    const entries: Writes[] = [];
    for (;;) {
      const entry = this.#getEntry.get(this.#length + 1, epoch);
      if (!entry) return { restarted, entries };
      entries.push(decodeEntry(entry));
      this.#length++;
      this.#newest = entry;
    }
  }

  /** A backup that is restored into the open database can have the same epoch, with fewer entries or with others. */
  #wentBack(epoch: number): boolean {
    return this.#length > 0 && !this.#getEntry.get(this.#length, epoch)?.equals(this.#newest as Buffer);
  }

  append(writes: Writes): void {
    this.#newest = encodeEntry(writes);
    this.#putSlot.run(++this.#length, this.#epoch ?? 0, this.#newest);
  }

  restart(): void {
    [this.#epoch, this.#length] = [(this.#epoch ?? 0) + 1, 0];
    this.#putSlot.run(0, this.#epoch, null);
  }

  /** Drops the old entries that wait for reuse. The log must be empty. */
  dropSlots(): void {
    this.#deleteSlots.run();
  }

  /** Makes the next `readNew` start over. */
  forget(): void {
    this.#epoch = undefined;
  }
}
