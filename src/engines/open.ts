import { resolve } from "node:path";
import { invalidArgument } from "../core/errors.ts";
import type { Engine } from "./engine.ts";

/** `sqlite:agent.db`, `sqlite:/var/agent.db` and `sqlite:///var/agent.db` all name a path. */
function pathIn(url: string): string {
  const path = url.replace(/^[^:]+:(?:\/\/)?/, "");
  if (path === "") throw invalidArgument(`The store URL "${url}" needs a path after the colon.`);
  return path;
}

/** The URL with its path, if it has one, made absolute. */
export function resolveStoreUrl(url: string, folder: string): string {
  const scheme = /^(?:sqlite|file):/.exec(url)?.[0];
  return scheme && pathIn(url) !== ":memory:" ? scheme + resolve(folder, pathIn(url)) : url;
}

/** Each engine, and its driver, loads only when its scheme is used. */
const OPENERS = new Map<string, (url: string) => Promise<Engine>>([
  ["memory", async () => (await import("./memory.ts")).memoryEngine()],
  ["sqlite", async (url) => (await import("./sqlite.ts")).sqliteEngine({ file: pathIn(url) })],
]);

export async function openEngine(url: string): Promise<Engine> {
  const open = OPENERS.get(/^([a-z+]+):/.exec(url)?.[1] ?? "");
  if (open) return open(url);
  // The URL may hold a password, so it is not repeated.
  throw invalidArgument(
    `A store URL starts with one of: ${[...OPENERS.keys()].map((scheme) => `${scheme}:`).join(" ")}`,
  );
}
