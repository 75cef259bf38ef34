// What the steps of a migration read and write through.
import { isPlainObject } from "../../core/arguments.ts";
import { Backoff, Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import type { Commit, Engine, Range, Row } from "../../engines/engine.ts";

export type Rows = Pick<Engine, "get" | "scan" | "commit">;

/** What a step works on. It makes one commit at a time. */
export interface StepRows extends Rows {
  /**
   * The rows under a prefix or in a range, without the pages that an interrupted run of this step had finished.
   * A step may call it once, and must commit what a page needs before it asks for the next.
   */
  remainingPages(within: string | Range): AsyncGenerator<Row[]>;
}

/** A damaged record has no fields. It must not keep the whole store from opening, and is left for `verify` to report. */
export function fieldsOf<T>(value: string | undefined): Partial<T> {
  try {
    const record: unknown = JSON.parse(value ?? "{}");
    return isPlainObject(record) ? (record as Partial<T>) : {};
  } catch {
    return {};
  }
}

/** Another process has taken the work over, or has finished it. */
export class Overtaken extends Error {
  /** The guard row that has changed. */
  readonly key: string;

  constructor(key: string) {
    super("Another process has taken the migration over.");
    this.key = key;
  }
}

/**
 * Makes each commit depend on a guard row, so that a process that was paused cannot write once the work is done: by
 * then its rows may have been changed or erased. A commit gives false only if one of its own checks failed.
 */
export async function commitGuarded(
  rows: Rows,
  guard: { key: string; value: string },
  commit: Commit,
  nextValue = guard.value,
): Promise<boolean> {
  const checks = [guard, ...commit.checks];
  const puts = [{ key: guard.key, value: nextValue }, ...commit.puts];
  const backoff = new Backoff();
  while (!(await rows.commit({ checks, puts, deletes: commit.deletes, housekeeping: true }))) {
    const found = await rows.get(checks.map(({ key }) => key));
    if (found[0]?.value !== guard.value) throw new Overtaken(guard.key);
    if (checks.some(({ value }, index) => found[index]?.value !== value)) return false;
    if (!(await backoff.wait()))
      throw new CairnError("conflict", { hint: "The store's upgrade is blocked by another writer. Try again." });
  }
  return true;
}

/** An engine in this process answers at once, so without rests a migration would hold the event loop to its end. */
export function paced(rows: Rows): Rows {
  const pacer = new Pacer();
  async function afterRest<T>(call: () => Promise<T>): Promise<T> {
    while (pacer.due) await pacer.rest();
    return call();
  }
  return {
    get: (keys, options) => afterRest(() => rows.get(keys, options)),
    scan: (scan) => afterRest(() => rows.scan(scan)),
    commit: (commit) => afterRest(() => rows.commit(commit)),
  };
}
