import { once } from "node:events";
import { createInterface } from "node:readline";
import { DEMO_CONTEXT, openDemoWorkspace, type RunningConsole, startConsole } from "../console/index.ts";
import { LINK_MINUTES } from "../console/sign-in.ts";
import { invalidArgument } from "../core/errors.ts";
import { type GlobalOptions, openSession, type Session } from "./session.ts";

export interface ConsoleCommandOptions extends GlobalOptions {
  demo?: boolean;
  port?: number;
  host?: string;
  allowHost?: string[];
  operator?: string;
}

async function openDemo({ store, config, tenant, user, thread }: GlobalOptions): Promise<Session> {
  if (store !== undefined || config !== undefined)
    throw invalidArgument("--demo has its own data, in memory. Leave out --store and --config.");
  const context = { tenantId: tenant ?? DEMO_CONTEXT.tenantId, userId: user ?? DEMO_CONTEXT.userId, threadId: thread };
  return { workspace: await openDemoWorkspace(), context };
}

function announce(server: RunningConsole, { json }: GlobalOptions, ownToken: boolean): void {
  const link = ownToken ? `${server.url}/` : server.signInLink();
  const note = ownToken
    ? "Sign in with the token in CAIRNFS_CONSOLE_TOKEN."
    : `The link signs in one browser, within ${LINK_MINUTES} minutes.${process.stdin.isTTY ? " Press Enter for another." : ""}`;
  console.log(json ? JSON.stringify({ url: server.url, link }) : `cairnfs console: ${link}\n${note} Ctrl+C stops it.`);
}

/** Serves until it is interrupted. The token is never printed. */
export async function serveConsole(options: ConsoleCommandOptions): Promise<void> {
  const { host, port, operator, allowHost: allowedHosts } = options;
  const token = process.env.CAIRNFS_CONSOLE_TOKEN?.trim() || undefined;
  const { workspace, context } = await (options.demo ? openDemo(options) : openSession(options));
  try {
    const server = await startConsole(workspace, { host, port, operator, allowedHosts, context, token });
    const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
    const showLink = (): void => announce(server, options, token !== undefined);
    const keyboard = process.stdin.isTTY ? createInterface({ input: process.stdin }).on("line", showLink) : undefined;
    showLink();
    await stopped;
    keyboard?.close();
    await server.close();
  } finally {
    await workspace.close();
  }
}
