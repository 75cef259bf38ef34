import { FORMAT_VERSION } from "../ledger/format/records.ts";
import { type MigrationMessage, migrations } from "../ledger/migration/open.ts";
import { counted } from "./format.ts";

const LINE_EVERY_MS = 2000;

/** Tells of any store that is upgraded while the command runs, in whole lines, so that a log shows them too. */
export function showMigrations(show: (line: string) => void): () => void {
  let shownAt: number | undefined;
  function listener(message: unknown): void {
    const { spacesDone, spacesTotal, rows, isDone } = message as MigrationMessage;
    if (isDone) show(`Upgraded ${counted(spacesDone, "space")}. Processes of an earlier cairnfs must be upgraded too.`);
    else if (shownAt === undefined)
      show(`Upgrading the store to format ${FORMAT_VERSION}. If this is stopped, the next command goes on with it.`);
    else if (performance.now() - shownAt >= LINE_EVERY_MS)
      show(`Upgrading the store: ${spacesDone} of ${counted(spacesTotal, "space")}, ${counted(rows, "row")}`);
    else return;
    shownAt = isDone ? undefined : performance.now();
  }
  migrations.subscribe(listener);
  return () => migrations.unsubscribe(listener);
}
