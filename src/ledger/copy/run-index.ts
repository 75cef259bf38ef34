import { Backoff } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { keys, parseRunLink, prefixRange } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import type { Cursor } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { type Pair, pairsIn, RowWriter } from "./row-writer.ts";

/** What the links and the marks of all runs start with. */
const ALL_RUNS = keys.runLinks("").slice(0, -1);
const FINGERPRINT_CHARS = fingerprint("").length;

/**
 * Copies the index behind `explain` and `runs`, as far as it leads into the copied spaces.
 * @param reached The newest page that the target has of each.
 */
export async function copyRunIndex(
  source: Ledger,
  target: Ledger,
  reached: ReadonlyMap<SpaceId, Cursor>,
): Promise<void> {
  const writer = new RowWriter(async (batch) => {
    const backoff = new Backoff();
    while (batch.puts.length + batch.deletes.length > 0 && !(await target.engine.commit({ checks: [], ...batch }))) {
      if (!(await backoff.wait())) throw new CairnError("conflict", { hint: "The target is too busy. Copy again." });
    }
  });
  // By the fingerprint of an actor: whether the target is left with a link to any page of theirs.
  const linked = new Map<string, boolean>();
  const marks: Pair[] = [];

  // A run's marks are read before its links, so a run that starts meanwhile never looks like one without links.
  for await (const pairs of pairsIn(source, target, prefixRange(keys.runs))) {
    marks.push(...pairs.filter((pair) => !pair.source || !pair.target));
  }
  for await (const pairs of pairsIn(source, target, prefixRange(ALL_RUNS))) {
    for (const pair of pairs) {
      const run = pair.key.slice(ALL_RUNS.length, ALL_RUNS.length + FINGERPRINT_CHARS);
      if (pair.key.startsWith(keys.runMarks(run))) {
        if (pair.source?.value !== pair.target?.value) marks.push(pair);
        continue;
      }
      const { space, lane, seq } = parseRunLink(run, pair.key);
      const newest = reached.get(space)?.get(lane);
      let wanted = newest !== undefined && seq <= newest ? pair.source : pair.target;
      // A link to a page that the target lacks is left from an erased chain. Any other is the target's own.
      if (wanted && wanted.value !== pair.source?.value && !(await target.record(keys.page(space, lane, seq))))
        wanted = undefined;
      if (wanted && !pair.target) await writer.add(wanted);
      else if (wanted?.value !== pair.target?.value) writer.replace(pair.key, wanted);
      for (const row of [pair.source, pair.target]) if (row && !linked.has(row.value)) linked.set(row.value, false);
      if (wanted) linked.set(wanted.value, true);
    }
  }
  for (const { key, source: row, target: old } of marks) {
    const isLinked = linked.get(key.slice(-FINGERPRINT_CHARS));
    if (row && old) writer.replace(key, row);
    else if (row && isLinked !== false) await writer.add(row);
    if (!row && !isLinked) writer.replace(key, undefined);
  }
  await writer.finish();
}
