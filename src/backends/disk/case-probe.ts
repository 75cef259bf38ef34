import { randomUUID } from "node:crypto";
import { realpathSync, rmSync, type Stats, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { systemCode } from "../../core/errors.ts";
import { isAscii } from "../../core/spelling.ts";
import { lstat, namesIn, OWN_FILE_PREFIX } from "./entries.ts";

/**
 * What a disk does with the case of names. One that is `resolved` ignores case, and realpath gives a name's true
 * spelling, as on macOS. One that is `listed` ignores it too, and only the folder's listing gives the spelling.
 */
export type CaseHandling = "exact" | "resolved" | "listed";

const inOtherCase = (name: string): string => (name === name.toLowerCase() ? name.toUpperCase() : name.toLowerCase());

/**
 * Finds out from one of the folder's entries what its disk does with case. Nothing if the entry went away meanwhile.
 */
function askAbout(folder: string, name: string): CaseHandling | undefined {
  const other = inOtherCase(name);
  const found = lstat(join(folder, other));
  const names = namesIn(folder);
  if (!names.includes(name)) return undefined;
  if (!found || names.includes(other)) return "exact";
  return !found.isSymbolicLink() && basename(realpathSync.native(join(folder, other))) === name ? "resolved" : "listed";
}

/**
 * Finds out what a folder's disk does with case. It writes a file to try only if no name in the folder has a letter.
 */
function probe(folder: string): CaseHandling | undefined {
  const name = namesIn(folder).find((entry) => isAscii(entry) && /[a-z]/i.test(entry));
  const answer = name && askAbout(folder, name);
  if (answer) return answer;
  const own = `${OWN_FILE_PREFIX}probe-${randomUUID()}`;
  writeFileSync(join(folder, own), "", { flag: "wx" });
  try {
    return askAbout(folder, own);
  } finally {
    rmSync(join(folder, own), { force: true });
  }
}

function tryStat(hostPath: string): Stats | undefined {
  try {
    return statSync(hostPath, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Asks each disk once whether it ignores case. The platform does not tell, since any of them can mount either kind. */
export class CaseProbe {
  readonly #byDevice = new Map<number, CaseHandling>();

  /**
   * What the disk that holds the path, or would hold it, does with case. `known` are its stats, if the caller has them.
   */
  at(hostPath: string, known?: Stats): CaseHandling {
    const stats = known ?? tryStat(hostPath);
    const handling = stats && this.#byDevice.get(stats.dev);
    if (handling) return handling;
    const parent = dirname(hostPath);
    if (!stats?.isDirectory() && parent !== hostPath) return this.at(parent);
    try {
      const answer = probe(hostPath);
      if (answer && stats) this.#byDevice.set(stats.dev, answer);
      if (answer) return answer;
    } catch (error) {
      if (systemCode(error) === undefined) throw error;
    }
    // The folder cannot be listed or written. Its parent can answer for it, or else the safer answer stands.
    return parent !== hostPath && tryStat(parent)?.dev === stats?.dev ? this.at(parent) : "listed";
  }

  ignoresCase(hostPath: string): boolean {
    return this.at(hostPath) !== "exact";
  }
}
