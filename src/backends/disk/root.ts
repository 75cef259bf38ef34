import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  rmdirSync,
  type Stats,
} from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { syncPaths } from "../../core/disk-sync.ts";
import { CairnError } from "../../core/errors.ts";
import { type Path, segmentsOf, tryParsePath } from "../../core/path.ts";
import { diskError, unlessMissing } from "./host-errors.ts";

/** Lock and temporary files. They are never listed and cannot be named. */
export const OWN_FILE_PREFIX = ".cairnfs-";

const NOT_ASCII = /[^ -~]/;
const MAX_DANGLING_LINKS = 40;

export function lstat(hostPath: string): Stats | undefined {
  return unlessMissing(() => lstatSync(hostPath, { throwIfNoEntry: false }));
}

/** Creates a folder and those that lead to it. Gives the folders that gained an entry. */
export function makeFolder(folder: string): string[] {
  const first = mkdirSync(folder, { recursive: true });
  const parents: string[] = [];
  for (let created = folder; first && created.length >= first.length; created = dirname(created))
    parents.push(dirname(created));
  return parents;
}

function gone(): CairnError {
  return new CairnError("unavailable", { hint: "The folder behind this route is gone." });
}

function isInside(hostPath: string, folder: string): boolean {
  return hostPath === folder || hostPath.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** The entry that a name stands for: macOS and its archives spell names in NFD. */
function spelledOnDisk(folder: string, name: string): string {
  if (!NOT_ASCII.test(name) || lstat(join(folder, name))) return name;
  return unlessMissing(() => readdirSync(folder))?.find((entry) => entry.normalize("NFC") === name) ?? name;
}

/** Like realpath, but the end need not exist. A dangling link resolves to where it points. */
function resolveLinks(hostPath: string, hops = 0): string {
  const real = unlessMissing(() => realpathSync.native(hostPath));
  if (real) return real;
  const folder = resolveLinks(dirname(hostPath), hops);
  if (!lstat(hostPath)?.isSymbolicLink()) return join(folder, basename(hostPath));
  if (hops > MAX_DANGLING_LINKS) throw Object.assign(new Error("too many links"), { code: "ELOOP" });
  return resolveLinks(resolve(folder, readlinkSync(hostPath)), hops + 1);
}

/** The one gate between paths and the host's disk. Nothing that it gives out lies outside the root. */
export class DiskRoot {
  readonly #given: string;
  readonly #hidden: readonly string[];
  readonly #heldFiles: (() => Promise<boolean>) | undefined;
  readonly #unsyncedParents: string[] = [];
  #real: string | undefined;

  /** @param heldFiles Asked about a missing folder, which is created only if it held none. */
  constructor(folder: string, hidden: readonly string[], heldFiles?: () => Promise<boolean>) {
    this.#given = folder;
    this.#hidden = hidden;
    this.#heldFiles = heldFiles;
  }

  get isOpen(): boolean {
    return this.#real !== undefined;
  }

  /** With links resolved. It is created on first use, or by `open` if `heldFiles` must be asked first. */
  get folder(): string {
    return this.#real ?? this.#resolve({ create: !this.#heldFiles });
  }

  /** Gives the folder, which exists. */
  async open(): Promise<string> {
    if (!this.isOpen && !existsSync(this.#given) && (await this.#heldFiles?.())) throw gone();
    const folder = this.#real ?? this.#resolve({ create: true });
    this.checkPresent();
    await syncPaths(this.#unsyncedParents.splice(0), "folder").catch((error) =>
      Promise.reject(diskError(error, undefined)),
    );
    return folder;
  }

  #resolve({ create }: { create: boolean }): string {
    try {
      if (!create) return resolveLinks(this.#given);
      this.#unsyncedParents.push(...makeFolder(this.#given));
      this.#real = realpathSync.native(this.#given);
      return this.#real;
    } catch (cause) {
      throw new CairnError("unavailable", { hint: "The folder behind this route cannot be opened or created.", cause });
    }
  }

  /** A root that has gone, as an unmounted disk does, must not look like an empty one. */
  checkPresent(): void {
    if (!lstat(this.folder)) throw gone();
  }

  /** The next use creates it afresh. */
  removeIfEmpty(): void {
    try {
      rmdirSync(this.#given);
      this.#real = undefined;
    } catch {
      // It is a link or a mount point, or holds what no path can name, such as the store.
    }
  }

  isHidden(hostPath: string): boolean {
    return (
      hostPath.includes(sep + OWN_FILE_PREFIX, this.folder.length - 1) ||
      this.#hidden.some((hidden) => isInside(hostPath, hidden))
    );
  }

  /** The path of something on the host, or nothing if agents may not know of it. */
  pathOf(hostPath: string): Path | undefined {
    if (!isInside(hostPath, this.folder) || this.isHidden(hostPath)) return undefined;
    return tryParsePath(`/${hostPath.slice(this.folder.length).replaceAll(sep, "/").replace(/^\//, "")}`);
  }

  /** Resolves every link on the way, or with `keepLast` all but the last name. The stats are of that name itself. */
  locate(path: Path, keepLast: boolean): { hostPath: string; real: Path; stats: Stats | undefined } {
    if (sep === "\\" && /[\\:]/.test(path))
      throw new CairnError("invalid_path", { path, hint: "Names here cannot hold \\ or :." });
    try {
      const spelled = NOT_ASCII.test(path)
        ? segmentsOf(path).reduce((folder, name) => join(folder, spelledOnDisk(folder, name)), this.folder)
        : join(this.folder, path.slice(1));
      const stats = lstat(spelled);
      // A failing realpath costs an exception, so it is not asked about what is known to be missing.
      const keepsName = !stats || (keepLast && stats.isSymbolicLink());
      const hostPath = keepsName ? join(resolveLinks(dirname(spelled)), basename(spelled)) : resolveLinks(spelled);
      const real = this.pathOf(hostPath);
      if (!real)
        throw new CairnError("denied", {
          path,
          hint: "It leads out of this folder, or to a file that cairnfs keeps for itself.",
        });
      return { hostPath, real, stats };
    } catch (error) {
      throw diskError(error, path);
    }
  }
}
