import { keys, prefixRange, spaceOfRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type SpaceRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { type SpaceState, stateOf } from "../state.ts";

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
