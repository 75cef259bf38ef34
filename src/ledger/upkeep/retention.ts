import { checkCount, checkOptions, checkSeconds } from "../../core/arguments.ts";
import { Backoff, chunksOf } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { blobKeys } from "../content/new-content.ts";
import { hashOfVectorRow, keys, parseVersionRow, type SpaceId } from "../format/keys.ts";
import { type Head, type PageRecord, parseRecord, type VersionRecord } from "../format/records.ts";
import { pagesOfChain } from "../journal/journal.ts";
import type { Ledger } from "../ledger.ts";
import { itemsBeneath } from "../rows/items.ts";
import type { Space } from "../space.ts";
import { deleteRows } from "./erasure.ts";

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

const ROWS_PER_COMMIT = 500;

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
  let seen: Pick<Head, "seq" | "hash"> = (await ledger.head(space.id)) ?? { seq: 0, hash: "" };
  const unused = new Set((await ledger.rows(keys.blobs(space.id))).map((row) => row.key));
  const spare = (value: string | undefined): void => {
    if (value !== undefined) for (const key of blobsOf(space.id, parseRecord(value))) unused.delete(key);
  };
  for await (const rows of ledger.pages(keys.allVersions(space.id))) for (const row of rows) spare(row.value);

  for (const batch of chunksOf([...unused], ROWS_PER_COMMIT)) {
    const backoff = new Backoff();
    for (;;) {
      const start = seen;
      for await (const { seq, record } of pagesOfChain(ledger, space.id, start.seq + 1)) {
        const versionKeys = record.page.events.map(({ key = "", version = 0 }) => keys.version(space.id, key, version));
        for (const row of await ledger.engine.get(versionKeys)) spare(row?.value);
        seen = { seq, hash: record.hash };
      }
      const outcome = await ledger.transact({
        spaces: [space],
        reads: [keys.page(space.id, start.seq)],
        run(transaction) {
          // The space has been erased, or the database has gone back in time, and `unused` says nothing about it.
          if (transaction.record<PageRecord>(keys.page(space.id, start.seq))?.hash !== start.hash) return "void";
          if (transaction.head(space).hash !== seen.hash) return "behind";
          for (const key of batch) if (unused.has(key)) transaction.delete(key);
          return "done";
        },
      });
      if (outcome === "void") return;
      if (outcome === "done") break;
      if (!(await backoff.wait()))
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
        for (const { version } of gone) transaction.delete(keys.version(space.id, key, version));
        transaction.journal(space, undefined, [ledger.stamp({ action: "prune", key, version: gone.at(-1)?.version })]);
      },
    });
    // Handled now, so that a failure waits for the await below instead of counting as unhandled.
    commit.catch(() => {});
    if (commits.push(commit) >= ROWS_PER_COMMIT) await Promise.all(commits.splice(0));
  }
  await Promise.all(commits);
  await sweepBlobs(ledger, space);
  await sweepVectors(ledger, space);
  return pruned;
}
