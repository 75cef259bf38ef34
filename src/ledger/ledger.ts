import type { Cache } from "../core/cache.ts";
import { CairnError, hasCode } from "../core/errors.ts";
import type { Engine, Range, Row } from "../engines/engine.ts";
import { ActivityLog } from "./commit/activity-log.ts";
import { applyChanges, type Change, preparationOf, readsOf } from "./commit/change.ts";
import { Committer, type Job } from "./commit/committer.ts";
import { Guesses } from "./commit/guesses.ts";
import { Lanes } from "./commit/lanes.ts";
import { CommitQueue } from "./commit/queue.ts";
import { Contest, Referee } from "./commit/right-of-way.ts";
import { PACK_VERSIONS, packAfterAppend } from "./content/packing.ts";
import { ContentReader } from "./content/reader.ts";
import { keys, spaceOfRow } from "./format/keys.ts";
import type { SpaceId } from "./format/names.ts";
import { type ItemRecord, isLive, type JournalEvent, parseRecord } from "./format/records.ts";
import { TICKS_PER_MS } from "./journal/order.ts";
import { type FormatOptions, openFormat } from "./migration/open.ts";
import { sweepExpired } from "./rows/expiry.ts";
import { parseItem } from "./rows/items.ts";
import { type PageOptions, scanPages } from "./scan.ts";
import type { Actor, Space } from "./space.ts";
import { type SpaceState, stateOf } from "./state.ts";

export interface LedgerOptions extends FormatOptions {
  /** The clock, in milliseconds since 1970. */
  now?: (() => number) | undefined;
  cache: Cache;
}

type ChangeJob = Job<(number | undefined)[]> & { reads: readonly string[]; bytes: number };

export type UntimedEvent = Omit<JournalEvent, "at" | "tick">;

/** Versioned items and their journal on one engine. The store and the workspace are both built on it. */
export class Ledger {
  readonly now: () => number;
  readonly readOnly: boolean;
  readonly durable: boolean;
  readonly hostPaths: readonly string[];
  readonly contents: ContentReader;
  /** Shared with the indexes, so that an erasure clears what they hold too. */
  readonly cache: Cache;
  /** Only if the engine can commit on them. */
  readonly guesses: Guesses | undefined;
  readonly lanes: Lanes;
  readonly #referee: Referee;
  readonly #engine: Engine;
  readonly #queue: CommitQueue;
  readonly #activity: ActivityLog;
  #tick = 0;
  #closing: Promise<void> | undefined;
  #closed = false;

  static async open(engine: Engine, options: LedgerOptions): Promise<Ledger> {
    const opened = await openFormat(engine, options);
    return new Ledger(opened.engine, opened.home, options);
  }

  private constructor(
    engine: Engine,
    home: string | undefined,
    { now = Date.now, readOnly = false, cache }: LedgerOptions,
  ) {
    this.now = () => {
      const at = now();
      this.#tick = Math.max(this.#tick, Math.floor(at * TICKS_PER_MS) + 1);
      return at;
    };
    this.readOnly = readOnly;
    this.durable = engine.durable;
    this.hostPaths = engine.hostPaths ?? [];
    this.#engine = engine;
    this.cache = cache;
    this.guesses = engine.commitOnGuesses && new Guesses(cache);
    this.lanes = new Lanes(home);
    this.#referee = new Referee(engine);
    const committer = new Committer({
      engine,
      now: this.now,
      guesses: this.guesses,
      lanes: this.lanes,
      referee: this.#referee,
    });
    this.#queue = new CommitQueue(committer, engine.singleWriter);
    this.#activity = new ActivityLog(this.#queue);
    this.contents = new ContentReader(this, cache);
  }

  #checkOpen(): void {
    if (this.#closed) throw new CairnError("unavailable", { hint: "The store is closed." });
  }

  get engine(): Engine {
    this.#checkOpen();
    return this.#engine;
  }

  /** Asks the engine one small question, and tells what it is. */
  async probe(): Promise<{ engine: string; formatVersion: number }> {
    return { engine: this.engine.name, formatVersion: Number(await this.record(keys.format)) };
  }

  async record<T>(key: string): Promise<T | undefined> {
    const [row] = await this.engine.get([key]);
    return parseRecord<T>(row?.value);
  }

  pages(within: string | Range, options?: PageOptions): AsyncGenerator<Row[]> {
    return scanPages({ scan: (scan) => this.engine.scan(scan) }, within, options);
  }

  async rows(within: string | Range, options?: PageOptions): Promise<Row[]> {
    const all: Row[] = [];
    for await (const rows of this.pages(within, options)) all.push(...rows);
    return all;
  }

  /** Nothing for a space that was never committed to. */
  async state(space: SpaceId): Promise<SpaceState | undefined> {
    return stateOf(await this.rows(keys.heads(space)));
  }

  /**
   * Repeats upkeep that succeeds only if nobody commits to the space while it works, until it gives true. After a first
   * failure this process's other commits to the space wait, so the upkeep's own jobs must have the `pass`.
   */
  async untilUndisturbed(space: SpaceId, attempt: (pass: symbol) => Promise<boolean>): Promise<void> {
    const pass = Symbol();
    await using contest = new Contest(this.#referee, new Map([[space, undefined]]));
    try {
      while (!(await attempt(pass))) {
        this.#queue.reserve(space, pass);
        if (!(await contest.lost()))
          throw new CairnError("conflict", { hint: "Other writers keep the store too busy for this. Try again." });
      }
    } finally {
      this.#queue.release(space, pass);
    }
  }

  /** For a caller that works a change to one item out again whenever it loses a race. */
  contest(space: SpaceId, key: string): Contest {
    return new Contest(this.#referee, new Map([[space, [keys.item(space, key)]]]));
  }

  /** Every space that was ever committed to and whose id starts with the prefix, in order. */
  async spaces(idPrefix = ""): Promise<Space[]> {
    const rows = await this.rows(keys.spaces(idPrefix));
    return rows.map((row) => ({ id: spaceOfRow(row.key) }));
  }

  /** Nothing if it is missing or has expired. */
  async item(space: SpaceId, key: string): Promise<ItemRecord | undefined> {
    const rowKey = keys.item(space, key);
    return this.liveItem(rowKey, (await this.engine.get([rowKey]))[0]);
  }

  /** The item in a row that was just read. A change often follows, and then need not read the row again. */
  liveItem(rowKey: string, row: Row | undefined): ItemRecord | undefined {
    this.guesses?.saw(rowKey, row?.value);
    const item = parseItem(row?.value);
    return isLive(item, this.now()) ? item : undefined;
  }

  nextTick(): number {
    return this.#tick++;
  }

  /** Adds the time, and a tick that orders the events of one millisecond. */
  withTime(event: UntimedEvent, at = this.now()): JournalEvent {
    return Object.assign(event, { at, tick: this.nextTick() });
  }

  /** Journals what changed nothing. It is durable by the run's next change, a short timer, or `close`. */
  note(actor: Actor, events: readonly UntimedEvent[]): Promise<void> | undefined {
    if (this.readOnly) return undefined;
    const at = this.now();
    return this.#activity.record(
      actor,
      events.map((event) => this.withTime(event, at)),
    );
  }

  /** Journals what has been noted: by everyone, or by the actors of one space. */
  flush(actorSpace?: SpaceId): Promise<void> {
    return this.#activity.flush(actorSpace);
  }

  /** Spares the commit if no such event of the space's actors is waiting. */
  async flushIfAny(actorSpace: SpaceId, isWanted: (event: JournalEvent) => boolean): Promise<void> {
    if (this.#activity.mayHold(actorSpace, isWanted)) await this.flush(actorSpace);
  }

  /** What the job's actors have read so far commits with it, or before it. */
  async transact<T>(job: Job<T>): Promise<T> {
    this.#checkOpen();
    const readerSpaces: Space[] = [];
    for (const actor of job.actors ?? []) {
      if (!actor || this.#activity.idle) continue;
      const earlier = this.#activity.inFlight(actor.run);
      if (earlier.length > 0) await Promise.allSettled(earlier);
      for (const reader of this.#activity.send(actor.run)) readerSpaces.push(reader.space);
    }
    return this.#queue.submit(readerSpaces.length > 0 ? { ...job, spaces: [...job.spaces, ...readerSpaces] } : job);
  }

  /** A job that makes the changes, all or none. */
  changeJob(actor: Actor | undefined, changes: readonly Change[]): ChangeJob {
    const tick = this.nextTick();
    const spaces = new Set<Space>();
    let bytes = 0;
    for (const change of changes) {
      spaces.add(change.space);
      bytes += change.content?.bytes?.length ?? 0;
    }
    return {
      spaces: [...spaces],
      reads: readsOf(changes),
      actors: [actor],
      bytes,
      sharesPages: true,
      prepare: preparationOf(this.contents, changes),
      run: (transaction) => applyChanges({ transaction, contents: this.contents, actor, tick }, changes),
    };
  }

  /** Gives the new versions, and `undefined` for the deletion of what was not there. */
  async commit(actor: Actor | undefined, changes: readonly Change[]): Promise<(number | undefined)[]> {
    if (changes.length === 0) return [];
    const versions = await this.#commitMakingRoom(this.changeJob(actor, changes));
    for (const [index, { space, key, append }] of changes.entries()) {
      const version = versions[index] as number;
      if (append && version % PACK_VERSIONS === 0) await packAfterAppend(this, { space: space.id, key }, version);
    }
    return versions;
  }

  async #commitMakingRoom<T>(job: Job<T>): Promise<T> {
    try {
      return await this.transact(job);
    } catch (error) {
      // Expired items hold their room and their directories until they are swept.
      if (!hasCode(error, "quota_exceeded", "is_directory")) throw error;
      const swept = await Promise.all(job.spaces.map((space) => sweepExpired(this, space)));
      if (!swept.some(Boolean)) throw error;
      return this.transact(job);
    }
  }

  /** Gives the room of deleted rows back to the disk, where the engine can. */
  async shrink(): Promise<void> {
    await this.engine.shrink?.();
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    try {
      await this.#queue.idle();
      await this.flush();
    } finally {
      this.#closed = true;
      await this.#queue.idle();
      this.#activity.stopTimer();
      await this.#engine.close();
    }
  }
}
