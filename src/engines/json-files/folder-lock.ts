// The lock that the writers of a folder take turns with. A fence is a folder in the lock file's place: cairnfs 0.1.0
// cannot lock that, and this release keeps the lock file inside it.
import { lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { retry } from "../../core/concurrency.ts";
import { systemCode } from "../../core/errors.ts";
import { withFileLock } from "../../core/file-lock.ts";
import { FENCED } from "../engine.ts";

const LOCK_NAME = ".cairnfs-lock";

export class FolderLock {
  readonly #path: string;
  readonly #translate: (error: unknown) => unknown;

  constructor(root: string, translate: (error: unknown) => unknown) {
    this.#path = join(root, LOCK_NAME);
    this.#translate = translate;
  }

  get #isFenced(): boolean {
    return lstatSync(this.#path, { throwIfNoEntry: false })?.isDirectory() === true;
  }

  async hold<T>(task: () => Promise<T>): Promise<T> {
    if (this.#isFenced) return withFileLock(join(this.#path, "lock"), this.#translate, task);
    let hasStarted = false;
    try {
      return await withFileLock(this.#path, this.#translate, () => {
        hasStarted = true;
        return task();
      });
    } catch (error) {
      if (hasStarted || !this.#isFenced) throw error;
      // The fence went up while this writer waited.
      return this.hold(task);
    }
  }

  /** The lock file exists only while it is held, so the folder can be made only when no writer is at work. */
  async fence(modes: { file: number; folder: number }): Promise<boolean> {
    // Windows never removes the lock file, which leaves no place for the folder.
    if (process.platform === "win32") return false;
    await retry(
      async (failures) => {
        // Taking the lock waits for its holder, and removes a lock file that a dead one left.
        if (failures > 0) await this.hold(async () => {});
        if (!this.#isFenced) mkdirSync(this.#path, { mode: modes.folder });
      },
      { when: (error) => systemCode(error) === "EEXIST" },
    );
    writeFileSync(join(this.#path, "README.txt"), `${FENCED}\nLeave this folder in place.\n`, { mode: modes.file });
    return true;
  }
}
