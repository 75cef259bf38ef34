import { checkCount, checkIfVersion, checkOptions, checkSeconds, isPlainObject } from "../core/arguments.ts";
import { type Context, journalledContext, withRunId } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import type { Engine } from "../engines/engine.ts";
import { openEngine } from "../engines/open.ts";
import { checkFields } from "../search/fields.ts";
import { rankItems } from "../search/items.ts";
import {
  checkEmbedding,
  checkQuery,
  DEFAULT_HITS,
  openSearcher,
  type Searcher,
  searcherOf,
} from "../search/searcher.ts";
import type { Snippet } from "../search/snippet.ts";
import { type EmbeddingOptions, Vectors } from "../search/vectors.ts";
import type { Change } from "./change.ts";
import { expiryAfter } from "./expiry.ts";
import { textOfValue } from "./item-text.ts";
import { checkKeyLength, keys, parseSpaceId, type SpaceId, spaceId, spacePrefix } from "./keys.ts";
import { Ledger, type LedgerOptions } from "./ledger.ts";
import { countLive, headsBeneath, itemsBeneath, type StoredItem, withContent } from "./namespaces.ts";
import type { ItemPage, ItemQuery, NamespaceQuery, RankedItem, RankQuery } from "./queries.ts";
import { type ItemRecord, isLive, isoTime } from "./records.ts";
import { selectSorted } from "./selection.ts";
import { Actor } from "./space.ts";
import { contentOfValue, valueOfContent } from "./values.ts";

/** Labels are any strings, compared exactly. */
export type Namespace = readonly string[];

export interface Item<Value = Record<string, unknown>> {
  namespace: string[];
  key: string;
  value: Value;
  /** Counts from 1 per key, and never repeats, even after a delete. */
  version: number;
  createdAt: string;
  updatedAt: string;
  expiresAt?: string;
}

export interface Authored {
  /** Who makes the change, for history and the journal. It grants and restricts nothing. */
  context?: Context | undefined;
}

export interface DeleteOptions {
  /** Fail with `conflict` unless the item is at this version. `null`: unless it does not exist. */
  ifVersion?: number | null | undefined;
}

export interface PutOptions extends DeleteOptions {
  ttlSeconds?: number | undefined;
  /** The fields that `rank` may give to the embedding function, or false for none. Default: what `rank` asks for. */
  index?: false | readonly string[] | undefined;
}

interface Address {
  namespace: Namespace;
  key: string;
}

export type Operation =
  | ({ type: "get" } & Address)
  | ({ type: "put"; value: unknown } & Address & PutOptions)
  | ({ type: "delete" } & Address & DeleteOptions);

/** Per operation, what the method of that name gives. */
export type OperationResult = Item | undefined | { version: number } | boolean;

export interface StoreOptions extends Pick<LedgerOptions, "now">, EmbeddingOptions {
  /** The bound on all in-process caches together. Default 256 MiB. */
  cacheBytes?: number | undefined;
}

const DEFAULT_PAGE_ITEMS = 100;
const DEFAULT_CACHE_BYTES = 256 * 1024 * 1024;

export function checkNamespace(namespace: unknown): string[] {
  if (!Array.isArray(namespace) || !Array.from(namespace).every((label) => typeof label === "string")) {
    throw invalidArgument('A namespace is an array of strings, such as ["users", "alice"].');
  }
  return [...namespace];
}

function locate({ namespace, key }: Address): SpaceId {
  const labels = checkNamespace(namespace);
  if (labels.length === 0) throw invalidArgument("A namespace needs at least one label.");
  if (typeof key !== "string" || key === "") throw invalidArgument("A key is a string that is not empty.");
  checkKeyLength(key);
  return spaceId("store", labels);
}

function authorOf({ context }: Authored): Actor | undefined {
  return context === undefined ? undefined : new Actor(journalledContext(withRunId(context)), true);
}

export function itemOf<Value>(namespace: Namespace, key: string, record: ItemRecord, bytes: Uint8Array): Item<Value> {
  return {
    namespace: [...namespace],
    key,
    value: valueOfContent(key, record, bytes) as Value,
    version: record.version,
    createdAt: isoTime(record.createdAt),
    updatedAt: isoTime(record.updatedAt),
    ...(record.expiresAt !== undefined && { expiresAt: isoTime(record.expiresAt) }),
  };
}

/** Namespaced, versioned JSON items. Every change commits together with its history and its journal entry. */
export class Store {
  /** @internal */
  readonly ledger: Ledger;
  readonly #searcher: Searcher;

  /** @internal Use `openStore`. */
  constructor(ledger: Ledger, searcher: Searcher = searcherOf(ledger)) {
    this.ledger = ledger;
    this.#searcher = searcher;
  }

  /** @internal The same items and caches, ranked with another model. */
  withEmbedding({ embed, embedModel }: EmbeddingOptions): Store {
    const vectors = embed && new Vectors(this.ledger, this.#searcher.cache, embed, embedModel);
    return new Store(this.ledger, { ...this.#searcher, vectors });
  }

  async get<Value = Record<string, unknown>>(namespace: Namespace, key: string): Promise<Item<Value> | undefined> {
    const found = await this.ledger.contents.readItem(locate({ namespace, key }), key);
    return found && itemOf(namespace, key, found.item, found.bytes);
  }

  /** Replaces the whole value, and any expiry. `createdAt` stays. */
  async put(
    namespace: Namespace,
    key: string,
    value: unknown,
    options: PutOptions & Authored = {},
  ): Promise<{ version: number }> {
    checkOptions(options, ["ifVersion", "ttlSeconds", "index", "context"]);
    const change = this.#changeFor({ type: "put", namespace, key, value, ...options });
    const [version] = await this.ledger.commit(authorOf(options), [change]);
    return { version: version as number };
  }

  /** Whether there was an item. */
  async delete(namespace: Namespace, key: string, options: DeleteOptions & Authored = {}): Promise<boolean> {
    checkOptions(options, ["ifVersion", "context"]);
    const [version] = await this.ledger.commit(authorOf(options), [
      this.#changeFor({ type: "delete", namespace, key, ...options }),
    ]);
    return version !== undefined;
  }

  /** Runs the operations in order, all or none, across any namespaces. A get sees the puts before it. */
  async batch(operations: readonly Operation[]): Promise<OperationResult[]> {
    const given: unknown = operations;
    if (!Array.isArray(given) || !given.every(isPlainObject))
      throw invalidArgument("A batch is an array of operations.");
    checkLimit("batchOperations", operations.length);
    if (operations.length === 0) return [];
    const steps = operations.map((operation) => {
      checkOptions(operation, ["type", "namespace", "key", "value", "ifVersion", "ttlSeconds", "index"]);
      const space = locate(operation);
      const job = operation.type === "get" ? undefined : this.ledger.changeJob(undefined, [this.#changeFor(operation)]);
      return { operation, space, job, itemKey: keys.item(space, operation.key) };
    });
    const bytes = steps.reduce((sum, { job }) => sum + (job?.bytes ?? 0), 0);
    checkLimit("changeBytes", bytes);
    const outcomes = await this.ledger.transact({
      spaces: steps.map(({ space }) => ({ id: space })),
      reads: steps.flatMap(({ job, itemKey }) => job?.reads ?? itemKey),
      bytes,
      run: (transaction) =>
        steps.map(({ job, itemKey }) => {
          if (job) return { version: job.run(transaction)[0] };
          const record = transaction.record<ItemRecord>(itemKey);
          return { record: isLive(record, transaction.now) ? record : undefined };
        }),
    });
    return Promise.all(
      steps.map(({ operation, space }, index) => {
        const { version, record } = outcomes[index] ?? {};
        if (operation.type === "get") return this.#load<Record<string, unknown>>(space, operation, record);
        return operation.type === "put" ? { version: version as number } : version !== undefined;
      }),
    );
  }

  /** One page of the items that match. It shows every write that was acknowledged before the call, by any process. */
  async search<Value = Record<string, unknown>>(request: ItemQuery = {}): Promise<ItemPage<Item<Value>>> {
    checkOptions(request, ["namespace", "query", "filter", "sortFields", "ascending", "offset", "limit"]);
    const namespace = checkNamespace(request.namespace ?? []);
    const offset = checkCount("offset", request.offset) ?? 0;
    const limit = checkCount("limit", request.limit) ?? DEFAULT_PAGE_ITEMS;
    const { first, total } = await selectSorted(
      this.#searcher.tables,
      this.ledger.now(),
      { ...request, namespace },
      offset + limit,
    );
    const items: Item<Value>[] = [];
    for await (const item of this.#loadAll<Value>(first.slice(offset))) items.push(item);
    return { items, total, offset, limit, hasMore: offset + items.length < total };
  }

  /** The items that fit a query best: by their words, and by meaning too if the store has an embedding function. */
  async rank<Value = Record<string, unknown>>(request: RankQuery): Promise<ItemPage<RankedItem<Value>>> {
    checkOptions(request, ["namespace", "query", "filter", "fields", "offset", "limit"]);
    const selection = { namespace: checkNamespace(request.namespace ?? []), filter: request.filter };
    const offset = checkCount("offset", request.offset) ?? 0;
    const limit = checkCount("limit", request.limit) ?? DEFAULT_HITS;
    const [query, fields] = [checkQuery(request.query), checkFields("fields", request.fields ?? ["$"])];
    const { first, total, snippets } = await rankItems(this.#searcher, query, selection, fields, offset + limit);
    const items: RankedItem<Value>[] = [];
    for await (const item of this.#loadAll<Value>(first.slice(offset).map(({ doc }) => doc))) {
      const { score, near } = first[offset + items.length] as (typeof first)[number];
      items.push({ ...item, score, ...(snippets.in(textOfValue(item.value), near?.line ?? 1) as Snippet) });
    }
    return { items, total, offset, limit, hasMore: offset + items.length < total };
  }

  /** Every item beneath the prefix, namespace by namespace. Not a snapshot, but one that exists throughout comes once. */
  async *items<Value = Record<string, unknown>>(prefix: Namespace = []): AsyncGenerator<Item<Value>> {
    for await (const page of itemsBeneath(this.ledger, spacePrefix("store", checkNamespace(prefix))))
      yield* this.#loadAll<Value>(page);
  }

  /** The namespaces that hold an item, sorted label by label. */
  async listNamespaces(request: NamespaceQuery = {}): Promise<string[][]> {
    checkOptions(request, ["prefix", "suffix", "maxDepth", "offset", "limit"]);
    const suffix = checkNamespace(request.suffix ?? []);
    const maxDepth = checkCount("maxDepth", request.maxDepth, 1);
    const offset = checkCount("offset", request.offset) ?? 0;
    const end = offset + (checkCount("limit", request.limit) ?? Infinity);
    const found = new Map<string, string[]>();
    for await (const heads of headsBeneath(this.ledger, checkNamespace(request.prefix ?? []))) {
      for (const spaceHead of heads) {
        const { namespace } = parseSpaceId(spaceHead.space);
        if (!suffix.every((label, index) => namespace.at(index - suffix.length) === label)) continue;
        const shown = namespace.slice(0, maxDepth);
        const id = spacePrefix("store", shown);
        if (!found.has(id) && (await countLive(this.ledger, spaceHead)) > 0) found.set(id, shown);
      }
      if (found.size >= end) break;
    }
    return [...found.values()].slice(offset, end);
  }

  /** The number of items beneath the prefix. It reads none of them. */
  async count(prefix: Namespace = []): Promise<number> {
    let count = 0;
    for await (const heads of headsBeneath(this.ledger, checkNamespace(prefix)))
      for (const spaceHead of heads) count += await countLive(this.ledger, spaceHead);
    return count;
  }

  /** Deletes every item beneath the prefix, a page to a commit, and gives their number. Their history stays. */
  async clear(prefix: Namespace): Promise<number> {
    let deleted = 0;
    for await (const page of itemsBeneath(this.ledger, spacePrefix("store", checkNamespace(prefix)))) {
      const changes = page.map(
        ({ space, key }): Change => ({ space: { id: space }, key, action: "delete", content: null }),
      );
      deleted += (await this.ledger.commit(undefined, changes)).filter(Boolean).length;
    }
    return deleted;
  }

  /** Writes the journal's pending reads, then closes the engine. */
  close(): Promise<void> {
    return this.ledger.close();
  }

  async #load<Value>(
    space: SpaceId,
    { namespace, key }: Address,
    record: ItemRecord | undefined,
  ): Promise<Item<Value> | undefined> {
    if (!record) return undefined;
    const bytes = await this.ledger.contents.read(space, { key, version: record.version, content: record });
    return itemOf(namespace, key, record, bytes);
  }

  async *#loadAll<Value>(stored: readonly StoredItem[]): AsyncGenerator<Item<Value>> {
    for await (const batch of withContent(this.ledger, stored))
      for (const [{ space, key, item }, bytes] of batch) yield itemOf(parseSpaceId(space).namespace, key, item, bytes);
  }

  #changeFor(operation: Exclude<Operation, { type: "get" }>): Change {
    const target = {
      space: { id: locate(operation) },
      key: operation.key,
      ifVersion: checkIfVersion(operation.ifVersion),
    };
    if (operation.type === "delete") return { ...target, action: "delete", content: null };
    if (operation.type !== "put") throw invalidArgument('An operation\'s type is "get", "put" or "delete".');
    const expiresAt = expiryAfter(this.ledger.now(), checkSeconds("ttlSeconds", operation.ttlSeconds));
    const content = contentOfValue(operation.key, operation.value);
    if (content.shape && operation.index !== undefined)
      content.shape.index = checkFields("index", operation.index || []);
    return { ...target, action: "write", content, expiresAt };
  }
}

/** Opens a store from a URL such as `sqlite:agent.db`, or on an engine. The store closes the engine. */
export async function openStore(source: string | Engine | Promise<Engine>, options: StoreOptions = {}): Promise<Store> {
  checkOptions(options, ["now", "cacheBytes", "embed", "embedModel"]);
  checkEmbedding(options);
  const cacheBytes = checkCount("cacheBytes", options.cacheBytes, 1) ?? DEFAULT_CACHE_BYTES;
  const engine = await (typeof source === "string" ? openEngine(source) : source);
  if (typeof engine?.commit !== "function")
    throw invalidArgument('openStore takes a URL, such as "sqlite:agent.db", or an engine.');
  try {
    const share = (eighths: number): number => Math.ceil((cacheBytes * eighths) / 8);
    const ledger = await Ledger.open(engine, { now: options.now, cacheBytes: share(5) });
    return new Store(ledger, openSearcher(ledger, { ...options, cacheBytes: share(3), catalogBytes: share(4) }));
  } catch (error) {
    await engine.close();
    throw error;
  }
}
