import { userInfo } from "node:os";
import { dirname, resolve } from "node:path";
import { type Config, openWorkspace } from "../config/config.ts";
import { findConfigFile, loadConfigFile } from "../config/config-file.ts";
import { type Context, parseContext } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { resolveStoreUrl } from "../engines/open.ts";
import { Workspace } from "../workspace/workspace.ts";

export interface GlobalOptions {
  dir?: string;
  config?: string;
  store?: string;
  user?: string;
  tenant?: string;
  thread?: string;
  json?: boolean;
}

export interface Session {
  workspace: Workspace;
  context: Context;
}

/** Flags outrank the config, and the config outranks the defaults. */
export async function openSession(options: GlobalOptions): Promise<Session> {
  // Relative paths in a config's own code must mean the same wherever the command was started.
  const start = resolve(options.dir ?? ".");
  const file = options.config === undefined ? findConfigFile(start) : resolve(options.config);
  const folder = file ? dirname(file) : start;
  const store = options.store === undefined ? undefined : resolveStoreUrl(options.store, start);
  const loaded: Config | Workspace = file ? await inFolder(folder, () => loadConfigFile(file)) : {};
  if (loaded instanceof Workspace && store)
    throw invalidArgument("--store cannot replace the store of a config that exports a Workspace.");

  const workspace =
    loaded instanceof Workspace ? loaded : await openWorkspace({ ...loaded, ...(store && { store }) }, folder);
  const configured = parseContext((loaded instanceof Workspace ? undefined : loaded.context) ?? {});
  const context = {
    ...configured,
    userId: options.user ?? configured.userId ?? userInfo().username,
    tenantId: options.tenant ?? configured.tenantId,
    threadId: options.thread ?? configured.threadId,
  };
  return { workspace, context };
}

async function inFolder<T>(folder: string, task: () => Promise<T>): Promise<T> {
  const before = process.cwd();
  process.chdir(folder);
  return task().finally(() => process.chdir(before));
}
