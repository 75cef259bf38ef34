import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { isPlainObject } from "../core/arguments.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { decode, UTF8 } from "../core/text.ts";
import { parseJson } from "../text/json.ts";
import { Workspace } from "../workspace/workspace.ts";
import type { Config } from "./config.ts";
import { evaluateModule } from "./evaluate.ts";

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
  return /\.json$/i.test(file) ? parseJson(text, basename(file)) : evaluateModule(file, text);
}

/** The default export is a config, a workspace, or a function that gives either. */
export async function loadConfigFile(file: string): Promise<Config | Workspace> {
  if (!existsSync(file)) throw new CairnError("not_found", { path: `The config ${file}` });
  let loaded: unknown;
  try {
    loaded = await evaluate(file);
  } catch (cause) {
    if (cause instanceof CairnError) throw cause;
    throw new CairnError("invalid_argument", {
      hint: `${basename(file)} could not be loaded: ${String((cause as Error)?.message ?? cause).split("\n")[0]}`,
      cause,
    });
  }
  if (loaded instanceof Workspace) return loaded;
  if (isPlainObject(loaded)) return { ...loaded };
  if ((loaded as object | undefined)?.constructor?.name === "Workspace") {
    throw invalidArgument(
      `${basename(file)} exports a Workspace from another copy of cairnfs. Run the project's own: npx cairnfs.`,
    );
  }
  throw invalidArgument(`${basename(file)} must export a config object or a Workspace as its default.`);
}
