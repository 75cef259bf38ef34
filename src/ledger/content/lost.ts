// Content can be missing for a good reason: a clean-up or an erasure took it after its record was read.

import { keys, type SpaceId, spaceId } from "../format/keys.ts";
import { type Head, type ItemRecord, type PageRecord, parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { ContentRef } from "./reader.ts";

/** Whether an erasure has begun to remove the chain. Until it has finished, any of the space's rows may be gone. */
export async function isBeingErased(ledger: Ledger, chainId: string): Promise<boolean> {
  const system = spaceId("system", []);
  for await (const rows of ledger.pages({ from: keys.journal(system), to: keys.head(system) }, { reverse: true })) {
    for (const { value } of rows) {
      if (!value.includes(chainId)) continue;
      if (parseRecord<PageRecord>(value).page.events.some(({ dropped }) => dropped?.includes(chainId))) return true;
    }
  }
  return false;
}

/** The id of the chain that still keeps this version, and so must have its content. Nothing if none does. */
export async function keeperOf(
  ledger: Ledger,
  space: SpaceId,
  { key, version, content }: ContentRef,
): Promise<string | undefined> {
  const [headRow, itemRow, firstRow, lastRow] = await ledger.engine.get([
    keys.head(space),
    keys.item(space, key),
    keys.version(space, key, content.since ?? version),
    keys.version(space, key, version),
  ]);
  const item = parseRecord<ItemRecord>(itemRow?.value);
  const isCurrent = item?.version === version && item.hash === content.hash;
  const isInHistory = firstRow && parseRecord<VersionRecord>(lastRow?.value)?.content?.hash === content.hash;
  if (!isCurrent && !isInHistory) return undefined;
  const head = parseRecord<Head>(headRow?.value);
  if (!head) return "no chain";
  return (await isBeingErased(ledger, head.id)) ? undefined : head.id;
}
