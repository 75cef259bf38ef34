import { randomBytes } from "node:crypto";
import { tokenTable } from "../adapters/http/guard.ts";

export const LINK_MINUTES = 15;

export const randomSecret = (): string => randomBytes(32).toString("base64url");

/** Codes that a browser trades for the token, once. A link that stays in a log or a history is then worth nothing. */
export class SignInCodes {
  readonly #expiries = new Map<string, number>();

  issue(): string {
    const code = randomSecret();
    this.#expiries.set(code, Date.now() + LINK_MINUTES * 60_000);
    return code;
  }

  redeem(given: string): true | undefined {
    const code = tokenTable([...this.#expiries.keys()].map((known) => [known, known] as const))(given);
    if (code === undefined) return undefined;
    const expiry = this.#expiries.get(code) as number;
    this.#expiries.delete(code);
    return Date.now() < expiry || undefined;
  }
}
