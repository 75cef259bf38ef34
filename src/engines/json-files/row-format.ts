import { isUtf8 } from "node:buffer";
import { CairnError } from "../../core/errors.ts";
import { asBuffer } from "../../core/text.ts";
import type { Row } from "../engine.ts";

/** A row as people read it. One with neither `value` nor `rawValue` is a deletion. */
interface Stored {
  key: string;
  /** The row's value, if it is JSON that comes back the same. */
  value?: unknown;
  rawValue?: string;
  text?: string;
  base64?: string;
}

/** What a commit does to one key: `undefined` deletes it. */
export type Write = [key: string, row: Row | undefined];

const decoder = new TextDecoder();

function storedValue(value: string): Pick<Stored, "value" | "rawValue"> {
  try {
    const parsed: unknown = JSON.parse(value);
    if (JSON.stringify(parsed) === value) return { value: parsed };
  } catch {
    // Not JSON, so it is kept as a string.
  }
  return { rawValue: value };
}

export function formatWrite([key, row]: Write, indent?: number): string {
  const data = row?.data && asBuffer(row.data);
  const bytes = data && (isUtf8(data) ? { text: data.toString() } : { base64: data.toString("base64") });
  return `${JSON.stringify({ key, ...(row && storedValue(row.value)), ...bytes }, undefined, indent)}\n`;
}

/** `file` is relative to the store's folder. It may name another user, so only the cause has it, and no model sees it. */
export function damaged(file: string, cause?: unknown): CairnError {
  return new CairnError("corrupt", {
    hint: "A file of the store is damaged. Restore it from a backup.",
    cause: new Error(`The damaged file is ${file}.`, { cause }),
  });
}

export function parseWrite(bytes: Uint8Array, file: string): Write {
  try {
    const { key, value, rawValue = JSON.stringify(value), text, base64 }: Stored = JSON.parse(decoder.decode(bytes));
    if (typeof key !== "string") throw new Error("It has no key.");
    const data = text ? Buffer.from(text) : base64 ? Buffer.from(base64, "base64") : undefined;
    return [key, rawValue === undefined ? undefined : { key, value: rawValue, data }];
  } catch (cause) {
    throw damaged(file, cause);
  }
}
