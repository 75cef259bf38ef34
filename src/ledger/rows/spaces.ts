import { readAhead } from "../../core/concurrency.ts";
import type { Row } from "../../engines/engine.ts";
import { keys, prefixRange, spaceOfRow } from "../format/keys.ts";
import { type SpaceId, spacePrefix } from "../format/names.ts";
import { parseRecord, type SpaceRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { type SpaceState, stateOf } from "../state.ts";
import { expiriesDue, hasExpiredItems } from "./expiry.ts";

export interface StatedSpace {
  space: SpaceId;
  state: SpaceState;
}

export interface SpaceSummary extends Pick<SpaceRecord, "owner" | "guessedOwner"> {
  id: SpaceId;
  /** How many current items it has. */
  items: number;
}

/** Of spaces that are in order and near each other, since it reads the heads of all that lie between them too. */
export async function statesOf(
  ledger: Ledger,
  spaces: readonly SpaceId[],
): Promise<Map<SpaceId, SpaceState | undefined>> {
  const range = { from: keys.heads(spaces[0] as SpaceId), to: prefixRange(keys.heads(spaces.at(-1) as SpaceId)).to };
  const bySpace = Map.groupBy(await ledger.rows(range), ({ key }) => spaceOfRow(key));
  return new Map(spaces.map((space) => [space, stateOf(bySpace.get(space) ?? [])]));
}

/** Every space, in order. */
export async function* describeSpaces(ledger: Ledger): AsyncGenerator<SpaceSummary> {
  for await (const rows of ledger.pages(keys.spaces(""))) {
    const spaces = rows.map((row) => spaceOfRow(row.key));
    const states = await statesOf(ledger, spaces);
    for (const [index, id] of spaces.entries()) {
      const { owner, guessedOwner } = parseRecord<SpaceRecord>(rows[index]?.value) ?? {};
      yield { id, owner, guessedOwner, items: states.get(id)?.items ?? 0 };
    }
  }
}

/** The spaces whose id starts with the prefix, in order, a batch at a time. */
export async function* statesBeneath(ledger: Ledger, idPrefix: string): AsyncGenerator<StatedSpace[]> {
  const stated = (groups: Row[][]): StatedSpace[] =>
    groups.map((rows) => ({ space: spaceOfRow((rows[0] as Row).key), state: stateOf(rows) as SpaceState }));
  // The last space of a batch may have more heads in the next.
  let unfinished: Row[] = [];
  for await (const rows of readAhead(ledger.pages(keys.heads(idPrefix)))) {
    const groups = [...Map.groupBy([...unfinished, ...rows], ({ key }) => spaceOfRow(key)).values()];
    unfinished = groups.pop() as Row[];
    if (groups.length > 0) yield stated(groups);
  }
  if (unfinished.length > 0) yield stated([unfinished]);
}

/** The namespaces beneath a prefix that hold items, expired or not. */
export async function* namespacesBeneath(ledger: Ledger, prefix: readonly string[]): AsyncGenerator<StatedSpace[]> {
  for await (const states of statesBeneath(ledger, spacePrefix("store", prefix)))
    yield states.filter(({ state }) => state.items > 0);
}

export async function countLive(ledger: Ledger, { space, state }: StatedSpace): Promise<number> {
  const now = ledger.now();
  if (!hasExpiredItems(state, now)) return state.items;
  let expired = 0;
  for await (const rows of ledger.pages(expiriesDue(space, now))) expired += rows.length;
  return Math.max(state.items - expired, 0);
}
