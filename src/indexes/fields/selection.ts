// Which items a search finds, and in which order.

import { checkString } from "../../core/arguments.ts";
import { includesTest } from "../../core/byte-search.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { compareText } from "../../core/order.ts";
import type { StoredItem } from "../../ledger/rows/items.ts";
import { fold, textOfValue } from "../item-text.ts";
import { TopK } from "../top-k.ts";
import type { Cells, Column, FieldBlock } from "./field-block.ts";
import type { FieldIndex } from "./field-index.ts";
import { fieldOf } from "./field-paths.ts";
import { compareFields, type Filter, parseFilter } from "./filter.ts";

export interface Selection {
  namespace: readonly string[];
  query?: string | undefined;
  filter?: Filter | undefined;
}

export interface Ordering {
  sortFields?: readonly string[] | undefined;
  ascending?: boolean | undefined;
}

/** An item that was found. */
export interface Match {
  readonly block: FieldBlock;
  /** The item's position in the block. */
  readonly place: number;
  /** The cells of the whole block, starting with the columns that were asked for. */
  readonly cells: Cells;
}

type Compare = (a: Match, b: Match) => number;

interface CellTest {
  column: Column;
  test(cell: unknown): boolean;
}

export const storedOf = ({ block, place }: Match): StoredItem => block.itemAt(place);
export const cellOf = ({ cells, place }: Match, column: number): unknown => cells[column]?.[place];

const bySpace: Compare = ({ block: a }, { block: b }) => (a.space === b.space ? 0 : compareText(a.space, b.space));
const byKey: Compare = (a, b) => compareText(a.block.keys[a.place] as string, b.block.keys[b.place] as string);
export const byAddress: Compare = (a, b) => bySpace(a, b) || byKey(a, b);

const timeColumn = (name: "createdAt" | "updatedAt" | "expiresAt"): Column => ({
  name,
  cell: ({ item }) => item[name],
});

const ITEM_ORDERS = new Map<string, Compare | Column>([
  ["namespace", bySpace],
  ["key", byKey],
  ["createdAt", timeColumn("createdAt")],
  ["updatedAt", timeColumn("updatedAt")],
]);

/** The key and the value's text, folded. */
const TEXT_COLUMN: Column = {
  name: "text",
  needsValue: true,
  cell: ({ key }, value) => fold(`${key}\n${textOfValue(value)}`),
};

function fieldColumn(path: readonly string[]): Column {
  return { name: JSON.stringify(path), needsValue: true, cell: (_, value) => fieldOf(value, path) };
}

function testsOf({ query = "", filter }: Selection, now: number): CellTest[] {
  const tests = parseFilter(filter).map(({ path, test }) => ({ column: fieldColumn(path), test }));
  const needle = fold(checkString("query", query));
  if (needle.trim() !== "")
    tests.push({ column: TEXT_COLUMN, test: includesTest(needle) as (text: unknown) => boolean });
  return [...tests, { column: timeColumn("expiresAt"), test: (at) => at === undefined || (at as number) > now }];
}

/** Keeps, at the front of `places`, those of the first `count` that pass. Gives their number. */
function narrow(
  places: Int32Array,
  count: number,
  cells: readonly unknown[],
  test: (cell: unknown) => boolean,
): number {
  let kept = 0;
  for (let index = 0; index < count; index++) {
    const place = places[index] as number;
    if (test(cells[place])) places[kept++] = place;
  }
  return kept;
}

/** Calls `found` for every live item that the selection takes. */
export function select(
  index: FieldIndex,
  now: number,
  selection: Selection,
  columns: readonly Column[],
  found: (match: Match) => void,
): Promise<void> {
  const tests = testsOf(selection, now);
  let places = new Int32Array(0);
  return index.visit(selection.namespace, [...columns, ...tests.map(({ column }) => column)], (block, cells) => {
    let count = block.keys.length;
    if (places.length < count) places = new Int32Array(count);
    for (let place = 0; place < count; place++) places[place] = place;
    let column = columns.length;
    for (const { test } of tests) count = narrow(places, count, cells[column++] ?? [], test);
    for (let at = 0; at < count; at++) found({ block, place: places[at] as number, cells });
  });
}

function orderOf({ sortFields = [], ascending = true }: Ordering): { columns: Column[]; compare: Compare } {
  const given: unknown = sortFields;
  if (!Array.isArray(given) || !Array.from(given).every((field) => typeof field === "string" && field !== ""))
    throw invalidArgument('sortFields is an array of field names, such as ["priority", "createdAt"].');
  checkLimit("queryFields", sortFields.length);
  if (typeof ascending !== "boolean") throw invalidArgument("ascending must be true or false.");
  const columns: Column[] = [];
  const orders = sortFields.map((field): Compare => {
    const ofItem = ITEM_ORDERS.get(field);
    if (typeof ofItem === "function") return ofItem;
    const shadowed = field.replace(/^value\./, "");
    const position = columns.push(ofItem ?? fieldColumn([ITEM_ORDERS.has(shadowed) ? shadowed : field])) - 1;
    return (a, b) => compareFields(cellOf(a, position), cellOf(b, position));
  });
  const inOrder = [...orders, byAddress].reduceRight((then, first) => (a, b) => first(a, b) || then(a, b));
  return { columns, compare: ascending ? inOrder : (a, b) => inOrder(b, a) };
}

/** The first `count` items in order, and how many there are in all. */
export async function selectSorted(
  index: FieldIndex,
  now: number,
  request: Selection & Ordering,
  count: number,
): Promise<{ first: Match[]; total: number }> {
  const { columns, compare } = orderOf(request);
  const best = new TopK(count, compare);
  let total = 0;
  await select(index, now, request, columns, (match) => {
    total++;
    best.offer(match);
  });
  return { first: best.sorted(), total };
}
