import { LRUCache } from "lru-cache";
import type { Commit } from "../engines/engine.ts";

const MAX_BYTES = 2 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 100;

/** The values that rows had when this process last saw them. The engine checks each guess, so a stale one is harmless. */
export class Guesses {
  readonly #values = new LRUCache<string, string>({
    maxSize: MAX_BYTES,
    sizeCalculation: (value, key) => ENTRY_OVERHEAD_BYTES + key.length + value.length,
  });

  /** A row that was never seen is taken not to exist. */
  of(key: string): string | undefined {
    return this.#values.get(key);
  }

  saw(key: string, value: string | undefined): void {
    this.#values.set(key, value);
  }

  /** Of the rows that a commit wrote, only those that it also read are worth keeping. */
  committed(fetched: ReadonlyMap<string, string | undefined>, { puts, deletes }: Commit): void {
    for (const [key, value] of fetched) this.saw(key, value);
    for (const { key, value } of puts) if (fetched.has(key)) this.saw(key, value);
    for (const key of deletes) this.#values.delete(key);
  }
}
