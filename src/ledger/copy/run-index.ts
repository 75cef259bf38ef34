// Copies the records of runs. A run that only writes never commits to its actor's space, so the heads of that space do
// not tell whether its records have changed, and they are compared for the whole store at once.
import { Backoff, chunksOf } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import type { Row } from "../../engines/engine.ts";
import { keys, prefixRange } from "../format/keys.ts";
import { rowsOfRun } from "../format/pointers.ts";
import { parseRecord, type RunMark } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { hasPages, keysOfRun, parseRun, recordOfMark, type StoredRun } from "../rows/runs.ts";
import { type Pair, pairsIn, RowWriter } from "./row-writer.ts";

const RUNS_AT_ONCE = 64;

/** For each mark, the run that it leads to. */
async function runsBehind(ledger: Ledger, marks: readonly (Row | undefined)[]): Promise<(StoredRun | undefined)[]> {
  const rowKeys = marks.flatMap((mark) => (mark ? recordOfMark(mark) : []));
  const rows = rowKeys.length > 0 ? await ledger.engine.get(rowKeys) : [];
  return marks.map((mark) => {
    const row = mark && rows.shift();
    return row && parseRun(row);
  });
}

/** Call it once the spaces have been copied. The target's own runs stay for as long as they have a page there. */
export async function copyRuns(source: Ledger, target: Ledger): Promise<void> {
  const writer = new RowWriter(async (batch) => {
    const backoff = new Backoff();
    while (batch.puts.length + batch.deletes.length > 0 && !(await target.engine.commit({ checks: [], ...batch }))) {
      if (!(await backoff.wait())) throw new CairnError("conflict", { hint: "The target is too busy. Copy again." });
    }
  });
  // A run that has pages only in the source began too late for this copy, or lies in spaces that were skipped.
  const hasArrived = async (run: StoredRun): Promise<boolean> =>
    (await hasPages(target, run)) || !(await hasPages(source, run));

  async function copy(pairs: readonly Pair[]): Promise<void> {
    const [runs, oldRuns] = await Promise.all([
      runsBehind(
        source,
        pairs.map((pair) => pair.source),
      ),
      runsBehind(
        target,
        pairs.map((pair) => pair.target),
      ),
    ]);
    const isChanged = await Promise.all(
      runs.map(async (run, index) => {
        const old = oldRuns[index];
        return run ? old !== undefined || hasArrived(run) : old !== undefined && !(await hasPages(target, old));
      }),
    );
    for (const [index, { source: mark }] of pairs.entries()) {
      const [run, old] = [runs[index], oldRuns[index]];
      if (!isChanged[index]) continue;
      const puts =
        run && mark ? rowsOfRun(run.actor, { context: run.context, at: run.at }, parseRecord<RunMark>(mark.value)) : [];
      await writer.writeTogether({ puts, deletes: old ? keysOfRun(old) : [] });
    }
  }

  for await (const pairs of pairsIn(source, target, prefixRange(keys.allRunMarks))) {
    const differing = pairs.filter((pair) => pair.source?.value !== pair.target?.value);
    for (const batch of chunksOf(differing, RUNS_AT_ONCE)) await copy(batch);
  }
  await writer.finish();
}
