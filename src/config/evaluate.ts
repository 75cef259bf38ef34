import { dirname, extname } from "node:path";
import { pathToFileURL } from "node:url";
import { runInThisContext } from "node:vm";
import { isPlainObject } from "../core/arguments.ts";
import { lazyModule, onFirstUse } from "../core/lazy.ts";
import { cacheFolder, compiledOnce } from "./compile-cache.ts";

// Required, because jiti's ES module entry takes longer to load.
const jiti = lazyModule<typeof import("jiti")>("jiti");
const manifest = lazyModule<{ exports: Record<string, { default?: string }> }>("../../package.json");

const LEADING_COMMENTS = /^(?:\s|\/\/.*\n|\/\*[\s\S]*?\*\/)*/;
const NEEDS_A_LOADER = /\b(?:import|require|module|exports|__dirname|__filename)\b|\bfrom\s*["']/;
const COMPILED_IMPORT = /\bjitiImport\("([^"]+)"\)/g;
const COMPILED_NEEDS_A_LOADER = /\b(?:require|module|import\.meta|__dirname|__filename)\b|jiti/i;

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

/** Whether compiled code needs nothing of its loader but these modules. */
function needsOnly(modules: Record<string, unknown>, code: string): boolean {
  const rest = code.replace(COMPILED_IMPORT, (call, name: string) => (Object.hasOwn(modules, name) ? "" : call));
  return !COMPILED_NEEDS_A_LOADER.test(rest);
}

async function runCompiled(file: string, code: string, modules: Record<string, unknown>): Promise<object> {
  const exports = {};
  const run = runInThisContext(`(async function (exports, jitiImport) {${code}\n})`, { filename: file });
  await run(exports, (name: string) => modules[name]);
  return exports;
}

/** Loading jiti takes a sixth of a command's time, and its compiler more than all of it, so each is put off. */
function load(file: string, text: string): unknown {
  if (/\.m?js$/.test(file) && !NEEDS_A_LOADER.test(text.replace(LEADING_COMMENTS, "")))
    return import(`data:text/javascript,${encodeURIComponent(`${text}\n//# sourceURL=${pathToFileURL(file)}`)}`);
  const [cache, modules] = [cacheFolder(dirname(file)), ownModules()];
  const loader = onFirstUse(() => jiti().createJiti(file, { fsCache: cache, virtualModules: modules }));
  const compile = (): string => loader().transform({ source: text, filename: file, ts: /ts$/.test(file), async: true });
  const code = cache && compiledOnce(cache, file, text, compile);
  if (code && needsOnly(modules, code)) return runCompiled(file, code, modules);
  return loader().evalModule(text, { filename: file, async: true, forceTranspile: true });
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
