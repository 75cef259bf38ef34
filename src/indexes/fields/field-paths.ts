// Paths into a value. Filters and sorts name one field by a dotted path. What is embedded is named by the paths of
// LangGraph's `index` option, which may lead to many fields.
import { checkNote, isPlainObject } from "../../core/arguments.ts";
import { invalidArgument } from "../../core/errors.ts";
import { textOfValue } from "../item-text.ts";

/** Paths such as `title`, `meta.summary`, `notes[*].text`, `notes[-1]` or `{title,body}`. `$` is the whole value. */
export type Fields = readonly string[];

const STEP = /\{[^}]*\}|\[[^\]]*\]|[^.[{]+/g;

export function checkFields(name: string, fields: unknown): Fields {
  if (!Array.isArray(fields) || !Array.from(fields).every((path) => typeof path === "string"))
    throw invalidArgument(`${name} is an array of field paths, such as ["title", "notes[*].text"].`);
  checkNote(name, JSON.stringify(fields));
  return [...fields];
}

/** A name with dots is a field of that very name if there is one, and otherwise a path. */
function memberOf(value: unknown, name: string): unknown {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return undefined;
  if (Object.prototype.propertyIsEnumerable.call(value, name)) return (value as Record<string, unknown>)[name];
  const dot = name.indexOf(".");
  return dot < 0 ? undefined : memberOf(memberOf(value, name.slice(0, dot)), name.slice(dot + 1));
}

export function fieldOf(value: unknown, path: readonly string[]): unknown {
  return path.reduce(memberOf, value);
}

function follow(value: unknown, step: string): unknown[] {
  if (!Array.isArray(value) && !isPlainObject(value)) return [];
  if (step === "*" || step === "[*]") return Object.values(value);
  if (step.startsWith("{"))
    return step
      .slice(1, -1)
      .split(",")
      .flatMap((path) => valuesAt(value, path.trim()));
  if (Array.isArray(value)) return /^\[-?\d+\]$/.test(step) ? [value.at(Number(step.slice(1, -1)))] : [];
  return [memberOf(value, step)];
}

function valuesAt(value: unknown, path: string): unknown[] {
  const steps: string[] = path.replace(/^\$(?=$|[.[])/, "").match(STEP) ?? [];
  return steps.reduce((values, step) => values.flatMap((each) => follow(each, step)), [value]);
}

export function textsAt(value: unknown, fields: Fields): string[] {
  const parts = fields.flatMap((path) => valuesAt(value, path));
  return parts.filter((part) => part !== undefined && part !== null).map(textOfValue);
}
