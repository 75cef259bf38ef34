import { closeSync, constants, fstatSync, openSync, readFile, readSync, type Stats } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { CairnError } from "../../core/errors.ts";
import { withFileLock } from "../../core/file-lock.ts";
import { checkLimit } from "../../core/limits.ts";
import type { Path } from "../../core/path.ts";
import type { Candidate, Listed, TextQuery, WalkQuery } from "../backend.ts";
import type { PlainChange, PlainFile, PlainFiles, PlainStat } from "../plain.ts";
import { diskError, unlessMissing } from "./host-errors.ts";
import { DiskListing, tagOf, typeOf } from "./listing.ts";
import { type DiskRoot, lstat, OWN_FILE_PREFIX } from "./root.ts";
import { appendToFile, PERMISSION_BITS, removeEntry, replaceFile, syncFolder } from "./writing.ts";

/** Below this, a trip to the thread pool costs more than the read. */
const SYNC_READ_BYTES = 1024 * 1024;
// Without O_NONBLOCK, opening a FIFO would wait for a writer.
const READ_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW;

function readSmall(descriptor: number, size: number): Uint8Array {
  const bytes = Buffer.allocUnsafeSlow(size);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, size, 0));
}

export class DiskFiles implements PlainFiles {
  /** Two writes of the same length within one clock tick leave the same times. */
  readonly exactTags = false;
  readonly canAppend = true;
  readonly hasModes = true;
  readonly #root: DiskRoot;
  readonly #listing: DiskListing;

  constructor(root: DiskRoot, options: { gitignore: boolean; encoding: string }) {
    this.#root = root;
    this.#listing = new DiskListing(root, options);
  }

  /** A link is never followed here: the workspace has resolved it and checked the rules for where it leads. */
  async #at<T>(path: Path, operation: (hostPath: string, stats: Stats | undefined) => T | Promise<T>): Promise<T> {
    try {
      const { hostPath, stats } = this.#root.locate(path, true);
      if (!stats) this.#root.checkPresent();
      return await operation(hostPath, stats);
    } catch (error) {
      throw diskError(error, path);
    }
  }

  realPath(path: Path, keepLast: boolean): Path {
    return this.#root.locate(path, keepLast).real;
  }

  stat(path: Path): Promise<PlainStat | undefined> {
    return this.#at(
      path,
      (_, stats) =>
        stats && {
          type: typeOf(stats),
          size: stats.size,
          modifiedAt: stats.mtimeMs,
          tag: tagOf(stats),
          mode: stats.mode & PERMISSION_BITS,
        },
    );
  }

  read(path: Path): Promise<PlainFile | undefined> {
    return this.#at(path, async (hostPath, found) => {
      if (!found || found.isDirectory()) return undefined;
      if (!found.isFile())
        throw new CairnError("invalid_argument", { path, hint: "It is a pipe, socket or device, not a file." });
      const descriptor = unlessMissing(() => openSync(hostPath, READ_FLAGS));
      if (descriptor === undefined) return undefined;
      try {
        const stats = fstatSync(descriptor);
        checkLimit("fileBytes", stats.size, path);
        const bytes =
          stats.size <= SYNC_READ_BYTES ? readSmall(descriptor, stats.size) : await promisify(readFile)(descriptor);
        return { bytes, modifiedAt: stats.mtimeMs, tag: tagOf(stats) };
      } finally {
        closeSync(descriptor);
      }
    });
  }

  list(directory: Path): Promise<Listed[]> {
    return this.#at(directory, (folder, stats) => (stats?.isDirectory() ? this.#listing.list(folder, directory) : []));
  }

  walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    return this.#at(directory, (folder, stats) =>
      stats?.isDirectory() ? this.#listing.walk(folder, directory, query) : [],
    );
  }

  candidates(directory: Path, query: TextQuery): Promise<Candidate[]> {
    return this.#at(directory, (folder, stats) =>
      stats?.isDirectory() ? this.#listing.candidates(folder, directory, query) : [],
    );
  }

  async exclusive<T>(task: () => Promise<T>): Promise<T> {
    this.#root.checkPresent();
    return withFileLock(
      join(this.#root.folder, `${OWN_FILE_PREFIX}lock`),
      (error) => diskError(error, undefined),
      task,
    );
  }

  async removeRoot(): Promise<void> {
    this.#root.removeIfEmpty();
  }

  async commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    const tags: (string | undefined)[] = [];
    const changedFolders = new Set<string>();
    for (const change of changes) {
      tags.push(
        await this.#at(change.path, (hostPath, existing) => this.#apply(change, hostPath, existing, changedFolders)),
      );
    }
    for (const folder of changedFolders) {
      if (lstat(folder)) await syncFolder(folder).catch((error) => Promise.reject(diskError(error, changes[0]?.path)));
    }
    return tags;
  }

  async #apply(
    { path, bytes, appendAt, ifTag, like, mode }: PlainChange,
    hostPath: string,
    existing: Stats | undefined,
    changedFolders: Set<string>,
  ): Promise<string | undefined> {
    const { folder: root } = this.#root;
    if (ifTag !== undefined && ifTag !== (existing ? tagOf(existing) : null)) {
      throw new CairnError("conflict", {
        path,
        hint: "Another program changed it. Read it again, then repeat the change.",
      });
    }
    if (!bytes) {
      if (existing) changedFolders.add(removeEntry(root, hostPath, existing));
      return undefined;
    }
    if (appendAt !== undefined && existing) {
      await appendToFile(hostPath, bytes, appendAt, existing);
    } else {
      const model = mode === undefined ? like && this.#root.locate(like, true).stats : { mode };
      for (const folder of await replaceFile(root, hostPath, bytes, existing, model)) changedFolders.add(folder);
    }
    const written = lstat(hostPath);
    return written && tagOf(written);
  }
}
