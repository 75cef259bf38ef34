import { accessSync, constants, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fingerprint } from "../core/hash.ts";
import { packageVersion } from "../core/version.ts";

/** Compiling takes longer than most commands do. The result may hold a password, so only its owner can read it. */
export function cacheFolder(folder: string): string | false {
  const parent = [".cairnfs", "node_modules"].map((name) => join(folder, name)).find(existsSync);
  if (!parent) return false;
  const cache = join(parent, ".cairnfs-cache");
  try {
    mkdirSync(cache, { recursive: true, mode: 0o700 });
    accessSync(cache, constants.W_OK);
    return cache;
  } catch {
    return false;
  }
}

/** What `compile` gives for this text of this file. A file has one entry, so an old password does not linger. */
export function compiledOnce(cache: string, file: string, text: string, compile: () => string): string {
  const entry = join(cache, `${basename(file)}.compiled`);
  // It comes last, so that an entry that was cut short does not have it.
  const stamp = `\n// ${fingerprint([packageVersion(), file, text])}`;
  const kept = existsSync(entry) ? readFileSync(entry, "utf8") : "";
  if (kept.endsWith(stamp)) return kept;
  const code = compile();
  try {
    writeFileSync(entry, code + stamp);
  } catch {
    // On a full disk, the next command compiles it again.
  }
  return code;
}
