// What filters and sort fields mean. Engines never see either, so they cannot disagree.
import { isDeepStrictEqual } from "node:util";
import { isPlainObject } from "../../core/arguments.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { compareText } from "../../core/order.ts";
import { contentOfValue } from "../../ledger/values.ts";

/** Field names, or dotted paths, each with a value to equal, an object of operators, or a nested filter. */
export type Filter = Readonly<Record<string, unknown>>;

type Test = (field: unknown) => boolean;

export interface Condition {
  /** One name per level of the filter. */
  path: readonly string[];
  test: Test;
}

/** The operand as it would come back from the store: a Date is its ISO string. */
function asStored(operand: unknown, where: string): unknown {
  if (operand === undefined) throw invalidArgument(`${where} is undefined. For a missing field, use {$exists: false}.`);
  try {
    contentOfValue("", [operand]);
  } catch (cause) {
    throw new CairnError("invalid_argument", { hint: `${where} is not a JSON value.`, cause });
  }
  return JSON.parse(JSON.stringify(operand));
}

function equalTo(operand: unknown, where: string): Test {
  const wanted = asStored(operand, where);
  return typeof wanted === "object" ? (field) => isDeepStrictEqual(field, wanted) : (field) => field === wanted;
}

/** The same for equal values, whatever the order of their fields. */
function sortedJson(value: unknown): string {
  return JSON.stringify(value, (_, member: unknown) =>
    isPlainObject(member) ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => compareText(a, b))) : member,
  );
}

function oneOf(operand: unknown, where: string): Test {
  const choices = asStored(operand, where);
  if (!Array.isArray(choices)) throw invalidArgument(`${where} takes an array.`);
  const set = new Set(choices);
  const objects = new Set(choices.filter((choice) => typeof choice === "object").map(sortedJson));
  return (field) => (typeof field === "object" ? objects.size > 0 && objects.has(sortedJson(field)) : set.has(field));
}

type Operator = (operand: unknown, where: string) => Test;

function ordered(accepts: (order: number) => boolean): Operator {
  return (operand, where) => {
    const bound = asStored(operand, where);
    if (typeof bound === "number") return (field) => typeof field === "number" && accepts(field - bound);
    if (typeof bound === "string") return (field) => typeof field === "string" && accepts(compareText(field, bound));
    throw invalidArgument(`${where} takes a number, a string or a Date.`);
  };
}

function negated(operator: Operator): Operator {
  return (operand, where) => {
    const test = operator(operand, where);
    return (field) => !test(field);
  };
}

function exists(operand: unknown, where: string): Test {
  if (typeof operand !== "boolean") throw invalidArgument(`${where} takes true or false.`);
  return (field) => (field !== undefined) === operand;
}

const OPERATORS = new Map<string, Operator>([
  ["$eq", equalTo],
  ["$ne", negated(equalTo)],
  ["$gt", ordered((order) => order > 0)],
  ["$gte", ordered((order) => order >= 0)],
  ["$lt", ordered((order) => order < 0)],
  ["$lte", ordered((order) => order <= 0)],
  ["$in", oneOf],
  ["$nin", negated(oneOf)],
  ["$exists", exists],
]);

function conditionsOf(wanted: unknown, path: readonly string[]): Condition[] {
  checkLimit("valueDepth", path.length);
  const where = ["filter", ...path].join(".");
  if (!isPlainObject(wanted)) return [{ path, test: equalTo(wanted, where) }];
  const members = Object.entries(wanted);
  if (members.length === 0 && path.length > 0) return [{ path, test: isPlainObject }];
  return members.flatMap(([name, operand]) => {
    if (!name.startsWith("$")) return conditionsOf(operand, [...path, name]);
    const operator = OPERATORS.get(name);
    if (operator) return { path, test: operator(operand, `${where}.${name}`) };
    throw invalidArgument(`Unknown operator "${name}" in ${where}. Known: ${[...OPERATORS.keys()].join(", ")}.`);
  });
}

/** An item must meet them all. */
export function parseFilter(filter: unknown = {}): Condition[] {
  if (!isPlainObject(filter)) throw invalidArgument('A filter is an object, such as {status: "open"}.');
  const conditions = conditionsOf(filter, []);
  checkLimit("queryFields", conditions.length);
  return conditions;
}

const TYPE_ORDER = ["undefined", "boolean", "number", "string", "object"];

/** Missing and null come first, then booleans, numbers, strings, and last arrays and objects by their JSON. */
export function compareFields(a: unknown, b: unknown): number {
  if (typeof a === "number" && typeof b === "number") return a - b;
  if (typeof a === "string" && typeof b === "string") return compareText(a, b);
  const byType = TYPE_ORDER.indexOf(typeof (a ?? undefined)) - TYPE_ORDER.indexOf(typeof (b ?? undefined));
  return byType || compareText(JSON.stringify(a ?? null), JSON.stringify(b ?? null));
}
