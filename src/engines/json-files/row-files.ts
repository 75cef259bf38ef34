import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { Pacer } from "../../core/concurrency.ts";
import { syncPaths } from "../../core/disk-sync.ts";
import { systemCode } from "../../core/errors.ts";
import { whenNotInUse } from "../../core/open-files.ts";
import type { Range, Row } from "../engine.ts";
import { damaged, formatWrite, parseWrite, type Write } from "./row-format.ts";

const MAX_FOLDERS = 5;
const MAX_NAME_CHARS = 32;
const ROW_FILE = /\.[0-9a-f]{24}\.json$/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: keys separate their parts with these
const SEPARATOR = /[\x01\x02/]/;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)$/;

/** Only characters that no disk folds, normalises or gives a meaning to. */
function plainName(text: string): string {
  const name = text
    .slice(0, MAX_NAME_CHARS)
    .replace(/[^A-Za-z0-9\u4e00-\u9fff-]/g, "_")
    .toLowerCase();
  return name === "" || WINDOWS_DEVICE.test(name) ? `_${name}` : name;
}

/** The folders that lead to a key's file. For a prefix, they begin the path of every key that starts with it. */
function foldersOf(key: string): string[] {
  const parts = [key.slice(0, 1), ...key.slice(1).split(SEPARATOR).slice(0, -1)];
  return parts.filter(Boolean).slice(0, MAX_FOLDERS).map(plainName);
}

function pathOf(key: string): string {
  const name = plainName(key.slice(1).split(SEPARATOR).findLast(Boolean) ?? "");
  return join(...foldersOf(key), `${name}.${hash("sha256", key).slice(0, 24)}.json`);
}

/** The folders that lead to every key of the range. */
export function foldersOfRange({ from, to }: Range): string[] {
  let shared = 0;
  while (shared < from.length && from[shared] === to[shared]) shared++;
  const isPrefixRange = to.length === shared + 1 && to.charCodeAt(shared) === from.charCodeAt(shared) + 1;
  return foldersOf(from.slice(0, isPrefixRange ? shared + 1 : shared));
}

/** Nothing if it is missing. Asking first spares most misses the cost of an exception. */
function ifPresent<T>(path: string, operation: (path: string) => T): T | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false }) && operation(path);
  } catch (error) {
    if (systemCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** One file per row. Names are for people; the hash of the key is what tells rows apart. */
export class RowFiles {
  readonly modes: { file: number; folder: number };
  readonly #root: string;
  /** The rows whose files this process wrote, so that a checkpoint need not look at them again. */
  readonly #written = new WeakSet<Row>();

  constructor(root: string, fileMode: number) {
    this.#root = root;
    // Whoever may read the files may enter the folders.
    this.modes = { file: fileMode, folder: fileMode | ((fileMode & 0o444) >> 2) };
  }

  read(key: string): Row | undefined {
    const path = pathOf(key);
    const bytes = ifPresent(join(this.#root, path), (file) => readFileSync(file));
    if (!bytes) return undefined;
    const [, row] = parseWrite(bytes, path);
    if (row?.key !== key) throw damaged(path);
    return row;
  }

  /** The keys of the files beneath these folders. Only under the lock. */
  async keysIn(folders: readonly string[]): Promise<string[]> {
    const keys: string[] = [];
    const pacer = new Pacer();
    const waiting = [join(this.#root, ...folders)];
    for (const folder of waiting) {
      for (const entry of ifPresent(folder, () => readdirSync(folder, { withFileTypes: true })) ?? []) {
        const path = join(folder, entry.name);
        if (entry.name.startsWith(".")) continue;
        if (entry.isDirectory()) waiting.push(path);
        else if (ROW_FILE.test(entry.name)) keys.push(parseWrite(readFileSync(path), relative(this.#root, path))[0]);
        if (pacer.due) await pacer.rest();
      }
    }
    return keys;
  }

  /** Only under the lock. Readers see the old file or the new, and nothing is synced. */
  async write(writes: Iterable<Write>, { unlessSame = false } = {}): Promise<void> {
    const temporary = join(this.#root, ".cairnfs-row");
    const pacer = new Pacer();
    for (const write of writes) {
      const [key, row] = write;
      if (unlessSame && row && this.#written.has(row)) continue;
      if (pacer.due) await pacer.rest();
      const file = join(this.#root, pathOf(key));
      if (!row) {
        await whenNotInUse(() => this.#remove(file));
        continue;
      }
      const text = formatWrite(write, 2);
      if (unlessSame && ifPresent(file, () => readFileSync(file, "utf8")) === text) continue;
      mkdirSync(dirname(file), { recursive: true, mode: this.modes.folder });
      writeFileSync(temporary, text, { mode: this.modes.file });
      await whenNotInUse(() => renameSync(temporary, file));
      this.#written.add(row);
    }
    if (unlessSame) rmSync(temporary, { force: true });
  }

  /** Makes these rows' files, or their absence, outlast a power cut. */
  async sync(keys: readonly string[]): Promise<void> {
    const files = keys.map((key) => join(this.#root, pathOf(key)));
    const folders = new Set([this.#root]);
    for (const file of files) {
      for (let folder = dirname(file); !folders.has(folder); folder = dirname(folder)) folders.add(folder);
    }
    await syncPaths(files, "file");
    await syncPaths(folders, "folder");
  }

  /** Folders are named after users and files, so the ones that this empties go too. */
  #remove(file: string): void {
    rmSync(file, { force: true });
    try {
      for (let folder = dirname(file); folder !== this.#root; folder = dirname(folder)) ifPresent(folder, rmdirSync);
    } catch (error) {
      if (systemCode(error) !== "ENOTEMPTY" && systemCode(error) !== "EEXIST") throw error;
    }
  }
}
