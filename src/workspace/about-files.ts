// What adapters, tools and the command need to know about a caller's files. None of it leads past the rules.
import { fingerprint } from "../core/hash.ts";
import type { Path } from "../core/path.ts";
import { Approvals } from "./approvals/approvals.ts";
import { type Files, viewOf } from "./files.ts";
import type { Access } from "./gate/rules.ts";

/** `invalid_argument` unless a workspace gave them. */
export const checkFiles = (files: Files): void => void viewOf(files);

/** Whether any change can wait for a person. */
export const mayAsk = (files: Files): boolean => viewOf(files).policy.asks;

export const hasNativeShell = (files: Files): boolean =>
  viewOf(files).setup.routes.some(({ backend }) => backend.shell);

/** The path with its links resolved. `denied` if it is off limits. */
export const realPathOf = (files: Files, path: string): Path => viewOf(files).resolve(path).path;

/** The rules that bind a resolved path, other than `read-write`. */
export const limitsOn = (files: Files, path: Path): Access[] => viewOf(files).policy.limitsOn(path);

/** Names a call that waits for approval. Another tenant or user gets another ticket for the same details. */
export const ticketFor = (files: Files, details: readonly unknown[]): string =>
  fingerprint([viewOf(files).actor.space.id, ...details]);

export function approvalsOf(files: Files): Approvals {
  const { setup, options } = viewOf(files);
  return new Approvals(setup, options.graphFiles);
}
