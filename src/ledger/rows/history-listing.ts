import { keys, parseVersionRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Version } from "./history.ts";

export interface ListedHistory {
  key: string;
  /** Oldest first. Absent if the history is past the limits. */
  versions: (Version & { key: string })[] | undefined;
  /** Of all its versions together. An append counts what it added. */
  bytes: number;
}

/** Every key of a space that has versions, in order, in bounded memory however many versions one has. */
export async function* listHistories(
  ledger: Ledger,
  space: SpaceId,
  limits: { versions: number; bytes: number },
): AsyncGenerator<ListedHistory> {
  let current: ListedHistory | undefined;
  for await (const rows of ledger.pages(keys.allVersions(space))) {
    for (const row of rows) {
      const { key, version } = parseVersionRow(space, row.key);
      if (current && current.key !== key) yield current;
      if (current?.key !== key) current = { key, versions: [], bytes: 0 };
      const record = parseRecord<VersionRecord>(row.value);
      current.bytes += (record.appended ?? record.content)?.size ?? 0;
      const count = current.versions?.push({ ...record, key, version }) ?? 0;
      if (count > limits.versions || current.bytes > limits.bytes) current.versions = undefined;
    }
  }
  if (current) yield current;
}
