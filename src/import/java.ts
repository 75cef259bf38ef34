// Reads the folder of a Java FileSystemStore: <root>/<label>/.../<key>.json.
import { type Dirent, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { isPlainObject } from "../core/arguments.ts";
import { invalidArgument, systemCode } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { compareText } from "../core/order.ts";
import { checkNamespace } from "../store/item.ts";
import { type SourceItem, type SourceRecord, Unsupported } from "./items.ts";
import { checkExists } from "./stores.ts";
import { itemOfValue, parseStoredJson, parseTime } from "./values.ts";

const EXTENSION = ".json";

/** Node's own message would name the host path. */
function hostError(error: unknown): Error {
  return new Error(`It cannot be read (${systemCode(error)}).`);
}

export function readJsonFile(file: string, limit: "fileBytes" | "changeBytes"): unknown {
  let bytes: Uint8Array;
  try {
    checkLimit(limit, statSync(file).size);
    bytes = readFileSync(file);
  } catch (error) {
    throw systemCode(error) === "too_large" ? error : hostError(error);
  }
  return parseStoredJson(bytes);
}

/** The names inside the file count, since a disk may respell those of files and folders. */
function readItem(file: string, labels: string[], name: string): SourceItem {
  const item = readJsonFile(file, "fileBytes");
  if (!isPlainObject(item) || typeof item.key !== "string" || !("value" in item)) {
    throw new Error("It is not a store item: it needs a namespace, a key and a value.");
  }
  const namespace = checkNamespace(item.namespace);
  const spelling = (parts: string[]): string => parts.join("/").normalize().toLowerCase();
  if (spelling([...namespace, item.key]) !== spelling([...labels, name])) {
    throw new Error(
      `It holds the item ${[...namespace, item.key].join("/")}, which belongs elsewhere. Is this the store's root?`,
    );
  }
  const times = {
    createdAt: parseTime("createdAt", item.createdAt),
    updatedAt: parseTime("updatedAt", item.updatedAt),
  };
  return itemOfValue(namespace, item.key, item.value, times);
}

function failing(path: string[], error: Error): SourceRecord {
  return {
    namespace: path.slice(0, -1),
    key: path.at(-1) ?? "",
    read() {
      throw error;
    },
  };
}

function* recordsIn(folder: string, labels: string[]): Generator<SourceRecord> {
  let entries: Dirent[];
  try {
    entries = readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    yield failing(labels, hostError(error));
    return;
  }
  for (const entry of entries.sort((a, b) => compareText(a.name, b.name))) {
    const [file, path] = [join(folder, entry.name), [...labels, entry.name]];
    if (entry.isDirectory()) yield* recordsIn(file, path);
    else if (!entry.isFile()) yield failing(path, new Unsupported("It is a link or a device, and is not followed."));
    else if (entry.name.endsWith(EXTENSION)) {
      const key = entry.name.slice(0, -EXTENSION.length);
      yield { namespace: labels, key, read: () => readItem(file, labels, key) };
    }
  }
}

export function javaRecords(root: string): Iterable<SourceRecord> {
  checkExists(root);
  if (!statSync(root).isDirectory())
    throw invalidArgument("A Java FileSystemStore is a folder, and the source is not.");
  return recordsIn(root, []);
}
