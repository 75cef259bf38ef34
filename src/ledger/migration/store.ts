// Takes a whole store from format 1 to format 2, or waits while another process does.
import { setTimeout as sleep } from "node:timers/promises";
import { CairnError } from "../../core/errors.ts";
import type { Engine } from "../../engines/engine.ts";
import { keys, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { scanPages } from "../scan.ts";
import { Lease, type MigrationProgress, type MigrationRecord } from "./lease.ts";
import { fieldsOf, Overtaken, paced, type Rows } from "./rows.ts";
import { migrateSpace, needsMigration } from "./space.ts";

/** Their reads overlap and their commits are joined, so that a small space costs a fraction of a round trip. */
const SPACES_AT_ONCE = 32;
/** How long the lease may stand still before its holder is taken for dead. It doubles whenever that proves wrong. */
const FIRST_PATIENCE_MS = 2000;
const LOOK_EVERY_MS = 50;

/** The spaces that are not yet in format 2, a page at a time. */
export async function* oldSpaces(rows: Rows): AsyncGenerator<SpaceId[]> {
  for await (const page of scanPages(rows, keys.spaces("")))
    yield page.filter(({ value }) => needsMigration(value)).map(({ key }) => spaceOfRow(key));
}

/** After a failure no further space is started, and none is still under way when it is thrown. */
export async function forEachSpace(spaces: readonly SpaceId[], task: (space: SpaceId) => Promise<void>): Promise<void> {
  const waiting = spaces.toReversed();
  async function work(): Promise<void> {
    try {
      for (let space = waiting.pop(); space; space = waiting.pop()) await task(space);
    } finally {
      waiting.length = 0;
    }
  }
  const outcomes = await Promise.allSettled(Array.from({ length: SPACES_AT_ONCE }, work));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}

async function migrateUnder(lease: Lease, engine: Engine): Promise<void> {
  const { progress } = lease;
  await lease.beat();
  const isFenced = await engine.fence?.();
  progress.spacesTotal = progress.spacesDone;
  for await (const spaces of oldSpaces(lease)) progress.spacesTotal += spaces.length;
  await lease.beat();
  // Without a fence, a second pass finds what running processes of 0.1.0 have created behind the first.
  for (let passes = isFenced ? 1 : 2; passes > 0; passes--) {
    for await (const spaces of oldSpaces(lease)) {
      await forEachSpace(spaces, async (space) => {
        await migrateSpace(lease, space);
        progress.spacesTotal = Math.max(progress.spacesTotal, ++progress.spacesDone);
      });
    }
  }
  await lease.release({ finished: isFenced ? "fenced" : "unfenced" });
}

/** Returns once the store is migrated, by this process or by another. */
export async function migrateStore(
  engine: Engine,
  report: (progress: MigrationProgress) => void,
): Promise<MigrationRecord> {
  let patienceMs = FIRST_PATIENCE_MS;
  let seen = { value: "", at: 0 };
  for (;;) {
    const value = (await engine.get([keys.migration]))[0]?.value;
    if (value === undefined)
      throw new CairnError("conflict", { hint: "The store was replaced during its upgrade. Open it again." });
    const record = fieldsOf<MigrationRecord>(value);
    const { spacesDone = 0, spacesTotal = 0, rows = 0 } = record;
    const progress = { spacesDone, spacesTotal, rows };
    if (value !== seen.value) {
      seen = { value, at: performance.now() };
      report(progress);
    }
    if (record.finished) return { ...record, ...progress };
    if (record.beat && performance.now() - seen.at < patienceMs) {
      await sleep(LOOK_EVERY_MS);
      continue;
    }
    const lease = new Lease(paced(engine), value, { ...progress }, report);
    try {
      await migrateUnder(lease, engine);
    } catch (error) {
      if (error instanceof Overtaken) {
        patienceMs *= 2;
        continue;
      }
      // This spares the next start the wait. If the store is down, that start takes the lease over instead.
      await lease.release().catch(() => undefined);
      throw error;
    }
  }
}
