import { closeSync, constants, fstatSync, openSync, readFile, readSync, type Stats } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { CairnError } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { type Path, parentOf } from "../../core/path.ts";
import { isAscii } from "../../core/spelling.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import type { Candidate, Listed, TextQuery, WalkQuery } from "../backend.ts";
import type { PlainChange, PlainFile, PlainFiles, PlainStat } from "../mirror/plain.ts";
import { attributesOf, FolderMaker } from "./attributes.ts";
import { changeFiles, respell } from "./changes.ts";
import { checkMayEmpty, checkNamesFit } from "./checks-ahead.ts";
import { isEmptyFolder } from "./entries.ts";
import { diskError, unlessMissing } from "./host-errors.ts";
import { DiskListing, tagOf, typeOf } from "./listing.ts";
import type { DiskRoot } from "./root.ts";
import { takeTurn } from "./turns.ts";
import { removeLeftovers } from "./writing.ts";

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
  readonly onLocalDisk = true;
  readonly holdsTwins = true;
  readonly #root: DiskRoot;
  readonly #listing: DiskListing;
  readonly #folders = new FolderMaker();

  constructor(root: DiskRoot, options: { gitignore: boolean; encoding: string }) {
    this.#root = root;
    this.#listing = new DiskListing(root, options);
  }

  /**
   * A link is never followed here: the workspace has resolved it and checked the rules for where it leads.
   * Likewise a file is there only under its true spelling, so that it has one history.
   */
  async #at<T>(path: Path, operation: (hostPath: string, stats: Stats | undefined) => T | Promise<T>): Promise<T> {
    const exists = this.#root.isOpen || (await this.#root.openIfUsed());
    try {
      const found = exists ? this.#root.locateExisting(path) : undefined;
      if (exists && !found) this.#root.checkPresent();
      if (!found || this.#root.isRespelled(path, found.real)) return await operation(this.#root.folder, undefined);
      return await operation(found.hostPath, found.stats);
    } catch (error) {
      throw diskError(error, path);
    }
  }

  realPath(path: Path, keepLast: boolean): Path {
    return this.#root.realPath(path, keepLast);
  }

  ignoresCase(path: Path): boolean {
    return this.#root.ignoresCase(path);
  }

  attributesOf(path: Path): Promise<Attributes | undefined> {
    return this.#at(path, (hostPath, stats) => stats && attributesOf(this.#root, hostPath, stats));
  }

  isEmptyFolder(path: Path): boolean {
    return isEmptyFolder(isAscii(path) ? join(this.#root.folder, path) : this.#root.locate(path, true).hostPath);
  }

  linkTarget(path: Path, text: string): Path | undefined {
    return this.#root.pathOf(resolve(join(this.#root.folder, parentOf(path)), text));
  }

  respell(from: Path, to: Path): Promise<void> {
    return respell(this.#root, from, to);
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

  async exclusive<T>(task: () => Promise<T>, within: Path): Promise<T> {
    return takeTurn(await this.#root.open(), within, () => task().finally(() => this.#folders.finish()));
  }

  async removeRoot(): Promise<void> {
    try {
      removeLeftovers(this.#root.folder, this.#root.folder);
    } catch (error) {
      throw diskError(error, undefined);
    }
    this.#root.removeIfEmpty();
  }

  async checkAhead(written: readonly Path[], deleted: readonly Path[]): Promise<void> {
    await this.#root.open();
    checkNamesFit(this.#root, written);
    checkMayEmpty(this.#root, deleted);
  }

  commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    return changeFiles(this.#root, this.#folders, changes);
  }
}
