// A caller's gets, puts and deletes, checked and turned into the ledger's changes.

import { checkFlag, checkIfVersion, checkOptions, checkSeconds } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkFields } from "../indexes/fields/field-paths.ts";
import type { Change } from "../ledger/commit/change.ts";
import { checkKeyLength, type SpaceId, spaceId } from "../ledger/format/names.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { BatchStep } from "../ledger/rows/batches.ts";
import { expiryAfter } from "../ledger/rows/expiry.ts";
import { contentOfValue } from "../ledger/values.ts";
import { checkNamespace, type Item, type Namespace } from "./item.ts";

export interface DeleteOptions {
  /** Fail with `conflict` unless the item is at this version. `null`: unless it does not exist. */
  ifVersion?: number | null | undefined;
}

export interface PutOptions extends DeleteOptions {
  ttlSeconds?: number | undefined;
  /** `ttlSeconds` starts again with every read of the item, and with every change to it as a file. */
  refreshOnRead?: boolean | undefined;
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

export function stepFor(ledger: Ledger, operation: Operation): BatchStep & Address & Pick<Operation, "type"> {
  checkOptions(operation, ["type", "namespace", "key", "value", "ifVersion", "ttlSeconds", "refreshOnRead", "index"]);
  const { type, namespace, key } = operation;
  return {
    type,
    namespace,
    key,
    space: locate(operation),
    change: type === "get" ? undefined : changeFor(ledger, operation),
  };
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
  if (checkFlag("refreshOnRead", operation.refreshOnRead)) {
    if (expiresAt === undefined) throw invalidArgument("refreshOnRead needs ttlSeconds beside it.");
    if (content.shape) content.shape.slidingSeconds = operation.ttlSeconds;
  }
  return { ...target, action: "write", content, expiresAt };
}
