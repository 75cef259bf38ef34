// The rows that format 2 adds or rewrites, besides each space's own row and head.
// A step may be stopped at any point and run again, so it must give the same rows each time, a bounded batch to a commit.
// A commit without checks always lands, or throws.

import type { Row } from "../../engines/engine.ts";
import { FIRST_LANE, keys } from "../format/keys.ts";
import { isActorSpace, type SpaceId } from "../format/names.ts";
import { indexJournal, indexOwners, moveUnnamedRecords } from "./pointer-steps.ts";
import { fieldsOf, type StepRows } from "./rows.ts";

/** A bookmark used to name a page of the only chain. */
async function migrateBookmarks(rows: StepRows, space: SpaceId): Promise<void> {
  if (!isActorSpace(space)) return;
  for await (const page of rows.remainingPages(keys.bookmarks(space))) {
    const puts = page.flatMap(({ key, value }): Row | [] => {
      const { seq, paths } = fieldsOf<{ seq: number; paths: string[] }>(value);
      return seq === undefined ? [] : { key, value: JSON.stringify({ after: { [FIRST_LANE]: seq }, paths }) };
    });
    if (puts.length > 0) await rows.commit({ checks: [], puts, deletes: [] });
  }
}

/**
 * For each space, in order. By then the space has its first lane's head, and nothing else writes to it.
 * They also run for a space that a process of 0.1.0 creates after the migration.
 */
export const SPACE_STEPS: readonly ((rows: StepRows, space: SpaceId) => Promise<void>)[] = [
  migrateBookmarks,
  indexJournal,
  moveUnnamedRecords,
  indexOwners,
];
