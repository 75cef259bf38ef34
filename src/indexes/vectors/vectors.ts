import { randomUUID } from "node:crypto";
import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, KeyedQueue, Pacer } from "../../core/concurrency.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { characterBoundary } from "../../core/text.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StoredItem } from "../../ledger/rows/items.ts";
import { type Embedded, readVectors, saveVectors, type VectorsRef } from "../../ledger/rows/vectors.ts";
import type { Nearness } from "../words/ranking.ts";
import type { Reading } from "../words/visible-docs.ts";

/** One vector per text. Some models embed a query differently from a document. */
export type Embed = (texts: string[], kind: "document" | "query") => Promise<ArrayLike<number>[]> | ArrayLike<number>[];

export interface EmbeddingOptions {
  /** Makes ranked search match by meaning as well as by words. Searches call it; writes never do. */
  embed?: Embed | undefined;
  /** Names the model. Without a name nothing tells whether stored vectors are its own, so each start embeds anew. */
  embedModel?: string | undefined;
}

/** How to get at what is embedded of some documents. */
export interface Embeddable<Doc> {
  docs: readonly Doc[];
  itemOf(doc: Doc): StoredItem;
  /** Tells apart the ways in which texts are taken from the same bytes. */
  variantOf(doc: Doc, stored: StoredItem): string;
  /** A batch at a time, in order. */
  texts(docs: readonly Doc[]): AsyncIterable<Reading<string[]>[]>;
}

/** A document whose vectors are needed. */
interface Needed<Doc> extends VectorsRef {
  doc: Doc;
  /** Equal for documents that share their vectors. */
  cacheKey: string;
}

interface Passage {
  text: string;
  line: number;
}

const PASSAGE_CHARS = 1500;
const MAX_PASSAGES = 64;
const TEXTS_PER_CALL = 64;
const DOCS_AT_ONCE = 128;

/** Cuts a text into passages, between lines where it can. */
function passagesOf(text: string): Passage[] {
  const passages = [];
  for (let start = 0, line = 1; start < text.length && passages.length < MAX_PASSAGES;) {
    const most = text.slice(start, characterBoundary(text, start + PASSAGE_CHARS));
    const isLast = start + most.length === text.length;
    const passage = isLast ? most : most.slice(0, most.lastIndexOf("\n") + 1 || undefined);
    const blankLines = passage.slice(0, passage.search(/\S/)).split("\n").length - 1;
    if (passage.trim()) passages.push({ text: passage.trim().replaceAll("\r\n", "\n"), line: line + blankLines });
    line += passage.split("\n").length - 1;
    start += passage.length;
  }
  return passages;
}

function nearnessOf({ lines, values }: Embedded, query: Float32Array): Nearness | undefined {
  let best: Nearness | undefined;
  for (const [passage, line] of lines.entries()) {
    const start = passage * query.length;
    let cosine = 0;
    for (let index = 0; index < query.length; index++)
      cosine += (query[index] as number) * (values[start + index] as number);
    if (!best || cosine > best.cosine) best = { cosine, line };
  }
  return best;
}

/** Nothing without an embedding function. */
export function openVectors(ledger: Ledger, { embed, embedModel }: EmbeddingOptions): Vectors | undefined {
  return embed && new Vectors(ledger, embed, embedModel);
}

/** Embeds each content once, when a search first needs it, and keeps the vectors in the content's own space. */
export class Vectors {
  readonly #ledger: Ledger;
  readonly #cache: CacheSection<Embedded>;
  readonly #embed: Embed;
  readonly #name: string;
  /** Stored with each vector. An unnamed model trusts only what it stored itself. */
  readonly #model: string;
  readonly #turns = new KeyedQueue();

  constructor(ledger: Ledger, embed: Embed, name: string | undefined) {
    this.#ledger = ledger;
    this.#embed = embed;
    this.#name = name ?? "";
    this.#model = name ?? randomUUID();
    this.#cache = ledger.cache.section(
      "derived",
      `vectors ${fingerprint(this.#model)}`,
      ({ values }: Embedded) => values.byteLength + 400,
    );
  }

  /** A document with nothing to embed is left out. */
  async nearness<Doc>(query: string, source: Embeddable<Doc>): Promise<Map<Doc, Nearness>> {
    const found = new Map<Doc, Nearness>();
    if (source.docs.length === 0) return found;
    const [wanted] = (await this.#vectorsOf([query], "query")) as [Float32Array];
    const variants = new Map<string, string>();
    const neededOf = (doc: Doc): Needed<Doc> => {
      const stored = source.itemOf(doc);
      const variant = variants.getOrInsertComputed(source.variantOf(doc, stored), (way) =>
        fingerprint([this.#name, wanted.length, way]),
      );
      return { doc, stored, variant, cacheKey: stored.space + stored.item.hash + variant };
    };
    const pacer = new Pacer();
    for (const docs of chunksOf(source.docs, DOCS_AT_ONCE)) {
      const needed = docs.map(neededOf);
      const load = () => this.#load(needed, source, wanted.length);
      // Loads take turns, so that searches that start together pay for each embedding once.
      const embedded = await this.#turns.run((needed[0] as Needed<Doc>).stored.space, load);
      for (const { doc, cacheKey } of needed) {
        const passages = embedded.get(cacheKey);
        const near = passages && nearnessOf(passages, wanted);
        if (near) found.set(doc, near);
      }
      if (pacer.due) await pacer.rest();
    }
    return found;
  }

  /** Takes vectors from the cache, then from the store, and embeds the rest. It gives them by cache key. */
  async #load<Doc>(needed: Needed<Doc>[], source: Embeddable<Doc>, size: number): Promise<Map<string, Embedded>> {
    const embedded = new Map<string, Embedded>();
    const missing = new Map<string, Needed<Doc>>();
    for (const each of needed) {
      const cached = this.#cache.get(each.cacheKey);
      if (cached) embedded.set(each.cacheKey, cached);
      else missing.set(each.cacheKey, each);
    }
    if (missing.size === 0) return embedded;
    const keep = (cacheKey: string, passages: Embedded): void => {
      embedded.set(cacheKey, passages);
      this.#cache.set(cacheKey, passages);
    };
    const saved = await readVectors(this.#ledger, this.#model, [...missing.values()]);
    const pending: Needed<Doc>[] = [];
    for (const [index, each] of [...missing.values()].entries()) {
      if (saved[index]) keep(each.cacheKey, saved[index]);
      else pending.push(each);
    }

    const readings = (await Array.fromAsync(source.texts(pending.map(({ doc }) => doc)))).flat();
    const passageLists = readings.map(({ text }) => text.flatMap(passagesOf).slice(0, MAX_PASSAGES));
    const texts = passageLists.flatMap((passages) => passages.map(({ text }) => text));
    const vectors = await this.#vectorsOf(texts, "document", size);
    const saves = pending.map((each, index) => {
      const lines = (passageLists[index] as Passage[]).map(({ line }) => line);
      const values = new Float32Array(lines.length * size);
      for (const [passage, vector] of vectors.splice(0, lines.length).entries()) values.set(vector, passage * size);
      if (readings[index]?.isNewer) return embedded.set(each.cacheKey, { lines, values });
      keep(each.cacheKey, { lines, values });
      return saveVectors(this.#ledger, this.#model, each, { lines, values });
    });
    await Promise.all(saves);
    return embedded;
  }

  /** Each vector is scaled to length 1. */
  async #vectorsOf(texts: string[], kind: "document" | "query", size?: number): Promise<Float32Array[]> {
    const vectors: Float32Array[] = [];
    for (const batch of chunksOf(texts, TEXTS_PER_CALL)) {
      const answer = await (async () => this.#embed([...batch], kind))().catch((cause) => {
        throw new CairnError("unavailable", { hint: "The embedding function failed.", cause });
      });
      if (!Array.isArray(answer) || answer.length !== batch.length)
        throw invalidArgument(
          `The embedding function was given ${batch.length} texts and must return as many vectors.`,
        );
      for (const given of answer) {
        const vector = Float32Array.from(given ?? []);
        const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0));
        if (vector.length === 0 || vector.length !== (size ?? vector.length) || !Number.isFinite(length))
          throw invalidArgument("The embedding function must return arrays of finite numbers, all of one length.");
        vectors.push(length === 0 ? vector : vector.map((value) => value / length));
      }
    }
    return vectors;
  }
}
