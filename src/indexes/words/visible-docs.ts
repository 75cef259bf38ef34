import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, KeyedQueue, Pacer } from "../../core/concurrency.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { SavedSegments } from "../../ledger/rows/segments.ts";
import type { StatedSpace } from "../../ledger/rows/spaces.ts";
import { type Copy, follow, type Reader } from "../follower.ts";
import { KeyedIndex, NOT_TEXT } from "./keyed-index.ts";
import { TermIndex } from "./term-index.ts";
import type { Term } from "./terms.ts";

/** What was read of a document. */
export interface Reading<Text> {
  text: Text;
  /** It was replaced or removed after it was listed, so the text must not be kept as that of the listed version. */
  isNewer?: boolean | undefined;
}

/** Documents of one space that a caller may see. */
export interface Source<Doc> {
  docs: readonly Doc[];
  /** More documents: those of an earlier search that have not changed. */
  carried?: { visible: VisibleDocs<Doc>; keeps(doc: Doc): boolean } | undefined;
  saved?: SavedSegments | undefined;
  /** Names the document in this very state. Nothing if only reading it can tell whether it changed. */
  contentKeyOf(doc: Doc): string | undefined;
  /** A batch at a time, in order. A document that is not text has none. */
  texts(docs: readonly Doc[]): AsyncIterable<Reading<string | undefined>[]>;
}

/** Documents with their terms. The indexes may hold others' documents too, which must count for nothing. */
export interface VisibleDocs<Doc> {
  docs: readonly Doc[];
  /** `places` gives, for each text of the index, its position in `docs` plus one, or 0. */
  parts: { index: TermIndex; places: Int32Array }[];
  /** By position: the text's number in its index, or `NOT_TEXT`. */
  numbers: readonly number[];
  /** In words, by position. */
  lengths: Int32Array;
  totalLength: number;
  /** The documents that are not text. */
  unread: Doc[];
}

/** How to list what one caller sees of a space, so that the next search can start from that list. */
export interface Listing<Doc> extends Reader<VisibleDocs<Doc>> {
  /** Everything besides the space's items that decides which documents are visible. */
  scope: string;
  /** What keeping a document costs, in bytes. */
  sizeOf(doc: Doc): number;
}

interface Kept {
  index: KeyedIndex;
  /** The most documents that any search has seen. An index far larger than that is mostly old versions. */
  mostDocs: number;
  /** By scope, oldest first. */
  listed: Map<string, { copy: Copy<VisibleDocs<unknown>>; bytes: number }>;
}

const DOCS_PER_TURN = 4096;
const MAX_SCOPES_PER_SPACE = 8;
const SPACE_OVERHEAD_BYTES = 1000;
/** The shares of the cache's pool that one space may take: for its index, and for its index and lists together. */
const INDEX_SHARE = 0.75;
const SPACE_SHARE = 0.95;

function sizeOfKept({ index, listed }: Kept): number {
  return [...listed.values()].reduce((sum, { bytes }) => sum + bytes, SPACE_OVERHEAD_BYTES + index.bytes);
}

/** Gives all the source's documents and their numbers in the index. `missing` has those that it lacks, by position. */
async function lookUp<Doc>(index: KeyedIndex, source: Source<Doc>, pacer: Pacer) {
  const [docs, numbers] = [[] as Doc[], [] as number[]];
  const missing = new Map<number, string | undefined>();
  const add = (doc: Doc, known?: number): void => {
    const contentKey = known === undefined ? source.contentKeyOf(doc) : undefined;
    const number = known ?? index.numberOf(contentKey);
    if (number === undefined) missing.set(docs.length, contentKey);
    docs.push(doc);
    numbers.push(number ?? NOT_TEXT);
  };
  const { carried } = source;
  const numbersBefore = carried?.visible.parts[0]?.index === index.terms ? carried.visible.numbers : [];
  carried?.visible.docs.forEach((doc, position) => {
    if (carried.keeps(doc)) add(doc, numbersBefore[position]);
  });
  for (const some of chunksOf(source.docs, DOCS_PER_TURN)) {
    for (const doc of some) add(doc);
    if (pacer.due) await pacer.rest();
  }
  return { docs, numbers, missing };
}

/** The documents at the positions in `passing` are in the second index, which serves this search alone. */
function visibleOf<Doc>(docs: Doc[], numbers: number[], indexes: TermIndex[], passing: Set<number>): VisibleDocs<Doc> {
  const parts = indexes.map((index) => ({ index, places: new Int32Array(index.lengths.length) }));
  const visible: VisibleDocs<Doc> = {
    docs,
    parts,
    numbers,
    lengths: new Int32Array(docs.length),
    totalLength: 0,
    unread: [],
  };
  for (let position = 0; position < docs.length; position++) {
    const number = numbers[position] as number;
    if (number === NOT_TEXT) {
      visible.unread.push(docs[position] as Doc);
      continue;
    }
    const { index, places } = parts[passing.has(position) ? 1 : 0] as VisibleDocs<Doc>["parts"][number];
    places[number] = position + 1;
    visible.lengths[position] = index.lengths[number] as number;
    visible.totalLength += index.lengths[number] as number;
  }
  return visible;
}

/**
 * Each space's term index, built by the first search and extended by later ones. A write does no work for it.
 * What does not fit the cache is read again by each search.
 */
export class WordIndex {
  readonly #ledger: Ledger;
  readonly #kept: CacheSection<Kept>;
  readonly #turns = new KeyedQueue();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#kept = ledger.cache.section("derived", "words", sizeOfKept);
  }

  /** `name` is the space and the way its texts are read. The result is good for these terms at least. */
  build<Doc>(name: string, source: Source<Doc>, terms: readonly Term[]): Promise<VisibleDocs<Doc>> {
    return this.#turns.run(name, () => {
      const kept = this.#keptFor(name);
      return this.#fill(kept, source, terms).finally(() => this.#keep(name, kept));
    });
  }

  /** Starts from what the last search in this scope listed. The listing must `build` under the same name. */
  async current<Doc>(name: string, stated: StatedSpace, listing: Listing<Doc>): Promise<VisibleDocs<Doc>> {
    const known = this.#kept.get(name)?.listed.get(listing.scope);
    const copy = await follow(this.#ledger, stated, known?.copy as Copy<VisibleDocs<Doc>> | undefined, listing);
    const { docs, parts } = copy.value;
    const kept = copy !== known?.copy && this.#kept.get(name);
    if (!kept) return copy.value;
    kept.listed.delete(listing.scope);
    // A second part has only one query's terms, and an index that has been replaced must be let go of.
    if (parts.length === 1 && parts[0]?.index === kept.index.terms) {
      const bytes =
        docs === known?.copy.value.docs ? known.bytes : docs.reduce((sum, doc) => sum + listing.sizeOf(doc), 0);
      kept.listed.set(listing.scope, { copy, bytes });
    }
    this.#keep(name, kept);
    return copy.value;
  }

  #keep(name: string, kept: Kept): void {
    for (const oldest of kept.listed.keys()) {
      if (kept.listed.size > MAX_SCOPES_PER_SPACE || sizeOfKept(kept) > this.#kept.maxBytes * SPACE_SHARE)
        kept.listed.delete(oldest);
    }
    this.#kept.set(name, kept);
  }

  #keptFor(name: string): Kept {
    const kept = this.#kept.get(name);
    if (kept && kept.index.size <= kept.mostDocs * 1.5 + 64) return kept;
    return { index: new KeyedIndex(), mostDocs: 0, listed: new Map() };
  }

  async #fill<Doc>(kept: Kept, source: Source<Doc>, terms: readonly Term[]): Promise<VisibleDocs<Doc>> {
    const { index } = kept;
    const { saved } = source;
    const maxBytes = this.#kept.maxBytes * INDEX_SHARE;
    const pacer = new Pacer();
    const { docs, numbers, missing } = await lookUp(index, source, pacer);
    kept.mostDocs = Math.max(kept.mostDocs, docs.length);
    if (saved && missing.size > 0) {
      await index.restore(saved, new Set(missing.values()), maxBytes, pacer);
      for (const [position, contentKey] of missing) {
        const number = index.numberOf(contentKey);
        if (number === undefined) continue;
        numbers[position] = number;
        missing.delete(position);
      }
      if (pacer.due) await pacer.rest();
    }

    const indexes = [index.terms];
    const passing = new Set<number>();
    const positions = [...missing.keys()];
    let next = 0;
    for await (const batch of source.texts(positions.map((position) => docs[position] as Doc))) {
      for (const { text, isNewer } of batch) {
        const position = positions[next++] as number;
        const contentKey = missing.get(position);
        if (contentKey !== undefined && !isNewer && index.bytes < maxBytes) {
          numbers[position] = await index.add(contentKey, text, pacer, saved);
        } else {
          indexes[1] ??= new TermIndex(terms.flat().map((form) => form.text));
          numbers[position] = text === undefined ? NOT_TEXT : await indexes[1].add(text, pacer);
          passing.add(position);
        }
      }
      if (pacer.due) await pacer.rest();
    }
    return visibleOf(docs, numbers, indexes, passing);
  }
}
