// Takes one space from format 1 to format 2. Any number of processes may do it at once, and it may stop at any point.
import { randomUUID } from "node:crypto";
import { newHome } from "../commit/lanes.ts";
import { FIRST_LANE, keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { FENCE, type Head, type SpaceRecord } from "../format/records.ts";
import type { Party } from "../space.ts";
import { commitGuarded, fieldsOf, Overtaken, type Rows } from "./rows.ts";
import { SPACE_STEPS } from "./steps.ts";

type OldHead = Head & Pick<SpaceRecord, "owner" | "copying">;

/** A space's row in either format, or between them. */
interface AnySpaceRecord {
  /** Only in format 2. */
  lanes: number;
  /** In format 1, a guess. */
  owner: Party;
  /** What the row will be once the steps are done. */
  migrating: SpaceRecord;
}

/** From the value of the space's own row. */
export function needsMigration(value: string | undefined): boolean {
  return value !== undefined && fieldsOf<AnySpaceRecord>(value).lanes === undefined;
}

/**
 * Makes the space's chain its first lane, and puts the fence in the place of its head. That comes before the steps, so
 * that no process of 0.1.0 changes the space under them. Gives the space's row, or nothing if there is nothing to do.
 */
async function begin(rows: Rows, space: SpaceId): Promise<string | undefined> {
  const [spaceKey, fenceKey] = [keys.space(space), keys.fence(space)];
  for (;;) {
    const [spaceRow, headRow, home] = await rows.get([spaceKey, fenceKey, keys.home]);
    const old = fieldsOf<AnySpaceRecord>(spaceRow?.value);
    if (old.migrating) return spaceRow?.value;
    if (!needsMigration(spaceRow?.value) || headRow?.value === FENCE) return undefined;

    const { owner, copying, ...head } = fieldsOf<OldHead>(headRow?.value);
    const migrating: SpaceRecord = { id: head.id ?? randomUUID(), lanes: 1, owner, guessedOwner: old.owner, copying };
    const value = JSON.stringify({ migrating });
    const checks = [
      { key: spaceKey, value: spaceRow?.value },
      { key: fenceKey, value: headRow?.value },
    ];
    const puts = [
      { key: spaceKey, value },
      { key: fenceKey, value: FENCE },
    ];
    if (headRow)
      puts.push({ key: keys.head(space, FIRST_LANE), value: head.id ? JSON.stringify(head) : headRow.value });
    if (head.copied && !home) {
      checks.push({ key: keys.home, value: undefined });
      puts.push({ key: keys.home, value: newHome() });
    }
    if (await rows.commit({ checks, puts, deletes: [], housekeeping: true })) return value;
  }
}

export async function migrateSpace(rows: Rows, space: SpaceId): Promise<void> {
  const value = await begin(rows, space);
  if (value === undefined) return;
  const guard = { key: keys.space(space), value };
  const guarded: Rows = {
    get: (rowKeys, options) => rows.get(rowKeys, options),
    scan: (scan) => rows.scan(scan),
    commit: (commit) => commitGuarded(rows, guard, commit),
  };
  try {
    for (const step of SPACE_STEPS) await step(guarded, space);
    const finished = JSON.stringify(fieldsOf<AnySpaceRecord>(value).migrating);
    await commitGuarded(rows, guard, { checks: [], puts: [], deletes: [] }, finished);
  } catch (error) {
    // Another process has finished the space.
    if (!(error instanceof Overtaken && error.key === guard.key)) throw error;
  }
}
