import type { Check, Commit, Row } from "../../engines/engine.ts";

/** Gives a row's value as it was fetched or guessed. */
export type Lookup = (key: string) => string | undefined;

/** The rows that a commit will write, over those that it read. A row that it both read and wrote is checked. */
export class DraftRows {
  readonly #lookUp: Lookup;
  /** `null` deletes. */
  readonly #writes = new Map<string, Row | null>();
  readonly #read = new Set<string>();
  #undo: (() => void)[] = [];

  constructor(lookUp: Lookup) {
    this.#lookUp = lookUp;
  }

  /** If the task throws, what it wrote and what it set with `remember` is taken back. */
  attempt<T>(task: () => T): T {
    this.#undo = [];
    try {
      return task();
    } catch (error) {
      for (const undo of this.#undo.reverse()) undo();
      throw error;
    }
  }

  remember<K, V>(map: Map<K, V>, key: K, value: V): void {
    const before = map.get(key);
    this.#undo.push(() => (before === undefined ? map.delete(key) : map.set(key, before)));
    map.set(key, value);
  }

  isWritten(key: string): boolean {
    return this.#writes.has(key);
  }

  peek(key: string): string | undefined {
    const written = this.#writes.get(key);
    return written === undefined ? this.#lookUp(key) : written?.value;
  }

  get(key: string): string | undefined {
    if (!this.#writes.has(key)) this.#read.add(key);
    return this.peek(key);
  }

  write(key: string, row: Row | null): void {
    this.remember(this.#writes, key, row);
  }

  /** Nothing if no row was written. */
  toCommit(): Commit | undefined {
    if (this.#writes.size === 0) return undefined;
    const checks: Check[] = [];
    const puts: Row[] = [];
    const deletes: string[] = [];
    for (const [key, row] of this.#writes) {
      if (this.#read.has(key)) checks.push({ key, value: this.#lookUp(key) });
      if (row) puts.push(row);
      else deletes.push(key);
    }
    // Servers lock rows as they check them, and commits that lock in one order cannot deadlock.
    checks.sort((a, b) => (a.key < b.key ? -1 : 1));
    return { checks, puts, deletes };
  }
}
