import { LRUCache } from "lru-cache";

/**
 * How `cacheBytes` is divided, in 240ths. Each pool drops what it has used least recently and never takes room from
 * another, so a scan that reads a gigabyte of files leaves every index where it is.
 */
const SHARES = {
  /** What glob and grep read: path indexes, and the signatures of remote files. */
  paths: 115,
  /** What else is worked out from items: fields, words, vectors, memory files and remote listings. */
  derived: 90,
  /** The bytes of files and values. */
  contents: 30,
  /** Rows as this process last saw them. */
  guesses: 5,
};

const ALL_SHARES = Object.values(SHARES).reduce((sum, share) => sum + share);

export type Pool = keyof typeof SHARES;

/** One kind of value in the cache, with keys of its own. Any entry may be gone by the next call. */
export interface CacheSection<Value> {
  /** The size of its pool. A larger value is not kept. */
  readonly maxBytes: number;
  get(key: string): Value | undefined;
  /** A value that has grown must be set again. */
  set(key: string, value: Value): void;
  /** Whether there was an entry. */
  delete(key: string): boolean;
}

/** Everything that one store keeps in this process and that grows with the data, under one bound. */
export class Cache {
  readonly #maxBytes: number;
  readonly #pools = new Map<Pool, LRUCache<string, NonNullable<unknown>>>();

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /**
   * Sections of one pool and one name share their entries, and otherwise no name may be the start of another.
   * `bytesOf` estimates the memory that a value takes, without its key.
   */
  section<Value extends NonNullable<unknown>>(
    pool: Pool,
    name: string,
    bytesOf: (value: Value) => number,
  ): CacheSection<Value> {
    const maxBytes = Math.ceil((this.#maxBytes * SHARES[pool]) / ALL_SHARES);
    const entries = this.#pools.getOrInsertComputed(pool, () => new LRUCache({ maxSize: maxBytes }));
    return {
      maxBytes,
      get: (key) => entries.get(name + key) as Value | undefined,
      set(key, value) {
        const fullKey = name + key;
        // Setting the same object again would keep its old size.
        if (typeof value === "object" && entries.peek(fullKey) === value) entries.delete(fullKey);
        entries.set(fullKey, value, { size: Math.ceil(bytesOf(value)) + fullKey.length });
      },
      delete: (key) => entries.delete(name + key),
    };
  }

  /** Empties every section, so that nothing made from erased data stays in this process. */
  clear(): void {
    for (const entries of this.#pools.values()) entries.clear();
  }
}
