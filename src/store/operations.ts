// A caller's gets, puts and deletes, checked and turned into the ledger's changes.
import { checkIfVersion, checkOptions, checkSeconds, isPlainObject } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { checkFields } from "../search/fields.ts";
import type { Change } from "./change.ts";
import { expiryAfter } from "./expiry.ts";
import { checkNamespace, type Item, itemOf, type Namespace } from "./item.ts";
import { checkKeyLength, keys, type SpaceId, spaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { type ItemRecord, isLive } from "./records.ts";
import { contentOfValue } from "./values.ts";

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

export function locate({ namespace, key }: Address): SpaceId {
  const labels = checkNamespace(namespace);
  if (labels.length === 0) throw invalidArgument("A namespace needs at least one label.");
  if (typeof key !== "string" || key === "") throw invalidArgument("A key is a string that is not empty.");
  checkKeyLength(key);
  return spaceId("store", labels);
}

export function changeFor(ledger: Ledger, operation: Exclude<Operation, { type: "get" }>): Change {
  const target = {
    space: { id: locate(operation) },
    key: operation.key,
    ifVersion: checkIfVersion(operation.ifVersion),
  };
  if (operation.type === "delete") return { ...target, action: "delete", content: null };
  if (operation.type !== "put") throw invalidArgument('An operation\'s type is "get", "put" or "delete".');
  const expiresAt = expiryAfter(ledger.now(), checkSeconds("ttlSeconds", operation.ttlSeconds));
  const content = contentOfValue(operation.key, operation.value);
  if (content.shape && operation.index !== undefined) content.shape.index = checkFields("index", operation.index || []);
  return { ...target, action: "write", content, expiresAt };
}

export async function runBatch(ledger: Ledger, operations: readonly Operation[]): Promise<OperationResult[]> {
  const given: unknown = operations;
  if (!Array.isArray(given) || !given.every(isPlainObject)) throw invalidArgument("A batch is an array of operations.");
  checkLimit("batchOperations", operations.length);
  if (operations.length === 0) return [];
  const steps = operations.map((operation) => {
    checkOptions(operation, ["type", "namespace", "key", "value", "ifVersion", "ttlSeconds", "index"]);
    const space = locate(operation);
    const job = operation.type === "get" ? undefined : ledger.changeJob(undefined, [changeFor(ledger, operation)]);
    return { operation, space, job, itemKey: keys.item(space, operation.key) };
  });
  const bytes = steps.reduce((sum, { job }) => sum + (job?.bytes ?? 0), 0);
  checkLimit("changeBytes", bytes);
  const outcomes = await ledger.transact({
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
    steps.map(async ({ operation, space }, index) => {
      const { version, record } = outcomes[index] ?? {};
      const { type, namespace, key } = operation;
      if (type !== "get") return type === "put" ? { version: version as number } : version !== undefined;
      if (!record) return undefined;
      const content = await ledger.contents.read(space, { key, version: record.version, content: record });
      return itemOf<Record<string, unknown>>(namespace, key, record, content);
    }),
  );
}
