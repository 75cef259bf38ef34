// A store value and a file are two views of the same bytes.
import { isUtf8 } from "node:buffer";
import { isPlainObject } from "../core/arguments.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { mimeTypeOf } from "../core/mime-type.ts";
import { asBuffer } from "../core/text.ts";
import { type NewContent, newContent } from "./content/new-content.ts";
import { isPathKey } from "./format/names.ts";
import { type ItemRecord, isoTime, type Shape } from "./format/records.ts";

/** A file as a store value. deepagents stores the same shape. */
export type FileData = {
  content: string | Uint8Array;
  mimeType: string;
  created_at: string;
  modified_at: string;
};

/** A value that a StoreBackend shows as a file with exactly this content. */
export function createFileData(content: string | Uint8Array, { mimeType }: { mimeType?: string } = {}): FileData {
  const isText = typeof content === "string";
  if (!isText && !(content instanceof Uint8Array))
    throw invalidArgument("A file's content is a string or a Uint8Array.");
  const now = isoTime(Date.now());
  return { content, mimeType: mimeType ?? mimeTypeOf("", isText), created_at: now, modified_at: now };
}

/** The bytes of a value in any of deepagents' file shapes, if they turn back into the same value. */
export function fileBytesOf(value: unknown): { bytes: Uint8Array; form: Shape["form"] } | undefined {
  if (!isPlainObject(value)) return undefined;
  const { content, encoding } = value;
  if (content instanceof Uint8Array) return { bytes: Buffer.from(content), form: "bytes" };
  if (!("modified_at" in value || encoding === "utf-8" || encoding === "base64")) return undefined;
  if (typeof content === "string" && encoding === "base64") {
    const bytes = Buffer.from(content, "base64");
    return bytes.toString("base64") === content ? { bytes, form: "base64" } : undefined;
  }
  const isLine = (line: unknown): boolean => typeof line === "string" && !line.includes("\n");
  const isLines = Array.isArray(content) && content.length > 0 && content.every(isLine);
  const text = isLines ? content.join("\n") : content;
  if (typeof text !== "string" || !text.isWellFormed()) return undefined;
  return { bytes: Buffer.from(text), form: isLines ? "lines" : "text" };
}

/** Refuses what JSON would silently lose or change. A Date becomes its ISO string. */
function checkJson(root: unknown): void {
  const trail: (string | number)[] = [];
  let parts = 0;
  const visit = (value: unknown): void => {
    checkLimit("valueDepth", trail.length);
    checkLimit("valueParts", ++parts);
    if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) return;
    if (value instanceof Date && !Number.isNaN(value.getTime())) return;
    const isArray = Array.isArray(value);
    if (!isArray && !isPlainObject(value)) {
      throw invalidArgument(
        `${["value", ...trail].join(".")} cannot be stored as JSON. For bytes, use createFileData.`,
      );
    }
    for (const [field, member] of isArray ? value.entries() : Object.entries(value)) {
      trail.push(field);
      if (isArray || member !== undefined) visit(member);
      trail.pop();
    }
  };
  visit(root);
}

export function contentOfValue(key: string, value: unknown): NewContent {
  if (value === null) throw invalidArgument("A value cannot be null. To remove an item, delete it.");
  const file = fileBytesOf(value);
  if (!file || (file.form !== "bytes" && !isPathKey(key))) {
    checkJson(value);
    return newContent(Buffer.from(`${JSON.stringify(value, null, 2)}\n`), { shape: { form: "json" } });
  }
  const { content: _, ...fields } = value as Record<string, unknown>;
  checkJson(fields);
  checkLimit("fieldsBytes", Buffer.byteLength(JSON.stringify(fields)));
  return newContent(file.bytes, { shape: { form: file.form, fields: structuredClone(fields) } });
}

function checkStillJson(bytes: Uint8Array, path: string): void {
  try {
    JSON.parse(asBuffer(bytes).toString());
  } catch (cause) {
    const hint = `It is a structured item and must stay valid JSON: ${(cause as Error).message}.`;
    throw new CairnError("invalid_argument", { path, hint, cause });
  }
}

/**
 * What an item's shape becomes when its bytes are changed as a file. Its other fields survive.
 * Without `bytes`, they are the ones that the shape came with.
 */
export function shapeAfterChange(
  shape: Shape | undefined,
  bytes: Uint8Array | undefined,
  path: string,
  now: number,
): Shape | undefined {
  if (bytes && shape?.form === "json") checkStillJson(bytes, path);
  if (!shape?.fields) return shape;
  const form = !bytes || shape.form === "base64" || isUtf8(bytes) ? shape.form : "bytes";
  return { ...shape, form, fields: { ...shape.fields, modified_at: isoTime(now) } };
}

export function valueOfContent(
  key: string,
  item: Pick<ItemRecord, "shape" | "createdAt" | "updatedAt">,
  bytes: Uint8Array,
): unknown {
  const buffer = asBuffer(bytes);
  const { form, fields } = item.shape ?? {};
  if (form === "json") return JSON.parse(buffer.toString());
  if (form === "text") return { content: buffer.toString(), ...fields };
  if (form === "lines") return { content: buffer.toString().split("\n"), ...fields };
  if (form === "base64") return { content: buffer.toString("base64"), ...fields };
  if (form === "bytes") return { content: new Uint8Array(bytes), ...fields };
  const file = { created_at: isoTime(item.createdAt), modified_at: isoTime(item.updatedAt) };
  return { ...fileContentOf(key, bytes), ...file } satisfies FileData;
}

/** Text where UTF-8 holds the bytes exactly, byte order mark included. */
export function fileContentOf(path: string, bytes: Uint8Array): Pick<FileData, "content" | "mimeType"> {
  const isText = isUtf8(bytes);
  return { content: isText ? asBuffer(bytes).toString() : new Uint8Array(bytes), mimeType: mimeTypeOf(path, isText) };
}
