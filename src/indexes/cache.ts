import { LRUCache } from "lru-cache";
import type { Ledger } from "../ledger/ledger.ts";

const caches = new WeakMap<Ledger, DerivedCache>();

/** After an erasure, so that nothing made from the erased data stays in this process. */
export function clearDerived(ledger: Ledger): void {
  caches.get(ledger)?.clear();
}

/** One bound on all that is worked out from items and kept: fields, term indexes, vectors and memory files' texts. */
export class DerivedCache {
  readonly maxBytes: number;
  readonly #cache: LRUCache<string, object>;

  constructor(ledger: Ledger, maxBytes: number) {
    caches.set(ledger, this);
    this.maxBytes = maxBytes;
    this.#cache = new LRUCache({ maxSize: maxBytes });
  }

  /** A part with keys of its own. A value that has grown must be set again. */
  section<Value extends object>(name: string, sizeOf: (value: Value) => number): CacheSection<Value> {
    return {
      get: (key) => this.#cache.get(name + key) as Value | undefined,
      set: (key, value) => {
        // Setting the same object again would keep its old size.
        this.#cache.delete(name + key);
        this.#cache.set(name + key, value, { size: Math.ceil(sizeOf(value)) + key.length * 2 });
      },
    };
  }

  clear(): void {
    this.#cache.clear();
  }
}

export interface CacheSection<Value> {
  get(key: string): Value | undefined;
  set(key: string, value: Value): void;
}
