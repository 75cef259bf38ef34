import { chunksOf } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { FIRST_LANE, keys, numberAfter, parseVersionRow, prefixRange } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import {
  type Attributes,
  type ChangeAction,
  type Details,
  isoTime,
  type JournalEvent,
  type Page,
  type PageRecord,
  parseRecord,
  type Shape,
  type VersionRecord,
} from "../format/records.ts";
import type { Ledger } from "../ledger.ts";

export interface HistoryEntry
  extends Omit<Details, "operation" | "filled" | "unfinished" | Exclude<keyof Attributes, "mode">> {
  version: number;
  /** `external`: found that way, changed by something other than cairnfs. */
  action: ChangeAction;
  at: string;
  /** Empty if the change came from outside a workspace, or its author was erased. */
  context: Context;
  size: number;
  deleted: boolean;
}

export interface PastVersion {
  /** `null` if that version is a deletion. */
  bytes: Uint8Array | null;
  at: number;
  shape: Shape | undefined;
  expiresAt: number | undefined;
}

export type Version = VersionRecord & { version: number };

export interface KeyVersions {
  key: string;
  /** Oldest first. */
  versions: Version[];
}

const PAGES_PER_GET = 500;

/** A kept version, with what the journal says of who made it. */
export interface MadeVersion extends VersionRecord {
  version: number;
  page: Page | undefined;
  event: JournalEvent | undefined;
}

const pageKeyOf = (space: SpaceId, { lane = FIRST_LANE, seq }: VersionRecord): string => keys.page(space, lane, seq);

const eventOn = (page: Page | undefined, key: string, version: number): JournalEvent | undefined =>
  page?.events.find((event) => event.key === key && event.version === version);

/** Adds what the journal says of each version, in one read. */
export async function withEntries(
  ledger: Ledger,
  space: SpaceId,
  versions: readonly (Version & { key: string })[],
): Promise<(MadeVersion & { key: string })[]> {
  const pageKeys = [...new Set(versions.map((record) => pageKeyOf(space, record)))];
  const rows = await ledger.engine.get(pageKeys);
  const pages = new Map(pageKeys.map((key, index) => [key, parseRecord<PageRecord>(rows[index]?.value)?.page]));
  return versions.map((record) => {
    const page = pages.get(pageKeyOf(space, record));
    return { ...record, page, event: eventOn(page, record.key, record.version) };
  });
}

/** A key's versions, newest first, from `newest` if that is given. It fetches `atOnce` of them at a time. */
export async function* versionsOf(
  ledger: Ledger,
  { space, key, newest }: { space: SpaceId; key: string; newest?: number | undefined },
  atOnce: number,
): AsyncGenerator<MadeVersion> {
  const prefix = keys.versions(space, key);
  const range = newest === undefined ? prefix : { from: prefix, to: keys.version(space, key, newest + 1) };
  for await (const found of ledger.pages(range, { reverse: true, firstPage: atOnce })) {
    for (const rows of chunksOf(found, atOnce)) {
      const records = rows.map((row) => ({
        ...parseRecord<VersionRecord>(row.value),
        version: numberAfter(prefix, row.key),
        key,
      }));
      yield* await withEntries(ledger, space, records);
    }
  }
}

/** Every key of a space that has versions, in order. */
export async function* versionsByKey(ledger: Ledger, space: SpaceId): AsyncGenerator<KeyVersions> {
  let current: KeyVersions | undefined;
  for await (const rows of ledger.pages(keys.allVersions(space))) {
    for (const row of rows) {
      const { key, version } = parseVersionRow(space, row.key);
      if (current && current.key !== key) yield current;
      if (current?.key !== key) current = { key, versions: [] };
      current.versions.push({ ...parseRecord<VersionRecord>(row.value), version });
    }
  }
  if (current) yield current;
}

/** Newest first. */
export async function historyOf(
  ledger: Ledger,
  space: SpaceId,
  key: string,
  limit = Infinity,
): Promise<HistoryEntry[]> {
  const history: HistoryEntry[] = [];
  const versions = versionsOf(ledger, { space, key }, Math.min(limit, PAGES_PER_GET));
  for await (const made of versions) {
    history.push(historyEntryOf(made));
    if (history.length >= limit) break;
  }
  return history;
}

export function historyEntryOf({ version, action, at, content, page, event }: MadeVersion): HistoryEntry {
  const { from, fromVersion, to, approvalId, by, reason, revertOf, mode } = event ?? {};
  const details = Object.entries({ from, fromVersion, to, approvalId, by, reason, revertOf, mode });
  return {
    version,
    action,
    at: isoTime(at),
    context: page?.context ?? {},
    size: content?.size ?? 0,
    deleted: !content,
    ...Object.fromEntries(details.filter(([, value]) => value)),
  };
}

export function versionRecord(
  ledger: Ledger,
  space: SpaceId,
  key: string,
  version: number,
): Promise<VersionRecord | undefined> {
  return ledger.record(keys.version(space, key, version));
}

/** Nothing if there never was such a version, or it is no longer kept. */
export async function readVersion(
  ledger: Ledger,
  space: SpaceId,
  key: string,
  version: number,
): Promise<PastVersion | undefined> {
  if (!Number.isSafeInteger(version)) return undefined;
  const record = await versionRecord(ledger, space, key, version);
  if (!record) return undefined;
  const { content, at, expiresAt } = record;
  const bytes = content ? await ledger.contents.readIfKept(space, { key, version, content }) : null;
  return bytes === undefined ? undefined : { bytes, at, shape: content?.shape, expiresAt };
}

/** The journal entry of the first kept version after this one that passes both tests. */
export async function nextEvent(
  ledger: Ledger,
  { space, key, version: after }: { space: SpaceId; key: string; version: number },
  isCandidate: (record: VersionRecord) => boolean = () => true,
  isWanted: (event: JournalEvent | undefined) => boolean = () => true,
): Promise<JournalEvent | undefined> {
  const prefix = keys.versions(space, key);
  for await (const rows of ledger.pages({ from: keys.version(space, key, after + 1), to: prefixRange(prefix).to })) {
    for (const row of rows) {
      const record = parseRecord<VersionRecord>(row.value);
      if (!isCandidate(record)) continue;
      const page = (await ledger.record<PageRecord>(pageKeyOf(space, record)))?.page;
      const event = eventOn(page, key, numberAfter(prefix, row.key));
      if (isWanted(event)) return event;
    }
  }
  return undefined;
}
