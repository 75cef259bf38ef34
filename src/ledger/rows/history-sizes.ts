import { keys, parseVersionRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";

export interface HistorySize {
  key: string;
  versions: number;
  /** Of all its versions together. An append counts what it added. */
  bytes: number;
}

/** Every key of a space that has versions, in order. It holds no key's versions, of which there may be millions. */
export async function* historySizes(ledger: Ledger, space: SpaceId): AsyncGenerator<HistorySize> {
  let current: HistorySize | undefined;
  for await (const rows of ledger.pages(keys.allVersions(space))) {
    for (const row of rows) {
      const { key } = parseVersionRow(space, row.key);
      if (current && current.key !== key) yield current;
      if (current?.key !== key) current = { key, versions: 0, bytes: 0 };
      const { content, appended = content } = parseRecord<VersionRecord>(row.value);
      current.versions++;
      current.bytes += appended?.size ?? 0;
    }
  }
  if (current) yield current;
}
