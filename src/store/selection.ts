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

/** Calls `found` for every live item that the selection takes. */
export function select(
  tables: Tables,
  now: number,
  selection: Selection,
  columns: readonly Column[],
  found: (match: Match) => void,
): Promise<void> {
  const tests = testsOf(selection);
  const passes = ({ cells }: Table, index: number): boolean => {
    for (let position = 0; position < tests.length; position++) {
      if (!tests[position]?.test(cells[position]?.[index])) return false;
    }
    return true;
  };
  return tables.visit(selection.namespace, [...tests.map(({ column }) => column), ...columns], (table) => {
    const { space, entries } = table;
    const wanted = table.cells.slice(tests.length);
    for (let index = 0; index < entries.length; index++) {
      if (!passes(table, index)) continue;
      const { key, item } = entries[index] as Table["entries"][number];
      if (isLive(item, now)) found({ space, key, item, cells: wanted.map((cells) => cells[index]) });
    }
  });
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
