import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, KeyedQueue, Pacer } from "../../core/concurrency.ts";
import type { Span } from "../../ledger/feed.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { KeyedIndex, NOT_TEXT } from "./keyed-index.ts";
import type { SegmentArchive } from "./saved-segments.ts";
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
  /** More documents: those of an earlier shelf that have not changed. */
  carried?: { shelf: VisibleDocs<Doc>; keeps(doc: Doc): boolean } | undefined;
  archive?: SegmentArchive | undefined;
  /** Names the document in this very state. Nothing if only reading it can tell whether it changed. */
  stampOf(doc: Doc): string | undefined;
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

/** Says when a shelf can be used again without listing its documents. */
export interface Reuse<Doc> {
  /** What decided which documents are on it. */
  scope: string;
  /** When the documents were listed. */
  span: Span;
  /** What keeping a document costs, in bytes. */
  sizeOf(doc: Doc): number;
}

export interface Recalled<Doc> {
  span: Span;
  shelf: VisibleDocs<Doc>;
}

interface Kept {
  index: KeyedIndex;
  /** The size of the largest shelf so far. An index far larger than that is mostly old versions. */
  mostDocs: number;
  shelves: Map<string, Recalled<unknown> & { bytes: number }>;
}

const DOCS_PER_TURN = 4096;
const MAX_SHELVES_PER_SPACE = 8;
const SPACE_OVERHEAD_BYTES = 1000;
/** Of the cache, for one space: its index, and its index with its shelves. */
const INDEX_SHARE = 0.75;
const SPACE_SHARE = 0.95;

function sizeOfKept({ index, shelves }: Kept): number {
  return [...shelves.values()].reduce((sum, { bytes }) => sum + bytes, SPACE_OVERHEAD_BYTES + index.bytes);
}

/** All the source's documents, with their numbers in the index, and by position the stamps of those that it lacks. */
async function lookUp<Doc>(index: KeyedIndex, source: Source<Doc>, pacer: Pacer) {
  const [docs, numbers] = [[] as Doc[], [] as number[]];
  const missing = new Map<number, string | undefined>();
  const add = (doc: Doc, known?: number): void => {
    const stamp = known === undefined ? source.stampOf(doc) : undefined;
    const number = known ?? index.numberOf(stamp);
    if (number === undefined) missing.set(docs.length, stamp);
    docs.push(doc);
    numbers.push(number ?? NOT_TEXT);
  };
  const { carried } = source;
  const numbersBefore = carried?.shelf.parts[0]?.index === index.terms ? carried.shelf.numbers : [];
  carried?.shelf.docs.forEach((doc, position) => {
    if (carried.keeps(doc)) add(doc, numbersBefore[position]);
  });
  for (const some of chunksOf(source.docs, DOCS_PER_TURN)) {
    for (const doc of some) add(doc);
    if (pacer.due) await pacer.rest();
  }
  return { docs, numbers, missing };
}

/** The documents at the positions in `passing` are in the second index. */
function shelve<Doc>(docs: Doc[], numbers: number[], indexes: TermIndex[], passing: Set<number>): VisibleDocs<Doc> {
  const parts = indexes.map((index) => ({ index, places: new Int32Array(index.lengths.length) }));
  const shelf: VisibleDocs<Doc> = {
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
      shelf.unread.push(docs[position] as Doc);
      continue;
    }
    const { index, places } = parts[passing.has(position) ? 1 : 0] as VisibleDocs<Doc>["parts"][number];
    places[number] = position + 1;
    shelf.lengths[position] = index.lengths[number] as number;
    shelf.totalLength += index.lengths[number] as number;
  }
  return shelf;
}

/**
 * Each space's term index, built by the first search and extended by later ones. A write does no work for it.
 * What does not fit the cache is read again by each search.
 */
export class WordIndex {
  readonly #kept: CacheSection<Kept>;
  readonly #turns = new KeyedQueue();

  constructor(ledger: Ledger) {
    this.#kept = ledger.cache.section("derived", "words", sizeOfKept);
  }

  recall<Doc>(name: string, scope: string): Recalled<Doc> | undefined {
    return this.#kept.get(name)?.shelves.get(scope) as Recalled<Doc> | undefined;
  }

  /** `name` is the space and the way its texts are read. The shelf is good for these terms at least. */
  build<Doc>(name: string, source: Source<Doc>, terms: readonly Term[], reuse?: Reuse<Doc>): Promise<VisibleDocs<Doc>> {
    return this.#turns.run(name, async () => {
      const kept = this.#keptFor(name);
      try {
        const shelf = await this.#fill(kept, source, terms);
        if (reuse) this.#remember(kept, shelf, reuse);
        return shelf;
      } finally {
        this.#kept.set(name, kept);
      }
    });
  }

  #remember<Doc>(kept: Kept, shelf: VisibleDocs<Doc>, { scope, span, sizeOf }: Reuse<Doc>): void {
    kept.shelves.delete(scope);
    // A second part has only one query's terms.
    if (shelf.parts.length === 1)
      kept.shelves.set(scope, { span, shelf, bytes: shelf.docs.reduce((sum, doc) => sum + sizeOf(doc), 0) });
    for (const oldest of kept.shelves.keys()) {
      if (kept.shelves.size > MAX_SHELVES_PER_SPACE || sizeOfKept(kept) > this.#kept.maxBytes * SPACE_SHARE)
        kept.shelves.delete(oldest);
    }
  }

  #keptFor(name: string): Kept {
    const kept = this.#kept.get(name);
    if (kept && kept.index.size <= kept.mostDocs * 1.5 + 64) return kept;
    return { index: new KeyedIndex(), mostDocs: 0, shelves: new Map() };
  }

  async #fill<Doc>(kept: Kept, source: Source<Doc>, terms: readonly Term[]): Promise<VisibleDocs<Doc>> {
    const { index } = kept;
    const { archive } = source;
    const maxBytes = this.#kept.maxBytes * INDEX_SHARE;
    const pacer = new Pacer();
    const { docs, numbers, missing } = await lookUp(index, source, pacer);
    kept.mostDocs = Math.max(kept.mostDocs, docs.length);
    if (archive && missing.size > 0) {
      await index.restore(archive, new Set(missing.values()), maxBytes, pacer);
      for (const [position, stamp] of missing) {
        const number = index.numberOf(stamp);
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
        const stamp = missing.get(position);
        if (stamp !== undefined && !isNewer && index.bytes < maxBytes) {
          numbers[position] = await index.add(stamp, text, pacer, archive);
        } else {
          indexes[1] ??= new TermIndex(terms.flat().map((form) => form.text));
          numbers[position] = text === undefined ? NOT_TEXT : await indexes[1].add(text, pacer);
          passing.add(position);
        }
      }
      if (pacer.due) await pacer.rest();
    }
    return shelve(docs, numbers, indexes, passing);
  }
}
