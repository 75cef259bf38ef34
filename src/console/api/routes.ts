import { type Context, Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { z } from "zod";
import { CairnError, type ErrorCode, invalidArgument } from "../../core/errors.ts";
import { packageVersion } from "../../core/version.ts";
import type { CallName, Failure } from "../protocol.ts";
import { approvalHandlers } from "./approvals.ts";
import { bytesAt, fileAddress } from "./content.ts";
import { fileHandlers } from "./files.ts";
import type { Handlers, OperatorSession } from "./operator-session.ts";
import { runHandlers } from "./runs.ts";
import { storeHandlers } from "./store.ts";

const handlers: Handlers<CallName> = {
  session: {
    input: z.strictObject({}),
    run: ({ operator, startingIds }) => ({ operator, version: packageVersion(), context: startingIds }),
  },
  ...fileHandlers,
  ...runHandlers,
  ...approvalHandlers,
  ...storeHandlers,
};

const STATUSES: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  not_found: 404,
  denied: 403,
  exists: 409,
  conflict: 409,
  approval_required: 409,
  too_large: 413,
  unavailable: 503,
  corrupt: 500,
};

async function inputOf<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const parsed = schema.safeParse(await c.req.json().catch(() => undefined));
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) => `${path.join(".") || "The JSON body"}: ${message}.`);
  throw invalidArgument(problems.join(" "));
}

async function answer<Name extends CallName>(c: Context, session: OperatorSession, name: Name): Promise<Response> {
  const handler = handlers[name];
  const output = await handler.run(session, await inputOf(c, handler.input));
  return c.body(JSON.stringify(output), 200, { "content-type": "application/json" });
}

/** Everything is a POST, so that no path or id lands in a proxy's log and no page can embed an answer. */
export function apiRoutes(session: OperatorSession): Hono {
  const api = new Hono();
  for (const name of Object.keys(handlers) as CallName[]) api.post(`/${name}`, (c) => answer(c, session, name));
  api.post("/raw", async (c) => {
    const bytes = await bytesAt(session, await inputOf(c, fileAddress));
    // Never the file's own type: a browser must have no reason to interpret what an agent wrote.
    const headers = { "content-type": "application/octet-stream", "content-disposition": "attachment" };
    return c.body(bytes as Uint8Array<ArrayBuffer>, 200, headers);
  });
  api.onError((error, c) => {
    if (error instanceof CairnError)
      return c.json<Failure>({ code: error.code, message: error.message }, STATUSES[error.code] ?? 400);
    console.error(`cairnfs console: ${JSON.stringify(String(error))}`);
    return c.json<Failure>({ code: "internal", message: "The console failed. Its terminal has the cause." }, 500);
  });
  return api;
}
