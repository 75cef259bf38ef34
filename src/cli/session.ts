import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Config, openWorkspace, storeUrlOf } from "../config/config.ts";
import { findConfigFile, loadConfigFile } from "../config/config-file.ts";
import { systemUser } from "../config/system-user.ts";
import { type Context, parseContext } from "../core/context.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { resolveStoreUrl } from "../engines/open.ts";
import { Store } from "../store/store.ts";
import { Workspace } from "../workspace/workspace.ts";

export interface GlobalOptions {
  dir?: string;
  config?: string;
  store?: string;
  user?: string;
  tenant?: string;
  thread?: string;
  /** Context fields of the application's own. */
  field?: Record<string, string>;
  admin?: boolean;
  yes?: boolean;
  json?: boolean;
}

export interface Session {
  workspace: Workspace;
  context: Context;
  configFile?: string | undefined;
  /** Absent if the config exports a Workspace. */
  config?: Config | undefined;
  /** Absent if the config opened the store itself. It may hold a password. */
  storeUrl?: string | undefined;
}

/** Flags outrank the config, and the config outranks the defaults. Unless `create`, a missing store is an error. */
export async function openSession(
  options: GlobalOptions,
  { create = true, keepFormat = false } = {},
): Promise<Session> {
  const start = resolve(options.dir ?? ".");
  if (!create && !existsSync(start)) throw new CairnError("not_found", { path: `The folder ${start}` });
  const configFile = options.config === undefined ? findConfigFile(start) : resolve(options.config);
  const folder = configFile ? dirname(configFile) : start;
  const store = options.store === undefined ? undefined : resolveStoreUrl(options.store, start);
  const loaded = configFile ? await loadInFolder(configFile) : {};
  const configured = parseContext((loaded instanceof Workspace ? undefined : loaded.context) ?? {});
  const context = {
    ...configured,
    ...options.field,
    userId: options.user ?? configured.userId ?? systemUser(),
    tenantId: options.tenant ?? configured.tenantId,
    threadId: options.thread ?? configured.threadId,
  };
  if (loaded instanceof Workspace) {
    if (store === undefined) return { workspace: loaded, context, configFile };
    await loaded.close();
    throw invalidArgument("--store cannot replace the store of a config that exports a Workspace.");
  }
  if (store !== undefined && loaded.store instanceof Store) await loaded.store.close();
  const config = store === undefined ? loaded : { ...loaded, store };
  const workspace = await openWorkspace(config, folder, { create, keepFormat });
  return { workspace, context, configFile, config, storeUrl: storeUrlOf(config, folder) };
}

/** Relative paths in a config's own code must mean the same wherever the command was started. */
async function loadInFolder(file: string): Promise<Config | Workspace> {
  const before = process.cwd();
  if (existsSync(file)) process.chdir(dirname(file));
  return loadConfigFile(file).finally(() => process.chdir(before));
}
