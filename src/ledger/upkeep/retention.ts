import { checkCount, checkOptions, checkSeconds } from "../../core/arguments.ts";
import { Pacer } from "../../core/concurrency.ts";
import type { Ledger } from "../ledger.ts";
import { type KeyVersions, type Version, versionsByKey } from "../rows/history.ts";
import type { Space } from "../space.ts";
import { reencode } from "./reencoding.ts";
import { compressBlobs, sweepBlobs, sweepPacks, sweepVectors } from "./sweeps.ts";

const AT_ONCE = { keys: 128, bytes: 2 * 1024 * 1024 };

/** An old version goes once it is past either limit. The current version always stays. */
export interface Retention {
  /** Per file, counting the current one. */
  maxVersions?: number | undefined;
  /** Since it was replaced or deleted. */
  maxAgeSeconds?: number | undefined;
  /** Older journal entries go, except those that tell who made a version that is still kept. */
  maxJournalAgeSeconds?: number | undefined;
}

export function checkRetention(retention: Retention): Retention {
  checkOptions(retention, ["maxVersions", "maxAgeSeconds", "maxJournalAgeSeconds"]);
  checkSeconds("maxJournalAgeSeconds", retention.maxJournalAgeSeconds);
  checkCount("maxVersions", retention.maxVersions, 1);
  checkSeconds("maxAgeSeconds", retention.maxAgeSeconds);
  return retention;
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

/**
 * Removes old versions with all the text that only they held, and stores what stays compactly. The journal records
 * what it removed. Gives the number of those versions.
 */
export async function pruneHistory(ledger: Ledger, space: Space, expendable: Expendable): Promise<number> {
  let pruned = 0;
  let bytes = 0;
  const pacer = new Pacer();
  const waiting: KeyVersions[] = [];
  // Keys that are worked on together share their commits.
  const reencodeWaiting = async (): Promise<void> => {
    const tasks = waiting.splice(0).map((one) => reencode(ledger, space, one, expendable(one.versions).length));
    for (const count of await Promise.all(tasks)) pruned += count;
    bytes = 0;
    if (pacer.due) await pacer.rest();
  };
  for await (const one of versionsByKey(ledger, space.id)) {
    if (one.versions.length === 1 && one.versions[0]?.content) continue;
    bytes += one.versions.reduce((most, { content }) => Math.max(most, content?.size ?? 0), 0);
    if (waiting.push(one) >= AT_ONCE.keys || bytes >= AT_ONCE.bytes) await reencodeWaiting();
  }
  await reencodeWaiting();
  await sweepPacks(ledger, space);
  await sweepBlobs(ledger, space);
  await compressBlobs(ledger, space);
  await sweepVectors(ledger, space);
  return pruned;
}
