import { checkCount, checkFlag, checkOptions, isPlainObject } from "../core/arguments.ts";
import { Cache } from "../core/cache.ts";
import { Pacer } from "../core/concurrency.ts";
import { type Context, journalledContext, withRunId } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import type { Engine } from "../engines/engine.ts";
import { checkStoreExists, openEngine } from "../engines/open.ts";
import { checkFields } from "../indexes/fields/field-paths.ts";
import { selectSorted, storedOf } from "../indexes/fields/selection.ts";
import { checkEmbedding, checkQuery, DEFAULT_HITS, type Indexes, openIndexes } from "../indexes/indexes.ts";
import { textOfValue } from "../indexes/item-text.ts";
import { rankItems } from "../indexes/rank-items.ts";
import { type EmbeddingOptions, openVectors } from "../indexes/vectors/vectors.ts";
import type { Blend } from "../indexes/words/ranking.ts";
import type { Snippet } from "../indexes/words/snippet.ts";
import type { Change } from "../ledger/commit/change.ts";
import { spacePrefix } from "../ledger/format/names.ts";
import { Ledger, type LedgerOptions } from "../ledger/ledger.ts";
import { commitBatch } from "../ledger/rows/batches.ts";
import { itemsBeneath, type LoadedItem, withContent } from "../ledger/rows/items.ts";
import { renewed } from "../ledger/rows/renewal.ts";
import { countLive, namespacesBeneath } from "../ledger/rows/spaces.ts";
import { Actor } from "../ledger/space.ts";
import { checkNamespace, type Item, itemOf, itemOfLoaded, loadPage, type Namespace } from "./item.ts";
import { listNamespaces } from "./namespace-list.ts";
import {
  changeFor,
  type DeleteOptions,
  locate,
  type Operation,
  type OperationResult,
  type PutOptions,
  stepFor,
} from "./operations.ts";
import type { ItemPage, ItemQuery, NamespaceQuery, RankedItem, RankQuery, Refreshing } from "./queries.ts";

export type { Item, Namespace } from "./item.ts";
export type { DeleteOptions, Operation, OperationResult, PutOptions } from "./operations.ts";

export interface Authored {
  /** Who makes the change, for history and the journal. It grants and restricts nothing. */
  context?: Context | undefined;
}

export interface StoreOptions extends Pick<LedgerOptions, "now" | "readOnly" | "onMigration">, EmbeddingOptions {
  /** The bound on all in-process caches together. Default 256 MiB. */
  cacheBytes?: number | undefined;
}

const DEFAULT_PAGE_ITEMS = 100;
const DEFAULT_CACHE_BYTES = 256 * 1024 * 1024;

function authorOf({ context }: Authored): Actor | undefined {
  return context === undefined ? undefined : new Actor(journalledContext(withRunId(context)), true);
}

const refreshes = ({ refresh = true }: Refreshing): boolean => checkFlag("refresh", refresh);

/** Namespaced, versioned JSON items. Every change commits together with its history and its journal entry. */
export class Store {
  /** @internal */
  readonly ledger: Ledger;
  /** @internal */
  readonly indexes: Indexes;

  /** @internal Use `openStore`. */
  constructor(indexes: Indexes) {
    this.ledger = indexes.ledger;
    this.indexes = indexes;
  }

  /** @internal The same items and caches, ranked with another model. */
  withEmbedding(embedding: EmbeddingOptions): Store {
    return new Store({ ...this.indexes, vectors: openVectors(this.ledger, embedding) });
  }

  /** @internal */
  get hasEmbeddings(): boolean {
    return this.indexes.vectors !== undefined;
  }

  async get<Value = Record<string, unknown>>(
    namespace: Namespace,
    key: string,
    options: Refreshing = {},
  ): Promise<Item<Value> | undefined> {
    checkOptions(options, ["refresh"]);
    const [space, refresh] = [locate({ namespace, key }), refreshes(options)];
    const found = await this.ledger.contents.readItem(space, key);
    if (!found) return undefined;
    return itemOf(
      namespace,
      key,
      refresh ? await renewed(this.ledger, space, key, found.item) : found.item,
      found.bytes,
    );
  }

  /** Replaces the whole value, and any expiry. `createdAt` stays. */
  async put(
    namespace: Namespace,
    key: string,
    value: unknown,
    options: PutOptions & Authored = {},
  ): Promise<{ version: number }> {
    checkOptions(options, ["ifVersion", "ttlSeconds", "refreshOnRead", "index", "context"]);
    const change = changeFor(this.ledger, { type: "put", namespace, key, value, ...options });
    const [version] = await this.ledger.commit(authorOf(options), [change]);
    return { version: version as number };
  }

  /** Whether there was an item. */
  async delete(namespace: Namespace, key: string, options: DeleteOptions & Authored = {}): Promise<boolean> {
    checkOptions(options, ["ifVersion", "context"]);
    const [version] = await this.ledger.commit(authorOf(options), [
      changeFor(this.ledger, { type: "delete", namespace, key, ...options }),
    ]);
    return version !== undefined;
  }

  /** Runs the operations in order, all or none, across any namespaces. A get sees the puts before it. */
  async batch(operations: readonly Operation[], options: Authored = {}): Promise<OperationResult[]> {
    checkOptions(options, ["context"]);
    const [author, given] = [authorOf(options), operations as unknown];
    if (!Array.isArray(given) || !given.every(isPlainObject))
      throw invalidArgument("A batch is an array of operations.");
    checkLimit("batchOperations", operations.length);
    if (operations.length === 0) return [];
    const steps = operations.map((operation) => stepFor(this.ledger, operation));
    const outcomes = await commitBatch(this.ledger, author, steps);
    return Promise.all(
      steps.map(async ({ type, namespace, space, key }, index) => {
        const { version, found } = outcomes[index] ?? {};
        if (type !== "get") return type === "put" ? { version: version as number } : version !== undefined;
        return (
          found &&
          itemOf<Item["value"]>(namespace, key, await renewed(this.ledger, space, key, found.item), found.bytes)
        );
      }),
    );
  }

  /** One page of the items that match. It shows every write that was acknowledged before the call, by any process. */
  async search<Value = Record<string, unknown>>(request: ItemQuery = {}): Promise<ItemPage<Item<Value>>> {
    checkOptions(request, ["namespace", "query", "filter", "sortFields", "ascending", "offset", "limit", "refresh"]);
    const namespace = checkNamespace(request.namespace ?? []);
    const offset = checkCount("offset", request.offset) ?? 0;
    const limit = checkCount("limit", request.limit) ?? DEFAULT_PAGE_ITEMS;
    const { page, total, loaded } = await loadPage(this.ledger, async () => {
      const selection = { ...request, namespace };
      const { first, total } = await selectSorted(this.indexes.fields, this.ledger.now(), selection, offset + limit);
      return { page: first.slice(offset).map(storedOf), total };
    });
    const items = (await this.#asRead<Value>(loaded, request)).filter((item) => item !== undefined);
    return { items, total, offset, limit, hasMore: offset + page.length < total };
  }

  /** The items that fit a query best: by their words, and by meaning too if the store has an embedding function. */
  rank<Value = Record<string, unknown>>(request: RankQuery): Promise<ItemPage<RankedItem<Value>>> {
    return this.rankBlended(request, undefined);
  }

  /** @internal */
  async rankBlended<Value = Record<string, unknown>>(
    request: RankQuery,
    blend: Blend | undefined,
  ): Promise<ItemPage<RankedItem<Value>>> {
    checkOptions(request, ["namespace", "query", "filter", "fields", "offset", "limit", "refresh"]);
    const selection = { namespace: checkNamespace(request.namespace ?? []), filter: request.filter };
    const offset = checkCount("offset", request.offset) ?? 0;
    const limit = checkCount("limit", request.limit) ?? DEFAULT_HITS;
    const [query, fields] = [checkQuery(request.query), checkFields("fields", request.fields ?? ["$"])];
    const { page, first, total, snippets, loaded } = await loadPage(this.ledger, async () => {
      const ranking = await rankItems(this.indexes, query, selection, fields, offset + limit, blend);
      return { ...ranking, page: ranking.first.slice(offset).map(({ doc }) => storedOf(doc)) };
    });
    const items: RankedItem<Value>[] = [];
    const pacer = new Pacer();
    for (const [index, item] of (await this.#asRead<Value>(loaded, request)).entries()) {
      if (!item) continue;
      const { score, near } = first[offset + index] as (typeof first)[number];
      const snippet = await snippets.in(textOfValue(item.value), near?.line ?? 1, pacer);
      items.push({ ...item, score, ...(snippet as Snippet) });
    }
    return { items, total, offset, limit, hasMore: offset + page.length < total };
  }

  /** A page's items as its caller gets them, which counts as reading them. */
  async #asRead<Value>(
    page: readonly (LoadedItem | undefined)[],
    request: Refreshing,
  ): Promise<(Item<Value> | undefined)[]> {
    const records = refreshes(request)
      ? await Promise.all(page.map((each) => each && renewed(this.ledger, each.space, each.key, each.item)))
      : [];
    return page.map((each, index) => each && itemOfLoaded<Value>({ ...each, item: records[index] ?? each.item }));
  }

  /** Every item beneath the prefix, namespace by namespace. Not a snapshot, but one that exists throughout comes once. */
  async *items<Value = Record<string, unknown>>(prefix: Namespace = []): AsyncGenerator<Item<Value>> {
    for await (const page of itemsBeneath(this.ledger, spacePrefix("store", checkNamespace(prefix)))) {
      for await (const batch of withContent(this.ledger, page))
        for (const loaded of batch) if (loaded) yield itemOfLoaded<Value>(loaded);
    }
  }

  /** The namespaces that hold an item, sorted label by label. */
  listNamespaces(request: NamespaceQuery = {}): Promise<string[][]> {
    return listNamespaces(this.ledger, request);
  }

  /** The number of items beneath the prefix. It reads none of them. */
  async count(prefix: Namespace = []): Promise<number> {
    let count = 0;
    for await (const spaces of namespacesBeneath(this.ledger, checkNamespace(prefix)))
      for (const stated of spaces) count += await countLive(this.ledger, stated);
    return count;
  }

  /** Deletes every item beneath the prefix, a page to a commit, and gives their number. Their history stays. */
  async clear(prefix: Namespace, options: Authored = {}): Promise<number> {
    checkOptions(options, ["context"]);
    const author = authorOf(options);
    let deleted = 0;
    for await (const page of itemsBeneath(this.ledger, spacePrefix("store", checkNamespace(prefix)))) {
      const changes = page.map(
        ({ space, key }): Change => ({ space: { id: space }, key, action: "delete", content: null }),
      );
      deleted += (await this.ledger.commit(author, changes)).filter(Boolean).length;
    }
    return deleted;
  }

  /** Writes the journal's pending reads, then closes the engine. */
  close(): Promise<void> {
    return this.ledger.close();
  }
}

/** Opens a store from a URL such as `sqlite:agent.db`, or on an engine. The store closes the engine. */
export async function openStore(source: string | Engine | Promise<Engine>, options: StoreOptions = {}): Promise<Store> {
  checkOptions(options, ["now", "readOnly", "onMigration", "cacheBytes", "embed", "embedModel"]);
  checkEmbedding(options);
  const readOnly = checkFlag("readOnly", options.readOnly);
  const cacheBytes = checkCount("cacheBytes", options.cacheBytes, 1) ?? DEFAULT_CACHE_BYTES;
  const { onMigration } = options;
  if (onMigration !== undefined && typeof onMigration !== "function")
    throw invalidArgument("onMigration must be a function.");
  if (readOnly && typeof source === "string") checkStoreExists(source);
  const engine = await (typeof source === "string" ? openEngine(source) : source);
  if (typeof engine?.commit !== "function")
    throw invalidArgument('openStore takes a URL, such as "sqlite:agent.db", or an engine.');
  try {
    const ledger = await Ledger.open(engine, { now: options.now, readOnly, onMigration, cache: new Cache(cacheBytes) });
    return new Store(openIndexes(ledger, options));
  } catch (error) {
    await engine.close();
    throw error;
  }
}
