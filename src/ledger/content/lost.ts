// Content can be missing for a good reason: after its record was read, `gc` removed it or stored it in another way,
// or an erasure took it.

import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type Content, type ItemRecord, parseRecord, type SpaceRecord, type VersionRecord } from "../format/records.ts";
import { ErasedIds } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import type { ContentRef } from "./reader.ts";

export interface Kept {
  /** How the version is stored now. */
  content: Content;
  /** The value of the space's row. Whatever removes content holds the space, and so changes it. */
  spaceRow: string | undefined;
}

/** Whether an erasure has begun to remove the space with this id. Until it has finished, any of its rows may be gone. */
export async function isBeingErased(ledger: Ledger, id: string): Promise<boolean> {
  return (await new ErasedIds(ledger).refresh()).has(id);
}

/** Looks a version up again. Nothing if the store no longer keeps it, and so need not have its content. */
export async function lookUpKept(
  ledger: Ledger,
  space: SpaceId,
  { key, version, content: { hash, since } }: ContentRef,
): Promise<Kept | undefined> {
  const [spaceRow, itemRow, firstRow, lastRow] = await ledger.engine.get([
    keys.space(space),
    keys.item(space, key),
    keys.version(space, key, since ?? version),
    keys.version(space, key, version),
  ]);
  const item = parseRecord<ItemRecord>(itemRow?.value);
  const inHistory = firstRow && parseRecord<VersionRecord>(lastRow?.value)?.content;
  const content = [inHistory, item?.version === version ? item : undefined].find((found) => found?.hash === hash);
  if (!content) return undefined;
  const id = parseRecord<SpaceRecord>(spaceRow?.value)?.id;
  return id !== undefined && (await isBeingErased(ledger, id)) ? undefined : { content, spaceRow: spaceRow?.value };
}
