import { retry } from "./concurrency.ts";
import { systemCode } from "./errors.ts";

const IN_USE_CODES = ["EPERM", "EACCES", "EBUSY"];
const PATIENCE_MS = 5000;

/**
 * Runs a rename or a removal. Windows refuses those while a reader or a virus scanner has the file open, which seldom
 * lasts, so there it is tried again for a few seconds.
 */
export function whenNotInUse<T>(operation: () => T): Promise<T> {
  const when = (error: unknown): boolean =>
    process.platform === "win32" && IN_USE_CODES.includes(systemCode(error) ?? "");
  return retry(operation, { when, timeoutMs: PATIENCE_MS });
}
