// Who may talk to a server of ours. Every HTTP surface puts these in front of its routes.
import { hash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Context, MiddlewareHandler } from "hono";
import { checkCount } from "../../core/arguments.ts";
import { CairnError, invalidArgument, systemCode } from "../../core/errors.ts";

export interface SiteOptions {
  /** Names that the server is reached by besides the loopback ones, such as `files.example.com`. Any port matches. */
  allowedHosts?: readonly string[] | undefined;
  /** Web origins besides the server's own whose requests are accepted, such as `https://app.example.com`. */
  allowedOrigins?: readonly string[] | undefined;
}

export interface ListenOptions {
  /** The address to bind. Default 127.0.0.1, which only this machine can reach. */
  host?: string | undefined;
  /** Default 0: any free port. */
  port?: number | undefined;
}

export interface Listening {
  /** Without a final slash: `http://127.0.0.1:4280`. */
  url: string;
  /** Stops listening and cuts the connections that are open. */
  close(): Promise<void>;
}

/** Whom a token stands for. Nothing refuses it. */
export type Authenticate<Who> = (token: string) => Who | undefined | null | Promise<Who | undefined | null>;

const LOOPBACK = "127.0.0.1";
const LOOPBACK_NAMES = ["localhost", LOOPBACK, "[::1]"];

const inUrl = (host: string): string => (isIPv6(host) ? `[${host}]` : host);
const parseUrl = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);

function parseHostname(host: string): string {
  const url = parseUrl(`http://${inUrl(host)}`);
  if (url?.pathname !== "/") throw invalidArgument(`"${host}" is not a host name, such as files.example.com.`);
  return url.hostname;
}

function parseOrigin(text: string): string {
  const origin = parseUrl(text)?.origin ?? "null";
  if (origin === "null") throw invalidArgument(`"${text}" is not an origin, such as https://app.example.com.`);
  return origin;
}

/** Answers 403 to a name that is not ours, as DNS rebinding would give, and to a page of another site. */
export function checkSite({ allowedHosts = [], allowedOrigins = [] }: SiteOptions = {}): MiddlewareHandler {
  const hostnames = new Set([...LOOPBACK_NAMES, ...allowedHosts.map(parseHostname)]);
  const origins = new Set(allowedOrigins.map(parseOrigin));
  return async (c, next) => {
    const own = parseUrl(`http://${c.req.header("host") ?? new URL(c.req.url).host}`);
    if (!own || !hostnames.has(own.hostname)) return c.text("This host name is not among the allowed hosts.", 403);
    const origin = c.req.header("origin");
    if (origin !== undefined && !origins.has(origin) && parseUrl(origin)?.host !== own.host) {
      return c.text("This origin is not among the allowed origins.", 403);
    }
    return next();
  };
}

function bearerToken(c: Context): string | undefined {
  return c.req.header("authorization")?.match(/^Bearer +(\S+)$/i)?.[1];
}

/** Answers 401 unless the request has a token that stands for someone, whom routes then get as `c.var.who`. */
export function requireToken<Who>(
  authenticate: Authenticate<Who>,
  tokenOf: (c: Context) => string | undefined = bearerToken,
): MiddlewareHandler<{ Variables: { who: Who } }> {
  return async (c, next) => {
    const token = tokenOf(c);
    const who = token && (await authenticate(token));
    if (!who) return c.text("A valid token is needed.", 401, { "www-authenticate": "Bearer" });
    c.set("who", who);
    return next();
  };
}

/** Looks a token up in a time that does not depend on how much of it is right. */
export function tokenTable<Who>(entries: Iterable<readonly [string, Who]>): (token: string) => Who | undefined {
  const digestOf = (token: string): Buffer => hash("sha256", token, "buffer");
  const known = Array.from(entries, ([token, who]) => ({ digest: digestOf(token), who }));
  return (token) => {
    const given = digestOf(token);
    return known.filter(({ digest }) => timingSafeEqual(digest, given))[0]?.who;
  };
}

/** Serves a fetch handler, such as a Hono app's. */
export async function listen(
  fetch: (request: Request) => Response | Promise<Response>,
  { host, port = 0 }: ListenOptions = {},
): Promise<Listening> {
  // Node would take an empty host to mean every address.
  const address = host || LOOPBACK;
  checkCount("port", port);
  // The host application's own Request and Response must stay as they are.
  const server = createServer(getRequestListener(fetch, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(port, address), "listening");
  } catch (cause) {
    const hint = `Cannot listen on ${inUrl(address)}:${port} (${systemCode(cause)}). Choose another address or port.`;
    throw new CairnError("invalid_argument", { hint, cause });
  }
  const reachedAt = address === "0.0.0.0" || address === "::" ? LOOPBACK : inUrl(address);
  return {
    url: `http://${reachedAt}:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
