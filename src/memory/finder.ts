import type { Listed } from "../backends/backend.ts";
import { CairnError, hasCode } from "../core/errors.ts";
import { compareText } from "../core/order.ts";
import { joinPaths, type Path } from "../core/path.ts";
import { decode } from "../core/text.ts";
import type { Unstamped } from "../store/ledger.ts";
import { readEvent } from "../workspace/reading.ts";
import type { View } from "../workspace/view.ts";

export interface MemoryFile {
  /** With links resolved. */
  path: Path;
  version: number;
  /** With LF line endings. */
  text: string;
  /** Differs whenever the text does. */
  contentKey: string;
  /** To be journalled if the file is used. */
  event: Unstamped;
}

/** `hidden` says nothing about whether a file is there. `unusable` is a file that the caller may see. */
export type Lookup =
  { status: "found"; file: MemoryFile } | { status: "absent" } | { status: "hidden" | "unusable"; error: CairnError };

export interface Place {
  path: Path;
  isRule: boolean;
}

const MAX_FILE_BYTES = 4 * 1024 * 1024;

/** Anything else, an outage above all, must fail the load. */
const isAboutPath = (error: unknown): error is CairnError =>
  hasCode(error, "denied", "missing_identity", "invalid_path", "too_large", "not_text", "invalid_argument");

/** Looks for files for one load, under the caller's rules. It journals nothing, since most of what it tries is absent. */
export class Finder {
  readonly #view: View;
  readonly #lookups = new Map<string, Promise<Lookup>>();

  constructor(view: View) {
    this.#view = view;
  }

  find(path: string): Promise<Lookup> {
    const lookup = this.#lookups.get(path) ?? this.#open(path);
    this.#lookups.set(path, lookup);
    return lookup;
  }

  async #open(named: string): Promise<Lookup> {
    let status: "hidden" | "unusable" = "hidden";
    try {
      const target = this.#view.resolve(named);
      const { path } = target;
      const volume = this.#view.volumeForFile(target);
      status = "unusable";
      const file = await volume.read(path);
      if (!file) return { status: "absent" };
      const { bytes, key, item } = file;
      if (bytes.length > MAX_FILE_BYTES)
        throw new CairnError("too_large", { path, hint: "A memory file can have 4 MiB at most." });
      const text = decode(bytes, volume.encoding, path).replace(/\r\n?/g, "\n");
      const event = readEvent("memory", path, volume.space.id, key, item.version);
      const contentKey = `${volume.encoding} ${item.hash}`;
      return { status: "found", file: { path, version: item.version, text, contentKey, event } };
    } catch (error) {
      if (hasCode(error, "is_directory", "not_directory")) return { status: "absent" };
      if (isAboutPath(error)) return { status, error };
      throw error;
    }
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

  /** Whether anything is at a path, hidden or not. For an absent file it is far cheaper than `find`. */
  async #mayExist(path: Path): Promise<boolean> {
    const { tree } = this.#view;
    try {
      return tree.isJunction(path) || (await tree.mountOf(path)?.volume?.typeOf(path)) !== undefined;
    } catch (error) {
      if (isAboutPath(error)) return true;
      throw error;
    }
  }

  /** Where a directory's own instructions may be, from the most general to the most personal. */
  async placesIn(directory: Path): Promise<Place[]> {
    const inside = (name: string): Path => joinPaths(directory, `/${name}` as Path);
    const file = (name: string): Place => ({ path: inside(name), isRule: false });
    if (!(await this.#mayExist(inside(".claude")))) return ["CLAUDE.md", "AGENTS.md", "CLAUDE.local.md"].map(file);
    const rules = (await this.#markdownBeneath(inside(".claude/rules"), new Set())).sort(compareText);
    return [
      file("CLAUDE.md"),
      file(".claude/CLAUDE.md"),
      file("AGENTS.md"),
      ...rules.map((path) => ({ path, isRule: true })),
      file("CLAUDE.local.md"),
    ];
  }
}
