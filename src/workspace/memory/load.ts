import { chunksOf } from "../../core/concurrency.ts";
import { hasCode } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import { ancestorsOf, isWithin, type Path, parentOf, ROOT } from "../../core/path.ts";
import { readsOfThread } from "../../ledger/rows/thread-reads.ts";
import { type Files, viewOf } from "../files.ts";
import type { View } from "../gate/view.ts";
import { Collection } from "./collection.ts";
import { Finder, type Lookup, type Place } from "./finder.ts";
import { judgeRule } from "./front-matter.ts";
import { type MemoryOptions, parseMemoryOptions } from "./options.ts";
import { render } from "./render.ts";

export type { MemoryOptions };

export interface Memory {
  /** The same bytes for as long as the same files apply and say the same. Empty if there are none. */
  text: string;
  /** In the order of the text. */
  files: { path: string; version: number }[];
  /** What was missing, denied or cut, in sentences for the developer. */
  warnings: string[];
}

interface Candidate {
  lookup: Lookup;
  /** Set on a rule file: what its `paths` start from. */
  project: Path | undefined;
}

const DIRECTORIES_AT_ONCE = 16;

/** A directory that the host named: with links resolved, and an error if the context lacks its identity. */
function namedDirectory(view: View, path: Path, collection: Collection): Path {
  try {
    const target = view.resolve(path);
    if (path !== ROOT) view.volumeForDirectory(target);
    return target.path;
  } catch (error) {
    if (!hasCode(error, "denied")) throw error;
    if (path !== ROOT) collection.miss(`Memory is to come from ${path}`, path, { status: "hidden", error });
    return path;
  }
}

function candidatesAt(finder: Finder, places: readonly Place[], project: Path): Promise<Candidate[]> {
  return Promise.all(
    places.map(async ({ path, isRule }) => ({
      lookup: await finder.find(path),
      project: isRule ? project : undefined,
    })),
  );
}

/** Nobody named these files, so one that is absent or hidden goes unmentioned. */
async function addCandidate(collection: Collection, { lookup, project }: Candidate, reads: Path[]): Promise<void> {
  if (lookup.status === "unusable") collection.warn(lookup.error.message);
  if (lookup.status !== "found") return;
  const { file } = lookup;
  if (!project) return collection.add(file);
  if (collection.pacer.due) await collection.pacer.rest();
  const { applies, start, problem } = judgeRule(collection.cache, file.text, project, reads);
  if (problem) collection.warn(`${file.path} always applies, because its front matter cannot be used. ${problem}`);
  if (applies) await collection.add(file, start);
}

/** Everything is looked up afresh. Only a failure of storage, a missing identity or a bad option throws. */
export async function loadMemory(files: Files, options: MemoryOptions): Promise<Memory> {
  const { sources, home, maxChars, cwd: namedCwd } = parseMemoryOptions(options);
  const view = viewOf(files);
  const finder = new Finder(view);
  const collection = new Collection(view.ledger.cache, finder, home);
  const cwd = namedDirectory(view, namedCwd, collection);
  const userDirectory = home && namedDirectory(view, home, collection);

  const [reads] = await Promise.all([
    readsOfThread(view.ledger, view.actor),
    ...sources.map((path) => finder.find(path)),
  ]);
  for (const path of sources) {
    const lookup = await finder.find(path);
    if (lookup.status === "hidden" && lookup.error.code === "missing_identity") throw lookup.error;
    if (lookup.status === "found") await collection.add(lookup.file);
    else collection.miss(`The sources name ${path}`, path, lookup);
  }

  const parents = [...new Set(reads.map(parentOf))];
  const nested = [...parents, ...parents.flatMap(ancestorsOf)].filter((path) => isWithin(path, cwd)).sort(compareText);
  const directories = new Set([userDirectory ?? ROOT, ROOT, ...ancestorsOf(cwd).reverse(), cwd, ...nested]);
  const { pacer } = collection;
  for (const batch of chunksOf([...directories], DIRECTORIES_AT_ONCE)) {
    const places = await finder.placesIn(batch);
    const candidates = batch.map((path, index) =>
      candidatesAt(finder, places[index] ?? [], path === userDirectory ? cwd : path),
    );
    for (const candidate of (await Promise.all(candidates)).flat()) await addCandidate(collection, candidate, reads);
    if (pacer.due) await pacer.rest();
  }

  const { text, used, warnings } = render(collection.sections, maxChars);
  await view.note([
    ...used.map(({ event }) => event),
    ...[...collection.refused].map((path) => ({ action: "denied" as const, operation: "memory", path })),
  ]);
  return {
    text,
    files: used.map(({ path, version }) => ({ path, version })),
    warnings: [...collection.warnings, ...warnings],
  };
}
