// Commits are optimistic, so a slow or large one could lose to quick ones for ever. A writer that keeps losing leaves
// a note in the space's row, which every commit reads, and those that would get in its way wait until it is gone.
import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { Backoff } from "../../core/concurrency.ts";
import type { Engine } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type RightOfWay, type SpaceRecord } from "../format/records.ts";

/** By space, the keys of the rows that a writer needs to itself. `undefined` stands for the whole space. */
export type Needs = ReadonlyMap<SpaceId, string[] | undefined>;

const LOSSES_BEFORE_ASKING = 3;
const WAIT_MS = { least: 1000, most: 30_000, perTry: 4 };
/** With more rows than this, a writer asks for the whole space. */
const MAX_ROWS = 8;
const RELEASE_TRIES = 4;

/** Asks for the right of way in this process's name, and tells whose to respect. */
export class Referee {
  /** Random. It tells this process from others. */
  readonly writer = randomUUID().slice(-12);
  readonly #engine: Engine;
  /** By id: when this process first waited for each. */
  readonly #firstSeen = new LRUCache<string, number>({ max: 64 });
  #asked = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  isOwn({ id }: RightOfWay): boolean {
    return id.startsWith(this.writer);
  }

  /** Whether its writer has had its time, and has probably died. */
  hasLapsed({ id, ms }: RightOfWay): boolean {
    const since = this.#firstSeen.get(id) ?? performance.now();
    this.#firstSeen.set(id, since);
    return performance.now() - since > ms;
  }

  /** Gives its id, or nothing if another writer has the right of way. */
  async ask(space: SpaceId, rows: string[] | undefined, ms: number): Promise<string | undefined> {
    const id = `${this.writer} ${this.#asked++}`;
    const wanted = { id, rows: rows && rows.length <= MAX_ROWS ? rows : undefined, ms };
    const isFree = (other: RightOfWay | undefined): boolean => !other || this.hasLapsed(other);
    return (await this.#replace(space, isFree, wanted)) ? id : undefined;
  }

  async release(space: SpaceId, id: string): Promise<void> {
    for (let tries = 0; tries < RELEASE_TRIES; tries++)
      if ((await this.#replace(space, (current) => current?.id === id, undefined)) !== false) return;
  }

  /** False if it lost a race, and nothing if the one that is there is not to be replaced. */
  async #replace(
    space: SpaceId,
    mayReplace: (current: RightOfWay | undefined) => boolean,
    rightOfWay: RightOfWay | undefined,
  ): Promise<boolean | undefined> {
    const [row] = await this.#engine.get([keys.space(space)]);
    const record = parseRecord<SpaceRecord>(row?.value);
    if (!row || !record || record.copying || !mayReplace(record.rightOfWay)) return undefined;
    const puts = [{ key: row.key, value: JSON.stringify({ ...record, rightOfWay }) }];
    return this.#engine.commit({ checks: [{ key: row.key, value: row.value }], puts, deletes: [], housekeeping: true });
  }
}

/** The retries of one change that can lose races. Declare it with `await using`, which gives the right of way back. */
export class Contest {
  readonly #referee: Referee;
  readonly #needs: Needs;
  readonly #backoff = new Backoff();
  readonly #granted = new Map<SpaceId, string>();
  #losses = 0;
  #tryStart = performance.now();

  constructor(referee: Referee, needs: Needs = new Map()) {
    this.#referee = referee;
    this.#needs = needs;
  }

  /** Call it after each lost race, and try again when it returns. False once it is time to give up. */
  async lost(needs = this.#needs): Promise<boolean> {
    const { least, most, perTry } = WAIT_MS;
    const ms = Math.min(Math.max(Math.ceil(performance.now() - this.#tryStart) * perTry, least), most);
    if (needs.size > 0 && ++this.#losses >= LOSSES_BEFORE_ASKING) {
      // Commits that had begun before it asked may beat it once more. After that it needs other rows, or more time.
      if (this.#losses % LOSSES_BEFORE_ASKING === 0) await this.#release();
      for (const [space, rows] of needs) {
        const id = this.#granted.get(space) ?? (await this.#referee.ask(space, rows, ms));
        if (id) this.#granted.set(space, id);
      }
    }
    const goesOn = await this.#backoff.wait();
    this.#tryStart = performance.now();
    return goesOn;
  }

  /** One that cannot be given back only makes others wait until it lapses, so that is no failure of the change. */
  async #release(): Promise<void> {
    await Promise.allSettled(Array.from(this.#granted, ([space, id]) => this.#referee.release(space, id)));
    this.#granted.clear();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#granted.size > 0) await this.#release();
  }
}
