import type { EventEmitter } from "node:events";
import { CairnError, invalidArgument } from "../../core/errors.ts";

export const WRONG_LOGIN = "It refused the user name or password.";
export const NO_RIGHTS = "The user lacks a right that cairnfs needs.";
export const NO_DATABASE = "The database in the URL does not exist. Create it first.";
export const READ_ONLY = "It is read-only. Connect to the primary.";
export const UNREACHABLE = "It cannot be reached. Check that it is running, and its host and port.";

const NETWORK_HINTS: Hints = {
  ECONNREFUSED: UNREACHABLE,
  EHOSTUNREACH: UNREACHABLE,
  ETIMEDOUT: UNREACHABLE,
  ENOTFOUND: "Its host name is unknown.",
  ECONNRESET: "The connection was lost.",
  EPIPE: "The connection was lost.",
};
/** A driver's message is shown only if it is plain words, since it then holds no address, path or quoted name. */
const PLAIN_SENTENCE = /^([A-Za-z ,:-]+)\.?$/;
const BAD_URL_CODES = ["ERR_INVALID_URL", "MongoParseError", "URIError"];

/** A driver's code for the error; failing that, Redis's leading word; failing that, the error's class. */
export function codeOf(error: unknown): string {
  const { code, name, message } = error as { code?: unknown; name?: string; message?: string };
  return String(code ?? (name === "ReplyError" ? message?.split(" ", 1)[0] : name));
}

/** The advice to show for each code that `codeOf` gives. */
export type Hints = Record<string, string>;

/** Drivers hang the URL, the login command or the query on their errors, so the cause is a copy without those. */
export function translate(error: unknown, name: string, hints: Hints, secrets: readonly string[]): CairnError {
  if (error instanceof CairnError) return error;
  const code = codeOf(error);
  if (BAD_URL_CODES.includes(code)) {
    return invalidArgument(`The ${name} URL is not valid. Check its options, and percent-encode its password.`);
  }
  const message = secrets.reduce((text, secret) => text.replaceAll(secret, "***"), String((error as Error).message));
  const hint =
    hints[code] ?? NETWORK_HINTS[code] ?? (code === "Error" ? PLAIN_SENTENCE.exec(message)?.[1]?.concat(".") : "");
  return new CairnError("unavailable", {
    hint: `${name} failed${code === "Error" ? "" : ` (${code})`}.${hint ? ` ${hint}` : ""}`,
    cause: Object.assign(new Error(message), { code }),
  });
}

const ignore = (): void => {};

/** An "error" event that nobody hears ends the process. The calls that it affects fail by themselves. */
export function surviveErrors(emitter: EventEmitter): void {
  if (emitter.listenerCount("error", ignore) === 0) emitter.on("error", ignore);
}
