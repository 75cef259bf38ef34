import { readdir, readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

/** The web app's files, by name. */
export type Assets = ReadonlyMap<string, Uint8Array>;

/** From the package's root, because a bundler may have moved this module. */
function inPackage(path: string): URL {
  return new URL(path, pathToFileURL(createRequire(import.meta.url).resolve("cairnfs/package.json")));
}

export async function loadAssets(): Promise<Assets> {
  // Run from source, the app is bundled on the spot, so that it is never an older build's.
  if (import.meta.url.endsWith(".ts"))
    return (await import(inPackage("scripts/bundle-console.js").href)).bundleConsole();
  const names = await readdir(inPackage("dist/console/web"));
  return new Map(
    await Promise.all(
      names.map(async (name) => [name, await readFile(inPackage(`dist/console/web/${name}`))] as const),
    ),
  );
}
