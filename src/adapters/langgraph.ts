import {
  BaseStore,
  type Item as GraphItem,
  type ListNamespacesOperation,
  type MatchCondition,
  type Operation,
  type OperationResults,
  type SearchOperation,
} from "@langchain/langgraph";
import { checkCount, checkOptions, checkSeconds, checkString, isPlainObject } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkFields, type Fields } from "../search/fields.ts";
import { checkNamespace, type Item } from "../store/item.ts";
import { Store } from "../store/store.ts";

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
  /** Every item that is put through this adapter expires after this long. */
  ttlSeconds?: number | undefined;
}

const DEFAULT_SEARCH_ITEMS = 10;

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

class CairnGraphStore extends BaseStore {
  readonly #store: Store;
  readonly #fields: Fields | undefined;
  readonly #ttlSeconds: number | undefined;

  constructor(store: Store, { index, ttlSeconds }: LangGraphStoreOptions) {
    super();
    this.#store = index ? withIndex(store, index) : store;
    this.#fields = index?.fields && checkFields("index.fields", index.fields);
    this.#ttlSeconds = checkSeconds("ttlSeconds", ttlSeconds);
  }

  /**
   * Each operation sees those before it, and succeeds or fails alone: a graph batches the calls of unrelated nodes.
   * LangGraph gives a batch one outcome, so the first failure is thrown once all the others have run.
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
    return outcomes.map((outcome) => {
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    }) as OperationResults<Op>;
  }

  async #run(operation: Operation): Promise<unknown> {
    if ("namespacePrefix" in operation) return this.#search(operation);
    if (!("namespace" in operation)) return this.#list(operation);
    const { namespace, key } = operation;
    if (!("value" in operation)) {
      const item = await this.#store.get(namespace, key);
      return item ? graphItem(item) : null;
    }
    const { value, index } = operation;
    if (value === null) await this.#store.delete(namespace, key);
    else await this.#store.put(namespace, key, value, { ttlSeconds: this.#ttlSeconds, index: index ?? undefined });
    return undefined;
  }

  async #search({ namespacePrefix, query, filter, offset, limit = DEFAULT_SEARCH_ITEMS }: SearchOperation) {
    // A missing prefix must not come to mean every namespace.
    const request = { namespace: checkNamespace(namespacePrefix), filter: filter ?? undefined, offset, limit };
    if (!checkString("query", query ?? "").trim()) return (await this.#store.search(request)).items.map(graphItem);
    const { items } = await this.#store.rank({ ...request, query: query as string, fields: this.#fields });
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
export function langGraphStore(store: Store, options: LangGraphStoreOptions = {}): BaseStore {
  if (!(store instanceof Store))
    throw invalidArgument('langGraphStore takes a store: langGraphStore(await openStore("sqlite:agent.db")).');
  checkOptions(options, ["index", "ttlSeconds"]);
  return new CairnGraphStore(store, options);
}
