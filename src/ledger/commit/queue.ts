import { randomUUID } from "node:crypto";
import { Backoff } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import type { Commit, Engine, Values } from "../../engines/engine.ts";
import { isItemRow, keys } from "../format/keys.ts";
import type { Actor, Space } from "../space.ts";
import type { Guesses } from "./guesses.ts";
import { Transaction } from "./transaction.ts";

export interface Job<T> {
  spaces: readonly Space[];
  /** The keys that `run` gets, apart from the heads. */
  reads?: readonly string[];
  /** Those in whose name `run` journals. */
  actors?: readonly (Actor | undefined)[];
  /** Roughly how much it writes. */
  bytes?: number;
  /** It does not look at a head's position, so it may go on with the journal page of the job before it. */
  sharesPages?: boolean;
  /** Runs again if another process commits first, so it must have no effect outside the transaction. */
  run(transaction: Transaction): T;
}

interface Waiting {
  job: Job<unknown>;
  lanes: string[];
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

interface Group {
  members: Waiting[];
  bytes: number;
}

/** Each tells one job's caller how it went. */
type Settlers = (() => void)[];

interface Attempt {
  fetched: ReadonlyMap<string, string | undefined>;
  commit: Commit | undefined;
  settlers: Settlers;
}

/** A wrong guess sends the commit twice, which beyond this costs more than a right one saves. */
const MAX_GUESSING_BYTES = 256 * 1024;
const MAX_GROUP_JOBS = 256;
const MAX_GROUP_BYTES = 4 * 1024 * 1024;
const ONLY_LANE = ["*"];

/** Heads come first: a row that is read after its head is at least as new as that head. */
function rowKeysOf(members: readonly Waiting[]): string[] {
  const wanted = new Set<string>();
  for (const { job } of members) for (const space of job.spaces) wanted.add(keys.head(space.id));
  for (const { job } of members) {
    for (const key of job.reads ?? []) wanted.add(key);
    for (const actor of job.actors ?? []) if (actor) wanted.add(keys.runMark(actor.run, actor.fingerprint));
  }
  return [...wanted];
}

/** Commits jobs in order per space. Jobs that wait together share one commit, and still succeed or fail alone. */
export class CommitQueue {
  readonly #guesses: Guesses | undefined;
  readonly #engine: Engine;
  readonly #now: () => number;
  readonly #writer = randomUUID().slice(-12);
  readonly #busyLanes = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  #waiting: Waiting[] = [];
  #scheduled = false;
  #isWritable = false;

  constructor(engine: Engine, now: () => number, guesses: Guesses | undefined) {
    this.#guesses = guesses;
    this.#engine = engine;
    this.#now = now;
  }

  /** Whether a commit has landed, and none has failed since. */
  get isWritable(): boolean {
    return this.#isWritable;
  }

  submit<T>(job: Job<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const lanes = this.#engine.singleWriter ? ONLY_LANE : job.spaces.map((space) => space.id);
      this.#waiting.push({ job, lanes, resolve, reject });
      this.#schedule();
    });
  }

  async idle(): Promise<void> {
    do {
      await new Promise((resolve) => setImmediate(resolve));
      await Promise.all(this.#running);
    } while (this.#waiting.length + this.#running.size > 0);
  }

  // The next tick comes after all pending promise callbacks, so calls that started together arrive together.
  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    process.nextTick(() => {
      this.#scheduled = false;
      for (const group of this.#takeGroups()) this.#start(group);
    });
  }

  #takeGroups(): Group[] {
    const blocked = new Set(this.#busyLanes);
    const groups: Group[] = [];
    const groupOfLane = new Map<string, Group>();
    this.#waiting = this.#waiting.filter((waiting) => {
      const { lanes } = waiting;
      const joined = lanes.map((lane) => groupOfLane.get(lane)).filter((group) => group !== undefined);
      const group = joined[0] ?? { members: [], bytes: 0 };
      const full = group.members.length >= MAX_GROUP_JOBS || group.bytes >= MAX_GROUP_BYTES;
      if (full || joined.some((other) => other !== group) || lanes.some((lane) => blocked.has(lane))) {
        for (const lane of lanes) blocked.add(lane);
        return true;
      }
      if (group.members.push(waiting) === 1) groups.push(group);
      group.bytes += waiting.job.bytes ?? 0;
      for (const lane of lanes) groupOfLane.set(lane, group);
      return false;
    });
    return groups;
  }

  #start(group: Group): void {
    const { members } = group;
    for (const { lanes } of members) for (const lane of lanes) this.#busyLanes.add(lane);
    const finish = (settlers: Settlers): void => {
      for (const { lanes } of members) for (const lane of lanes) this.#busyLanes.delete(lane);
      this.#running.delete(running);
      for (const settle of settlers) settle();
      this.#schedule();
    };
    const running = this.#commit(group).then(finish, (error) => {
      this.#isWritable = false;
      finish(members.map((member) => () => member.reject(error)));
    });
    this.#running.add(running);
  }

  async #commit({ members, bytes }: Group): Promise<Settlers> {
    const rowKeys = rowKeysOf(members);
    let values: Values = [];
    const guessed = bytes <= MAX_GUESSING_BYTES ? this.#guess(rowKeys) : undefined;
    const hopeful = guessed && this.#attempt(members, rowKeys, guessed);
    // Without a commit nothing would check the guesses, so that outcome does not count.
    if (hopeful?.commit) {
      const guesses = Array.from(hopeful.fetched, ([key, value]) => ({ key, value }));
      const found = await this.#engine.commitOnGuesses?.(guesses, hopeful.commit);
      if (!found) return this.#conclude(hopeful);
      values = found;
    }
    const backoff = new Backoff();
    do {
      if (values.length === 0) values = (await this.#engine.get(rowKeys)).map((row) => row?.value);
      const attempt = this.#attempt(members, rowKeys, values);
      if (!attempt.commit || (await this.#engine.commit(attempt.commit))) return this.#conclude(attempt);
      values = [];
    } while (await backoff.wait());
    throw new CairnError("conflict", {
      hint: "Other writers kept getting there first. Nothing was changed; try again.",
    });
  }

  #conclude({ commit, fetched, settlers }: Attempt): Settlers {
    this.#guesses?.learn(fetched, commit);
    if (commit) this.#isWritable = true;
    return settlers;
  }

  /** Nothing for a space that this process has not written to lately, because the guess of its head would be wrong. */
  #guess(rowKeys: readonly string[]): Values | undefined {
    const guessed = this.#guesses && rowKeys.map((key) => this.#guesses?.of(key));
    return guessed?.[0] === undefined ? undefined : guessed;
  }

  #attempt(members: readonly Waiting[], rowKeys: readonly string[], values: Values): Attempt {
    const fetched = new Map<string, string | undefined>();
    rowKeys.forEach((key, index) => void fetched.set(key, values[index]));
    const transaction = new Transaction(fetched, this.#now(), this.#writer);
    const settlers = members.map(({ job, resolve, reject }) => {
      if (!job.sharesPages) transaction.closePages();
      try {
        const result = transaction.attempt(job.run);
        return () => resolve(result);
      } catch (error) {
        return () => reject(error);
      }
    });
    const commit = transaction.toCommit();
    if (commit) commit.housekeeping = !commit.puts.some(({ key, data }) => data || isItemRow(key));
    return { commit, fetched, settlers };
  }
}
