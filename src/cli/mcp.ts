import { Console } from "node:console";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { mcpServer } from "../adapters/mcp.ts";
import { type GlobalOptions, openSession } from "./session.ts";

/** Serves until the client goes away. Each start is a new thread unless `--thread` names one. */
export async function serveMcp(options: GlobalOptions): Promise<void> {
  // Standard output carries the protocol, so a config's logging must not reach it.
  globalThis.console = new Console(process.stderr);
  const { workspace, context } = await openSession(options);
  const server = mcpServer(workspace.as({ ...context, threadId: context.threadId ?? randomUUID() }));
  await server.connect(new StdioServerTransport());
  // Node gets here once input has ended and every call in progress has been answered.
  await Promise.race(["beforeExit", "SIGINT", "SIGTERM"].map((event) => once(process, event)));
  await server.close();
  await workspace.close();
}
