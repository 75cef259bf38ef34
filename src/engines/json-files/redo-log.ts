import { randomUUID } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { syncDescriptor, syncPath } from "../../core/disk-sync.ts";
import { whenNotInUse } from "../../core/open-files.ts";
import type { Row } from "../engine.ts";
import { LOG_NAME, PRIVATE_FILE } from "../private-files.ts";
import { damaged, formatWrite, parseWrite, type Write } from "./row-format.ts";

const ID_BYTES = 36;
const FULL_AT_BYTES = 4 * 1024 * 1024;
const FULL_AT_ROWS = 2000;
const TAIL_BYTES = 4096;
const COMMIT_END = "\n\n";

/** The previous log's id, and each key that it changed with whether that key now exists. */
interface Summary {
  previous?: string;
  changed?: [string, boolean][];
}

/** Follows which keys exist. */
export interface KeyListener {
  changed(key: string, exists: boolean): void;
  /** Some changes were missed, so all that the listener knows must be dropped. */
  reset(): void;
}

function readAt(descriptor: number, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, length, position));
}

function parseCommit(bytes: Buffer): Write[] {
  const writes: Write[] = [];
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf("\n", start) + 1;
    writes.push(parseWrite(bytes.subarray(start, end), LOG_NAME));
    start = end;
  }
  return writes;
}

/**
 * The commits whose files may not be on the disk yet. A commit happens when its entry here is complete, and
 * `recent` overrides the files, so a crash among them tears nothing. The first line is a random id and a summary;
 * each commit is a line per row, then an empty line. Bytes are only ever added, so readers need no lock.
 */
export class RedoLog {
  readonly recent = new Map<string, Row | undefined>();
  /** Changes when the log is replaced. */
  id: string | undefined;
  readonly #root: string;
  readonly #file: string;
  readonly #listener: KeyListener;
  #readTo = 0;
  #size = 0;
  /** The last bytes before `#readTo`. */
  #tail: Buffer = Buffer.alloc(0);

  constructor(root: string, listener: KeyListener) {
    this.#root = root;
    this.#file = join(root, LOG_NAME);
    this.#listener = listener;
  }

  get exists(): boolean {
    return existsSync(this.#file);
  }

  /** What the store's new files get: the mode of the log, so that a store which its owner has shared stays shared. */
  get mode(): number {
    return (statSync(this.#file, { throwIfNoEntry: false })?.mode ?? PRIVATE_FILE) & 0o666;
  }

  /** Under the lock, an unfinished entry can only be a dead writer's, and nothing may be added after it. */
  get mustRestart(): boolean {
    return this.#size > this.#readTo || this.#size > FULL_AT_BYTES || this.recent.size > FULL_AT_ROWS;
  }

  /** Reads what other processes have added. */
  catchUp(): void {
    const descriptor = openSync(this.#file, "r");
    try {
      const id = readAt(descriptor, 0, ID_BYTES).toString();
      this.#size = fstatSync(descriptor).size;
      // A folder that is restored from a copy can have a log of the same id, with fewer commits or with others.
      const goesOn = id === this.id && this.#tailIn(descriptor, this.#tail.length).equals(this.#tail);
      if (goesOn && this.#size === this.#readTo) return;
      if (goesOn) this.#take(readAt(descriptor, this.#readTo, this.#size - this.#readTo));
      else this.#begin(id, readAt(descriptor, 0, this.#size));
      this.#tail = this.#tailIn(descriptor, Math.min(this.#readTo, TAIL_BYTES));
    } finally {
      closeSync(descriptor);
    }
  }

  #tailIn(descriptor: number, length: number): Buffer {
    return readAt(descriptor, this.#readTo - length, length);
  }

  /** Only under the lock, after `catchUp`. */
  async append(writes: readonly Write[]): Promise<void> {
    const bytes = Buffer.concat([...writes.map((write) => Buffer.from(formatWrite(write))), Buffer.from("\n")]);
    const end = this.#readTo + bytes.length;
    const descriptor = openSync(this.#file, constants.O_WRONLY | constants.O_APPEND);
    try {
      writeFileSync(descriptor, bytes);
      await syncDescriptor(descriptor);
    } finally {
      closeSync(descriptor);
    }
    this.#apply(writes);
    this.#tail = Buffer.from(bytes.subarray(-TAIL_BYTES));
    this.#readTo = end;
    this.#size = end;
  }

  /** Only under the lock, once the files of `recent` are synced. The summary spares other processes a new listing. */
  async restart({ withSummary }: { withSummary: boolean }): Promise<void> {
    const changed = [...this.recent].map(([key, row]): [string, boolean] => [key, row !== undefined]);
    const summary: Summary = withSummary ? { previous: this.id, changed } : {};
    const temporary = `${this.#file}-new`;
    await writeFile(temporary, `${randomUUID()}${JSON.stringify(summary)}\n`, { mode: this.mode });
    await syncPath(temporary, "file");
    await whenNotInUse(() => renameSync(temporary, this.#file));
    await syncPath(this.#root, "folder");
    this.catchUp();
  }

  #begin(id: string, bytes: Buffer): void {
    const headerEnd = bytes.indexOf("\n") + 1;
    let summary: Summary;
    try {
      summary = JSON.parse(bytes.subarray(ID_BYTES, headerEnd).toString());
    } catch (cause) {
      throw damaged(LOG_NAME, cause);
    }
    const changed = new Map(summary.changed);
    // If the summary lacks a key that this process saw in the previous log, the folder was restored from a copy.
    if (summary.previous !== this.id || [...this.recent.keys()].some((key) => !changed.has(key)))
      this.#listener.reset();
    else for (const [key, exists] of changed) this.#listener.changed(key, exists);
    this.recent.clear();
    this.id = id;
    this.#readTo = headerEnd;
    this.#take(bytes.subarray(headerEnd));
  }

  #take(bytes: Buffer): void {
    for (let start = 0, end = bytes.indexOf(COMMIT_END); end >= 0; end = bytes.indexOf(COMMIT_END, start)) {
      const entry = bytes.subarray(start, end + 1);
      start = end + COMMIT_END.length;
      // A power cut can leave holes in the last entry, which was then never acknowledged.
      if (start === bytes.length && entry.includes(0)) return;
      this.#apply(parseCommit(entry));
      this.#readTo += entry.length + 1;
    }
  }

  #apply(writes: readonly Write[]): void {
    for (const [key, row] of writes) {
      this.recent.set(key, row);
      this.#listener.changed(key, row !== undefined);
    }
  }
}
