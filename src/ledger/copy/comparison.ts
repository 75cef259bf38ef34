// Whether a space may be copied: only if the target's journal is a beginning of the source's, lane by lane.

import type { Row } from "../../engines/engine.ts";
import { keys, type Lane } from "../format/keys.ts";
import { isActorSpace, type SpaceId } from "../format/names.ts";
import { type Head, type PageRecord, parseRecord, type SpaceRecord } from "../format/records.ts";
import { isInGap } from "../journal/gaps.ts";
import { type ErasedIds, pagesFrom } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { LOOKS, movedOutOf } from "../migration/backup-reads.ts";
import { stateOf } from "../state.ts";

/** A space as one store has it. */
export interface Side {
  row: Row;
  record: SpaceRecord;
  headRows: Row[];
  heads: ReadonlyMap<Lane, Head>;
}

export interface Stores {
  source: Ledger;
  target: Ledger;
  erasedInSource: ErasedIds;
  erasedInTarget: ErasedIds;
}

export type Decision = "copy" | "unchanged" | "unrelated" | "diverged" | "ahead" | "erased" | "unfinished";

export interface Comparison {
  decision: Decision;
  source: Side | undefined;
  target: Side | undefined;
  /** The target's lanes that only tell of someone looking into the backup. A copy leaves them as they are. */
  readersLanes: Set<Lane>;
}

/** The heads are read between two looks at the space's row, so that they are not those of an erased namesake. */
export async function sideOf(ledger: Ledger, space: SpaceId): Promise<Side | undefined> {
  for (let before = await ledger.record<SpaceRecord>(keys.space(space)); before;) {
    const headRows = await ledger.rows(keys.heads(space));
    const [row] = await ledger.engine.get([keys.space(space)]);
    const record = parseRecord<SpaceRecord>(row?.value);
    if (row && record?.id === before.id) return { row, record, headRows, heads: stateOf(headRows)?.heads ?? new Map() };
    before = record;
  }
  return undefined;
}

async function readersLanesOf(ledger: Ledger, space: SpaceId, side: Side | undefined): Promise<Set<Lane>> {
  const lanes = new Set<Lane>();
  if (!side || !isActorSpace(space) || ledger.lanes.home === undefined) return lanes;
  for (const lane of ledger.lanes.all(space, side.record.lanes)) {
    if (!side.heads.has(lane)) continue;
    lanes.add(lane);
    for await (const { record } of pagesFrom(ledger, space, { lane, seq: 1 }))
      if (!record.page.events.every(({ action }) => LOOKS.has(action))) lanes.delete(lane);
  }
  return lanes;
}

/** Whether the store's journal passes through each of these heads. */
async function passesThrough(
  ledger: Ledger,
  space: SpaceId,
  { heads }: Side,
  places: Iterable<[Lane, Head]>,
): Promise<boolean> {
  for (const [lane, { id, seq, hash, copied }] of places) {
    if (seq === 0 || heads.get(lane)?.hash === hash) continue;
    // Retention has removed the proof. But a lane that holds only what was copied from this chain has nothing to lose.
    if (copied?.seq === seq && heads.get(lane)?.id === id && (await isInGap(ledger, space, { lane, seq }))) continue;
    if ((await ledger.record<PageRecord>(keys.page(space, lane, seq)))?.hash !== hash) return false;
  }
  return true;
}

async function decide(stores: Stores, space: SpaceId, comparison: Omit<Comparison, "decision">): Promise<Decision> {
  const { source, target, readersLanes } = comparison;
  const { erasedInSource, erasedInTarget } = stores;
  if (source?.record.copying) return "unfinished";
  const compared = new Map([...(target?.heads ?? [])].filter(([lane]) => !readersLanes.has(lane)));
  if (source && source.record.id === target?.record.id) {
    if (!(await passesThrough(stores.source, space, source, compared)))
      return (await passesThrough(stores.target, space, target, source.heads)) ? "ahead" : "diverged";
    const isLevel = ([lane, { hash, commits }]: [Lane, Head]): boolean => {
      const head = target.heads.get(lane);
      return readersLanes.has(lane) || (head?.hash === hash && (head.copied ?? head).commits >= commits);
    };
    return [...source.heads].every(isLevel) && !target.record.copying ? "unchanged" : "copy";
  }
  if (source && erasedInTarget.ids.has(source.record.id) && !erasedInSource.ids.has(source.record.id)) return "erased";
  if (target && (await erasedInSource.refresh()).has(target.record.id)) {
    // What was read in the backup goes with the erased caller's journal.
    readersLanes.clear();
    return [...compared.values()].every(({ seq, copied }) => seq === (copied?.seq ?? 0)) ? "copy" : "diverged";
  }
  if (!source) return erasedInSource.ids.has(movedOutOf(space) ?? "") ? "copy" : "unrelated";
  return !target?.record.copying && [...compared.values()].every(({ seq }) => seq === 0) ? "copy" : "diverged";
}

export async function compare(stores: Stores, space: SpaceId): Promise<Comparison> {
  const target = await sideOf(stores.target, space);
  const sides = { target, source: await sideOf(stores.source, space) };
  const comparison = { ...sides, readersLanes: await readersLanesOf(stores.target, space, target) };
  return { ...comparison, decision: await decide(stores, space, comparison) };
}
