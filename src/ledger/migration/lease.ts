// One process at a time migrates a store. It holds the row `keys.migration`, and each of its commits replaces that row.
// The others watch the row, and take it over once it stands still. A takeover is always safe, since the next commit of
// the process that lost the row fails.
import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { type Commit, type ReadOptions, type Row, type Scan, sizeOf } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import { commitGuarded, type Rows } from "./rows.ts";

export interface MigrationProgress {
  /** Namespaces, threads, mirrors and callers' own journals. The total is 0 until they have been counted. */
  spacesDone: number;
  spacesTotal: number;
  /** Read or written so far. It goes on counting within a large space. */
  rows: number;
}

/** The value of `keys.migration`. */
export interface MigrationRecord extends MigrationProgress {
  /** Random, and new with each commit. Absent while no process is at work. */
  beat?: string | undefined;
  /** Without a fence in the engine, a process of 0.1.0 that is still running can go on creating spaces. */
  finished?: "fenced" | "unfenced" | undefined;
}

interface Waiting extends PromiseWithResolvers<boolean> {
  commit: Commit;
}

const BEAT_EVERY_MS = 400;
const MAX_JOINED_ROWS = 2000;
const MAX_JOINED_BYTES = 1024 * 1024;

/** The store's rows, for as long as this process holds the lease. Commits that wait together are sent as one. */
export class Lease implements Rows {
  readonly progress: MigrationProgress;
  readonly #rows: Rows;
  readonly #onCommit: (progress: MigrationProgress) => void;
  #value: string;
  #beatAt = Number.NEGATIVE_INFINITY;
  #waiting: Waiting[] = [];
  #isSending = false;

  /** The first commit takes the lease, provided that the row still has this `value`. */
  constructor(rows: Rows, value: string, progress: MigrationProgress, onCommit: (progress: MigrationProgress) => void) {
    this.#rows = rows;
    this.#value = value;
    this.progress = progress;
    this.#onCommit = onCommit;
  }

  async get(rowKeys: readonly string[], options?: ReadOptions): Promise<(Row | undefined)[]> {
    return this.#afterRead(await this.#rows.get(rowKeys, options));
  }

  async scan(scan: Scan): Promise<Row[]> {
    return this.#afterRead(await this.#rows.scan(scan));
  }

  /** A long stretch of reading must not look like a process that has died. */
  async #afterRead<T extends unknown[]>(rows: T): Promise<T> {
    this.progress.rows += rows.length;
    if (!this.#isSending && performance.now() - this.#beatAt > BEAT_EVERY_MS) await this.beat();
    return rows;
  }

  async beat(): Promise<void> {
    await this.commit({ checks: [], puts: [], deletes: [] });
  }

  commit(commit: Commit): Promise<boolean> {
    const waiting = { commit, ...Promise.withResolvers<boolean>() };
    this.#waiting.push(waiting);
    if (!this.#isSending) void this.#sendAll();
    return waiting.promise;
  }

  /** Gives the lease up. No commit may be under way. */
  async release({ finished }: Pick<MigrationRecord, "finished"> = {}): Promise<void> {
    await this.#send({ checks: [], puts: [], deletes: [] }, { finished });
  }

  async #send(commit: Commit, fields: Partial<MigrationRecord> = { beat: randomUUID() }): Promise<boolean> {
    const value = JSON.stringify({ ...this.progress, ...fields } satisfies MigrationRecord);
    if (!(await commitGuarded(this.#rows, { key: keys.migration, value: this.#value }, commit, value))) return false;
    [this.#value, this.#beatAt] = [value, performance.now()];
    this.progress.rows += commit.puts.length + commit.deletes.length;
    this.#onCommit({ ...this.progress });
    return true;
  }

  async #sendAll(): Promise<void> {
    this.#isSending = true;
    while (this.#waiting.length > 0) {
      await nextTurn();
      const group = this.#takeGroup();
      try {
        const all = <Part extends "checks" | "puts" | "deletes">(part: Part) =>
          group.flatMap(({ commit }): readonly unknown[] => commit[part]) as unknown as Commit[Part];
        const landed = await this.#send({ checks: all("checks"), puts: all("puts"), deletes: all("deletes") });
        // Sent one by one, only those fail whose own checks do.
        for (const { commit, resolve } of group) resolve(landed || (group.length > 1 && (await this.#send(commit))));
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    }
    this.#isSending = false;
  }

  /** The waiting commits that fit in one, and have no row in common. */
  #takeGroup(): Waiting[] {
    const taken = new Set<string>();
    let bytes = 0;
    const { group = [], later = [] } = Object.groupBy(this.#waiting, ({ commit: { puts, deletes } }) => {
      if (taken.size >= MAX_JOINED_ROWS || bytes >= MAX_JOINED_BYTES) return "later";
      const rowKeys = [...puts.map(({ key }) => key), ...deletes];
      if (rowKeys.some((key) => taken.has(key))) return "later";
      for (const key of rowKeys) taken.add(key);
      for (const row of puts) bytes += sizeOf(row);
      return "group";
    });
    this.#waiting = later;
    return group;
  }
}
