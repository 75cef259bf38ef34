// Builds format 2's pointers from format 1's rows, and moves runs and requests under their actors' spaces.
// A space's pages tell which runs and requests are its concern. An erasure may have taken all the pages that name one,
// so the step for the system's space, which every erasure writes to, also takes all that are left.
import { batchesOf, chunksOf } from "../../core/concurrency.ts";
import { type Row, sizeOf } from "../../engines/engine.ts";
import { actorOfRunRow, FIRST_LANE, keys, laneRange, parsePagePlace } from "../format/keys.ts";
import { isActorSpace, type SpaceId } from "../format/names.ts";
import { actorOf, pointersToPage, pointersToRequest, pointersToSpace, rowsOfRun, trailOf } from "../format/pointers.ts";
import type { PageRecord, RunMark, RunRecord, SpaceRecord, Trail } from "../format/records.ts";
import { isOpen, keyOfRequest, type RequestRecord } from "../format/request-record.ts";
import { scanPages } from "../scan.ts";
import { runKey, SYSTEM_SPACE } from "../space.ts";
import { oldKeys } from "./format-1.ts";
import { fieldsOf, type Rows, type StepRows } from "./rows.ts";

const PER_COMMIT = { maxItems: 2000, maxBytes: 1024 * 1024 };
const RECORDS_PER_COMMIT = 100;

/** What becomes of one old record. */
interface Move {
  puts: Row[];
  deletes: string[];
}

/** A damaged record gives nothing. It must not keep the store from opening, and is left as it is. */
function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Commits what `move` makes of each of these rows, provided that the row is still as it was read. */
async function moveRows(
  rows: Rows,
  rowKeys: readonly string[],
  move: (key: string, value?: string) => Move | undefined,
) {
  for (const batch of chunksOf(rowKeys, RECORDS_PER_COMMIT)) {
    for (let isDone = false; !isDone;) {
      const found = await rows.get(batch);
      const moves = batch.flatMap((key, index) => {
        const check = { key, value: found[index]?.value };
        const moved = unlessDamaged(() => move(key, check.value));
        return moved ? { check, ...moved } : [];
      });
      // Two requests can name the same ticket or change, and a commit must not name a row twice.
      const puts = new Map(moves.flatMap((moved) => moved.puts.map((row) => [row.key, row])));
      const deletes = [...new Set(moves.flatMap((moved) => moved.deletes)).difference(puts)];
      const checks = moves.map(({ check }) => check);
      isDone = moves.length === 0 || (await rows.commit({ checks, puts: [...puts.values()], deletes }));
    }
  }
}

/** @param runs By the key of its mark, a run as a page or an old row shows it. */
function moveRuns(rows: Rows, runs: ReadonlyMap<string, RunRecord>): Promise<void> {
  return moveRows(rows, [...runs.keys()], (key, value) => {
    const seen = runs.get(key) as RunRecord;
    const { space, at = seen.at, writer, turn } = fieldsOf<RunMark>(value);
    if (space) return undefined;
    const actor = actorOfRunRow(key);
    return {
      puts: rowsOfRun(actor, { context: seen.context, at }, { writer, turn }),
      deletes: [oldKeys.run(at, actor)],
    };
  });
}

function moveRequests(rows: Rows, oldRowKeys: readonly string[]): Promise<void> {
  return moveRows(rows, oldRowKeys, (key, value) => {
    if (value === undefined) return undefined;
    const request: RequestRecord = JSON.parse(value);
    // Tickets keep their rows, which know better who holds one that two requests list.
    const puts = [{ key: keyOfRequest(request), value }, ...pointersToRequest({ ...request, tickets: [] })];
    return { puts, deletes: isOpen(request) ? [key, oldKeys.openRequest(request.change)] : [key] };
  });
}

function trailOfRow({ value }: Row): Trail {
  const { page } = JSON.parse(value) as PageRecord;
  return trailOf(page, actorOf(page));
}

/** Gives the space's pages their pointers, and moves the runs and the requests that they name. */
export async function indexJournal(rows: StepRows, space: SpaceId): Promise<void> {
  let before: Trail | undefined;
  let lastSeq = 0;
  for await (const pages of rows.remainingPages(laneRange(space, FIRST_LANE, 0))) {
    const { seq } = parsePagePlace((pages[0] as Row).key);
    if (seq > lastSeq + 1) {
      lastSeq = seq - 1;
      const [previous] = await rows.get([keys.page(space, FIRST_LANE, lastSeq)]);
      before = previous && unlessDamaged(() => trailOfRow(previous));
    }
    const changes = new Map<string, Row | undefined>();
    const runs = new Map<string, RunRecord>();
    const requests = new Set<string>();
    const indexPage = ({ key, value }: Row): Trail => {
      const place = parsePagePlace(key);
      const { page } = JSON.parse(value) as PageRecord;
      const actor = actorOf(page);
      const trail = trailOf(page, actor);
      const previous = place.seq === lastSeq + 1 ? before : undefined;
      lastSeq = place.seq;
      for (const row of pointersToPage({ space, ...place, page }, previous, actor, trail)) changes.set(row.key, row);
      for (const { approvalId } of isActorSpace(space) ? page.events : [])
        if (approvalId) requests.add(oldKeys.request(approvalId));
      if (actor) changes.set(oldKeys.runLink(actor.run, space, place.seq), undefined);
      if (actor && trail.actor !== previous?.actor) {
        const at = page.events[0]?.at ?? 0;
        runs.getOrInsert(keys.runMark(actor.run, actor.fingerprint), { context: actor.context, at });
        // A backup in which the run went on can list it a second time.
        changes.set(oldKeys.run(at, actor.fingerprint), undefined);
      }
      return trail;
    };
    for (const row of pages) before = unlessDamaged(() => indexPage(row));
    await moveRuns(rows, runs);
    await moveRequests(rows, [...requests]);
    for (const batch of batchesOf(changes, PER_COMMIT, ([key, row]) => (row ? sizeOf(row) : key.length))) {
      const puts = batch.flatMap(([, row]) => row ?? []);
      await rows.commit({ checks: [], puts, deletes: batch.flatMap(([key, row]) => (row ? [] : key)) });
    }
  }
}

export async function moveUnnamedRecords(rows: Rows, space: SpaceId): Promise<void> {
  if (space !== SYSTEM_SPACE.id) return;
  for await (const page of scanPages(rows, oldKeys.runs)) {
    const runs = page.flatMap(({ key, value }): [string, RunRecord][] => {
      const { context, at = 0 } = fieldsOf<RunRecord>(value);
      return context ? [[keys.runMark(runKey(context.runId), actorOfRunRow(key)), { context, at }]] : [];
    });
    await moveRuns(rows, new Map(runs));
    await rows.commit({ checks: [], puts: [], deletes: page.map(({ key }) => key) });
  }
  for await (const page of scanPages(rows, oldKeys.requests, { firstPage: 64 }))
    await moveRequests(
      rows,
      page.map(({ key }) => key),
    );
}

export async function indexOwners(rows: Rows, space: SpaceId): Promise<void> {
  const [row] = await rows.get([keys.space(space)]);
  const { migrating } = fieldsOf<{ migrating: SpaceRecord }>(row?.value);
  const puts = unlessDamaged(() => pointersToSpace(space, migrating)) ?? [];
  if (puts.length > 0) await rows.commit({ checks: [], puts, deletes: [] });
}
