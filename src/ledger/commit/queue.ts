import { setTimeout as sleep } from "node:timers/promises";
import type { SpaceId } from "../format/names.ts";
import type { Committer, Job, Outcome } from "./committer.ts";

interface Waiting {
  job: Job<unknown>;
  /** It waits for earlier jobs that have any of these. */
  turns: string[];
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

interface Group {
  members: Waiting[];
  bytes: number;
}

const MAX_GROUP_JOBS = 256;
const MAX_GROUP_BYTES = 4 * 1024 * 1024;
const ONE_TURN_FOR_ALL = ["*"];
const POSTPONED_MS = 20;

/** Commits jobs in order per space. Jobs that wait together share one commit, and still succeed or fail alone. */
export class CommitQueue {
  readonly #committer: Committer;
  readonly #singleWriter: boolean;
  readonly #busyTurns = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  /** The spaces that only jobs with this pass may commit to. Other jobs wait, and hold nobody up meanwhile. */
  readonly #reserved = new Map<SpaceId, symbol>();
  #waiting: Waiting[] = [];
  #scheduled = false;
  #isWritable = false;

  constructor(committer: Committer, singleWriter: boolean) {
    this.#committer = committer;
    this.#singleWriter = singleWriter;
  }

  /** Whether a commit has landed, and none has failed since. */
  get isWritable(): boolean {
    return this.#isWritable;
  }

  submit<T>(job: Job<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const turns = this.#singleWriter ? ONE_TURN_FOR_ALL : job.spaces.map((space) => space.id);
      this.#waiting.push({ job, turns, resolve, reject });
      this.#schedule();
    });
  }

  /** Keeps the space for the jobs that have this pass, until `release`, unless it is being kept already. */
  reserve(space: SpaceId, pass: symbol): void {
    this.#reserved.getOrInsert(space, pass);
  }

  release(space: SpaceId, pass: symbol): void {
    if (this.#reserved.get(space) === pass) this.#reserved.delete(space);
    this.#schedule();
  }

  async idle(): Promise<void> {
    do {
      await new Promise((resolve) => setImmediate(resolve));
      await Promise.all(this.#running);
      if (this.#reserved.size > 0) await sleep(1);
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
    const blocked = new Set(this.#busyTurns);
    const groups: Group[] = [];
    const groupOfTurn = new Map<string, Group>();
    this.#waiting = this.#waiting.filter((waiting) => {
      const { turns, job } = waiting;
      if (this.#reserved.size > 0 && job.spaces.some(({ id }) => (this.#reserved.get(id) ?? job.pass) !== job.pass))
        return true;
      const joined = turns.map((turn) => groupOfTurn.get(turn)).filter((group) => group !== undefined);
      const group = joined[0] ?? { members: [], bytes: 0 };
      const full = group.members.length >= MAX_GROUP_JOBS || group.bytes >= MAX_GROUP_BYTES;
      if (full || joined.some((other) => other !== group) || turns.some((turn) => blocked.has(turn))) {
        for (const turn of turns) blocked.add(turn);
        return true;
      }
      if (group.members.push(waiting) === 1) groups.push(group);
      group.bytes += waiting.job.bytes ?? 0;
      for (const turn of turns) groupOfTurn.set(turn, group);
      return false;
    });
    return groups;
  }

  #postpone(members: readonly Waiting[], spaces: readonly SpaceId[]): void {
    const nobody = Symbol();
    this.#waiting.unshift(...members);
    for (const space of spaces) this.reserve(space, nobody);
    setTimeout(() => {
      for (const space of spaces) this.release(space, nobody);
    }, POSTPONED_MS);
  }

  #start(group: Group): void {
    const { members } = group;
    for (const { turns } of members) for (const turn of turns) this.#busyTurns.add(turn);
    const finish = (outcomes: readonly Outcome[]): void => {
      for (const { turns } of members) for (const turn of turns) this.#busyTurns.delete(turn);
      this.#running.delete(running);
      for (const [index, outcome] of outcomes.entries()) {
        if ("error" in outcome) members[index]?.reject(outcome.error);
        else members[index]?.resolve(outcome.result);
      }
      this.#schedule();
    };
    const running = this.#committer
      .commit(
        members.map(({ job }) => job),
        group.bytes,
      )
      .then(
        (result) => {
          if ("waitsFor" in result) this.#postpone(members, result.waitsFor);
          else this.#isWritable ||= result.wrote;
          finish("outcomes" in result ? result.outcomes : []);
        },
        (error) => {
          this.#isWritable = false;
          finish(members.map(() => ({ error })));
        },
      );
    this.#running.add(running);
  }
}
