import { existsSync, mkdirSync, readlinkSync, realpathSync, rmdirSync, type Stats } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { syncPaths } from "../../core/disk-sync.ts";
import { CairnError } from "../../core/errors.ts";
import { type Path, ROOT, segmentsOf, tryParsePath } from "../../core/path.ts";
import { composed, foldCase, isAscii } from "../../core/spelling.ts";
import type { CaseHandling, CaseProbe } from "./case-probe.ts";
import { isInside, lstat, OWN_FILE_PREFIX } from "./entries.ts";
import { diskError, unlessMissing } from "./host-errors.ts";
import { composeUnlessPresent, spellInPath, spellOnDisk } from "./names.ts";
import { checkWindowsNames } from "./windows.ts";

export interface Location {
  hostPath: string;
  /** The path with links resolved, and names spelt as the disk has them. */
  real: Path;
  /** The stats of the last name itself, and not of what it may link to. */
  stats: Stats | undefined;
}

const MAX_DANGLING_LINKS = 40;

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

function isKeptFromAgents(hostPath: string, root: string, hidden: readonly string[]): boolean {
  return hostPath.includes(sep + OWN_FILE_PREFIX, root.length - 1) || hidden.some((path) => isInside(hostPath, path));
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

type LookedUp = Omit<Location, "real"> & { handling?: CaseHandling };

function reporting<T>(path: Path, operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    throw diskError(error, path);
  }
}

/** The one gate between paths and the host's disk. Nothing that it gives out lies outside the root. */
export class DiskRoot {
  readonly #given: string;
  readonly #hidden: readonly string[];
  readonly #hiddenInAnyCase: readonly string[];
  readonly #probe: CaseProbe;
  readonly #heldFiles: (() => Promise<boolean>) | undefined;
  readonly #unsyncedParents: string[] = [];
  #real: string | undefined;
  #isUnused = false;
  #lastAsked: { folder: string; handling: CaseHandling } | undefined;
  #ownCase: CaseHandling | undefined;

  /** @param heldFiles Asked about a missing folder, which is created only if it held none. */
  constructor(folder: string, hidden: readonly string[], probe: CaseProbe, heldFiles?: () => Promise<boolean>) {
    this.#given = folder;
    this.#hidden = hidden;
    this.#hiddenInAnyCase = hidden.map(foldCase);
    this.#probe = probe;
    this.#heldFiles = heldFiles;
  }

  get isOpen(): boolean {
    return this.#real !== undefined;
  }

  /**
   * The root's host path, with links resolved. It is created on first use, or by `open` if `heldFiles` must be asked
   * first.
   */
  get folder(): string {
    return this.#real ?? this.#resolve({ create: !this.#heldFiles });
  }

  /**
   * Opens the root and gives true, unless it is a caller's own folder that has never held a file. Only a change creates
   * that.
   */
  async openIfUsed(): Promise<boolean> {
    if (this.#heldFiles && !existsSync(this.#given)) {
      this.#isUnused ||= !(await this.#heldFiles());
      if (this.#isUnused) return false;
    }
    await this.open();
    return true;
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

  /** Removes the root folder if it is empty. The next use creates it afresh. */
  removeIfEmpty(): void {
    try {
      rmdirSync(this.#given);
      this.#real = undefined;
    } catch {
      // It is a link or a mount point, or holds what no path can name, such as the store.
    }
  }

  ignoresCase(path: Path): boolean {
    return this.isOnCaselessDisk(join(this.folder, path));
  }

  isOnCaselessDisk(hostPath: string): boolean {
    return this.#probe.ignoresCase(hostPath);
  }

  /** Whether the disk has the path, or a folder on the way to it, only under a name that differs in case. */
  isRespelled(path: Path, real: Path): boolean {
    return (
      path !== real && composed(path) !== composed(real) && foldCase(path) === foldCase(real) && this.ignoresCase(path)
    );
  }

  /** Whether agents must not see this entry. `handling` is that of the disk that holds it, if the caller knows. */
  #isHidden(hostPath: string, handling?: CaseHandling): boolean {
    if (isKeptFromAgents(hostPath, this.folder, this.#hidden)) return true;
    return (
      handling !== "exact" &&
      isKeptFromAgents(foldCase(hostPath), foldCase(this.folder), this.#hiddenInAnyCase) &&
      this.#probe.ignoresCase(hostPath)
    );
  }

  /** Gives a test for the hidden entries of a visible folder. It rules most names out by their first character. */
  hiddenIn(folder: string): (name: string) => boolean {
    const folded = foldCase(folder);
    const holdsStore = this.#hiddenInAnyCase.some((hidden) => dirname(hidden) === folded);
    return (name) => (holdsStore || name[0] === ".") && this.#isHidden(join(folder, name));
  }

  #entriesTo(hostPath: string): string[] {
    return hostPath.slice(this.folder.length).split(sep).filter(Boolean);
  }

  /** The path of something on the host, or nothing if agents may not know of it. */
  pathOf(hostPath: string, handling?: CaseHandling): Path | undefined {
    if (!isInside(hostPath, this.folder) || this.#isHidden(hostPath, handling)) return undefined;
    const spelled = `/${hostPath.slice(this.folder.length).replaceAll(sep, "/").replace(/^\//, "")}`;
    const path = tryParsePath(spelled);
    if (path === undefined || path === spelled) return path;
    return `/${spellInPath(this.folder, this.#entriesTo(hostPath)).join("/")}` as Path;
  }

  /** A name that is not composed stays so only if the disk has it in that very form. */
  realPath(path: Path, keepLast: boolean): Path {
    if (path === composed(path)) return this.locate(path, keepLast).real;
    try {
      const names = composeUnlessPresent(this.folder, segmentsOf(path), this.#probe);
      return this.locate(`/${names.join("/")}` as Path, keepLast).real;
    } catch (error) {
      throw diskError(error, path);
    }
  }

  #spell(names: readonly string[]): Omit<Location, "real"> {
    const { hostPath, isMissing } = spellOnDisk(this.folder, names, this.#probe);
    return { hostPath, stats: isMissing ? undefined : lstat(hostPath) };
  }

  /** Creating one file asks about its folder several times in a row. */
  #handlingIn(folder: string): CaseHandling {
    if (this.#lastAsked?.folder !== folder) this.#lastAsked = { folder, handling: this.#probe.at(folder) };
    return this.#lastAsked.handling;
  }

  /** Most paths can be taken as they are. Another disk may be mounted beneath the root, so the entry's own disk decides. */
  #lookUp(path: Path): LookedUp {
    checkWindowsNames(path);
    this.#ownCase ??= this.#probe.at(this.folder);
    if (this.#ownCase === "listed" || !isAscii(path)) return this.#spell(segmentsOf(path));
    const hostPath = path === ROOT ? this.folder : join(this.folder, path);
    const stats = lstat(hostPath);
    const handling = stats ? this.#probe.at(hostPath, stats) : this.#handlingIn(dirname(hostPath));
    const mustList = handling === "listed" || (handling === "resolved" && stats?.isSymbolicLink());
    return mustList ? this.#spell(segmentsOf(path)) : { hostPath, stats, handling };
  }

  /** Resolves every link on the way, or with `keepLast` all but the last name. */
  locate(path: Path, keepLast: boolean): Location {
    return reporting(path, () => this.#follow(path, this.#lookUp(path), keepLast));
  }

  /** As `locate` with `keepLast`, but nothing for what is missing, which spares the cost of resolving its folder. */
  locateExisting(path: Path): Location | undefined {
    return reporting(path, () => {
      const found = this.#lookUp(path);
      return found.stats && this.#follow(path, found, true);
    });
  }

  #follow(path: Path, { hostPath: spelled, stats, handling }: LookedUp, keepLast: boolean): Location {
    // A failing realpath costs an exception, so it is not asked about what is known to be missing.
    const keepsName = !stats || (keepLast && stats.isSymbolicLink());
    let hostPath = keepsName ? join(resolveLinks(dirname(spelled)), basename(spelled)) : resolveLinks(spelled);
    // A link may spell its target in any case.
    if (hostPath !== spelled && isInside(hostPath, this.folder) && this.#probe.at(hostPath) === "listed")
      hostPath = this.#spell(this.#entriesTo(hostPath)).hostPath;
    const real = this.pathOf(hostPath, hostPath === spelled && this.#ownCase === "exact" ? handling : undefined);
    if (!real)
      throw new CairnError("denied", {
        path,
        hint: "It leads out of this folder, or to a file that cairnfs keeps for itself.",
      });
    return { hostPath, real, stats };
  }
}
