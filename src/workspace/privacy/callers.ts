// Whom a route can lead to a given place. For a plain template, the place tells which ids a caller must have, so only the
// runs with those ids need to be looked at.
import type { Backend } from "../../backends/backend.ts";
import { PlainBackend } from "../../backends/mirror/plain.ts";
import { StateBackend } from "../../backends/store/state-backend.ts";
import { StoreBackend } from "../../backends/store/store-backend.ts";
import { type Context, ID_FIELDS, placeholdersIn } from "../../core/context.ts";
import { parseSpaceId, type SpaceId } from "../../ledger/format/names.ts";

/** The ids that all such callers have. With none, it may be anyone. */
export type Callers = Context | "nobody";

/** One way in which a place is known to be reached. */
export interface Arrival {
  backend: Backend;
  context: Context;
}

export const ANYONE: Callers = {};

const beforePlaceholders = (template: string): string =>
  template.slice(0, template.indexOf(`{${placeholdersIn(template)[0]}}`) >>> 0);

function idsIn(context: Context, fields: readonly string[]): Context {
  return Object.fromEntries(
    ID_FIELDS.filter((field) => fields.includes(field)).map((field) => [field, context[field]]),
  );
}

function callersOfNamespace(templates: readonly string[], labels: readonly string[]): Callers {
  if (templates.length !== labels.length) return "nobody";
  const values: Context = {};
  for (const [index, template] of templates.entries()) {
    const label = labels[index] as string;
    const [field, second] = placeholdersIn(template);
    const start = beforePlaceholders(template);
    if (field === undefined ? label !== template : !label.startsWith(start)) return "nobody";
    // A label with two ids in it can be split in several ways.
    if (field === undefined || second !== undefined) continue;
    const end = template.slice(start.length + `{${field}}`.length);
    if (!label.endsWith(end)) return "nobody";
    values[field] = label.slice(start.length, label.length - end.length);
  }
  return idsIn(values, Object.keys(values));
}

/** The space of a folder or a prefix is named by a hash, so the ids come from a caller who is known to be led there. */
function callersOfFolder(backend: Backend, arrival: Arrival | undefined): Callers {
  const [own, other] = [backend, arrival?.backend].map((one) => (one?.keepsIdsApart ? one.place : undefined));
  if (own === undefined || other === undefined || !arrival) return ANYONE;
  if (backend === arrival.backend) {
    const isPlain = own.split(/[/\\]/).every((name) => placeholdersIn(name).length <= 1);
    return isPlain ? idsIn(arrival.context, placeholdersIn(own)) : ANYONE;
  }
  const [a, b] = [own, other].map((place) => beforePlaceholders(place).toLowerCase()) as [string, string];
  return a.startsWith(b) || b.startsWith(a) ? ANYONE : "nobody";
}

export function callersLedTo(backend: Backend, space: SpaceId, arrival: Arrival | undefined): Callers {
  const { kind, namespace } = parseSpaceId(space);
  if (backend instanceof StateBackend) return "nobody";
  if (backend instanceof PlainBackend) return kind === "mirror" ? callersOfFolder(backend, arrival) : "nobody";
  if (!(backend instanceof StoreBackend)) return ANYONE;
  if (kind !== "store") return "nobody";
  return backend.place === undefined ? ANYONE : callersOfNamespace(JSON.parse(backend.place), namespace);
}
