import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { CairnError, invalidArgument } from "../core/errors.ts";
import type { Engine } from "./engine.ts";
import { LOG_NAME } from "./private-files.ts";

/** `sqlite:agent.db`, `sqlite:/var/agent.db` and `sqlite:///var/agent.db` all name a path. */
function pathIn(url: string): string {
  // A true file URL spells a space as %20.
  if (url.startsWith("file:///")) return fileURLToPath(url);
  const path = url.replace(/^[^:]+:(?:\/\/)?/, "");
  if (path === "") throw invalidArgument(`The store URL "${url}" needs a path after the colon.`);
  return path;
}

/** The file or folder of a store on this machine. */
export function localPathOf(url: string): string | undefined {
  const path = /^(?:sqlite|file):/.test(url) ? pathIn(url) : undefined;
  return path === ":memory:" ? undefined : path;
}

/** Opening a store on this machine would create it, which a reader must not do. */
export function checkStoreExists(url: string): void {
  const path = localPathOf(url);
  if (path === undefined || existsSync(url.startsWith("file:") ? join(path, LOG_NAME) : path)) return;
  throw new CairnError("not_found", { path, hint: "There is no store there, and readOnly creates none." });
}

/** The URL with its path, if it has one, made absolute. */
export function resolveStoreUrl(url: string, folder: string): string {
  const path = localPathOf(url);
  return path === undefined ? url : `${url.slice(0, url.indexOf(":"))}:${resolve(folder, path)}`;
}

/** Whether it is a URL and not a path. One letter before a colon is a Windows drive. */
export function isUrl(place: string): boolean {
  return /^[a-z][a-z+]+:/i.test(place);
}

/** A bare path names a SQLite file. */
export function asStoreUrl(place: string): string {
  return isUrl(place) ? place : `sqlite:${place}`;
}

type Opener = (url: string) => Promise<Engine>;

const postgres: Opener = async (url) => (await import("./postgres.ts")).postgresEngine({ url });
const mysql: Opener = async (url) => (await import("./mysql.ts")).mysqlEngine({ url });
const redis: Opener = async (url) => (await import("./redis.ts")).redisEngine({ url });
const mongodb: Opener = async (url) => (await import("./mongodb.ts")).mongodbEngine({ url });

/** Each engine, and its driver, loads only when its scheme is used. */
const OPENERS = new Map<string, Opener>([
  ["memory", async () => (await import("./memory.ts")).memoryEngine()],
  ["sqlite", async (url) => (await import("./sqlite.ts")).sqliteEngine({ file: pathIn(url) })],
  ["file", async (url) => (await import("./json-files.ts")).jsonFilesEngine({ folder: pathIn(url) })],
  ["postgres", postgres],
  ["postgresql", postgres],
  ["mysql", mysql],
  ["mariadb", mysql],
  ["redis", redis],
  ["rediss", redis],
  ["mongodb", mongodb],
  ["mongodb+srv", mongodb],
]);

export async function openEngine(url: string): Promise<Engine> {
  const open = OPENERS.get(/^([a-z+]+):/.exec(url)?.[1] ?? "");
  if (open) return open(url);
  // The URL may hold a password, so it is not repeated.
  throw invalidArgument(
    `A store URL starts with one of: ${[...OPENERS.keys()].map((scheme) => `${scheme}:`).join(" ")}`,
  );
}
