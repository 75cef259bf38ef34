import { checkString } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { FieldIndex } from "./fields/field-index.ts";
import { PathIndexes } from "./paths/path-indexes.ts";
import { type EmbeddingOptions, openVectors, type Vectors } from "./vectors/vectors.ts";
import { WordIndex } from "./words/visible-docs.ts";

/** What one store has worked out from its items, to answer searches. Each part keeps its data in the ledger's cache. */
export interface Indexes {
  ledger: Ledger;
  paths: PathIndexes;
  fields: FieldIndex;
  words: WordIndex;
  /** Absent without an embedding function. */
  vectors: Vectors | undefined;
}

export const DEFAULT_HITS = 10;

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

export function openIndexes(ledger: Ledger, embedding: EmbeddingOptions): Indexes {
  const [paths, fields, words] = [new PathIndexes(ledger), new FieldIndex(ledger), new WordIndex(ledger)];
  return { ledger, paths, fields, words, vectors: openVectors(ledger, embedding) };
}
