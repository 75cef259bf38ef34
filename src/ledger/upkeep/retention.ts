import { checkCount, checkOptions, checkSeconds } from "../../core/arguments.ts";
import { chunksOf } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { deleteRows, ROWS_PER_COMMIT } from "../commit/deleting.ts";
import { blobKeys } from "../content/new-content.ts";
import { hashOfVectorRow, keys, type Lane, parseVersionRow } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type PageRecord, parseRecord, type VersionRecord } from "../format/records.ts";
import { cursorAt, pagesAfter } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { itemsBeneath } from "../rows/items.ts";
import type { Space } from "../space.ts";

/** An old version goes once it is past either limit. The current version always stays. */
export interface Retention {
  /** Per file, counting the current one. */
  maxVersions?: number | undefined;
  /** Since it was replaced or deleted. */
  maxAgeSeconds?: number | undefined;
}

type Version = VersionRecord & { version: number };

export interface KeyVersions {
  key: string;
  /** Oldest first. */
  versions: Version[];
}

export function checkRetention(retention: Retention): Retention {
  checkOptions(retention, ["maxVersions", "maxAgeSeconds"]);
  checkCount("maxVersions", retention.maxVersions, 1);
  checkSeconds("maxAgeSeconds", retention.maxAgeSeconds);
  return retention;
}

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

/** Of one key's versions, those that can go: always the oldest ones, and never one that a kept append builds on. */
export type Expendable = (versions: Version[]) => Version[];

/** All the versions of what has been deleted, whenever that was. */
export const ofDeletedFiles: Expendable = (versions) => (versions.at(-1)?.content ? [] : versions);

export function pastRetention(
  { maxVersions = Infinity, maxAgeSeconds = Infinity }: Retention,
  now: number,
): Expendable {
  const cutoff = now - maxAgeSeconds * 1000;
  return (versions) => {
    // A version is no older than those before it, whatever its writer's clock said.
    const recent = versions.findIndex(({ at }) => at > cutoff);
    const newest = versions.at(-1) as Version;
    if (!newest.content && (newest.action === "expire" || recent < 0)) return versions;
    const byAge = (recent < 0 ? versions.length : recent) - 1;
    const firstKept = versions[Math.max(versions.length - maxVersions, byAge, 0)] as Version;
    return versions.filter(({ version }) => version < (firstKept.content?.since ?? firstKept.version));
  };
}

function blobsOf(space: SpaceId, { appended, content }: VersionRecord): string[] {
  const piece = appended ?? content;
  return piece ? blobKeys(keys.blobs(space), piece) : [];
}

/** Deletes blobs that no version uses. A version that lands meanwhile may reuse one, so those are spared as they come. */
async function sweepBlobs(ledger: Ledger, space: Space): Promise<void> {
  const start = [...((await ledger.state(space.id))?.heads ?? [])].filter(([, { seq }]) => seq > 0);
  const seen = cursorAt(start);
  /** By lane, the newest page that has been followed. */
  const hashes = new Map(start.map(([lane, { seq, hash }]) => [lane, { key: keys.page(space.id, lane, seq), hash }]));
  const unused = new Set((await ledger.rows(keys.blobs(space.id))).map((row) => row.key));
  const spare = (value: string | undefined): void => {
    if (value !== undefined) for (const key of blobsOf(space.id, parseRecord(value))) unused.delete(key);
  };
  for await (const rows of ledger.pages(keys.allVersions(space.id))) for (const row of rows) spare(row.value);

  for (const batch of chunksOf([...unused], ROWS_PER_COMMIT)) {
    await using contest = ledger.contest(space.id);
    for (;;) {
      const followed = [...hashes.values()];
      for await (const { lane, seq, record } of pagesAfter(ledger, space.id, seen)) {
        const versionKeys = record.page.events.map(({ key = "", version = 0 }) => keys.version(space.id, key, version));
        for (const row of await ledger.engine.get(versionKeys)) spare(row?.value);
        hashes.set(lane, { key: keys.page(space.id, lane, seq), hash: record.hash });
      }
      const outcome = await ledger.transact({
        spaces: [space],
        reads: followed.map(({ key }) => key),
        run(transaction) {
          // The space has been erased, or the database has gone back in time, and `unused` says nothing about it.
          const isLost = ({ key, hash }: { key: string; hash: string }): boolean =>
            transaction.record<PageRecord>(key)?.hash !== hash;
          if (followed.length === 0 || followed.some(isLost)) return "void";
          const isBehind = (lane: Lane): boolean => {
            const head = transaction.peekHead(space, lane);
            return head !== undefined && head.seq > 0 && head.hash !== hashes.get(lane)?.hash;
          };
          if (transaction.lanesOf(space).filter(isBehind).length > 0) return "behind";
          transaction.holdSpace(space);
          for (const key of batch) if (unused.has(key)) transaction.delete(space, key);
          return "done";
        },
      });
      if (outcome === "void") return;
      if (outcome === "done") break;
      if (!(await contest.lost()))
        throw new CairnError("conflict", { hint: "The store is too busy to clean. Try again." });
    }
  }
}

/** Deletes the vectors of content that no item holds. One that goes too soon is only computed again. */
async function sweepVectors(ledger: Ledger, space: Space): Promise<void> {
  const rows = await ledger.rows(keys.vectors(space.id));
  if (rows.length === 0) return;
  const held = new Set<string>();
  for await (const items of itemsBeneath(ledger, space.id)) for (const { item } of items) held.add(item.hash);
  const unused = rows.map((row) => row.key).filter((rowKey) => !held.has(hashOfVectorRow(space.id, rowKey)));
  await deleteRows(ledger, space, unused);
}

/** Removes old versions, and content that only they used. The journal records it. Gives the number of versions. */
export async function pruneHistory(ledger: Ledger, space: Space, expendable: Expendable): Promise<number> {
  let pruned = 0;
  const commits: Promise<void>[] = [];
  for await (const { key, versions } of versionsByKey(ledger, space.id)) {
    const gone = expendable(versions);
    if (gone.length === 0) continue;
    pruned += gone.length;
    const commit = ledger.transact({
      spaces: [space],
      run(transaction) {
        for (const { version } of gone) transaction.delete(space, keys.version(space.id, key, version));
        transaction.journal(space, undefined, [
          ledger.withTime({ action: "prune", key, version: gone.at(-1)?.version }),
        ]);
      },
    });
    // Handled now, so that a failure waits for the await below instead of counting as unhandled.
    commit.catch(() => {});
    if (commits.push(commit) >= ROWS_PER_COMMIT) await Promise.all(commits.splice(0));
  }
  await Promise.all(commits);
  await sweepBlobs(ledger, space);
  // A search that read a file before it was deleted may be about to save its words. This makes it look again.
  if (pruned > 0)
    await ledger.transact({
      spaces: [space],
      run: (transaction) => transaction.peekSpace(space) && transaction.holdSpace(space),
    });
  await sweepVectors(ledger, space);
  return pruned;
}
