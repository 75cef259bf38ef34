import type { Filter } from "../indexes/fields/filter.ts";
import type { Snippet } from "../indexes/words/snippet.ts";
import type { Item, Namespace } from "./item.ts";

export interface Refreshing {
  /** False leaves the expiry of items that refresh on read as it is. Default true. */
  refresh?: boolean | undefined;
}

export interface ItemQuery extends Refreshing {
  /** A prefix of whole labels. Default: every namespace. */
  namespace?: Namespace | undefined;
  /** A substring of the key or of the value's text, in any case. */
  query?: string | undefined;
  filter?: Filter | undefined;
  /** `key`, `namespace`, `createdAt`, `updatedAt`, or fields of the value. Ties go by namespace, then by key. */
  sortFields?: readonly string[] | undefined;
  /** Default true. False gives exactly the reverse order. */
  ascending?: boolean | undefined;
  offset?: number | undefined;
  /** Default 100. */
  limit?: number | undefined;
}

export interface RankQuery extends Pick<ItemQuery, "namespace" | "filter" | "offset" | "refresh"> {
  /** Words, or a question. */
  query: string;
  /** What is embedded of each value, such as `title` or `notes[*].text`. Default: all of it. */
  fields?: readonly string[] | undefined;
  /** Default 10. */
  limit?: number | undefined;
}

export interface RankedItem<Value = Record<string, unknown>> extends Item<Value>, Snippet {
  /** Higher is better. Only scores of one query compare. */
  score: number;
}

export interface ItemPage<Found = Item> {
  items: Found[];
  /** Of all pages together. */
  total: number;
  offset: number;
  limit: number;
  hasMore: boolean;
}

export interface NamespaceQuery {
  prefix?: Namespace | undefined;
  suffix?: Namespace | undefined;
  /** Cuts longer namespaces to this many labels, counted from the root. */
  maxDepth?: number | undefined;
  offset?: number | undefined;
  /** Default: no limit. */
  limit?: number | undefined;
}
