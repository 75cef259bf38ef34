// Every step checks the rows that it replaces, so it can be repeated, and several processes can take it at once.
import { randomUUID } from "node:crypto";
import type { Engine, Row } from "../../engines/engine.ts";
import { newHome } from "../commit/lanes.ts";
import { FIRST_LANE, keys, spaceOfRow } from "../format/keys.ts";
import { isActorSpace, type SpaceId } from "../format/names.ts";
import { FENCE, type Head, parseRecord, type SpaceRecord } from "../format/records.ts";
import { scanPages } from "../scan.ts";
import type { Party } from "../space.ts";

type OldHead = Head & Pick<SpaceRecord, "owner" | "copying">;

/** A bookmark used to name a page of the only chain. */
async function migrateBookmarks(engine: Engine, space: SpaceId): Promise<void> {
  for await (const rows of scanPages(engine, keys.bookmarks(space))) {
    const puts = rows.flatMap(({ key, value }): Row | [] => {
      const { seq, paths } = parseRecord<{ seq?: number; paths?: string[] }>(value);
      return seq === undefined ? [] : { key, value: JSON.stringify({ after: { [FIRST_LANE]: seq }, paths }) };
    });
    // If one has just been replaced, this puts an earlier one back, which only makes its thread read more pages.
    if (puts.length > 0) await engine.commit({ checks: [], puts, deletes: [], housekeeping: true });
  }
}

/** The space's chain becomes its first lane. */
async function migrateSpace(engine: Engine, space: SpaceId): Promise<void> {
  const [spaceKey, fenceKey] = [keys.space(space), keys.fence(space)];
  for (;;) {
    const [spaceRow, headRow, home] = await engine.get([spaceKey, fenceKey, keys.home]);
    const old = parseRecord<{ owner?: Party; lanes?: number }>(spaceRow?.value);
    if (!old || old.lanes !== undefined) return;
    if (isActorSpace(space)) await migrateBookmarks(engine, space);
    const { owner, copying, ...head } = parseRecord<OldHead>(headRow?.value) ?? ({} as Partial<OldHead>);
    const record: SpaceRecord = { id: head.id ?? randomUUID(), lanes: 1, owner, guessedOwner: old.owner, copying };
    const checks = [
      { key: spaceKey, value: spaceRow?.value },
      { key: fenceKey, value: headRow?.value },
    ];
    const puts = [
      { key: spaceKey, value: JSON.stringify(record) },
      { key: fenceKey, value: FENCE },
    ];
    if (headRow) puts.push({ key: keys.head(space, FIRST_LANE), value: JSON.stringify(head) });
    if (head.copied && !home) {
      checks.push({ key: keys.home, value: undefined });
      puts.push({ key: keys.home, value: newHome() });
    }
    if (await engine.commit({ checks, puts, deletes: [], housekeeping: true })) return;
  }
}

export async function migrateFromFormat1(engine: Engine): Promise<void> {
  for await (const rows of scanPages(engine, keys.spaces("")))
    for (const { key } of rows) await migrateSpace(engine, spaceOfRow(key));
}
