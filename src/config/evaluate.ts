import { accessSync, constants, existsSync, mkdirSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { isPlainObject } from "../core/arguments.ts";
import { lazyModule } from "../core/lazy.ts";
import { PRIVATE_MODES } from "../core/modes.ts";

// It is loaded with `require`, because jiti's ES module entry takes longer.
const jiti = lazyModule<typeof import("jiti")>("jiti");
const manifest = lazyModule<{ exports: Record<string, { default?: string }> }>("../../package.json");

const LEADING_COMMENTS = /^(?:\s|\/\/.*\n|\/\*[\s\S]*?\*\/)*/;
const NEEDS_A_LOADER = /\b(?:import|require|module|exports|__dirname|__filename)\b|\bfrom\s*["']/;

/** The running copy of cairnfs and its subpaths, each loaded when a config asks for it. */
function ownModules(): Record<string, unknown> {
  const modules = {};
  for (const [subpath, target] of Object.entries(manifest().exports)) {
    const file = target.default?.replace("./dist/", "../").replace(/\.js$/, extname(import.meta.url));
    const get = (): Promise<unknown> => import(new URL(file as string, import.meta.url).href);
    if (file) Object.defineProperty(modules, `cairnfs${subpath.slice(1)}`, { get, enumerable: true });
  }
  return modules;
}

/** Where jiti may keep what it compiles. That may hold a password, so only its owner can read the folder. */
function cacheFolder(folder: string): string | false {
  const parent = [".cairnfs", "node_modules"].map((name) => join(folder, name)).find(existsSync);
  if (!parent) return false;
  const cache = join(parent, ".cairnfs-cache");
  try {
    mkdirSync(cache, { recursive: true, mode: PRIVATE_MODES.directory });
    accessSync(cache, constants.W_OK);
    return cache;
  } catch {
    return false;
  }
}

/** Loading jiti takes a sixth of a command's time, so plain JavaScript without imports goes straight to Node. */
function load(file: string, text: string): unknown {
  if (/\.m?js$/.test(file) && !NEEDS_A_LOADER.test(text.replace(LEADING_COMMENTS, "")))
    return import(`data:text/javascript,${encodeURIComponent(`${text}\n//# sourceURL=${pathToFileURL(file)}`)}`);
  const loader = jiti().createJiti(file, { fsCache: cacheFolder(dirname(file)), virtualModules: ownModules() });
  return loader.evalModule(text, { filename: file, async: true, forceTranspile: true });
}

/**
 * Runs a TypeScript or JavaScript config and gives what it exports. It gets the running copy of cairnfs, so its classes
 * are the command's own, and it works under npx with nothing installed.
 */
export async function evaluateModule(file: string, text: string): Promise<unknown> {
  const module = (await load(file, text)) as { default?: unknown };
  // An empty file must not pass for a config without rules.
  if (typeof module === "object" && Object.keys(module).length === 0 && isPlainObject(module)) return undefined;
  const exported = await ("default" in module ? module.default : module);
  return typeof exported === "function" ? exported() : exported;
}
