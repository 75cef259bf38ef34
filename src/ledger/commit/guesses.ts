import type { Cache, CacheSection } from "../../core/cache.ts";
import type { Commit } from "../../engines/engine.ts";

const ENTRY_OVERHEAD_BYTES = 100;

/** The values that rows had when this process last saw them. The engine checks each guess, so a stale one is harmless. */
export class Guesses {
  readonly #values: CacheSection<string>;

  constructor(cache: Cache) {
    this.#values = cache.section("guesses", "", (value: string) => ENTRY_OVERHEAD_BYTES + value.length);
  }

  /** A row that was never seen is taken not to exist. */
  of(key: string): string | undefined {
    return this.#values.get(key);
  }

  saw(key: string, value: string | undefined): void {
    if (value === undefined) this.#values.delete(key);
    else this.#values.set(key, value);
  }

  /** Of the rows that a commit wrote, only those that it also read are worth keeping. */
  learn(fetched: ReadonlyMap<string, string | undefined>, commit: Commit | undefined): void {
    for (const [key, value] of fetched) this.saw(key, value);
    for (const { key, value } of commit?.puts ?? []) if (fetched.has(key)) this.saw(key, value);
    for (const key of commit?.deletes ?? []) this.#values.delete(key);
  }
}
