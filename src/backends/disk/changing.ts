import { accessSync, constants, renameSync, rmSync, type Stats } from "node:fs";
import { dirname } from "node:path";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { SYNCS_AT_ONCE, syncPaths } from "../../core/disk-sync.ts";
import { CairnError } from "../../core/errors.ts";
import type { PlainChange } from "../plain.ts";
import { Batches } from "./batches.ts";
import { diskError } from "./host-errors.ts";
import { tagOf } from "./listing.ts";
import { type DiskRoot, lstat, makeFolder } from "./root.ts";
import { appendToFile, removeEntry, TemporaryNames, writeSynced } from "./writing.ts";

type Tag = string | undefined;

/** One change on its way to the disk. */
interface Job extends PlainChange {
  root: DiskRoot;
  /** Holds the new content until it is renamed into place. */
  temporary?: string | undefined;
  outcome?: PromiseSettledResult<Tag>;
}

function done(job: Job, hostPath: string): void {
  const written = job.bytes && lstat(hostPath);
  job.outcome = { status: "fulfilled", value: written ? tagOf(written) : undefined };
}

function fail(job: Job, error: unknown): void {
  job.outcome = { status: "rejected", reason: error };
}

/** Where the change goes, provided that the file is still the one that it was made from. */
function target({ root, path, ifTag }: Job): { hostPath: string; stats: Stats | undefined } {
  const found = root.locate(path, true);
  if (!found.stats) root.checkPresent();
  if (ifTag === undefined || ifTag === (found.stats ? tagOf(found.stats) : null)) return found;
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
    // Backward, so that the first temporary file to come is the last to go.
    for (const some of chunksOf(writes.toReversed(), SYNCS_AT_ONCE)) {
      await Promise.all(some.map((job) => this.#writeBytes(job).catch((error) => fail(job, error))));
    }
    await this.#each(writes, (job) => this.#moveIntoPlace(job));
    // Last, because emptying a folder also clears it of temporary files.
    await this.#each(
      jobs.filter((job) => !job.bytes),
      (job) => this.#remove(job),
    );
    await syncPaths(this.#changedFolders, "folder");
    return jobs.map((job) => job.outcome as PromiseSettledResult<Tag>);
  }

  async #each(jobs: readonly Job[], step: (job: Job) => void): Promise<void> {
    for (const job of jobs) {
      try {
        step(job);
      } catch (error) {
        fail(job, error);
      }
      if (this.#pacer.due) await this.#pacer.rest();
    }
  }

  async #writeBytes(job: Job): Promise<void> {
    const { root, appendAt, like, mode } = job;
    const bytes = job.bytes as Uint8Array;
    const { hostPath, stats } = target(job);
    if (appendAt !== undefined && stats) {
      await appendToFile(hostPath, bytes, appendAt, stats);
      return done(job, hostPath);
    }
    // A rename would go straight past the file's own write protection.
    if (stats) accessSync(hostPath, constants.W_OK);
    else for (const parent of makeFolder(dirname(hostPath))) this.#changedFolders.add(parent);
    const permissions = mode === undefined ? like && root.locate(like, true).stats : { mode };
    job.temporary = this.#temporaries.nextIn(dirname(hostPath));
    await writeSynced(job.temporary, bytes, permissions ?? stats);
  }

  /** Readers see the old content or the new. */
  #moveIntoPlace(job: Job): void {
    const { temporary } = job;
    if (temporary === undefined) return;
    try {
      if (job.outcome?.status === "rejected") throw job.outcome.reason;
      // Checked again, because a person may have saved the file while the batch was being synced.
      const { hostPath } = target(job);
      renameSync(temporary, hostPath);
      this.#changedFolders.add(dirname(hostPath));
      done(job, hostPath);
    } catch (error) {
      rmSync(temporary, { force: true });
      throw error;
    }
  }

  #remove(job: Job): void {
    const { hostPath, stats } = target(job);
    if (stats) this.#changedFolders.add(removeEntry(job.root.folder, hostPath, stats));
    done(job, hostPath);
  }
}

const batches = new Batches<Job, Tag>((root, jobs) => new DiskBatch(root).run(jobs));

/** Only under the root's lock. Gives the new tags, or the first failure once every change has ended. */
export async function changeFiles(root: DiskRoot, changes: readonly PlainChange[]): Promise<Tag[]> {
  const outcomes = await Promise.allSettled(changes.map((change) => batches.add(root.folder, { ...change, root })));
  return outcomes.map((outcome, index) => {
    if (outcome.status === "rejected") throw diskError(outcome.reason, changes[index]?.path);
    return outcome.value;
  });
}
