import type { FileState, Volume } from "../../backends/backend.ts";
import { checkCount, checkOptions } from "../../core/arguments.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { byPath, compareText } from "../../core/order.ts";
import { ROOT } from "../../core/path.ts";
import { tryDecode } from "../../core/text.ts";
import { checkQuery, DEFAULT_HITS } from "../../indexes/indexes.ts";
import type { Vectors } from "../../indexes/vectors/vectors.ts";
import { type Ranked, rank } from "../../indexes/words/ranking.ts";
import { type Snippet, SnippetFinder } from "../../indexes/words/snippet.ts";
import { type Term, termsOf } from "../../indexes/words/terms.ts";
import type { Ledger, UntimedEvent } from "../../ledger/ledger.ts";
import type { View } from "../gate/view.ts";
import { SCAN_OPTIONS, type ScanOptions } from "../operations/list.ts";
import { notFound, readEvent } from "../operations/read.ts";
import { type FileDoc, inBatches, type VisibleFiles, visibleAt, visibleBeneath } from "./visible-files.ts";

/** `limit` defaults to 10. */
export type SearchOptions = ScanOptions;

export interface SearchHit extends Snippet {
  path: string;
  /** Higher is better. Only scores of one result compare. */
  score: number;
  version: number;
}

export interface SearchResult {
  /** Best first, then by path. */
  hits: SearchHit[];
  /** More files fit than the limit. */
  truncated: boolean;
  /** What was not searched, because it is not text, too large or unreadable. */
  skipped: string[];
}

type Covered = VisibleFiles & { volume: Volume; root: FileDoc["root"] };

const FILES_PER_BATCH = 128;

async function cover(view: View, terms: readonly Term[], options: SearchOptions) {
  const target = view.resolveStart(options.path ?? ROOT);
  const { path, mount } = target;
  const type = await view.typeOf(target);
  if (!type) throw notFound(path);
  if (type !== "directory") {
    const [volume, root] = [view.volumeForFile(target), mount.root];
    return { path, covered: [{ ...(await visibleAt(view, volume, { path, root }, terms)), volume, root }] };
  }
  const covering = view.reach(target).map(async (reach): Promise<Covered> => {
    const { visible, skipped } = await visibleBeneath(view, reach, path, terms, options);
    return { visible, skipped, volume: reach.volume, root: reach.mount.root };
  });
  return { path, covered: await Promise.all(covering) };
}

/** Vectors are kept by content hash, so a file outside the store is given a version first, as a read would. */
async function nearnessOf(
  { contents }: Ledger,
  vectors: Vectors,
  query: string,
  covered: readonly Covered[],
  signal?: AbortSignal,
) {
  const files = new Map<FileDoc, { volume: Volume; state: FileState }>();
  for (const { volume, visible } of covered) {
    const unread = new Set(visible.unread);
    for (const docs of chunksOf(
      visible.docs.filter((doc) => !unread.has(doc)),
      FILES_PER_BATCH,
    )) {
      signal?.throwIfAborted();
      const verdicts = docs.every((doc) => doc.state) ? docs : await volume.inspect(docs, () => true);
      for (const [index, verdict] of verdicts.entries())
        if (typeof verdict === "object" && verdict.state)
          files.set(docs[index] as FileDoc, { volume, state: verdict.state });
    }
  }
  const fileOf = (doc: FileDoc) => files.get(doc) as { volume: Volume; state: FileState };
  return vectors.nearness(query, {
    docs: [...files.keys()],
    itemOf: (doc) => ({ space: fileOf(doc).volume.space.id, ...fileOf(doc).state }),
    variantOf: (doc) => fileOf(doc).volume.encoding,
    async *texts(docs) {
      for (const some of chunksOf(docs.map(fileOf), 16)) {
        signal?.throwIfAborted();
        const reads = some.map(async ({ volume, state }) => {
          const [found] = await contents.readListed(volume.space.id, [state]);
          const text = found && tryDecode(found.bytes, volume.encoding);
          return { text: [text ?? ""], isNewer: found?.item !== state.item };
        });
        yield await Promise.all(reads);
      }
    },
  });
}

/** Reads the files that will be shown. One that has since lost what it was found for is left out. */
async function show(
  { volume, root }: Covered,
  ranked: readonly Ranked<FileDoc>[],
  snippets: SnippetFinder,
  pacer: Pacer,
) {
  const own = new Map(ranked.filter(({ doc }) => doc.root === root).map((each) => [each.doc, each]));
  const shown: { hit: SearchHit; event: UntimedEvent }[] = [];
  for (const docs of inBatches([...own.keys()])) {
    const verdicts = await volume.inspect(docs, (bytes) => tryDecode(bytes, volume.encoding));
    for (const [index, verdict] of verdicts.entries()) {
      if (typeof verdict !== "object") continue;
      const { doc, score, near } = own.get(docs[index] as FileDoc) as Ranked<FileDoc>;
      const snippet = await snippets.in(verdict.result, near?.line, pacer);
      const { key, item } = verdict.state;
      const event = readEvent("search", doc.path, volume.space.id, key, item.version);
      if (snippet) shown.push({ hit: { path: doc.path, score, ...snippet, version: item.version }, event });
    }
  }
  return shown;
}

export async function searchFiles(view: View, rawQuery: unknown, options: SearchOptions): Promise<SearchResult> {
  checkOptions(options, SCAN_OPTIONS);
  const pacer = new Pacer(options.signal);
  options.signal?.throwIfAborted();
  const query = checkQuery(rawQuery);
  const limit = checkCount("limit", options.limit, 1) ?? DEFAULT_HITS;
  const terms = termsOf(query);
  const { path, covered } = await cover(view, terms, options);
  const { vectors } = view.setup.indexes;
  const nearness = vectors && (await nearnessOf(view.ledger, vectors, query, covered, options.signal));
  const lists = covered.map(({ visible }) => visible);
  const { first, weights } = await rank(lists, terms, limit + 1, byPath, nearness);
  const fitting = first.filter(({ score }) => score > 0);

  const snippets = new SnippetFinder(terms, weights);
  const shown = (await Promise.all(covered.map((each) => show(each, fitting.slice(0, limit), snippets, pacer)))).flat();
  shown.sort((a, b) => b.hit.score - a.hit.score || byPath(a.hit, b.hit));
  const listing: UntimedEvent = { action: "list", operation: "search", path };
  await view.note([listing, ...shown.map(({ event }) => event)]);
  return {
    hits: shown.map(({ hit }) => hit),
    truncated: fitting.length > limit,
    skipped: covered
      .flatMap(({ visible, skipped }) => [...skipped, ...visible.unread.map((doc) => doc.path)])
      .sort(compareText),
  };
}
