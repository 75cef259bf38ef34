// Which items a search finds, and in which order.
import { checkString } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { compareText } from "../core/order.ts";
import { Best } from "./best.ts";
import { compareFields, type Filter, fieldOf, parseFilter } from "./filter.ts";
import { fold, textOfValue } from "./item-text.ts";
import type { StoredItem } from "./namespaces.ts";
import { isLive } from "./records.ts";
import type { Column, Table, Tables } from "./tables.ts";

export interface Selection {
  namespace: readonly string[];
  query?: string | undefined;
  filter?: Filter | undefined;
}

export interface Ordering {
  sortFields?: readonly string[] | undefined;
  ascending?: boolean | undefined;
}

/** An item that was found, with its cells of the columns that were asked for. */
export interface Match extends StoredItem {
  readonly cells: readonly unknown[];
}

type Compare = (a: Match, b: Match) => number;

export const byAddress = (a: StoredItem, b: StoredItem): number =>
  (a.space === b.space ? 0 : compareText(a.space, b.space)) || compareText(a.key, b.key);

const ITEM_ORDERS = new Map<string, Compare>([
  ["namespace", (a, b) => compareText(a.space, b.space)],
  ["key", (a, b) => compareText(a.key, b.key)],
  ["createdAt", (a, b) => a.item.createdAt - b.item.createdAt],
  ["updatedAt", (a, b) => a.item.updatedAt - b.item.updatedAt],
]);

/** The key and the value's text, folded. */
export const TEXT_COLUMN: Column = { name: "text", cell: (value, key) => fold(`${key}\n${textOfValue(value)}`) };

function fieldColumn(path: readonly string[]): Column {
  return { name: JSON.stringify(path), cell: (value) => fieldOf(value, path) };
}

function testsOf({ query = "", filter }: Selection): { column: Column; test(cell: unknown): boolean }[] {
  const tests = parseFilter(filter).map(({ path, test }) => ({ column: fieldColumn(path), test }));
  const needle = fold(checkString("query", query));
  if (needle.trim() !== "") tests.push({ column: TEXT_COLUMN, test: (text) => (text as string).includes(needle) });
  return tests;
}

/** Keeps, at the front of `rows`, those of the first `count` that pass. Gives their number. */
function narrow(rows: Int32Array, count: number, cells: readonly unknown[], test: (cell: unknown) => boolean): number {
  let kept = 0;
  for (let index = 0; index < count; index++) {
    const row = rows[index] as number;
    if (test(cells[row])) rows[kept++] = row;
  }
  return kept;
}

/** Calls `found` for every live item that the selection takes. */
export function select(
  tables: Tables,
  now: number,
  selection: Selection,
  columns: readonly Column[],
  found: (match: Match) => void,
): Promise<void> {
  const tests = testsOf(selection);
  let rows = new Int32Array(0);
  return tables.visit(selection.namespace, [...tests.map(({ column }) => column), ...columns], (table) => {
    const { space, entries, cells } = table;
    let count = entries.length;
    if (rows.length < count) rows = new Int32Array(count);
    for (let row = 0; row < count; row++) rows[row] = row;
    for (const [position, { test }] of tests.entries()) count = narrow(rows, count, cells[position] ?? [], test);
    const wanted = cells.slice(tests.length);
    for (let index = 0; index < count; index++) {
      const row = rows[index] as number;
      const { key, item } = entries[row] as Table["entries"][number];
      if (isLive(item, now)) found({ space, key, item, cells: wanted.length > 0 ? cellsAt(wanted, row) : wanted });
    }
  });
}

function cellsAt(columns: Table["cells"], row: number): unknown[] {
  return columns.map((cells) => cells[row]);
}

function orderOf({ sortFields = [], ascending = true }: Ordering): { columns: Column[]; compare: Compare } {
  const given: unknown = sortFields;
  if (!Array.isArray(given) || !Array.from(given).every((field) => typeof field === "string" && field !== ""))
    throw invalidArgument('sortFields is an array of field names, such as ["priority", "createdAt"].');
  if (typeof ascending !== "boolean") throw invalidArgument("ascending must be true or false.");
  const columns: Column[] = [];
  const orders = sortFields.map((field): Compare => {
    const ofItem = ITEM_ORDERS.get(field);
    if (ofItem) return ofItem;
    const shadowed = field.replace(/^value\./, "");
    const position = columns.push(fieldColumn([ITEM_ORDERS.has(shadowed) ? shadowed : field])) - 1;
    return (a, b) => compareFields(a.cells[position], b.cells[position]);
  });
  const inOrder = [...orders, byAddress].reduceRight((then, first) => (a, b) => first(a, b) || then(a, b));
  return { columns, compare: ascending ? inOrder : (a, b) => inOrder(b, a) };
}

/** The first `count` items in order, and how many there are in all. */
export async function selectSorted(
  tables: Tables,
  now: number,
  request: Selection & Ordering,
  count: number,
): Promise<{ first: StoredItem[]; total: number }> {
  const { columns, compare } = orderOf(request);
  const best = new Best(count, compare);
  let total = 0;
  await select(tables, now, request, columns, (match) => {
    total++;
    best.offer(match);
  });
  return { first: best.sorted(), total };
}
