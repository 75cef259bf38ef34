import { checkString } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { DerivedCache } from "./cache.ts";
import { Tables } from "./fields/field-index.ts";
import { type EmbeddingOptions, Vectors } from "./vectors/vectors.ts";
import { Shelves } from "./words/visible-docs.ts";

/** What the searches of one store share. */
export interface Searcher {
  ledger: Ledger;
  cache: DerivedCache;
  tables: Tables;
  shelves: Shelves;
  /** Absent without an embedding function. */
  vectors: Vectors | undefined;
}

export const DEFAULT_HITS = 10;

const searchers = new WeakMap<Ledger, Searcher>();

export function checkEmbedding({ embed, embedModel }: EmbeddingOptions): void {
  if (embed !== undefined && typeof embed !== "function")
    throw invalidArgument("embed is a function from an array of texts to an array of vectors.");
  if (embedModel !== undefined && (typeof embedModel !== "string" || !embed))
    throw invalidArgument("embedModel is the name of the model behind embed, and needs embed beside it.");
}

export function checkQuery(query: unknown): string {
  if (checkString("query", query).trim() === "") throw invalidArgument("query must not be blank.");
  return query as string;
}

export function openSearcher(
  ledger: Ledger,
  { cacheBytes, embed, embedModel }: EmbeddingOptions & { cacheBytes: number },
): Searcher {
  const cache = new DerivedCache(ledger, cacheBytes);
  const tables = new Tables(ledger, cache);
  const vectors = embed && new Vectors(ledger, cache, embed, embedModel);
  const searcher = { ledger, cache, tables, shelves: new Shelves(cache), vectors };
  searchers.set(ledger, searcher);
  return searcher;
}

/** Every ledger is opened by a store, which opens its searcher too. */
export function searcherOf(ledger: Ledger): Searcher {
  return searchers.get(ledger) as Searcher;
}
