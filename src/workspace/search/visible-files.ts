// The files that one caller's search covers, with their terms.

import { setImmediate as nextTurn } from "node:timers/promises";
import type { Candidate, FileState, Listed, Volume } from "../../backends/backend.ts";
import { batchesOf, chunksOf } from "../../core/concurrency.ts";
import { childToward, isWithin, type Path, ROOT } from "../../core/path.ts";
import { tryDecode, UTF8 } from "../../core/text.ts";
import { savedSegmentsOf } from "../../indexes/words/keyed-index.ts";
import type { Term } from "../../indexes/words/terms.ts";
import type { Listing, Reading, Source, VisibleDocs } from "../../indexes/words/visible-docs.ts";
import { currentState } from "../../ledger/feed.ts";
import { isPathKey } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { hasExpiredItems } from "../../ledger/rows/expiry.ts";
import { contentKeyOfItem } from "../../ledger/rows/segments.ts";
import type { Reach, View } from "../gate/view.ts";
import { Scan, type ScanOptions } from "../operations/list.ts";

/** It names its volume by the root of the route, since a volume is one caller's and this outlives the call. */
export interface FileDoc extends Candidate {
  root: Path | undefined;
  contentKey?: string | undefined;
  size?: number | undefined;
}

export interface VisibleFiles {
  visible: VisibleDocs<FileDoc>;
  /** Directories that could not be read. */
  skipped: Path[];
}

const DOC_OVERHEAD_BYTES = 450;
const FILES_PER_TURN = 16_384;
const BATCH = { maxItems: 128, maxBytes: 1024 * 1024 };
/** With more changed files than this, listing them all is quicker than looking at each. */
const MAX_CHANGES = 64;
/** A file changed this recently may change again within one tick of its clock, and keep its tag. */
const SETTLING_MS = 2000;

/** Each batch can be read and decoded without holding the event loop. */
export const inBatches = (files: readonly FileDoc[]): Iterable<FileDoc[]> =>
  batchesOf(files, BATCH, ({ size }) => size ?? 0);

/** Reads files without giving them a version. */
async function* textsOf(
  { contents }: Ledger,
  volume: Volume,
  files: readonly FileDoc[],
  signal: AbortSignal | undefined,
): AsyncGenerator<Reading<string | undefined>[]> {
  for (const batch of inBatches(files)) {
    signal?.throwIfAborted();
    const readings = new Map<Path, Reading<string | undefined>>();
    const readable = batch.filter((file) => !file.binary);
    const states = readable.map(({ state }) => state);
    if (states.every((state) => state !== undefined)) {
      for (const [index, found] of (await contents.readListed(volume.space.id, states)).entries()) {
        const text = found ? tryDecode(found.bytes, volume.encoding) : "";
        readings.set((readable[index] as FileDoc).path, { text, isNewer: found?.item !== states[index]?.item });
      }
    } else {
      await volume.inspect(readable, (bytes, path) => {
        readings.set(path, { text: tryDecode(bytes, volume.encoding) });
      });
    }
    yield batch.map(({ path }) => readings.get(path) ?? { text: undefined });
  }
}

function storedDoc({ mount: { root }, volume }: Reach, path: Path, state: FileState): FileDoc {
  const { key, item } = state;
  const binary = volume.encoding === UTF8 && item.binary;
  return { path, root, binary, state, contentKey: contentKeyOfItem(key, item), size: item.size };
}

const sizeOfDoc = ({ state }: FileDoc): number => DOC_OVERHEAD_BYTES + (state?.item.text?.length ?? 0);

function contentKeyOfListed({ path, tag, modifiedAt = Infinity }: Listed): string | undefined {
  return tag !== undefined && modifiedAt < Date.now() - SETTLING_MS ? `${tag}\0${path}` : undefined;
}

async function listFiles(reach: Reach, scan: Scan): Promise<FileDoc[]> {
  const { mount, volume, directory } = reach;
  const query = scan.queryFor(mount);
  if (volume.traits.inStore) {
    const files = await volume.candidates(directory, { ...query, literals: [[]], ignoreCase: false });
    const docs: FileDoc[] = [];
    for (const some of chunksOf(files, FILES_PER_TURN)) {
      if (files.length > FILES_PER_TURN) await nextTurn();
      for (const { path, state } of some) docs.push(storedDoc(reach, path, state as FileState));
    }
    return docs;
  }
  // As in grep, a file is searched where it is, and not again through each link to it.
  const files = (await volume.walk(directory, query)).filter((file) => file.real === undefined);
  return files.map((file) => ({
    path: file.path,
    root: mount.root,
    contentKey: contentKeyOfListed(file),
    size: file.size,
  }));
}

/** An item whose key is not a path shows under a name at the top that ends in .json, and that depends on the others. */
const changesOnlyItsOwnPath = (key: string): key is Path => isPathKey(key) && !childToward(ROOT, key).endsWith(".json");

/** Those of these files of a store volume that exist and that the scan takes. */
async function listPaths(reach: Reach, scan: Scan, paths: ReadonlySet<Path>): Promise<FileDoc[]> {
  const { accept } = scan.queryFor(reach.mount);
  const looks = [...paths].map(async (path) => {
    const state = isWithin(path, reach.directory) && accept(path) && (await reach.volume.stat(path));
    return state ? storedDoc(reach, path, state) : [];
  });
  return (await Promise.all(looks)).flat();
}

/** Everything besides its items that decides which of a store volume's files the caller sees. */
function scopeOf(view: View, { mount, directory }: Reach, filters: unknown): string {
  const routes = view.tree.mounts.map(({ route, root }) => [route.template, root]);
  const rules = view.policy.layers.map((layer) =>
    layer.some(({ access }) => access === "deny") ? layer.map(({ pattern, access }) => [pattern, access]) : [],
  );
  return JSON.stringify([mount.root, directory, routes, rules, filters]);
}

function sourceOf(ledger: Ledger, volume: Volume, docs: readonly FileDoc[], signal?: AbortSignal): Source<FileDoc> {
  return { docs, contentKeyOf: (doc) => doc.contentKey, texts: (files) => textsOf(ledger, volume, files, signal) };
}

const indexName = (volume: Volume): string => `${volume.encoding} ${volume.space.id}`;

export async function visibleBeneath(
  view: View,
  reach: Reach,
  from: Path,
  terms: readonly Term[],
  options: ScanOptions,
): Promise<VisibleFiles> {
  const { ledger, words } = view.setup.indexes;
  const { volume } = reach;
  const [name, space] = [indexName(volume), volume.space.id];
  const scan = new Scan(view, from, undefined, options);
  const state = volume.traits.inStore ? await currentState(ledger, space) : undefined;
  const build = (docs: FileDoc[], carried?: Source<FileDoc>["carried"]) => {
    const saved = state && ledger.durable ? savedSegmentsOf(ledger, space, state.items, volume.encoding) : undefined;
    return words.build(name, { ...sourceOf(ledger, volume, docs, options.signal), carried, saved }, terms);
  };
  const load = async () => build(await listFiles(reach, scan));
  // Once an item's time is up, the files change although the journal does not.
  if (!state || hasExpiredItems(state, ledger.now())) return { visible: await load(), skipped: scan.skipped };
  const listing: Listing<FileDoc> = {
    scope: scopeOf(view, reach, [from, options.exclude]),
    sizeOf: sizeOfDoc,
    load,
    async update(visible, changed) {
      if (changed.length === 0) return visible;
      if (changed.length > MAX_CHANGES || !changed.every(changesOnlyItsOwnPath)) return undefined;
      const paths = new Set(changed.map((key) => volume.pathOf(key)));
      return build(await listPaths(reach, scan, paths), { visible, keeps: (doc) => !paths.has(doc.path) });
    },
  };
  return { visible: await words.current(name, { space, state }, listing), skipped: scan.skipped };
}

export async function visibleAt(
  view: View,
  volume: Volume,
  doc: FileDoc,
  terms: readonly Term[],
): Promise<VisibleFiles> {
  const { words } = view.setup.indexes;
  return { visible: await words.build(indexName(volume), sourceOf(view.ledger, volume, [doc]), terms), skipped: [] };
}
