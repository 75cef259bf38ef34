import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { isPlainObject } from "../core/arguments.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { decode, UTF8 } from "../core/text.ts";
import { Workspace } from "../workspace/workspace.ts";
import type { Config } from "./config.ts";

const NAMES = ["ts", "mts", "js", "mjs", "json"].map((extension) => `cairnfs.config.${extension}`);

/** Two configs are refused, because the rules in the one that lost would silently not apply. */
export function findConfigFile(folder: string): string | undefined {
  const found = NAMES.filter((name) => existsSync(join(folder, name)));
  if (found.length > 1)
    throw invalidArgument(`There are several configs: ${found.join(", ")}. Keep one, or name one with --config.`);
  return found[0] && join(folder, found[0]);
}

async function evaluate(file: string): Promise<unknown> {
  const text = decode(readFileSync(file), UTF8, basename(file));
  if (file.endsWith(".json")) return JSON.parse(text);
  const { createJiti } = await import("jiti");
  // The config gets the running copy of cairnfs, which also lets it work under npx with nothing installed.
  const jiti = createJiti(file, { fsCache: false, virtualModules: { cairnfs: await import("../index.ts") } });
  const module = (await jiti.evalModule(text, { filename: file, async: true, forceTranspile: true })) as {
    default?: unknown;
  };
  const exported = await (module.default ?? module);
  return typeof exported === "function" ? exported() : exported;
}

/** The default export is a config, a workspace, or a function that gives either. */
export async function loadConfigFile(file: string): Promise<Config | Workspace> {
  let loaded: unknown;
  try {
    loaded = await evaluate(file);
  } catch (cause) {
    if (cause instanceof CairnError) throw cause;
    throw new CairnError("invalid_argument", {
      hint: `${basename(file)} could not be loaded: ${(cause as Error).message.split("\n")[0]}`,
      cause,
    });
  }
  if (loaded instanceof Workspace) return loaded;
  if (isPlainObject(loaded)) return { ...loaded };
  throw invalidArgument(`${basename(file)} must export a config object or a Workspace as its default.`);
}
