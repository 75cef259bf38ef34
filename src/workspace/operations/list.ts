import type { Listed, WalkQuery } from "../../backends/backend.ts";
import { checkCount, checkOptions } from "../../core/arguments.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { boundedTest, compileGlobList, compileGlobs, type Glob } from "../../core/glob.ts";
import { byPath, compareText } from "../../core/order.ts";
import { ancestorsOf, isWithin, type Path, parentOf, parsePath, ROOT } from "../../core/path.ts";
import { isoTime } from "../../ledger/format/records.ts";
import type { Mount } from "../gate/tree.ts";
import type { Target, View } from "../gate/view.ts";
import { notFound } from "./read.ts";

export interface Entry {
  path: string;
  type: "file" | "directory";
  /** In bytes. 0 for a directory. */
  size: number;
  /** ISO 8601. `null` for a directory. */
  modifiedAt: string | null;
}

export interface Listing {
  /** Sorted by path. */
  entries: Entry[];
  /** There is more: the limit was reached, or a folder on disk could not be read. */
  truncated: boolean;
}

export interface ListOptions {
  limit?: number | undefined;
  /** Continues a truncated listing: the last path of the page before. */
  after?: string | undefined;
}

export interface ScanOptions {
  /** Where to look, and what relative patterns start from. Default `/`. */
  path?: string | undefined;
  /** Globs, each covering what is beneath it. One without a slash matches that name at any depth. */
  exclude?: string | readonly string[] | undefined;
  /** On disk, leave out `.git` and what .gitignore files name. Default: the backend's setting. */
  gitignore?: boolean | undefined;
  limit?: number | undefined;
  signal?: AbortSignal | undefined;
}

export const SCAN_OPTIONS = ["path", "exclude", "gitignore", "limit", "signal"];

const DEFAULT_GLOB_LIMIT = 10_000;
const PATHS_PER_EVENT = 1000;

function entryOf({ path, type, size, modifiedAt }: Listed): Entry {
  return type === "file"
    ? { path, type, size, modifiedAt: isoTime(modifiedAt ?? 0) }
    : { path, type: "directory", size: 0, modifiedAt: null };
}

function showsLinkTarget(view: View, mount: Mount, { real, type }: Listed): boolean {
  return real === undefined || view.shows(mount, real, type);
}

async function finish(
  view: View,
  operation: string,
  path: Path,
  found: Listed[],
  limit: number,
  incomplete = false,
): Promise<Listing> {
  const sorted = found
    .sort(byPath)
    .filter((entry, index) => entry.path !== found[index - 1]?.path || entry.type !== found[index - 1]?.type);
  const entries = sorted.slice(0, limit).map(entryOf);
  const shown =
    entries.length > 0
      ? [
          ...chunksOf(
            entries.map((entry) => entry.path),
            PATHS_PER_EVENT,
          ),
        ]
      : [[]];
  await view.note(shown.map((paths) => ({ action: "list", operation, path, paths })));
  return { entries, truncated: incomplete || sorted.length > limit };
}

export async function checkDirectory(view: View, target: Target): Promise<void> {
  const type = await view.typeOf(target);
  if (type !== "directory") throw type ? new CairnError("not_directory", { path: target.path }) : notFound(target.path);
}

export async function ls(view: View, rawPath: unknown, options: ListOptions): Promise<Listing> {
  checkOptions(options, ["limit", "after"]);
  const limit = checkCount("limit", options.limit, 1) ?? Infinity;
  const after = options.after === undefined ? undefined : parsePath(options.after);
  const target = await view.findStart(rawPath);
  const { path, mount } = target;
  const isDue = (entryPath: Path): boolean => !after || compareText(entryPath, after) > 0;
  // A denied directory's name shows only to a caller who is already passing through another.
  const passing = view.policy.hides(path);
  const hidesDirectory = (directory: Path): boolean =>
    passing ? view.policy.blocks(directory) : view.policy.hides(directory);
  const isShown = (entry: Listed): boolean =>
    entry.type === "directory" && entry.real === undefined
      ? view.serves(mount, entry.path, entry.type) && !hidesDirectory(entry.path)
      : view.shows(mount, entry.path, entry.type) && showsLinkTarget(view, mount, entry);
  const accept = (entry: Listed): boolean => isDue(entry.path) && isShown(entry);
  const window = {
    after: after && after !== path && parentOf(after) === path ? after : undefined,
    count: limit + 1,
    accept,
  };
  const found = ((await view.volumeForDirectory(target)?.list(path, window)) ?? []).filter(accept);
  if (found.length === 0) await checkDirectory(view, target);
  for (const junction of view.tree.junctionsIn(path)) {
    if (isDue(junction) && view.tree.mountOf(junction) && !hidesDirectory(junction))
      found.push({ path: junction, type: "directory", size: 0 });
  }
  return finish(view, "ls", path, found, limit);
}

/** What glob and grep share: the filters, checked before any limit, and a note of what could not be read. */
export class Scan {
  readonly skipped: Path[] = [];
  readonly #view: View;
  readonly #options: ScanOptions;
  readonly #wanted: readonly Glob[] | undefined;
  readonly #isWanted: (path: Path) => boolean;
  readonly #isExcluded: (path: Path) => boolean;

  constructor(view: View, from: Path, wanted: readonly Glob[] | undefined, options: ScanOptions) {
    this.#view = view;
    this.#options = options;
    this.#wanted = wanted;
    this.#isWanted = wanted ? boundedTest(wanted) : () => true;
    const excluded = compileGlobList([options.exclude ?? []].flat(), { from, anyDepth: true, subtree: true });
    this.#isExcluded = boundedTest(excluded);
  }

  queryFor(mount: Mount): WalkQuery {
    const [view, wanted, isWanted, isExcluded] = [this.#view, this.#wanted, this.#isWanted, this.#isExcluded];
    return {
      accept: (path) => isWanted(path) && !isExcluded(path) && view.shows(mount, path, "file"),
      enter: (path) => !isExcluded(path) && (!wanted || wanted.some((glob) => glob.mayMatchBeneath(path))),
      skip: (path) => {
        if (view.shows(mount, path, "directory")) this.skipped.push(path);
      },
      gitignore: this.#options.gitignore,
      signal: this.#options.signal,
    };
  }
}

/** The directories that hold every match, none of them inside another. A denied one, or a link, holds none. */
function startingPoints(view: View, globs: readonly Glob[], within: Target): Target[] {
  const bases = globs.flatMap(({ base }) =>
    isWithin(within.path, base) ? within.path : isWithin(base, within.path) ? base : [],
  );
  const distinct = new Set(bases);
  const outermost = distinct.has(ROOT)
    ? [ROOT]
    : [...distinct].filter((base) => !ancestorsOf(base).some((ancestor) => distinct.has(ancestor)));
  return outermost.flatMap((base) => {
    try {
      const target = base === within.path ? within : view.resolveStart(base);
      return target.path === base ? target : [];
    } catch (error) {
      if (hasCode(error, "denied")) return [];
      throw error;
    }
  });
}

export async function glob(view: View, pattern: unknown, options: ScanOptions): Promise<Listing> {
  checkOptions(options, SCAN_OPTIONS);
  const pacer = new Pacer(options.signal);
  const limit = checkCount("limit", options.limit, 1) ?? DEFAULT_GLOB_LIMIT;
  const target = await view.findStart(options.path ?? ROOT);
  const globs = compileGlobs(pattern, { from: target.path });
  const scan = new Scan(view, target.path, globs, options);
  const found: Listed[] = [];
  for (const { mount, volume, directory } of startingPoints(view, globs, target).flatMap((start) =>
    view.reach(start),
  )) {
    if (!globs.some((candidate) => candidate.mayMatchBeneath(directory))) continue;
    for (const entry of await volume.walk(directory, scan.queryFor(mount)))
      if (showsLinkTarget(view, mount, entry)) found.push(entry);
    if (pacer.due) await pacer.rest();
  }
  if (found.length === 0) await checkDirectory(view, target);
  return finish(view, "glob", target.path, found, limit, scan.skipped.length > 0);
}
