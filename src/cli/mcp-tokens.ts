import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { REMOTE } from "../config/default-routes.ts";
import { isPlainObject } from "../core/arguments.ts";
import { type Context, parseContext } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { parseJson } from "../text/json.ts";

const TOKEN = /^[!-~]{16,}$/;

/** Tokens with their contexts. No error repeats a token. */
export function readTokensFile(file: string): Map<string, Context> {
  const name = basename(file);
  const entries = parseJson(readFileSync(file), name);
  if (!Array.isArray(entries) || entries.length === 0 || !entries.every(isPlainObject))
    throw invalidArgument(`${name} must hold a list such as [{ "token": "...", "userId": "alice" }].`);
  const contexts = new Map<string, Context>();
  for (const [index, { token, ...context }] of entries.entries()) {
    const entry = `Entry ${index + 1} of ${name}`;
    if (typeof token !== "string" || !TOKEN.test(token))
      throw invalidArgument(`${entry} needs a token of 16 or more ASCII characters, without spaces.`);
    if (contexts.has(token)) throw invalidArgument(`${entry} has the same token as an earlier one.`);
    if (!context.userId && !context.tenantId) throw invalidArgument(`${entry} needs a userId or a tenantId.`);
    contexts.set(token, { ...REMOTE, ...parseContext(context) });
  }
  return contexts;
}
