import { checkOptions, isPlainObject } from "../core/arguments.ts";
import { placeholdersIn } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { type Path, parsePath, ROOT, segmentsOf } from "../core/path.ts";
import { foldCase } from "../core/spelling.ts";
import type { Backend } from "./backend.ts";
import { choicesOf } from "./choice.ts";
import { StateBackend } from "./store/state-backend.ts";

export interface CompositeBackendOptions {
  /** Serves every path that no route does. Default: a StateBackend. */
  default?: Backend | undefined;
  /** By prefix. A whole segment may be a context field, as in `/tenants/{tenantId}/`. */
  routes?: Record<string, Backend> | undefined;
}

export interface Route {
  /** The route's prefix, with its placeholders unfilled. */
  template: Path;
  /** The names of the prefix. `undefined` stands for a placeholder. */
  shape: (string | undefined)[];
  backend: Backend;
}

export function routeOf(prefix: string, backend: Backend): Route {
  if (backend instanceof CompositeBackend) {
    throw invalidArgument(
      `A CompositeBackend cannot be nested. Give the routes beneath ${prefix} their full prefixes instead.`,
    );
  }
  if (typeof backend?.open !== "function")
    throw invalidArgument(`The route ${prefix} needs a backend, such as new StateBackend().`);
  const template = parsePath(prefix);
  const shape = segmentsOf(template).map((segment) => {
    if (!/[{}]/.test(segment)) return segment;
    if (segment === `{${placeholdersIn(segment)[0]}}`) return undefined;
    throw invalidArgument(`In the route ${prefix}, a placeholder must be a whole segment, as in /tenants/{tenantId}/.`);
  });
  return { template, shape, backend };
}

/** Longer first. At the same length, a fixed name outranks a placeholder. */
function byPrecedence(a: Route, b: Route): number {
  const placeholders = ({ shape }: Route): string => shape.map((name) => Number(name === undefined)).join("");
  return (
    b.shape.length - a.shape.length ||
    Number(placeholders(a) > placeholders(b)) - Number(placeholders(a) < placeholders(b))
  );
}

function liesIn({ place }: Backend, outer: Backend): boolean {
  if (!place || !outer.place) return false;
  if (place.startsWith(outer.place)) return true;
  return foldCase(place).startsWith(foldCase(outer.place)) && outer.placeIgnoresCase?.() === true;
}

export function routeClash(a: Route, b: Route): Error {
  return invalidArgument(
    `The routes ${a.template} and ${b.template} lead to the same files. Give each a namespace or folder of its own.`,
  );
}

/** One tree over several backends. The longest route wins, and hides what other backends have beneath it. */
export class CompositeBackend {
  /** In the order they are tried. The last is the default. */
  readonly routes: readonly Route[];

  constructor(options: CompositeBackendOptions) {
    checkOptions(options, ["default", "routes"]);
    const { routes = {}, default: fallback = new StateBackend() } = options;
    if (!isPlainObject(routes))
      throw invalidArgument('routes maps prefixes to backends, as in { "/memories/": backend }.');
    const all = [...Object.entries(routes), [ROOT, fallback] as const].map(([prefix, backend]) =>
      routeOf(prefix, backend),
    );
    for (const [index, a] of all.entries()) {
      for (const b of all.slice(index + 1)) {
        if (JSON.stringify(a.shape) === JSON.stringify(b.shape)) {
          throw invalidArgument(`The routes ${a.template} and ${b.template} cover the same paths. For /, set default.`);
        }
        for (const here of choicesOf(a.backend))
          if (choicesOf(b.backend).some((there) => liesIn(here, there) || liesIn(there, here))) throw routeClash(a, b);
      }
    }
    this.routes = all.sort(byPrecedence);
  }
}
