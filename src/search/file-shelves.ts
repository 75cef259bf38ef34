// The files that one caller's search covers, with their terms.
import type { Candidate, FileState, Listed, Volume } from "../backends/backend.ts";
import { chunksOf } from "../core/concurrency.ts";
import type { Path } from "../core/path.ts";
import { tryDecode } from "../core/text.ts";
import { Scan, type ScanOptions } from "../workspace/listing.ts";
import type { Reach, View } from "../workspace/view.ts";
import { searcherOf } from "./searcher.ts";
import type { Reuse, Shelf, Source } from "./shelves.ts";
import type { Term } from "./terms.ts";

/** It names its volume by the root of the route, since a volume is one caller's and a shelf outlives the call. */
export interface FileDoc extends Candidate {
  root: Path | undefined;
  stamp?: string | undefined;
}

export interface FileShelf {
  shelf: Shelf<FileDoc>;
  /** Directories that could not be read. */
  skipped: Path[];
}

const FILES_PER_BATCH = 128;
/** A file changed this recently may change again within one tick of its clock, and keep its tag. */
const SETTLING_MS = 2000;

/** Reads files without giving them a version. */
async function* textsOf(
  volume: Volume,
  files: readonly Candidate[],
  signal: AbortSignal | undefined,
): AsyncGenerator<(string | undefined)[]> {
  for (const batch of chunksOf(files, FILES_PER_BATCH)) {
    signal?.throwIfAborted();
    const texts = new Map<Path, string | undefined>();
    const readable = batch.filter((file) => !file.binary);
    await volume.inspect(readable, (bytes, path) => void texts.set(path, tryDecode(bytes, volume.encoding)));
    yield batch.map(({ path }) => texts.get(path));
  }
}

const stampOfState = ({ key, item }: FileState): string => item.hash + key;

function stampOfListed({ path, tag, modifiedAt = Infinity }: Listed): string | undefined {
  return tag !== undefined && modifiedAt < Date.now() - SETTLING_MS ? `${tag}\0${path}` : undefined;
}

async function listFiles({ mount, volume, directory }: Reach, scan: Scan): Promise<FileDoc[]> {
  const { root } = mount;
  const query = scan.queryFor(mount);
  if ("stage" in volume) {
    const files = await volume.candidates(directory, { ...query, literals: [[]], ignoreCase: false });
    return files.map(({ path, binary, state }) => ({ path, binary, state, root, stamp: state && stampOfState(state) }));
  }
  // As in grep, a file is searched where it is, and not again through each link to it.
  const files = (await volume.walk(directory, query)).filter((file) => file.real === undefined);
  return files.map((file) => ({ path: file.path, root, stamp: stampOfListed(file) }));
}

/** Everything that decides which of a store volume's files the caller sees. Only those have a head to go by. */
async function reuseOf(view: View, { mount, volume, directory }: Reach, filters: unknown): Promise<Reuse | undefined> {
  const head = "stage" in volume && (await view.ledger.head(volume.space.id));
  if (!head) return undefined;
  const routes = view.tree.mounts.map(({ route, root }) => [route.template, root]);
  const rules = view.policy.layers.map((layer) =>
    layer.some(({ access }) => access === "deny") ? layer.map(({ pattern, access }) => [pattern, access]) : [],
  );
  // Once an item's time is up, the files change although the head does not.
  if ((head.nextExpiry ?? Infinity) <= view.ledger.now()) return undefined;
  return { scope: JSON.stringify([mount.root, directory, routes, rules, filters]), state: head.hash };
}

function sourceOf(volume: Volume, docs: readonly FileDoc[], signal: AbortSignal | undefined): Source<FileDoc> {
  return { docs, stampOf: (doc) => doc.stamp, texts: (files) => textsOf(volume, files, signal) };
}

const indexName = (volume: Volume): string => `${volume.encoding} ${volume.space.id}`;

export async function shelfOfDirectory(
  view: View,
  reach: Reach,
  from: Path,
  terms: readonly Term[],
  options: ScanOptions,
): Promise<FileShelf> {
  const { shelves } = searcherOf(view.ledger);
  const { volume } = reach;
  const scan = new Scan(view, from, undefined, options);
  const reuse = await reuseOf(view, reach, [from, options.exclude]);
  const shelf =
    (reuse && shelves.recall<FileDoc>(indexName(volume), reuse)) ??
    (await shelves.build(
      indexName(volume),
      sourceOf(volume, await listFiles(reach, scan), options.signal),
      terms,
      reuse,
    ));
  return { shelf, skipped: scan.skipped };
}

export async function shelfOfFile(
  view: View,
  volume: Volume,
  doc: FileDoc,
  terms: readonly Term[],
): Promise<FileShelf> {
  const { shelves } = searcherOf(view.ledger);
  return { shelf: await shelves.build(indexName(volume), sourceOf(volume, [doc], undefined), terms), skipped: [] };
}
