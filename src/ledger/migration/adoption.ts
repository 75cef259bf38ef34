// Where the engine has no fence, a process of 0.1.0 that is still running can create a space after the migration. Such a
// space has an old row and no lanes, so this migrates it as soon as either is looked at.
import { KeyedQueue } from "../../core/concurrency.ts";
import type { Engine, Row } from "../../engines/engine.ts";
import { isHeadRow, keys, spaceOfRow } from "../format/keys.ts";
import { paced } from "./rows.ts";
import { migrateSpace, needsMigration } from "./space.ts";
import { isAbout, isSpaceRow, spaceRowsAcross } from "./space-rows.ts";
import { forEachSpace } from "./store.ts";

export function adoptingOldSpaces(engine: Engine): Engine {
  const turns = new KeyedQueue();

  /** Whether any of the rows was that of an old space. */
  async function adopt(rows: readonly (Partial<Row> | undefined)[]): Promise<boolean> {
    const old = rows.flatMap((row) =>
      row?.key && isSpaceRow(row.key) && needsMigration(row.value) ? spaceOfRow(row.key) : [],
    );
    if (old.length > 0) await forEachSpace(old, (space) => turns.run(space, () => migrateSpace(paced(engine), space)));
    return old.length > 0;
  }

  const { name, durable, singleWriter, hostPaths = [] } = engine;
  const adopting: Engine = {
    name,
    durable,
    singleWriter,
    hostPaths,

    async get(rowKeys, options) {
      const rows = await engine.get(rowKeys, options);
      const headless = rowKeys.filter((key, index) => !rows[index] && isHeadRow(key));
      const unread = new Set(headless.map((key) => keys.space(spaceOfRow(key))));
      if (unread.size > 0) for (const key of rowKeys) unread.delete(key);
      const more = unread.size > 0 ? await engine.get([...unread]) : [];
      return (await adopt([...rows, ...more])) ? engine.get(rowKeys, options) : rows;
    },

    async scan(scan) {
      const rows = await engine.scan(scan);
      const isOneKnownSpace = rows[0] && isAbout(scan, spaceOfRow(rows[0].key));
      let hasAdopted = false;
      if (!isHeadRow(scan.from)) hasAdopted = isSpaceRow(scan.from) && (await adopt(rows));
      else if (!isOneKnownSpace)
        for await (const page of spaceRowsAcross(engine, scan, rows)) hasAdopted = (await adopt(page)) || hasAdopted;
      return hasAdopted ? engine.scan(scan) : rows;
    },

    commit: (commit) => engine.commit(commit),
    close: () => engine.close(),
  };
  if (engine.commitOnGuesses) {
    adopting.commitOnGuesses = async (guesses, commit) => {
      const found = await engine.commitOnGuesses?.(guesses, commit);
      return found && (await adopt(found.map((value, index) => ({ key: guesses[index]?.key, value })))) ? [] : found;
    };
  }
  for (const method of ["getLinked", "scrub", "shrink"] as const)
    if (engine[method]) Object.assign(adopting, { [method]: engine[method].bind(engine) });
  return adopting;
}
