import { isPlainObject } from "../core/arguments.ts";
import type { Context } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Details } from "../ledger/format/records.ts";
import { checkNamespace } from "../store/item.ts";
import { parseJson } from "../text/json.ts";
import { safeJson, safeLine } from "./escapes.ts";
import type { Colour, Line, Span } from "./terminal.ts";

const MAX_COLUMN_CHARS = 60;
const PREVIEW_LINES = 20;
const DIFF_COLOURS: Record<string, Colour> = { "+": "green", "-": "red", "@": "cyan" };

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** In UTC, to the second. */
export const timeOf = (iso: string): Span => [`${iso.slice(0, 19)}Z`, "dim"];

/** "user alice, tenant acme". */
export function whoOf({ tenantId, userId, threadId, operator }: Context): string {
  const parts = Object.entries({ user: userId, tenant: tenantId, thread: threadId, operator });
  return parts.flatMap(([name, id]) => (id === undefined ? [] : `${name} ${id}`)).join(", ");
}

export function detailsOf({ command, from, to, revertOf, approvalId, by, reason }: Details): string {
  return [
    command,
    from && `${from} -> ${to}`,
    revertOf && `undoes ${revertOf}`,
    approvalId && `request ${approvalId}`,
    by && `by ${by}`,
    reason && JSON.stringify(reason),
  ]
    .filter(Boolean)
    .join(", ");
}

/** Aligned columns. One that is empty throughout is left out, and one long cell does not widen every row. */
export function* table(rows: readonly (readonly Span[])[], header?: readonly string[]): Generator<Line> {
  const widthOf = (cell: Span = ""): number => safeLine(typeof cell === "string" ? cell : cell[0]).length;
  const widths = (rows[0] ?? []).map((_, column) => {
    const widest = rows.reduce((most, row) => Math.max(most, widthOf(row[column])), 0);
    return widest && Math.min(Math.max(widest, widthOf(header?.[column])), MAX_COLUMN_CHARS);
  });
  const titles = header && rows.length > 0 ? [header.map((title): Span => [title, "bold"])] : [];
  for (const row of [...titles, ...rows]) {
    const last = row.findLastIndex((cell, column) => widths[column] && widthOf(cell) > 0);
    yield row.slice(0, last + 1).flatMap((cell, column): Span[] => {
      const width = widths[column] as number;
      if (width === 0) return [];
      return column === last ? [cell] : [cell, " ".repeat(Math.max(width - widthOf(cell), 0) + 2)];
    });
  }
}

/** The first of a list that may be long, indented. */
export function someOf(items: readonly string[]): Line[] {
  const more = items.length - PREVIEW_LINES;
  return [...items.slice(0, PREVIEW_LINES), ...(more > 0 ? [`… and ${more} more`] : [])].map((item) => `  ${item}`);
}

export function linesOf(text: string): string[] {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

/** A carriage return shows as `\r`, so that a change of line endings is visible. */
export function diffLines(diff: string): Line[] {
  return diff
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => {
      const colour = DIFF_COLOURS[line.charAt(0)];
      return colour ? [[line, colour]] : line;
    });
}

/** JSON holds no bytes, so they become `{ "base64": … }`. */
function bytesAsBase64(_key: string, value: unknown): unknown {
  return value instanceof Uint8Array ? { base64: value.toBase64() } : value;
}

export const toJson = (value: unknown, indent?: number): string => JSON.stringify(value, bytesAsBase64, indent);

/** Indented JSON. Lists near the top come an element at a time, because the whole may not fit in one string. */
export function* jsonPieces(value: unknown, indent = ""): Generator<string> {
  const isList = Array.isArray(value);
  const opened = isList ? indent.length <= 2 : isPlainObject(value) && indent === "";
  const members = opened ? Object.entries(value as object).filter(([, member]) => isList || member !== undefined) : [];
  if (members.length === 0) yield toJson(value ?? null, 2).replaceAll("\n", `\n${indent}`);
  for (const [index, [key, member]] of members.entries()) {
    yield `${index > 0 ? "," : isList ? "[" : "{"}\n${indent}  ${isList ? "" : `${JSON.stringify(key)}: `}`;
    yield* jsonPieces(member, `${indent}  `);
  }
  if (members.length > 0) yield `\n${indent}${isList ? "]" : "}"}`;
  if (indent === "") yield "\n";
}

/** As the command takes it: `users/alice`, or a JSON array where that would be unclear. */
export function namespaceText(labels: readonly string[]): string {
  const isPlain = labels.every((label) => /^[^/[\s]+$/.test(label) && safeLine(label) === label);
  return isPlain ? labels.join("/") : safeJson(JSON.stringify(labels));
}

/** `users/alice`, or a JSON array for labels that hold a slash. */
export function parseNamespace(text: string | undefined): string[] {
  if (text === undefined) return [];
  if (text.startsWith("[")) return checkNamespace(parseJson(text, "The namespace"));
  const labels = text.split("/");
  if (labels.includes(""))
    throw invalidArgument(`The namespace "${text}" has an empty label. Write users/alice, or ["users","a/b"].`);
  return labels;
}
