import { randomUUID } from "node:crypto";
import type { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import type { WebStandardStreamableHTTPServerTransport as Transport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { checkCount, checkFlag, checkOptions, isPlainObject } from "../../core/arguments.ts";
import { type Context, parseContext } from "../../core/context.ts";
import { invalidArgument } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { mayAsk } from "../../workspace/about-files.ts";
import { Workspace } from "../../workspace/workspace.ts";
import type { Authenticate, Listening, ListenOptions, SiteOptions } from "../http/guard.ts";
import { isBusy, type McpServerOptions, mcpServer } from "./server.ts";

export interface McpHttpOptions extends McpServerOptions, SiteOptions {
  /** Asked on every request. A context without a `userId` or a `tenantId` is refused, like none at all. */
  authenticate: Authenticate<Context>;
  /** Default 16 MiB. */
  maxRequestBytes?: number | undefined;
  /** A session ends this long after its last request. Default 1 hour. */
  idleTimeoutMs?: number | undefined;
  /** Past this, a caller's new session ends the one that they used least recently. Default 100. */
  maxSessionsPerCaller?: number | undefined;
}

export interface McpHandler {
  /** Answers on any path, so mount it where you like. */
  fetch(request: Request): Promise<Response>;
  /** Ends every session. The workspace stays open. */
  close(): Promise<void>;
}

interface Session {
  mcp: McpServer;
  transport: Transport;
  idle: NodeJS.Timeout;
}

const LIMIT_OPTIONS = ["maxRequestBytes", "idleTimeoutMs", "maxSessionsPerCaller"] as const;
const ENDPOINT = "/mcp";

function unknownSession(): Response {
  const error = { code: -32001, message: "Session not found. Start a new one." };
  return Response.json({ jsonrpc: "2.0", error, id: null }, { status: 404 });
}

/** The open sessions, by caller, so that an id means nothing with another caller's token. */
class Sessions {
  /** Each caller's sessions are kept in the order of their last use. */
  readonly #byCaller = new Map<string, Map<string, Session>>();
  readonly #workspace: Workspace;
  readonly #options: McpHttpOptions;
  readonly #Transport: typeof Transport;

  constructor(workspace: Workspace, options: McpHttpOptions, transportClass: typeof Transport) {
    this.#workspace = workspace;
    this.#options = options;
    this.#Transport = transportClass;
  }

  handle(request: Request, context: Context): Promise<Response> | Response {
    // The caller is the whole context, so that a session does not outlast a change of role.
    const caller = fingerprint(context);
    const id = request.headers.get("mcp-session-id");
    if (id === null) return this.#start(request, context, caller);
    const own = this.#byCaller.get(caller);
    const session = own?.get(id);
    if (!own || !session) return unknownSession();
    own.delete(id);
    own.set(id, session);
    session.idle.refresh();
    return session.transport.handleRequest(request);
  }

  async #start(request: Request, context: Context, caller: string): Promise<Response> {
    // The client's user is the one whose agent asks, and a server for many users has an operator to decide instead.
    const { elicitation = false, tools, maxRequestBytes = 16 * 1024 * 1024 } = this.#options;
    const files = this.#workspace.as({ threadId: randomUUID(), ...context });
    const mcp = mcpServer(files, { elicitation, tools });
    const transport: Transport = new this.#Transport({
      sessionIdGenerator: randomUUID,
      maxRequestBodySize: maxRequestBytes,
      // A plain answer is faster. Only a question to the user needs a stream.
      enableJsonResponse: !elicitation || !mayAsk(files),
      onsessioninitialized: (id) => this.#keep(caller, id, mcp, transport),
    });
    await mcp.connect(transport);
    return transport.handleRequest(request);
  }

  async #keep(caller: string, id: string, mcp: McpServer, transport: Transport): Promise<void> {
    const { idleTimeoutMs = 3_600_000, maxSessionsPerCaller = 100 } = this.#options;
    const expire = (): void => void (isBusy(mcp) ? idle.refresh() : mcp.close());
    const idle: NodeJS.Timeout = setTimeout(expire, Math.min(idleTimeoutMs, 2 ** 31 - 1)).unref();
    const own = this.#byCaller.get(caller) ?? new Map<string, Session>();
    this.#byCaller.set(caller, own.set(id, { mcp, transport, idle }));
    mcp.server.onclose = () => {
      clearTimeout(idle);
      if (own.delete(id) && own.size === 0) this.#byCaller.delete(caller);
    };
    if (own.size > maxSessionsPerCaller) await own.values().next().value?.mcp.close();
  }

  async close(): Promise<void> {
    const all = [...this.#byCaller.values()].flatMap((own) => [...own.values()]);
    await Promise.all(all.map(({ mcp }) => mcp.close()));
  }
}

/** MCP over Streamable HTTP for many users, to mount in a server of your own. Each session is a run and a thread. */
export async function mcpHandler(workspace: Workspace, options: McpHttpOptions): Promise<McpHandler> {
  if (!(workspace instanceof Workspace)) throw invalidArgument("To serve many users, give the workspace itself.");
  if (typeof options?.authenticate !== "function")
    throw invalidArgument("MCP over HTTP needs authenticate: a function from a bearer token to a context.");
  checkOptions(options, ["authenticate", "elicitation", "tools", "allowedHosts", "allowedOrigins", ...LIMIT_OPTIONS]);
  for (const name of LIMIT_OPTIONS) checkCount(name, options[name], 1);
  checkFlag("elicitation", options.elicitation);
  // Loaded here, so that a server on standard input starts without them.
  const [{ Hono }, { cors }, { checkSite, requireToken }, { WebStandardStreamableHTTPServerTransport }] =
    await Promise.all([
      import("hono"),
      import("hono/cors"),
      import("../http/guard.ts"),
      import("@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js"),
    ]);
  const sessions = new Sessions(workspace, options, WebStandardStreamableHTTPServerTransport);
  const contextOf = async (token: string): Promise<Context | undefined> => {
    const context = await options.authenticate(token);
    return isPlainObject(context) && (context.userId || context.tenantId) ? parseContext(context) : undefined;
  };
  const app = new Hono().use(checkSite(options));
  // Only allowed origins get this far.
  if (options.allowedOrigins?.length) app.use(cors({ origin: (origin) => origin, exposeHeaders: ["mcp-session-id"] }));
  app.all("*", requireToken(contextOf), (c) => sessions.handle(c.req.raw, c.var.who));
  return { fetch: async (request) => app.fetch(request), close: () => sessions.close() };
}

/** Listens on loopback unless `host` says otherwise. `url` is the endpoint to give to clients. */
export async function serveMcpHttp(workspace: Workspace, options: McpHttpOptions & ListenOptions): Promise<Listening> {
  const { host, port, ...rest } = options ?? {};
  const allowedHosts = [...(rest.allowedHosts ?? []), ...(host ? [host] : [])];
  const handler = await mcpHandler(workspace, { ...rest, allowedHosts });
  const { listen } = await import("../http/guard.ts");
  const route = (request: Request): Promise<Response> | Response =>
    new URL(request.url).pathname.replace(/\/$/, "") === ENDPOINT
      ? handler.fetch(request)
      : new Response(`The MCP endpoint is ${ENDPOINT}.`, { status: 404 });
  const server = await listen(route, { host, port });
  return { url: server.url + ENDPOINT, close: () => handler.close().then(server.close) };
}
