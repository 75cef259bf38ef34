import { checkCount, checkIfVersion, checkOptions, checkSeconds, isPlainObject } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import type { Engine } from "../engines/engine.ts";
import { openEngine } from "../engines/open.ts";
import type { Change } from "./change.ts";
import { expiryAfter } from "./expiry.ts";
import { checkKeyLength, keys, type SpaceId, spaceId } from "./keys.ts";
import { Ledger, type LedgerOptions } from "./ledger.ts";
import { type ItemRecord, isLive, isoTime } from "./records.ts";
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

export interface DeleteOptions {
  /** Fail with `conflict` unless the item is at this version. `null`: unless it does not exist. */
  ifVersion?: number | null | undefined;
}

export interface PutOptions extends DeleteOptions {
  ttlSeconds?: number | undefined;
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

export type StoreOptions = LedgerOptions;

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

  /** @internal Use `openStore`. */
  constructor(ledger: Ledger) {
    this.ledger = ledger;
  }

  async get<Value = Record<string, unknown>>(namespace: Namespace, key: string): Promise<Item<Value> | undefined> {
    const address = { namespace, key };
    const space = locate(address);
    return this.#load(space, address, await this.ledger.item(space, key));
  }

  /** Replaces the whole value, and any expiry. `createdAt` stays. */
  async put(namespace: Namespace, key: string, value: unknown, options: PutOptions = {}): Promise<{ version: number }> {
    checkOptions(options, ["ifVersion", "ttlSeconds"]);
    const change = this.#changeFor({ type: "put", namespace, key, value, ...options });
    const [version] = await this.ledger.commit(undefined, [change]);
    return { version: version as number };
  }

  /** Whether there was an item. */
  async delete(namespace: Namespace, key: string, options: DeleteOptions = {}): Promise<boolean> {
    checkOptions(options, ["ifVersion"]);
    const [version] = await this.ledger.commit(undefined, [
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

  #changeFor(operation: Exclude<Operation, { type: "get" }>): Change {
    const target = {
      space: { id: locate(operation) },
      key: operation.key,
      ifVersion: checkIfVersion(operation.ifVersion),
    };
    if (operation.type === "delete") return { ...target, action: "delete", content: null };
    if (operation.type !== "put") throw invalidArgument('An operation\'s type is "get", "put" or "delete".');
    const expiresAt = expiryAfter(this.ledger.now(), checkSeconds("ttlSeconds", operation.ttlSeconds));
    return { ...target, action: "write", content: contentOfValue(operation.key, operation.value), expiresAt };
  }
}

/** Opens a store from a URL such as `sqlite:agent.db`, or on an engine. The store closes the engine. */
export async function openStore(source: string | Engine | Promise<Engine>, options: StoreOptions = {}): Promise<Store> {
  checkOptions(options, ["now", "cacheBytes"]);
  checkCount("cacheBytes", options.cacheBytes, 1);
  const engine = await (typeof source === "string" ? openEngine(source) : source);
  if (typeof engine?.commit !== "function")
    throw invalidArgument('openStore takes a URL, such as "sqlite:agent.db", or an engine.');
  try {
    return new Store(await Ledger.open(engine, options));
  } catch (error) {
    await engine.close();
    throw error;
  }
}
