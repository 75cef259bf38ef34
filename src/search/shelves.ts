import { KeyedQueue, Pacer } from "../core/concurrency.ts";
import type { CacheSection, DerivedCache } from "../store/derived-cache.ts";
import { TermIndex } from "./term-index.ts";
import type { Term } from "./terms.ts";

/** Documents of one space that a caller may see. */
export interface Source<Doc> {
  docs: readonly Doc[];
  /** Names the document in this very state. Nothing if only reading it can tell whether it changed. */
  stampOf(doc: Doc): string | undefined;
  /** A batch at a time, in order. A document that is not text has none. */
  texts(docs: readonly Doc[]): AsyncIterable<(string | undefined)[]>;
}

/** Documents with their terms. The indexes may hold others' documents too, which must count for nothing. */
export interface Shelf<Doc> {
  docs: readonly Doc[];
  /** `places` gives, for each text of the index, its position in `docs` plus one, or 0. */
  parts: { index: TermIndex; places: Int32Array }[];
  /** In words, by position. */
  lengths: Int32Array;
  totalLength: number;
  /** The documents that are not text. */
  unread: Doc[];
}

/** Says when a shelf can be used again without listing its documents. */
export interface Reuse {
  /** What decided which documents are on it. */
  scope: string;
  /** Changes with every change to the space. */
  state: string;
}

interface Kept {
  index: TermIndex;
  /** By stamp: the text's number in the index, or `NOT_TEXT`. */
  numbers: Map<string, number>;
  /** The size of the largest shelf so far. An index far larger than that is mostly old versions. */
  mostDocs: number;
  shelves: Map<string, { state: string; shelf: Shelf<unknown> }>;
}

const NOT_TEXT = -1;
const MAX_SHELVES_PER_SPACE = 8;
const STAMP_BYTES = 150;
const SHELVED_DOC_BYTES = 200;
const SPACE_OVERHEAD_BYTES = 1000;

const indexBytes = ({ index, numbers }: Kept): number => index.bytes + numbers.size * STAMP_BYTES;

function shelfBytes({ shelves }: Kept): number {
  return [...shelves.values()].reduce((sum, { shelf }) => sum + shelf.docs.length * SHELVED_DOC_BYTES, 0);
}

/**
 * Each space's term index, built by the first search and extended by later ones. Nothing is stored and a write does no
 * work for it. What does not fit the cache is read again by each search.
 */
export class Shelves {
  readonly #kept: CacheSection<Kept>;
  readonly #cacheBytes: number;
  readonly #turns = new KeyedQueue();

  constructor(cache: DerivedCache) {
    this.#cacheBytes = cache.maxBytes;
    this.#kept = cache.section("index", (kept) => SPACE_OVERHEAD_BYTES + indexBytes(kept) + shelfBytes(kept));
  }

  recall<Doc>(name: string, { scope, state }: Reuse): Shelf<Doc> | undefined {
    const known = this.#kept.get(name)?.shelves.get(scope);
    return known?.state === state ? (known.shelf as Shelf<Doc>) : undefined;
  }

  /** `name` is the space and the way its texts are read. The shelf is good for these terms at least. */
  build<Doc>(name: string, source: Source<Doc>, terms: readonly Term[], reuse?: Reuse): Promise<Shelf<Doc>> {
    return this.#turns.run(name, async () => {
      const kept = this.#keptFor(name, source.docs.length);
      const shelf = await this.#fill(kept, source, terms);
      if (reuse && shelf.parts.length === 1) {
        kept.shelves.delete(reuse.scope);
        kept.shelves.set(reuse.scope, { state: reuse.state, shelf });
      }
      for (const scope of kept.shelves.keys()) {
        const fits = kept.shelves.size <= MAX_SHELVES_PER_SPACE && shelfBytes(kept) <= this.#cacheBytes / 5;
        if (!fits) kept.shelves.delete(scope);
      }
      this.#kept.set(name, kept);
      return shelf;
    });
  }

  #keptFor(name: string, docs: number): Kept {
    const kept = this.#kept.get(name);
    if (kept) kept.mostDocs = Math.max(kept.mostDocs, docs);
    if (kept && kept.numbers.size <= kept.mostDocs * 1.5 + 64) return kept;
    return { index: new TermIndex(), numbers: new Map(), mostDocs: docs, shelves: new Map() };
  }

  async #fill<Doc>(kept: Kept, { docs, stampOf, texts }: Source<Doc>, terms: readonly Term[]): Promise<Shelf<Doc>> {
    const stamps = docs.map(stampOf);
    const numbers = stamps.map((stamp) => (stamp === undefined ? undefined : kept.numbers.get(stamp)));
    const missing = [...docs.keys()].filter((position) => numbers[position] === undefined);
    const indexes = [kept.index];
    const passing = new Set<number>();
    const pacer = new Pacer();
    let next = 0;
    for await (const batch of texts(missing.map((position) => docs[position] as Doc))) {
      for (const text of batch) {
        const position = missing[next++] as number;
        const stamp = stamps[position];
        // An index doubles as it grows, so stopping at this share keeps it within the cache.
        if (stamp !== undefined && indexBytes(kept) < this.#cacheBytes * 0.39) {
          numbers[position] = text === undefined ? NOT_TEXT : kept.index.add(text);
          kept.numbers.set(stamp, numbers[position]);
        } else {
          indexes[1] ??= new TermIndex(terms.flat().map((form) => form.text));
          numbers[position] = text === undefined ? NOT_TEXT : indexes[1].add(text);
          passing.add(position);
        }
      }
      if (pacer.due) await pacer.rest();
    }

    const parts = indexes.map((index) => ({ index, places: new Int32Array(index.lengths.length) }));
    const shelf: Shelf<Doc> = { docs, parts, lengths: new Int32Array(docs.length), totalLength: 0, unread: [] };
    for (let position = 0; position < docs.length; position++) {
      const number = numbers[position] as number;
      if (number === NOT_TEXT) {
        shelf.unread.push(docs[position] as Doc);
        continue;
      }
      const { index, places } = parts[passing.has(position) ? 1 : 0] as Shelf<Doc>["parts"][number];
      places[number] = position + 1;
      shelf.lengths[position] = index.lengths[number] as number;
      shelf.totalLength += index.lengths[number] as number;
    }
    return shelf;
  }
}
