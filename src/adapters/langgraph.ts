import {
  BaseStore,
  type GetOperation,
  type Item as GraphItem,
  type ListNamespacesOperation,
  type MatchCondition,
  type Operation,
  type OperationResults,
} from "@langchain/langgraph";
import { checkCount, checkFlag, checkOptions, checkSeconds, checkString, isPlainObject } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkFields, type Fields } from "../indexes/fields/field-paths.ts";
import { checkNamespace, type Item } from "../store/item.ts";
import { changeFor } from "../store/operations.ts";
import { Store } from "../store/store.ts";
import {
  type GraphListOptions,
  type GraphPut,
  type GraphPutOptions,
  type GraphSearch,
  type GraphSearchOptions,
  operationOf,
} from "./langgraph/calls.ts";
import { passCallsThroughGraphs, SETTLES_ALONE, TAKES_WHOLE_CALLS } from "./langgraph/inside-graphs.ts";
import { blendOf } from "./langgraph/modes.ts";

export type { GraphPutOptions, GraphSearchOptions };

/** LangGraph's `index` option. Any LangChain `Embeddings` will do. */
export interface IndexOptions {
  embeddings: {
    embedDocuments(texts: string[]): Promise<number[][]>;
    embedQuery(text: string): Promise<number[]>;
  };
  /** Accepted as LangGraph requires it. The length is taken from the vectors themselves. */
  dims?: number | undefined;
  /** What is embedded of each value. Default: all of it. */
  fields?: readonly string[] | undefined;
  /** Names the model, so that vectors serve across restarts. Default: the `model` field of `embeddings`. */
  model?: string | undefined;
}

export interface LangGraphStoreOptions {
  index?: IndexOptions | undefined;
  /** An item that is put through this adapter expires after this long, unless the put gives a `ttl`. */
  ttlSeconds?: number | undefined;
  /** The time to live of an item that is put through this adapter starts again with every read. */
  refreshOnRead?: boolean | undefined;
}

type ScoredItem = GraphItem & { score?: number };

/** A `BaseStore` that also takes the arguments which PostgresStore adds. */
export interface LangGraphStore extends BaseStore {
  put(...call: Parameters<typeof operationOf.put>): Promise<void>;
  search(namespacePrefix: string[], options?: GraphSearchOptions): Promise<ScoredItem[]>;
}

const DEFAULT_SEARCH_ITEMS = 10;
const PUTS_PER_MS = 1000;

function graphItem({ namespace, key, value, createdAt, updatedAt }: Item): GraphItem {
  return { namespace, key, value, createdAt: new Date(createdAt), updatedAt: new Date(updatedAt) };
}

function meets(namespace: readonly string[], { matchType, path }: MatchCondition): boolean {
  const start = matchType === "prefix" ? 0 : namespace.length - path.length;
  return (
    path.length <= namespace.length && path.every((label, index) => label === "*" || label === namespace[start + index])
  );
}

function withIndex(store: Store, index: IndexOptions): Store {
  checkOptions(index, ["embeddings", "dims", "fields", "model"]);
  const { embeddings, model = (embeddings as { model?: unknown } | undefined)?.model } = index;
  if (typeof embeddings?.embedDocuments !== "function" || typeof embeddings.embedQuery !== "function")
    throw invalidArgument("index.embeddings needs the methods embedDocuments and embedQuery.");
  return store.withEmbedding({
    embed: (texts, kind) =>
      kind === "query"
        ? Promise.all(texts.map((text) => embeddings.embedQuery(text)))
        : embeddings.embedDocuments(texts),
    embedModel: typeof model === "string" ? model : undefined,
  });
}

const isWrite = (operation: Operation): boolean => "value" in operation;

/** Gives times whose fractions keep the puts of one millisecond in order, so that "newest first" is exact. */
function orderedClock(now: () => number): () => number {
  let [millisecond, count] = [Number.NaN, 0];
  return () => {
    const at = now();
    [millisecond, count] = [at, at === millisecond ? Math.min(count + 1, PUTS_PER_MS - 1) : 0];
    return at + count / PUTS_PER_MS;
  };
}

class CairnGraphStore extends BaseStore implements LangGraphStore {
  readonly [TAKES_WHOLE_CALLS] = true;
  readonly #store: Store;
  readonly #fields: Fields | undefined;
  readonly #ttlSeconds: number | undefined;
  readonly #refreshOnRead: boolean;
  readonly #now: () => number;

  constructor(store: Store, { index, ttlSeconds, refreshOnRead }: LangGraphStoreOptions) {
    super();
    this.#store = index ? withIndex(store, index) : store;
    this.#fields = index?.fields && checkFields("index.fields", index.fields);
    this.#ttlSeconds = checkSeconds("ttlSeconds", ttlSeconds);
    this.#refreshOnRead = checkFlag("refreshOnRead", refreshOnRead);
    this.#now = orderedClock(store.ledger.now);
  }

  override async get(namespace: string[], key: string): Promise<GraphItem | null> {
    return this.#get(operationOf.get(namespace, key));
  }

  override async put(...call: Parameters<LangGraphStore["put"]>): Promise<void> {
    return this.#put(operationOf.put(...call));
  }

  override async delete(namespace: string[], key: string): Promise<void> {
    return this.#put(operationOf.delete(namespace, key));
  }

  override async search(namespacePrefix: string[], options?: GraphSearchOptions): Promise<ScoredItem[]> {
    return this.#search({ ...operationOf.search(namespacePrefix, options), newestBy: "updatedAt" });
  }

  override async listNamespaces(options?: GraphListOptions): Promise<string[][]> {
    return this.#list(operationOf.listNamespaces(options));
  }

  /**
   * Each operation sees those before it, and succeeds or fails alone: a graph batches the calls of unrelated nodes.
   * A batch has one outcome, so the first failure is thrown once all the others have run.
   */
  async batch<Op extends Operation[]>(operations: Op): Promise<OperationResults<Op>> {
    if (!Array.isArray(operations) || !operations.every(isPlainObject))
      throw invalidArgument("A batch is an array of operations.");
    const outcomes: PromiseSettledResult<unknown>[] = [];
    for (let start = 0, end = 0; start < operations.length; start = end) {
      // Neighbouring reads run together. So do neighbouring writes, which commit in the order they start.
      const writing = isWrite(operations[start] as Operation);
      while (end < operations.length && isWrite(operations[end] as Operation) === writing) end++;
      const running = operations.slice(start, end).map((operation) => this.#run(operation));
      for (const outcome of await Promise.allSettled(running)) outcomes.push(outcome);
    }
    return outcomes.map((outcome, index) => {
      if (SETTLES_ALONE in (operations[index] as Operation)) return outcome;
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    }) as OperationResults<Op>;
  }

  async #run(operation: Operation): Promise<unknown> {
    if ("namespacePrefix" in operation) return this.#search(operation);
    if (!("namespace" in operation)) return this.#list(operation);
    return "value" in operation ? this.#put(operation) : this.#get(operation);
  }

  async #get({ namespace, key }: GetOperation): Promise<GraphItem | null> {
    const item = await this.#store.get(namespace, key);
    return item ? graphItem(item) : null;
  }

  async #put({ namespace, key, value, index, options }: GraphPut): Promise<void> {
    if (value === null) return void (await this.#store.delete(namespace, key));
    checkOptions(options ?? {}, ["ttl"]);
    const minutes = options?.ttl ?? undefined;
    if (minutes !== undefined && !(typeof minutes === "number" && minutes >= 0))
      throw invalidArgument("ttl must be a number of minutes, 0 or more.");
    const ttlSeconds = minutes === undefined ? this.#ttlSeconds : minutes * 60 || undefined;
    const refreshOnRead = ttlSeconds !== undefined && this.#refreshOnRead;
    const { ledger } = this.#store;
    const put = { namespace, key, value, ttlSeconds, refreshOnRead, index: index ?? undefined };
    await ledger.commit(undefined, [{ ...changeFor(ledger, { type: "put", ...put }), at: this.#now() }]);
  }

  async #search(operation: GraphSearch): Promise<ScoredItem[]> {
    const { namespacePrefix, filter, offset, limit = DEFAULT_SEARCH_ITEMS, newestBy = "createdAt" } = operation;
    // A missing prefix must not come to mean every namespace.
    const namespace = checkNamespace(namespacePrefix);
    const request = { namespace, filter: filter ?? undefined, offset, limit, refresh: operation.refreshTtl };
    const query = checkString("query", operation.query ?? "");
    if (!query.trim())
      return (await this.#store.search({ ...request, sortFields: [newestBy], ascending: false })).items.map(graphItem);
    const blend = blendOf(operation, this.#store.hasEmbeddings);
    const store = blend ? this.#store : this.#store.withEmbedding({});
    const { items } = await store.rankBlended({ ...request, query, fields: this.#fields }, blend);
    return items.map((item) => ({ ...graphItem(item), score: item.score }));
  }

  async #list({ matchConditions = [], maxDepth, offset = 0, limit }: ListNamespacesOperation): Promise<string[][]> {
    checkCount("maxDepth", maxDepth, 1);
    const end = (checkCount("offset", offset) as number) + (checkCount("limit", limit) ?? Infinity);
    const start = matchConditions.find(({ matchType }) => matchType === "prefix")?.path ?? [];
    const prefix = start.includes("*") ? start.slice(0, start.indexOf("*")) : start;
    const namespaces = (await this.#store.listNamespaces({ prefix }))
      .filter((namespace) => matchConditions.every((condition) => meets(namespace, condition)))
      .map((namespace) => namespace.slice(0, maxDepth));
    return [...new Map(namespaces.map((labels) => [JSON.stringify(labels), labels])).values()].slice(offset, end);
  }
}

/** The store as a LangGraph `BaseStore`, for `compile({ store })`. Closing the store stays with the caller. */
export function langGraphStore(store: Store, options: LangGraphStoreOptions = {}): LangGraphStore {
  if (!(store instanceof Store))
    throw invalidArgument('langGraphStore takes a store: langGraphStore(await openStore("sqlite:agent.db")).');
  checkOptions(options, ["index", "ttlSeconds", "refreshOnRead"]);
  passCallsThroughGraphs();
  return new CairnGraphStore(store, options);
}
