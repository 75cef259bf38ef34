// Turns what other stores wrote into values of ours.

import { isPlainObject } from "../core/arguments.ts";
import { tryParsePath } from "../core/path.ts";
import { tryDecode } from "../core/text.ts";
import { isoTime } from "../ledger/format/records.ts";
import { contentOfValue, fileBytesOf } from "../ledger/values.ts";
import { parseExactJson } from "../text/json.ts";
import type { SourceItem } from "./items.ts";

const LAST_TIME = Date.UTC(9999, 11, 31, 23, 59, 59, 999);

export function parseStoredJson(source: unknown): unknown {
  const json = source instanceof Uint8Array ? tryDecode(source) : source;
  if (typeof json !== "string") throw new Error("It is not UTF-8 text.");
  return parseExactJson(json, (problem) => new Error(`It ${problem}`));
}

/** Takes milliseconds since 1970, or ISO 8601. A time without a zone is UTC. */
export function parseTime(name: string, raw: unknown): number | undefined {
  if (raw === null || raw === undefined) return undefined;
  const iso = typeof raw === "string" ? /^(\d{4}-\d\d-\d\d)[T ]([\d:.]+)(Z|[+-]\d\d:\d\d)?$/.exec(raw) : null;
  const at = iso ? Date.parse(`${iso[1]}T${iso[2]}${iso[3] ?? "Z"}`) : raw;
  if (typeof at !== "number" || !(at >= 0 && at <= LAST_TIME)) throw new Error(`Its ${name} is not a time.`);
  return Math.floor(at);
}

const isByte = (value: unknown): value is number => typeof value === "number" && (value & 0xff) === value;

/** JSON turns a Uint8Array into `{"0": 137, "1": 80}`, and a Buffer into `{"type": "Buffer", "data": [137, 80]}`. */
function bytesIn(content: unknown): Uint8Array | undefined {
  if (!isPlainObject(content)) return undefined;
  const isBuffer = content.type === "Buffer" && Array.isArray(content.data);
  const values = isBuffer ? (content.data as unknown[]) : Object.keys(content).map((_, index) => content[index]);
  return values.every(isByte) ? Uint8Array.from(values) : undefined;
}

type Times = Pick<SourceItem, "createdAt" | "updatedAt" | "expiresAt">;

/** The value in a shape that a StoreBackend shows as a file, if deepagents wrote it as one. */
function asFileValue(value: unknown, { createdAt = 0, updatedAt = 0 }: Times): unknown {
  if (!isPlainObject(value)) return undefined;
  const { content } = value;
  const bytes = "modified_at" in value ? bytesIn(content) : undefined;
  if (bytes) return { ...value, content: bytes };
  if (!Array.isArray(content)) return fileBytesOf(value) && value;
  // Python may leave the times out, and without them a list of lines would pass for any other item.
  const isBare = Object.keys(value).every((field) => field === "content" || field === "created_at");
  const times = isBare && { created_at: isoTime(createdAt), modified_at: isoTime(updatedAt) };
  const lines = content.every((line) => typeof line === "string") ? content.join("\n").split("\n") : content;
  const file = { ...times, ...value, content: lines };
  return fileBytesOf(file) && file;
}

/** A file's key is normalised as every path is, so that the file is found under either spelling. */
export function itemOfValue(namespace: string[], key: string, value: unknown, times: Times): SourceItem {
  const path = key.startsWith("/") ? tryParsePath(key) : undefined;
  const file = path && asFileValue(value, times);
  if (path && file) return { namespace, key: path, content: contentOfValue(path, file), ...times };
  return { namespace, key, content: contentOfValue(key, value), ...times };
}
