import { accessSync, constants, renameSync, rmSync, type Stats, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { SYNCS_AT_ONCE, syncPaths } from "../../core/disk-sync.ts";
import { CairnError, systemCode } from "../../core/errors.ts";
import { whenNotInUse } from "../../core/open-files.ts";
import { nameOf, type Path } from "../../core/path.ts";
import type { PlainChange } from "../mirror/plain.ts";
import { type FolderMaker, isUnsupported, setOwner, spelledLike } from "./attributes.ts";
import { Batches } from "./batches.ts";
import { lstat } from "./entries.ts";
import { diskError, isMissing } from "./host-errors.ts";
import { tagOf } from "./listing.ts";
import type { DiskRoot } from "./root.ts";
import { forbiddenName, hasForbiddenName } from "./windows.ts";
import { appendToFile, removeEmptyParents, removeEntry, TemporaryNames, writeSynced } from "./writing.ts";

type Tag = string | undefined;

/** One change on its way to the disk. */
interface Job extends PlainChange {
  root: DiskRoot;
  folders: FolderMaker;
  /** Holds the new content until it is renamed into place. */
  temporary?: string | undefined;
  outcome?: PromiseSettledResult<Tag>;
}

function done(job: Job, hostPath: string): void {
  const written = job.bytes && lstat(hostPath);
  job.outcome = { status: "fulfilled", value: written ? tagOf(written) : undefined };
}

function fail(job: Job, error: unknown): void {
  // exFAT answers a name that it cannot hold as if its folder were missing.
  const isBadName = (isMissing(error) || systemCode(error) === "EINVAL") && hasForbiddenName(job.path);
  job.outcome = { status: "rejected", reason: isBadName ? forbiddenName(job.path) : error };
}

/** Where the change goes, provided that the file is still the one that it was made from. */
function target({ root, path, ifTag }: Job): { hostPath: string; stats: Stats | undefined } {
  const found = root.locate(path, true);
  if (!found.stats) root.checkPresent();
  const isAsExpected = ifTag === undefined || ifTag === (found.stats ? tagOf(found.stats) : null);
  if (isAsExpected && !root.isRespelled(path, found.real)) return found;
  throw new CairnError("conflict", {
    path,
    hint: "Another program changed it. Read it again, then repeat the change.",
  });
}

/** Changes that go to the disk together: their bytes are synced side by side, and each folder once. */
class DiskBatch {
  readonly #temporaries: TemporaryNames;
  readonly #changedFolders = new Set<string>();
  readonly #pacer = new Pacer();

  constructor(root: string) {
    this.#temporaries = new TemporaryNames(root);
  }

  async run(jobs: readonly Job[]): Promise<PromiseSettledResult<Tag>[]> {
    const writes = jobs.filter((job) => job.bytes);
    // They go backward, so that temporary file number 0 is created first and renamed last: see `removeLeftovers`.
    for (const some of chunksOf(writes.toReversed(), SYNCS_AT_ONCE)) {
      await Promise.all(some.map((job) => this.#writeBytes(job).catch((error) => fail(job, error))));
    }
    await this.#each(writes, (job) => this.#moveIntoPlace(job));
    await this.#each(
      jobs.filter((job) => job.entry),
      (job) => this.#createOther(job),
    );
    // Deletions come last, because emptying a folder also clears it of temporary files.
    await this.#each(
      jobs.filter((job) => !job.bytes && !job.entry),
      (job) => this.#remove(job),
    );
    await syncPaths(this.#changedFolders, "folder");
    return jobs.map((job) => job.outcome as PromiseSettledResult<Tag>);
  }

  async #each(jobs: readonly Job[], step: (job: Job) => Promise<void>): Promise<void> {
    for (const job of jobs) {
      try {
        await step(job);
      } catch (error) {
        fail(job, error);
      }
      if (this.#pacer.due) await this.#pacer.rest();
    }
  }

  /** Makes the folders that a new entry needs, and gives its place. `above` held the first of those folders. */
  #makeRoom(job: Job, hostPath: string): { place: string; above?: string | undefined } {
    const place = spelledLike(hostPath, job.spelling);
    const isFolder = job.entry?.type === "folder";
    const modes = [...(isFolder ? [job.mode] : []), ...(job.folderModes ?? [])];
    const parents = job.folders.make(isFolder ? place : dirname(place), modes, job);
    for (const parent of parents) this.#changedFolders.add(parent);
    return { place, above: parents.at(-1) };
  }

  async #writeBytes(job: Job): Promise<void> {
    const bytes = job.bytes as Uint8Array;
    const { hostPath, stats } = target(job);
    if (job.appendAt !== undefined && stats) {
      await appendToFile(hostPath, bytes, job.appendAt, stats);
      return done(job, hostPath);
    }
    // A rename would go straight past the file's own write protection.
    if (stats) accessSync(hostPath, constants.W_OK);
    job.temporary = this.#temporaries.nextIn(dirname(stats ? hostPath : this.#makeRoom(job, hostPath).place));
    const owner = job.owner ?? (stats && [stats.uid, stats.gid]);
    await writeSynced(job.temporary, bytes, { mode: job.mode ?? stats?.mode, owner });
  }

  async #createOther(job: Job): Promise<void> {
    const { hostPath, stats } = target({ ...job, ifTag: job.entry?.type === "link" ? null : undefined });
    const { place, above = dirname(place) } = stats ? { place: hostPath } : this.#makeRoom(job, hostPath);
    if (job.entry?.type === "link") {
      try {
        symlinkSync(job.entry.target, place);
      } catch (cause) {
        removeEmptyParents(above, place);
        if (!isUnsupported(cause)) throw cause;
        throw new CairnError("invalid_argument", { path: job.path, hint: "This disk cannot hold a link.", cause });
      }
      setOwner(place, job);
      this.#changedFolders.add(dirname(place));
    }
    done(job, place);
  }

  /** Renames the temporary file over the target, so that readers see the old content or the new. */
  async #moveIntoPlace(job: Job): Promise<void> {
    const { temporary } = job;
    if (temporary === undefined) return;
    try {
      if (job.outcome?.status === "rejected") throw job.outcome.reason;
      await whenNotInUse(() => {
        // Checked again, because a person may have saved the file while the batch was being synced.
        const hostPath = spelledLike(target(job).hostPath, job.spelling);
        renameSync(temporary, hostPath);
        this.#changedFolders.add(dirname(hostPath));
        done(job, hostPath);
      });
    } catch (error) {
      rmSync(temporary, { force: true });
      throw error;
    }
  }

  #remove(job: Job): Promise<void> {
    return whenNotInUse(() => {
      const { hostPath, stats } = target(job);
      if (stats) this.#changedFolders.add(removeEntry(job.root.folder, hostPath, stats, job.namedFolders));
      done(job, hostPath);
    });
  }
}

const batches = new Batches<Job, Tag>((root, jobs) => new DiskBatch(root).run(jobs));

/** Only under the root's lock. Gives the new tags, or the first failure once every change has ended. */
export async function changeFiles(
  root: DiskRoot,
  folders: FolderMaker,
  changes: readonly PlainChange[],
): Promise<Tag[]> {
  const outcomes = await Promise.allSettled(
    changes.map((change) => batches.add(root.folder, { ...change, root, folders })),
  );
  return outcomes.map((outcome, index) => {
    if (outcome.status === "rejected") throw diskError(outcome.reason, changes[index]?.path);
    return outcome.value;
  });
}

/** Only under the root's lock. Gives a file or folder a name that differs from its own only in case. */
export async function respell(root: DiskRoot, from: Path, to: Path): Promise<void> {
  try {
    const { hostPath } = root.locate(from, true);
    await whenNotInUse(() => renameSync(hostPath, join(dirname(hostPath), nameOf(to))));
    await syncPaths([dirname(hostPath)], "folder");
  } catch (error) {
    throw diskError(error, from);
  }
}
