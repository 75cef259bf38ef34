import { randomUUID } from "node:crypto";
import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, KeyedQueue, Pacer } from "../../core/concurrency.ts";
import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { characterBoundary } from "../../core/text.ts";
import type { Row } from "../../engines/engine.ts";
import { keys } from "../../ledger/format/keys.ts";
import { type ItemRecord, parseRecord } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StoredItem } from "../../ledger/rows/items.ts";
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

interface Passage {
  text: string;
  line: number;
}

/** The passages of one document: the line on which each starts, and their unit vectors end to end. */
interface Embedded {
  lines: number[];
  values: Float32Array;
}

const PASSAGE_CHARS = 1500;
const MAX_PASSAGES = 64;
const TEXTS_PER_CALL = 64;
const DOCS_AT_ONCE = 128;
const MAX_ROW_BYTES = 1024 * 1024;

/** Whole lines where they fit. */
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
    const rowKeyOf = (doc: Doc): string => {
      const stored = source.itemOf(doc);
      const variant = source.variantOf(doc, stored);
      if (!variants.has(variant)) variants.set(variant, fingerprint([this.#name, wanted.length, variant]));
      return keys.vector(stored.space, stored.item.hash, variants.get(variant) as string);
    };
    const pacer = new Pacer();
    for (const docs of chunksOf(source.docs, DOCS_AT_ONCE)) {
      const rowKeys = docs.map(rowKeyOf);
      const load = () => this.#load(docs, rowKeys, source, wanted.length);
      // In turn, so that searches that start together pay for each embedding once.
      const embedded = await this.#turns.run(source.itemOf(docs[0] as Doc).space, load);
      for (const [index, doc] of docs.entries()) {
        const passages = embedded.get(rowKeys[index] as string);
        const near = passages && nearnessOf(passages, wanted);
        if (near) found.set(doc, near);
      }
      if (pacer.due) await pacer.rest();
    }
    return found;
  }

  async #load<Doc>(docs: Doc[], rowKeys: string[], source: Embeddable<Doc>, size: number) {
    const embedded = new Map<string, Embedded>();
    const missing = new Map<string, Doc>();
    for (const [index, rowKey] of rowKeys.entries()) {
      const cached = this.#cache.get(rowKey);
      if (cached) embedded.set(rowKey, cached);
      else missing.set(rowKey, docs[index] as Doc);
    }
    if (missing.size === 0) return embedded;
    const keep = (rowKey: string, passages: Embedded): void => {
      embedded.set(rowKey, passages);
      this.#cache.set(rowKey, passages);
      missing.delete(rowKey);
    };
    for (const row of await this.#ledger.engine.get([...missing.keys()], { withData: true })) {
      const record = parseRecord<{ model: string; lines: number[] }>(row?.value);
      if (!row?.data || record?.model !== this.#model) continue;
      keep(row.key, { lines: record.lines, values: new Float32Array(new Uint8Array(row.data).buffer) });
    }

    const pending = [...missing];
    const readings: Reading<string[]>[] = [];
    for await (const batch of source.texts([...missing.values()])) readings.push(...batch);
    const passageLists = readings.map(({ text }) => text.flatMap(passagesOf).slice(0, MAX_PASSAGES));
    const texts = passageLists.flatMap((passages) => passages.map(({ text }) => text));
    const vectors = await this.#vectorsOf(texts, "document", size);
    const saves = pending.map(([rowKey, doc], index) => {
      const lines = (passageLists[index] as Passage[]).map(({ line }) => line);
      const values = new Float32Array(lines.length * size);
      for (const [passage, vector] of vectors.splice(0, lines.length).entries()) values.set(vector, passage * size);
      if (readings[index]?.isNewer) return embedded.set(rowKey, { lines, values });
      keep(rowKey, { lines, values });
      const value = JSON.stringify({ model: this.#model, lines });
      return this.#save(source.itemOf(doc), { key: rowKey, value, data: new Uint8Array(values.buffer) });
    });
    // A vector that cannot be stored is only computed again.
    await Promise.all(saves).catch((error) => {
      if (!hasCode(error, "unavailable", "conflict")) throw error;
    });
    return embedded;
  }

  /** Only while the item is still there, so that an erasure under way leaves no vector behind. */
  async #save({ space: id, key, item }: StoredItem, row: Row & { data: Uint8Array }): Promise<void> {
    if (row.data.length === 0 || row.data.length > MAX_ROW_BYTES) return;
    await this.#ledger.transact({
      spaces: [{ id }],
      reads: [keys.item(id, key)],
      bytes: row.data.length,
      run(transaction) {
        if (transaction.record<ItemRecord>(keys.item(id, key))?.hash !== item.hash) return;
        transaction.put({ id }, row);
      },
    });
  }

  /** Scaled to length 1. */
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
