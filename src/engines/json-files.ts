import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { checkOptions, checkString } from "../core/arguments.ts";
import { Pacer } from "../core/concurrency.ts";
import { CairnError, invalidArgument, systemCode } from "../core/errors.ts";
import { type Engine, type Range, type Row, visibleRow } from "./engine.ts";
import { FolderLock } from "./json-files/folder-lock.ts";
import { type KeyListener, RedoLog } from "./json-files/redo-log.ts";
import { foldersOfRange, RowFiles } from "./json-files/row-files.ts";
import type { Write } from "./json-files/row-format.ts";
import { makeStoreFolder } from "./private-files.ts";
import { SortedMap } from "./sorted-map.ts";

export interface JsonFilesOptions {
  /** Created if it is missing, for its owner alone. Give the store a folder of its own: disk backends hide all of it from agents. */
  folder: string;
}

const HINTS: Record<string, string> = {
  ENOENT: "The store's folder, or the log in it, is gone.",
  ENOSPC: "The disk that holds the store is full.",
  EACCES: "The operating system refuses access to the store's folder.",
  EROFS: "The disk that holds the store is read-only.",
  EEXIST: "The store needs a folder, and a file is in its place.",
  ENOTDIR: "The store needs a folder, and a file is in its place.",
};

function translate(cause: unknown): CairnError {
  if (cause instanceof CairnError) return cause;
  const code = systemCode(cause) ?? "no code";
  return new CairnError("unavailable", { hint: HINTS[code] ?? `The store's disk failed (${code}).`, cause });
}

const translated = <T>(task: () => Promise<T>): Promise<T> => task().catch((error) => Promise.reject(translate(error)));

/** File names do not sort as keys do, so scans use this list of the keys in the folders that they have needed. */
class KeyIndex implements KeyListener {
  keys = new SortedMap<string>();
  readonly #listed = new Set<string>();

  covers(folders: readonly string[]): boolean {
    return ["", ...folders].some((_, depth) => this.#listed.has(folders.slice(0, depth).join("/")));
  }

  add(folders: readonly string[], keys: readonly string[]): void {
    for (const key of keys) this.changed(key, true);
    this.#listed.add(folders.join("/"));
  }

  changed(key: string, exists: boolean): void {
    if (exists) this.keys.set(key, key);
    else this.keys.delete(key);
  }

  reset(): void {
    this.keys = new SortedMap();
    this.#listed.clear();
  }
}

async function openFolder(folder: string): Promise<Engine> {
  const besideIt = makeStoreFolder(resolve(folder));
  const root = realpathSync.native(folder);
  const index = new KeyIndex();
  const log = new RedoLog(root, index);
  const files = new RowFiles(root, log.mode);
  let committed = false;

  const lock = new FolderLock(root, translate);
  const locked = <T>(task: () => Promise<T>): Promise<T> => translated(() => lock.hold(task));

  /** Whatever a commit changes while the files are read is in the log afterwards, so this is one snapshot. */
  async function get(keys: readonly string[], withData: boolean | undefined): Promise<(Row | undefined)[]> {
    const pacer = new Pacer();
    for (log.catchUp(); ;) {
      const { id } = log;
      const rows: (Row | undefined)[] = [];
      for (const key of keys) {
        rows.push(log.recent.has(key) ? undefined : files.read(key));
        if (pacer.due) await pacer.rest();
      }
      log.catchUp();
      if (log.id !== id) continue;
      return keys.map((key, at) => {
        const row = log.recent.has(key) ? log.recent.get(key) : rows[at];
        return row && visibleRow(row, { withData });
      });
    }
  }

  async function keysIn(range: Range & { limit: number }): Promise<string[]> {
    const folders = foldersOfRange(range);
    log.catchUp();
    if (index.covers(folders)) return index.keys.scan(range, range.limit);
    return locked(async () => {
      log.catchUp();
      if (!index.covers(folders)) index.add(folders, await files.keysIn(folders));
      return index.keys.scan(range, range.limit);
    });
  }

  async function checkpoint(options: { withSummary: boolean }): Promise<void> {
    log.catchUp();
    await files.write(log.recent, { unlessSame: true });
    await files.sync([...log.recent.keys()]);
    await log.restart(options);
  }

  if (!log.exists) await locked(async () => log.exists || log.restart({ withSummary: false }));

  return {
    name: "JSON files",
    durable: true,
    singleWriter: true,
    hostPaths: [root, ...besideIt],

    get: (keys, options) => translated(() => get(keys, options?.withData)),

    scan: (scan) =>
      translated(async () => {
        // A listed key may be gone by the time it is read, and a short page would say that there are no more.
        for (let limit = scan.limit; ; limit *= 2) {
          const keys = await keysIn({ ...scan, limit });
          const rows = (await get(keys, scan.withData)).filter((row) => row !== undefined);
          if (rows.length >= scan.limit || keys.length < limit) return rows.slice(0, scan.limit);
        }
      }),

    commit: ({ checks, puts, deletes }) =>
      locked(async () => {
        const checked = await get(
          checks.map((check) => check.key),
          false,
        );
        if (checks.some((check, at) => check.value !== checked[at]?.value)) return false;
        const writes = [
          ...puts.map((row): Write => [row.key, { ...row }]),
          ...deletes.map((key): Write => [key, undefined]),
        ];
        if (writes.length === 0) return true;
        if (log.mustRestart) await checkpoint({ withSummary: true });
        await log.append(writes);
        committed = true;
        // The commit stands without its files, and the next checkpoint writes them or reports why it cannot.
        await files.write(writes).catch(() => undefined);
        return true;
      }),

    scrub: () => locked(() => checkpoint({ withSummary: false })),
    // A deleted row's file is gone already, so only the log can still hold it.
    shrink: () => locked(() => checkpoint({ withSummary: true })),

    fence: () => translated(() => lock.fence(files.modes)),

    async close() {
      // This only leaves the folder complete without its log, so a failure loses nothing.
      if (committed) await locked(() => checkpoint({ withSummary: true })).catch(() => undefined);
    },
  };
}

/** A folder with one readable JSON file per row. Any number of processes and threads on one machine may share it. */
export async function jsonFilesEngine(options: JsonFilesOptions): Promise<Engine> {
  checkOptions(options, ["folder"]);
  if (checkString("folder", options.folder) === "") throw invalidArgument("folder must name a folder.");
  return translated(() => openFolder(options.folder));
}
