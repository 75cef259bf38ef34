// Content can be missing for a good reason: a clean-up or an erasure took it after its record was read.

import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, parseRecord, type SpaceRecord, type VersionRecord } from "../format/records.ts";
import { ErasedIds } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import type { ContentRef } from "./reader.ts";

/** Whether an erasure has begun to remove the space with this id. Until it has finished, any of its rows may be gone. */
export async function isBeingErased(ledger: Ledger, id: string): Promise<boolean> {
  return (await new ErasedIds(ledger).refresh()).has(id);
}

/** The id of the space that still keeps this version, and so must have its content. Nothing if none does. */
export async function keeperOf(
  ledger: Ledger,
  space: SpaceId,
  { key, version, content }: ContentRef,
): Promise<string | undefined> {
  const [spaceRow, itemRow, firstRow, lastRow] = await ledger.engine.get([
    keys.space(space),
    keys.item(space, key),
    keys.version(space, key, content.since ?? version),
    keys.version(space, key, version),
  ]);
  const item = parseRecord<ItemRecord>(itemRow?.value);
  const isCurrent = item?.version === version && item.hash === content.hash;
  const isInHistory = firstRow && parseRecord<VersionRecord>(lastRow?.value)?.content?.hash === content.hash;
  if (!isCurrent && !isInHistory) return undefined;
  const id = parseRecord<SpaceRecord>(spaceRow?.value)?.id;
  if (id === undefined) return "no space";
  return (await isBeingErased(ledger, id)) ? undefined : id;
}
