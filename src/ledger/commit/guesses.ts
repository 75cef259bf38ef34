import { LRUCache } from "lru-cache";
import type { Commit } from "../../engines/engine.ts";

const ENTRY_OVERHEAD_BYTES = 100;

/** The values that rows had when this process last saw them. The engine checks each guess, so a stale one is harmless. */
export class Guesses {
  readonly #values: LRUCache<string, string>;

  constructor(cacheBytes: number) {
    this.#values = new LRUCache({
      maxSize: cacheBytes,
      sizeCalculation: (value, key) => ENTRY_OVERHEAD_BYTES + key.length + value.length,
    });
  }

  /** A row that was never seen is taken not to exist. */
  of(key: string): string | undefined {
    return this.#values.get(key);
  }

  saw(key: string, value: string | undefined): void {
    this.#values.set(key, value);
  }

  clear(): void {
    this.#values.clear();
  }

  /** Of the rows that a commit wrote, only those that it also read are worth keeping. */
  learn(fetched: ReadonlyMap<string, string | undefined>, commit: Commit | undefined): void {
    for (const [key, value] of fetched) this.saw(key, value);
    for (const { key, value } of commit?.puts ?? []) if (fetched.has(key)) this.saw(key, value);
    for (const key of commit?.deletes ?? []) this.#values.delete(key);
  }
}
