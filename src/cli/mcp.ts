import { Console } from "node:console";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type McpServerOptions, mcpServer, serveMcpHttp } from "../adapters/mcp.ts";
import type { Context } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { loadPeer } from "../core/optional-peer.ts";
import { executeTool } from "../shell/index.ts";
import { fileTools } from "../tools/index.ts";
import { hasNativeShell } from "../workspace/about-files.ts";
import { viewOf } from "../workspace/files.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { ClosingStdioTransport } from "./mcp-stdio.ts";
import { readTokensFile } from "./mcp-tokens.ts";
import { type GlobalOptions, openSession } from "./session.ts";

export interface McpOptions {
  shell?: boolean;
  elicitation?: boolean;
  http?: boolean;
  tokens?: string;
  host?: string;
  port?: number;
  allowHost?: string[];
  allowOrigin?: string[];
}

const DEFAULT_PORT = 4281;

/** A flag that would be ignored is refused, since each of them is about who gets access. */
function checkFlags({ user, tenant, thread, field, admin }: GlobalOptions, options: McpOptions): void {
  const { http, tokens, host, port, allowHost, allowOrigin } = options;
  if (admin) throw invalidArgument("An agent is always bound by the rules, so mcp takes no --admin.");
  if (!http && (tokens ?? host ?? port ?? allowHost ?? allowOrigin) !== undefined)
    throw invalidArgument("--tokens, --host, --port, --allow-host and --allow-origin need --http.");
  if (http && !tokens) throw invalidArgument("--http needs --tokens FILE: nobody gets access without a token.");
  if (http && (user ?? tenant ?? thread ?? field) !== undefined)
    throw invalidArgument("With --http the tokens file says who is calling. Put the user and other fields there.");
}

async function serverOptions(workspace: Workspace, { shell, elicitation }: McpOptions): Promise<McpServerOptions> {
  if (!shell) return { elicitation };
  const native = hasNativeShell(workspace.as());
  if (!native) await loadPeer("just-bash", () => import("just-bash"));
  return { elicitation, tools: [...fileTools, executeTool({ native })] };
}

/** The routes that give a user's own place to callers of two tenants. A config that says so is obeyed, but may not mean it. */
function routesAcrossTenants(workspace: Workspace, callers: Iterable<Context>): Set<string> {
  const tenantOf = new Map<string, string | undefined>();
  const routes = new Set<string>();
  for (const context of callers) {
    for (const { route, volume } of viewOf(workspace.as(context)).tree.mounts) {
      if (volume?.space.owner?.userId === undefined) continue;
      if (!tenantOf.has(volume.space.id)) tenantOf.set(volume.space.id, context.tenantId);
      if (tenantOf.get(volume.space.id) !== context.tenantId) routes.add(route.template);
    }
  }
  return routes;
}

/** Serves until the client goes away or a signal comes. Each session is a new thread unless its context names one. */
export async function serveMcp(globalOptions: GlobalOptions, options: McpOptions): Promise<void> {
  checkFlags(globalOptions, options);
  const tokens = options.tokens === undefined ? undefined : readTokensFile(options.tokens);
  // Standard output carries the protocol, so a config's logging must not reach it.
  globalThis.console = new Console(process.stderr);
  const { workspace, context } = await openSession(globalOptions);
  try {
    const common = await serverOptions(workspace, options);
    let server: { close(): Promise<void> };
    const stops: Promise<unknown>[] = ["SIGINT", "SIGTERM"].map((signal) => once(process, signal));
    if (tokens) {
      for (const route of routesAcrossTenants(workspace, tokens.values()))
        console.error(`Users of different tenants who have the same id share ${route}. Put {tenantId} in its backend.`);
      const { host, port = DEFAULT_PORT, allowHost: allowedHosts, allowOrigin: allowedOrigins } = options;
      const authenticate = (await import("../adapters/http/guard.ts")).tokenTable(tokens);
      const settings = { ...common, authenticate, host, port, allowedHosts, allowedOrigins };
      const listening = await serveMcpHttp(workspace, settings);
      process.stdout.write(`${globalOptions.json ? JSON.stringify({ url: listening.url }) : listening.url}\n`);
      server = listening;
    } else {
      const mcp = mcpServer(workspace.as({ ...context, threadId: context.threadId ?? randomUUID() }), common);
      const transport = new ClosingStdioTransport();
      await mcp.connect(transport);
      stops.push(transport.closed);
      server = mcp;
    }
    await Promise.race(stops);
    await server.close();
  } finally {
    await workspace.close();
  }
}
