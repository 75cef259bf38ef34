import { Hono } from "hono";
import {
  checkSite,
  type Listening,
  type ListenOptions,
  listen,
  requireToken,
  tokenTable,
} from "../adapters/http/guard.ts";
import { systemUser } from "../config/system-user.ts";
import { checkOptions } from "../core/arguments.ts";
import { type Context, parseContext } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { mimeTypeOf } from "../core/mime-type.ts";
import { Workspace } from "../workspace/workspace.ts";
import { OperatorSession } from "./api/operator-session.ts";
import { apiRoutes } from "./api/routes.ts";
import { loadAssets } from "./assets.ts";
import { randomSecret, SignInCodes } from "./sign-in.ts";

export interface ConsoleOptions extends ListenOptions {
  /** Whose name goes into the journal. Default: the operating system's user. */
  operator?: string | undefined;
  /** The identity that the Files page starts with. Fields of your own are kept for every identity, and never shown. */
  context?: Context | undefined;
  /** At least 16 printable ASCII characters. Default: a random one for each start. */
  token?: string | undefined;
  /** Names that the console is reached by, besides the loopback ones and `host`. */
  allowedHosts?: readonly string[] | undefined;
}

export interface RunningConsole extends Listening {
  /** What every API request must carry as `Authorization: Bearer`. */
  token: string;
  /** A link that signs one browser in, once, within 15 minutes. It does not hold the token. */
  signInLink(): string;
}

const LOCKED_DOWN = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const APP_POLICY = `${LOCKED_DOWN}; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob: data:; require-trusted-types-for 'script'; trusted-types 'none'`;
const HEADERS = {
  "cache-control": "no-store",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "x-dns-prefetch-control": "off",
};

/** Serves the web console until it is closed. Closing it leaves the workspace open. */
export async function startConsole(workspace: Workspace, options: ConsoleOptions = {}): Promise<RunningConsole> {
  if (!(workspace instanceof Workspace)) throw invalidArgument("startConsole takes a Workspace.");
  checkOptions(options, ["host", "port", "operator", "context", "token", "allowedHosts"]);
  const { host, port, operator = systemUser(), token = randomSecret(), allowedHosts = [] } = options;
  if (typeof token !== "string" || !/^[!-~]{16,}$/.test(token))
    throw invalidArgument("The console's token needs at least 16 printable ASCII characters, without spaces.");
  if (typeof operator !== "string" || operator.trim() === "") throw invalidArgument("The operator needs a name.");

  const session = new OperatorSession(workspace, operator, parseContext(options.context ?? {}));
  const assets = await loadAssets();
  const codes = new SignInCodes();
  const app = new Hono();
  app.use(async (c, next) => {
    const policy = c.req.path === "/" ? APP_POLICY : `${LOCKED_DOWN}; sandbox`;
    await next();
    for (const [name, value] of Object.entries({ ...HEADERS, "content-security-policy": policy }))
      c.res.headers.set(name, value);
  });
  app.use(checkSite({ allowedHosts: host ? [host, ...allowedHosts] : allowedHosts }));
  app.post(
    "/sign-in",
    requireToken((code) => codes.redeem(code)),
    (c) => c.json({ token }),
  );
  app.use("/api/*", requireToken(tokenTable([[token, operator]])));
  app.route("/api", apiRoutes(session));
  for (const [name, bytes] of assets) {
    const headers = { "content-type": `${mimeTypeOf(name, true)}; charset=utf-8` };
    app.get(name === "index.html" ? "/" : `/${name}`, (c) => c.body(bytes as Uint8Array<ArrayBuffer>, 200, headers));
  }

  const server = await listen(app.fetch, { host, port });
  return { ...server, token, signInLink: () => `${server.url}/#/sign-in?code=${codes.issue()}` };
}
