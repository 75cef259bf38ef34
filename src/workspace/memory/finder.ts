import type { FileState, Listed, Volume } from "../../backends/backend.ts";
import type { CacheSection } from "../../core/cache.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import { joinPaths, type Path } from "../../core/path.ts";
import { decode } from "../../core/text.ts";
import type { UntimedEvent } from "../../ledger/ledger.ts";
import type { View } from "../gate/view.ts";
import { readEvent } from "../operations/read.ts";
import { isAboutPath, mayExist } from "./presence.ts";

export interface MemoryFile {
  /** The file's path, with links resolved. */
  path: Path;
  version: number;
  /** Its text, with LF line endings. */
  text: string;
  /** Differs whenever the text does. */
  contentKey: string;
  /** To be journalled if the file is used. */
  event: UntimedEvent;
}

/** `hidden` says nothing about whether a file is there. `unusable` is a file that the caller may see. */
export type Lookup =
  { status: "found"; file: MemoryFile } | { status: "absent" } | { status: "hidden" | "unusable"; error: CairnError };

export interface Place {
  path: Path;
  isRule: boolean;
}

const MAX_FILE_BYTES = 4 * 1024 * 1024;
/** One load reads this much in all. Large files get only the first part of it, so that they leave room for the others. */
const [MAX_LOAD_BYTES, MAX_LOAD_BYTES_FOR_LARGE] = [32 * 1024 * 1024, 12 * 1024 * 1024];
const LARGE_FILE_BYTES = 64 * 1024;
const NAMES = ["CLAUDE.md", ".claude", "AGENTS.md", "CLAUDE.local.md"] as const;

const inside = (directory: Path, name: string): Path => joinPaths(directory, `/${name}` as Path);

/** Looks for files for one load, under the caller's rules. It journals nothing, since most of what it tries is absent. */
export class Finder {
  readonly #view: View;
  readonly #lookups = new Map<string, Promise<Lookup>>();
  /** Decoded texts by `contentKey`, so none is ever stale. */
  readonly #texts: CacheSection<{ text: string }>;
  #bytes = 0;
  /** Room is given out in the order of the lookups, so that the same files get it on every load. */
  #lastStat: Promise<unknown> = Promise.resolve();

  constructor(view: View) {
    this.#view = view;
    this.#texts = view.ledger.cache.section("derived", "memory", ({ text }) => 200 + text.length * 2);
  }

  find(path: string): Promise<Lookup> {
    return this.#lookups.getOrInsertComputed(path, () => this.#open(path));
  }

  /** It looks again if `gc` or an erasure takes the version that it found. `lostHash` is that version's. */
  async #open(named: string, lostHash?: string): Promise<Lookup> {
    let status: "hidden" | "unusable" = "hidden";
    try {
      const target = this.#view.resolve(named);
      const { path } = target;
      const volume = this.#view.volumeForFile(target);
      status = "unusable";
      const stat = volume.stat(path);
      this.#lastStat = Promise.allSettled([this.#lastStat, stat]).then(() => {});
      await this.#lastStat;
      const state = await stat;
      if (!state) return { status: "absent" };
      const { key, item } = state;
      this.#takeRoom(path, item.size);
      const contentKey = `${volume.encoding} ${item.hash}`;
      const { text } = this.#texts.get(contentKey) ?? (await this.#readText(volume, path, state, contentKey)) ?? {};
      if (text === undefined) return item.hash === lostHash ? { status: "absent" } : this.#open(named, item.hash);
      const event = readEvent("memory", path, volume.space.id, key, item.version, item.hash);
      return { status: "found", file: { path, version: item.version, text, contentKey, event } };
    } catch (error) {
      if (hasCode(error, "is_directory", "not_directory")) return { status: "absent" };
      if (isAboutPath(error)) return { status, error };
      throw error;
    }
  }

  #takeRoom(path: Path, size: number): void {
    if (size > MAX_FILE_BYTES)
      throw new CairnError("too_large", { path, hint: "A memory file can have 4 MiB at most." });
    if (this.#bytes + size > (size > LARGE_FILE_BYTES ? MAX_LOAD_BYTES_FOR_LARGE : MAX_LOAD_BYTES))
      throw new CairnError("too_large", { path, hint: "The memory files before it leave no room for it." });
    this.#bytes += size;
  }

  /** The store has the content of every version, wherever the file itself is. */
  async #readText(volume: Volume, path: Path, { key, item }: FileState, contentKey: string) {
    const bytes = await this.#view.ledger.contents.readIfKept(volume.space.id, {
      key,
      version: item.version,
      content: item,
    });
    if (!bytes) return undefined;
    const read = { text: decode(bytes, volume.encoding, path).replace(/\r\n?/g, "\n") };
    this.#texts.set(contentKey, read);
    return read;
  }

  /** A directory that is hidden, or among `visited` under another name, has no entries. */
  async #entries(directory: Path, visited: Set<Path>): Promise<Pick<Listed, "path" | "type">[]> {
    try {
      const { path, mount } = this.#view.resolve(directory);
      if (visited.has(path)) return [];
      visited.add(path);
      const routes = this.#view.tree.junctionsIn(path).map((path) => ({ path, type: "directory" as const }));
      return [...routes, ...((await mount.volume?.list(path)) ?? [])];
    } catch (error) {
      if (isAboutPath(error) || hasCode(error, "not_directory")) return [];
      throw error;
    }
  }

  async #markdownBeneath(directory: Path, visited: Set<Path>): Promise<Path[]> {
    const found: Path[] = [];
    for (const { path, type } of await this.#entries(directory, visited)) {
      if (type === "directory") found.push(...(await this.#markdownBeneath(path, visited)));
      else if (/\.md$/i.test(path)) found.push(path);
    }
    return found;
  }

  /** For each directory, where its own instructions may be, from the most general to the most personal. */
  async placesIn(directories: readonly Path[]): Promise<Place[][]> {
    const present = await mayExist(
      this.#view,
      directories.flatMap((path) => NAMES.map((name) => inside(path, name))),
    );
    const lists = directories.map(async (directory): Promise<Place[]> => {
      const has = (name: (typeof NAMES)[number]): boolean => present.has(inside(directory, name));
      const fileIf = (isThere: boolean, name: string): Place[] =>
        isThere ? [{ path: inside(directory, name), isRule: false }] : [];
      const rules = has(".claude") ? await this.#markdownBeneath(inside(directory, ".claude/rules"), new Set()) : [];
      return [
        ...fileIf(has("CLAUDE.md"), "CLAUDE.md"),
        ...fileIf(has(".claude"), ".claude/CLAUDE.md"),
        ...fileIf(has("AGENTS.md"), "AGENTS.md"),
        ...rules.sort(compareText).map((path) => ({ path, isRule: true })),
        ...fileIf(has("CLAUDE.local.md"), "CLAUDE.local.md"),
      ];
    });
    return Promise.all(lists);
  }
}
