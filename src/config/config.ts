import { resolve } from "node:path";
import type { Backend } from "../backends/backend.ts";
import { ChoiceBackend } from "../backends/choice.ts";
import { CompositeBackend } from "../backends/composite.ts";
import { FilesystemBackend, type FilesystemBackendOptions } from "../backends/disk/filesystem-backend.ts";
import { StateBackend, type StateBackendOptions } from "../backends/store/state-backend.ts";
import { StoreBackend, type StoreBackendOptions } from "../backends/store/store-backend.ts";
import { checkOptions, isPlainObject } from "../core/arguments.ts";
import type { Context } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { resolveStoreUrl } from "../engines/open.ts";
import { openStore, type Store } from "../store/store.ts";
import { openExistingStore } from "../store/store-url.ts";
import { Workspace, type WorkspaceOptions } from "../workspace/workspace.ts";
import { DEFAULT_ROUTES } from "./default-routes.ts";

/** A backend as plain data, for JSON. */
export type BackendSpec =
  | ({ type: "state" } & StateBackendOptions)
  | ({ type: "store" } & StoreBackendOptions)
  | ({ type: "filesystem" } & FilesystemBackendOptions);

/** One of a route's list of backends. A caller gets the first whose `when` fields their context has. */
export type BackendChoice = BackendSpec & { when?: readonly string[] | undefined };

type RouteSpec = Backend | BackendSpec | readonly BackendChoice[];

/** What `cairnfs.config.*` holds. Relative paths in URLs and specs start at the config's folder. */
export interface Config extends Pick<WorkspaceOptions, "backend" | "rules" | "retention"> {
  /** Default: `sqlite:.cairnfs/store.db`. */
  store?: string | Store | undefined;
  /** Instead of `backend`. `/` is the default route. With neither: `/memories/` in the store, `/workspace/` on disk. */
  routes?: Record<string, RouteSpec> | undefined;
  /** Defaults for the command's context. */
  context?: Context | undefined;
}

export const DEFAULT_STORE_URL = "sqlite:.cairnfs/store.db";

/** Gives a config file its types. */
export function defineConfig(config: Config): Config {
  return config;
}

function choiceBackendFor(prefix: string, specs: readonly BackendChoice[], folder: string): Backend {
  const isChoice = ({ when, ...spec }: BackendChoice, index: number): boolean =>
    "type" in spec &&
    (when === undefined
      ? index === specs.length - 1
      : Array.isArray(when) && when.length > 0 && when.every((field) => typeof field === "string"));
  if (specs.length === 0 || !specs.every(isPlainObject) || !specs.every(isChoice)) {
    throw invalidArgument(
      `In the list for ${prefix}, each backend needs a type, and all but the last need fields such as when: ["tenantId"].`,
    );
  }
  return new ChoiceBackend(
    specs.map(({ when = [], ...spec }) => ({ when, backend: backendFor(prefix, spec, folder) })),
  );
}

function backendFor(prefix: string, spec: RouteSpec, folder: string): Backend {
  if (Array.isArray(spec)) return choiceBackendFor(prefix, spec, folder);
  if (!isPlainObject(spec) || "open" in spec) return spec as Backend;
  const { type, ...options } = spec as BackendSpec;
  if (type === "state") return new StateBackend(options as StateBackendOptions);
  if (type === "store") return new StoreBackend(options as StoreBackendOptions);
  if (type !== "filesystem")
    throw invalidArgument(`The route ${prefix} needs a type: "state", "store" or "filesystem".`);
  const { rootDir } = options as FilesystemBackendOptions;
  return new FilesystemBackend({
    ...options,
    rootDir: typeof rootDir === "string" && rootDir ? resolve(folder, rootDir) : rootDir,
  });
}

function compositeOf(routes: Record<string, RouteSpec>, folder: string): CompositeBackend {
  if (!isPlainObject(routes)) throw invalidArgument("routes maps prefixes to backends.");
  const { "/": fallback, ...others } = Object.fromEntries(
    Object.entries(routes).map(([prefix, spec]) => [prefix, backendFor(prefix, spec, folder)]),
  );
  return new CompositeBackend({ default: fallback, routes: others });
}

/** Where a config's store is, unless the config opened it itself. */
export function storeUrlOf(config: Config, folder: string): string | undefined {
  // `store: process.env.UNSET` must not quietly mean another store.
  if ("store" in config && !config.store)
    throw invalidArgument("The config's store is empty. If it comes from an environment variable, set that.");
  const { store = DEFAULT_STORE_URL } = config;
  return typeof store === "string" ? resolveStoreUrl(store, folder) : undefined;
}

export async function openWorkspace(
  config: Config,
  folder: string,
  { create = true, keepFormat = false } = {},
): Promise<Workspace> {
  checkOptions(config, ["store", "backend", "routes", "rules", "retention", "context", "$schema"]);
  const { routes = DEFAULT_ROUTES, rules, retention } = config;
  if (config.backend && config.routes) throw invalidArgument("A config has either backend or routes, not both.");
  const backend = config.backend ?? compositeOf(routes, folder);
  const url = storeUrlOf(config, folder);
  const store =
    url === undefined
      ? (config.store as Store)
      : await (create ? openStore(url) : openExistingStore(url, { keepFormat }));
  try {
    return new Workspace({ store, backend, rules, retention });
  } catch (error) {
    if (url !== undefined) await store.close();
    throw error;
  }
}
