import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { CairnError } from "../../core/errors.ts";
import type { Commit, Engine } from "../../engines/engine.ts";
import { isCountRow, isHeadRow, isItemRow, keys, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type RightOfWay, type SpaceRecord } from "../format/records.ts";
import type { Actor, Space } from "../space.ts";
import type { Lookup } from "./draft-rows.ts";
import type { Guesses } from "./guesses.ts";
import { anyLaterLane, type Lanes, WIDENED } from "./lanes.ts";
import { Contest, type Needs, type Referee } from "./right-of-way.ts";
import { Transaction } from "./transaction.ts";

export interface Job<T> {
  spaces: readonly Space[];
  /** The rows that `run` is likely to get. For any other it gets nothing at first, and runs again once that is fetched. */
  reads?: readonly string[];
  /** Those in whose name `run` journals. */
  actors?: readonly (Actor | undefined)[];
  /** Roughly how much it writes. */
  bytes?: number;
  /** It does not look at a head's position, so it may go on with the journal page of the job before it. */
  sharesPages?: boolean;
  /** It only stores the same content in less room, so an engine that is full should still take it. */
  savesRoom?: boolean;
  /** Lets it into a space that is reserved for the upkeep which holds this pass. */
  pass?: symbol | undefined;
  /** Reads what helps `run`, in the job's turn, so that later jobs do not overtake it. It must commit nothing. */
  prepare?: (() => Promise<void>) | undefined;
  /** It may run several times, so it must have no effect outside the transaction. */
  run(transaction: Transaction): T;
}

export type Outcome = { result: unknown } | { error: unknown };

export interface Committed {
  /** One for each job. */
  outcomes: Outcome[];
  wrote: boolean;
}

/** Another process has had the right of way in these spaces for a while. Nothing was committed. */
export interface Postponed {
  waitsFor: SpaceId[];
}

export interface CommitterParts {
  engine: Engine;
  now(): number;
  guesses: Guesses | undefined;
  lanes: Lanes;
  referee: Referee;
}

type Known = Map<string, string | undefined>;

interface Attempt {
  transaction: Transaction;
  commit: Commit | undefined;
  outcomes: Outcome[];
  /** The other writers whose right of way the commit would violate, each with the rows that both need. */
  mustWaitFor: { space: SpaceId; rows: string[]; age: number }[];
}

/** A wrong guess sends the commit twice, which beyond this costs more than a right one saves. */
const MAX_GUESSING = { bytes: 256 * 1024, rows: 1000 };
const WAITING_POLL_MS = 8;
/** Waiting here holds up the other spaces of this commit, and on some engines all others. */
const MAX_WAITING_MS = 50;
const PROMPT_RETRIES = 2;

/** Works out one commit from several jobs, and tries it until it lands. */
export class Committer {
  readonly #parts: CommitterParts;
  /** By space, the directory count that a commit last had to fetch late. The next commit probably needs it too. */
  readonly #lateCounts = new LRUCache<SpaceId, string>({ max: 256 });
  readonly #lostMarks = new LRUCache<string, true>({ max: 256 });

  constructor(parts: CommitterParts) {
    this.#parts = parts;
  }

  async commit(jobs: readonly Job<unknown>[], bytes: number): Promise<Committed | Postponed> {
    const { engine, guesses, referee } = this.#parts;
    const preparing = jobs.flatMap((job) => job.prepare?.() ?? []);
    if (preparing.length > 0) await Promise.all(preparing);
    const wanted = this.#readsOf(jobs);
    let known: Known | undefined;
    // Unless this process has written to the space lately, its guess of the head would be wrong.
    const isWorthGuessing = bytes <= MAX_GUESSING.bytes && wanted.size <= MAX_GUESSING.rows;
    if (guesses && isWorthGuessing && guesses.of(wanted.values().next().value ?? "") !== undefined) {
      const guessed: Known = new Map();
      const guess: Lookup = (key) => guessed.getOrInsertComputed(key, () => guesses.of(key));
      for (const key of wanted) guess(key);
      const hopeful = this.#attempt(jobs, guess, false);
      // Without a commit nothing would check the guesses, so that outcome does not count.
      if (hopeful.commit && hopeful.mustWaitFor.length === 0) {
        const checks = Array.from(guessed, ([key, value]) => ({ key, value }));
        const found = await engine.commitOnGuesses?.(checks, hopeful.commit);
        if (!found) return this.#conclude(hopeful, guessed);
        if (found.length > 0) known = new Map(checks.map(({ key }, index) => [key, found[index]]));
        for (const key of guessed.keys()) wanted.add(key);
      }
    }

    let contest: Contest | undefined;
    let losses = 0;
    try {
      for (;;) {
        const fetched = known ?? (await this.#fetch(wanted));
        known = undefined;
        let isComplete = true;
        const lookUp: Lookup = (key) => {
          if (fetched.has(key)) return fetched.get(key);
          wanted.add(key);
          if (isCountRow(key)) this.#lateCounts.set(spaceOfRow(key), key);
          isComplete = false;
          return undefined;
        };
        const attempt = this.#attempt(jobs, lookUp, contest !== undefined);
        const { commit, mustWaitFor } = attempt;
        if (!isComplete) continue;
        if (mustWaitFor.length > 0) {
          await this.#giveWay(mustWaitFor.flatMap(({ rows }) => rows));
          if (mustWaitFor.some(({ age }) => age > MAX_WAITING_MS))
            return { waitsFor: mustWaitFor.map(({ space }) => space) };
          continue;
        }
        if (!commit || (await engine.commit(commit))) return this.#conclude(attempt, fetched);

        contest ??= new Contest(referee);
        const { needs, fresh } = await this.#learnFromLoss(attempt, commit, fetched, wanted);
        if (!(await contest.lost(needs))) break;
        // The first retries follow at once, so what has just been read is as new as anything could be.
        if (++losses <= PROMPT_RETRIES) known = fresh;
      }
    } finally {
      await contest?.[Symbol.asyncDispose]();
    }
    throw new CairnError("conflict", {
      hint: "Other writers kept getting there first. Nothing was changed; try again.",
    });
  }

  #headKey(space: SpaceId, number = this.#parts.lanes.numberIn(space)): string {
    return keys.head(space, this.#parts.lanes.nameOf(space, number));
  }

  /** A head comes first. */
  #readsOf(jobs: readonly Job<unknown>[]): Set<string> {
    const wanted = new Set<string>();
    for (const job of jobs) {
      for (const { id } of job.spaces) {
        wanted.add(this.#headKey(id)).add(keys.space(id)).add(keys.rightOfWay(id));
        const count = this.#lateCounts.get(id);
        if (count) wanted.add(count);
      }
      for (const key of job.reads ?? []) wanted.add(key);
      for (const actor of job.actors ?? []) if (actor) wanted.add(keys.runMark(actor.run, actor.fingerprint));
    }
    return wanted;
  }

  /** Heads, then spaces' rows, then the rest: a row that is read after its guard is at least as new as that guard. */
  async #fetch(wanted: ReadonlySet<string>): Promise<Known> {
    const [heads, spaces, others] = [[], [], []] as [string[], string[], string[]];
    for (const key of wanted) (isHeadRow(key) ? heads : key.startsWith(keys.spaces("")) ? spaces : others).push(key);
    const rowKeys = heads.concat(spaces, others);
    const rows = await this.#parts.engine.get(rowKeys);
    const known: Known = new Map();
    for (const [index, key] of rowKeys.entries()) known.set(key, rows[index]?.value);
    return known;
  }

  #attempt(jobs: readonly Job<unknown>[], lookUp: Lookup, isContested: boolean): Attempt {
    const { lanes, now, referee } = this.#parts;
    const transaction = new Transaction({
      lookUp,
      lanes,
      now: now(),
      writer: referee.writer,
      isContested,
      sharesRun: (key) => this.#lostMarks.has(key),
    });
    const outcomes = jobs.map((job): Outcome => {
      if (!job.sharesPages) transaction.closePages();
      try {
        return { result: transaction.attempt(job.run) };
      } catch (error) {
        return { error };
      }
    });
    const mustWaitFor: Attempt["mustWaitFor"] = [];
    for (const space of transaction.entered.keys()) {
      const note = transaction.record<RightOfWay>(keys.rightOfWay(space));
      if (!note || referee.isOwn(note)) continue;
      const rows = note.rows?.filter((key) => transaction.writes(key)) ?? [keys.space(space)];
      const age = referee.ageOf(space, note);
      if (age > note.ms) transaction.delete({ id: space }, keys.rightOfWay(space));
      else if (rows.length > 0) mustWaitFor.push({ space, rows, age });
    }
    const commit = transaction.toCommit();
    if (commit)
      commit.housekeeping =
        jobs.every((job) => job.savesRoom) || !commit.puts.some(({ key, data }) => data || isItemRow(key));
    return { transaction, commit, outcomes, mustWaitFor };
  }

  #conclude({ commit, outcomes }: Attempt, known: Known): Committed {
    this.#parts.guesses?.learn(known, commit);
    return { outcomes, wrote: commit !== undefined };
  }

  async #giveWay(rowKeys: readonly string[]): Promise<void> {
    // In another lane this process would count a directory's entries in another row.
    for (const key of rowKeys.filter(isCountRow)) this.#parts.lanes.moveTo(spaceOfRow(key), anyLaterLane());
    await sleep(Math.random() * WAITING_POLL_MS);
  }

  /** Finds out which rows another writer changed, and leaves each lane that it has used. */
  async #learnFromLoss(
    { transaction }: Attempt,
    { checks }: Commit,
    known: Known,
    wanted: Set<string>,
  ): Promise<{ needs: Needs; fresh: Known | undefined }> {
    const spares = new Map(Array.from(transaction.entered.keys(), (space) => [space, anyLaterLane()]));
    const spareKeys = Array.from(spares, ([space, number]) => this.#headKey(space, number));
    const fresh = await this.#fetch(wanted.union(new Set(spareKeys)));
    const changed = checks.filter(({ key, value }) => fresh.get(key) !== value).map(({ key }) => key);
    for (const key of changed) if (key.startsWith(keys.allRunMarks)) this.#lostMarks.set(key, true);
    const needs = new Map<SpaceId, string[] | undefined>();
    let isCurrent = true;
    for (const [space, spare] of spares) {
      const [headKey, spaceKey] = [this.#headKey(space), keys.space(space)];
      const own = changed.filter((key) => spaceOfRow(key) === space);
      const rows = own.filter((key) => key !== headKey && key !== spaceKey);
      const [before, after] = [known, fresh].map((values) => parseRecord<SpaceRecord>(values.get(spaceKey))?.holds);
      const wasHeld = before !== after;
      if (own.length > 0 && (wasHeld || transaction.held.has(space))) needs.set(space, undefined);
      else if (rows.length > 0) needs.set(space, rows);
      // A hold changes every head, and is no reason to leave a lane.
      if (!own.includes(headKey) || wasHeld) continue;
      this.#parts.lanes.moveTo(space, spare);
      wanted.add(this.#headKey(space));
      if (await this.#widen(spaceKey, fresh.get(spaceKey))) isCurrent = false;
    }
    return { needs, fresh: isCurrent ? fresh : undefined };
  }

  /**
   * Opens a space to more lanes, and tells whether that was needed. It is a commit of its own, which a busy writer
   * cannot beat, and from which that writer learns to count directories' entries where it is in nobody's way.
   */
  async #widen(key: string, value: string | undefined): Promise<boolean> {
    const record = parseRecord<SpaceRecord>(value);
    if (record?.lanes !== 1 || record.copying) return false;
    const puts = [{ key, value: JSON.stringify({ ...record, ...WIDENED }) }];
    await this.#parts.engine.commit({ checks: [{ key, value }], puts, deletes: [], housekeeping: true });
    return true;
  }
}
