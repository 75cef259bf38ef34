// Takes one space from format 1 to format 2. Any number of processes may do it at once, and it may stop at any point.
import { randomUUID } from "node:crypto";
import { newHome } from "../commit/lanes.ts";
import { FIRST_LANE, justAfter, keys, prefixRange } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { FENCE, type Head, type SpaceRecord } from "../format/records.ts";
import { scanPages } from "../scan.ts";
import type { Party } from "../space.ts";
import { commitGuarded, fieldsOf, Overtaken, type Rows, type StepRows } from "./rows.ts";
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
  /** The step that is under way, and the last row that it has dealt with. */
  step: number;
  after: string;
}

/** Many spaces are migrated at once, and nothing is known yet of the size of their rows. */
const FIRST_PAGE_ROWS = 64;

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

/** Takes the steps that are left. Each commit checks the space's row, and notes in it how far the steps have got. */
async function takeSteps(rows: Rows, space: SpaceId, value: string): Promise<void> {
  const key = keys.space(space);
  const { migrating, step: firstStep = 0, after } = fieldsOf<AnySpaceRecord>(value);
  let position = { step: firstStep, after };
  const stepRows: StepRows = {
    get: (rowKeys, options) => rows.get(rowKeys, options),
    scan: (scan) => rows.scan(scan),

    async commit(commit) {
      const next = JSON.stringify({ migrating, ...position });
      const landed = await commitGuarded(rows, { key, value }, commit, next);
      if (landed) value = next;
      return landed;
    },

    async *remainingPages(within) {
      const { from, to } = typeof within === "string" ? prefixRange(within) : within;
      const range = { from: position.after === undefined ? from : justAfter(position.after), to };
      for await (const page of scanPages(rows, range, { firstPage: FIRST_PAGE_ROWS })) {
        yield page;
        position.after = page.at(-1)?.key;
      }
    },
  };
  for (const step of SPACE_STEPS.slice(firstStep)) {
    await step(stepRows, space);
    position = { step: position.step + 1, after: undefined };
  }
  await commitGuarded(rows, { key, value }, { checks: [], puts: [], deletes: [] }, JSON.stringify(migrating));
}

export async function migrateSpace(rows: Rows, space: SpaceId): Promise<void> {
  for (let value = await begin(rows, space); value !== undefined; value = await begin(rows, space)) {
    try {
      return await takeSteps(rows, space, value);
    } catch (error) {
      // Another process has got further with this space, so this one goes on from there.
      if (!(error instanceof Overtaken && error.key === keys.space(space))) throw error;
    }
  }
}
