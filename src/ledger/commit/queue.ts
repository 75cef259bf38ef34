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

/** Commits jobs in order per space. Jobs that wait together share one commit, and still succeed or fail alone. */
export class CommitQueue {
  readonly #committer: Committer;
  readonly #singleWriter: boolean;
  readonly #busyTurns = new Set<string>();
  readonly #running = new Set<Promise<void>>();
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
    const blocked = new Set(this.#busyTurns);
    const groups: Group[] = [];
    const groupOfTurn = new Map<string, Group>();
    this.#waiting = this.#waiting.filter((waiting) => {
      const { turns } = waiting;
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
        ({ outcomes, wrote }) => {
          this.#isWritable ||= wrote;
          finish(outcomes);
        },
        (error) => {
          this.#isWritable = false;
          finish(members.map(() => ({ error })));
        },
      );
    this.#running.add(running);
  }
}
