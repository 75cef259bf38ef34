// Commits are optimistic, so a slow or large one could lose to quick ones for ever. A writer that keeps losing leaves
// a note for the space, which every commit reads, and those that would get in its way wait until it is gone.
import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { Backoff } from "../../core/concurrency.ts";
import type { Engine, Row } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type RightOfWay } from "../format/records.ts";

/** By space, the keys of the rows that a writer needs to itself. `undefined` stands for the whole space. */
export type Needs = ReadonlyMap<SpaceId, string[] | undefined>;

const LOSSES_BEFORE_ASKING = 3;
const WAIT_MS = { least: 1000, most: 30_000, perTry: 4 };
/** With more rows than this, a writer asks for the whole space. */
const MAX_ROWS = 8;
const MAX_SEEN = 100_000;

/** Asks for the right of way in this process's name, and tells whose to respect. */
export class Referee {
  /** Random. It tells this process from others. */
  readonly writer = randomUUID().slice(-12);
  readonly #engine: Engine;
  /** By space: the note that this process last found there, and when it first did. */
  readonly #seen = new LRUCache<SpaceId, { id: string; since: number }>({
    maxSize: MAX_SEEN,
    sizeCalculation: () => 1,
  });
  #asked = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  isOwn({ id }: RightOfWay): boolean {
    return id.startsWith(this.writer);
  }

  /** For how many milliseconds this process has known the note. Once that passes its `ms`, its writer has probably died. */
  ageOf(space: SpaceId, { id }: RightOfWay): number {
    const known = this.#seen.get(space);
    if (known?.id === id) return performance.now() - known.since;
    this.#seen.set(space, { id, since: performance.now() });
    return 0;
  }

  /** Gives the note's row, or nothing if another writer has the right of way. */
  async ask(space: SpaceId, rows: string[] | undefined, ms: number): Promise<Row | undefined> {
    const key = keys.rightOfWay(space);
    const [spaceRow, current] = await this.#engine.get([keys.space(space), key]);
    const other = parseRecord<RightOfWay>(current?.value);
    if (!spaceRow || (other && this.ageOf(space, other) <= other.ms)) return undefined;
    const note: RightOfWay = {
      id: `${this.writer} ${this.#asked++}`,
      rows: rows && rows.length <= MAX_ROWS ? rows : undefined,
      ms,
    };
    const row = { key, value: JSON.stringify(note) };
    const checks = [{ key, value: current?.value }];
    return (await this.#engine.commit({ checks, puts: [row], deletes: [], housekeeping: true })) ? row : undefined;
  }

  release(note: Row): Promise<boolean> {
    return this.#engine.commit({ checks: [note], puts: [], deletes: [note.key], housekeeping: true });
  }
}

/** The retries of one change that can lose races. Declare it with `await using`, which gives the right of way back. */
export class Contest {
  readonly #referee: Referee;
  readonly #needs: Needs;
  readonly #backoff = new Backoff();
  readonly #granted = new Map<SpaceId, Row>();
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
        const note = this.#granted.get(space) ?? (await this.#referee.ask(space, rows, ms));
        if (note) this.#granted.set(space, note);
      }
    }
    const goesOn = await this.#backoff.wait();
    this.#tryStart = performance.now();
    return goesOn;
  }

  /** One that cannot be given back only makes others wait until it lapses, so that is no failure of the change. */
  async #release(): Promise<void> {
    await Promise.allSettled(Array.from(this.#granted.values(), (note) => this.#referee.release(note)));
    this.#granted.clear();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#granted.size > 0) await this.#release();
  }
}
