import { type Dirent, readdirSync, type Stats } from "node:fs";
import { join, sep } from "node:path";
import { Pacer } from "../../core/concurrency.ts";
import { hasCode, systemCode } from "../../core/errors.ts";
import { type Path, prefixOf, tryParsePath } from "../../core/path.ts";
import { composed, isAscii, spellerFor } from "../../core/spelling.ts";
import { UTF8 } from "../../core/text.ts";
import type { Candidate, EntryType, Listed, TextQuery, WalkQuery } from "../backend.ts";
import { lstat } from "./entries.ts";
import { unlessMissing } from "./host-errors.ts";
import { proposalArguments, ripgrep } from "./ripgrep.ts";
import type { DiskRoot } from "./root.ts";

interface Located {
  path: Path;
  hostPath: string;
}

interface Child extends Located {
  dirent: Dirent;
}

/** Reading this much takes about as long as starting ripgrep. */
const FEW_FILES = 200;
const FEW_BYTES = 2 * 1024 * 1024;

export const tagOf = (stats: Stats): string => `${stats.ino}-${stats.size}-${stats.mtimeMs}-${stats.ctimeMs}`;

export function typeOf(entry: Stats | Dirent): EntryType {
  if (entry.isFile()) return "file";
  return entry.isDirectory() ? "directory" : "other";
}

function listed(path: Path, stats: Stats | undefined, real?: Path): Listed | undefined {
  if (stats?.isFile())
    return { path, type: "file", size: stats.size, modifiedAt: stats.mtimeMs, tag: tagOf(stats), real };
  return stats?.isDirectory() ? { path, type: "directory", size: 0, real } : undefined;
}

/** Lists and walks folders inside a root. A walk never goes through a link. */
export class DiskListing {
  readonly #root: DiskRoot;
  readonly #gitignore: boolean;
  readonly #encoding: string;

  constructor(root: DiskRoot, { gitignore, encoding }: { gitignore: boolean; encoding: string }) {
    this.#root = root;
    this.#gitignore = gitignore;
    this.#encoding = encoding;
  }

  #children(folder: string, directory: Path): Child[] {
    const prefix = prefixOf(directory);
    const hostPrefix = folder.endsWith(sep) ? folder : folder + sep;
    const children: Child[] = [];
    const dirents = unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [];
    const isHidden = this.#root.hiddenIn(folder);
    let spell: ((name: string) => string) | undefined;
    for (const dirent of dirents) {
      let { name } = dirent;
      if (isHidden(name)) continue;
      if (!isAscii(name)) {
        if (!tryParsePath(prefix + name)) continue;
        if (name !== composed(name)) {
          spell ??= spellerFor(dirents.map((entry) => entry.name));
          name = spell(name);
        }
      }
      children.push({ path: (prefix + name) as Path, hostPath: hostPrefix + dirent.name, dirent });
    }
    return children;
  }

  /** A link shows as what it leads to, and not at all if that is outside the root. */
  #describe({ path, hostPath, dirent }: Child): Listed | undefined {
    if (dirent.isDirectory()) return { path, type: "directory", size: 0 };
    if (!dirent.isSymbolicLink()) return listed(path, lstat(hostPath));
    try {
      const target = this.#root.locate(path, false);
      return listed(path, lstat(target.hostPath), target.real);
    } catch (error) {
      if (hasCode(error, "denied", "invalid_path")) return undefined;
      throw error;
    }
  }

  async list(folder: string, directory: Path): Promise<Listed[]> {
    const entries: Listed[] = [];
    const pacer = new Pacer();
    for (const child of this.#children(folder, directory)) {
      const entry = this.#describe(child);
      if (entry) entries.push(entry);
      if (pacer.due) await pacer.rest();
    }
    return entries;
  }

  async walk(folder: string, directory: Path, query: WalkQuery): Promise<Listed[]> {
    if (!this.#honoursGitignore(query)) return this.#walkAll(folder, directory, query);
    const { found, complete } = await this.#ripgrep(folder, ["--files"], query);
    if (!complete) query.skip(directory);
    return found.flatMap(({ path, hostPath }) => listed(path, lstat(hostPath)) ?? []);
  }

  #honoursGitignore({ everything, gitignore = this.#gitignore }: WalkQuery): boolean {
    return gitignore && !everything;
  }

  /** It stops once it has found more than `limit`. */
  async #walkAll(top: string, topPath: Path, query: WalkQuery, limit = Infinity): Promise<Listed[]> {
    const found: Listed[] = [];
    const pacer = new Pacer(query.signal);
    const pending = [{ hostPath: top, path: topPath }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      let children: Child[];
      try {
        children = this.#children(next.hostPath, next.path);
      } catch (error) {
        if (systemCode(error) !== "EACCES") throw error;
        query.skip(next.path);
        continue;
      }
      const isEmptyFolder = children.length === 0 && next.hostPath !== this.#root.folder;
      if (query.everything && isEmptyFolder && query.accept(next.path))
        found.push({ path: next.path, type: "other", size: 0 });
      for (const child of children) {
        if (child.dirent.isDirectory()) {
          if (query.enter?.(child.path) ?? true) pending.push(child);
        } else if (query.accept(child.path)) {
          const entry =
            query.everything && !child.dirent.isFile()
              ? { path: child.path, type: "other" as const, size: 0 }
              : this.#describe(child);
          if (entry && entry.type !== "directory" && found.push(entry) > limit) return found;
          if (pacer.due) await pacer.rest();
        }
      }
      if (pacer.due) await pacer.rest();
    }
    return found;
  }

  async candidates(folder: string, directory: Path, query: TextQuery): Promise<Candidate[]> {
    const proposing = this.#encoding === UTF8 ? proposalArguments(query) : undefined;
    const few =
      proposing && !this.#honoursGitignore(query) ? await this.#allIfFew(folder, directory, query) : undefined;
    const proposed = proposing && !few ? await this.#ripgrep(folder, proposing, query) : undefined;
    if (proposed?.complete) return proposed.found;
    // Reading every file also finds out which ones ripgrep could not.
    return (few ?? (await this.walk(folder, directory, query))).filter((entry) => !entry.real);
  }

  async #allIfFew(folder: string, directory: Path, query: WalkQuery): Promise<Listed[] | undefined> {
    const unreadable: Path[] = [];
    const found = await this.#walkAll(
      folder,
      directory,
      { ...query, skip: (path) => unreadable.push(path) },
      FEW_FILES,
    );
    if (found.length > FEW_FILES || found.reduce((sum, { size }) => sum + size, 0) > FEW_BYTES) return undefined;
    for (const path of unreadable) query.skip(path);
    return found;
  }

  async #ripgrep(folder: string, mode: string[], query: WalkQuery): Promise<{ found: Located[]; complete: boolean }> {
    const found: Located[] = [];
    const options = { gitignore: this.#honoursGitignore(query), signal: query.signal };
    const complete = await ripgrep(folder, mode, options, (name) => {
      const hostPath = join(folder, name);
      const path = this.#root.pathOf(hostPath);
      if (path && query.accept(path)) found.push({ path, hostPath });
    });
    return { found, complete };
  }
}
