// Which folder a rootDir such as homes/{userId} is for one caller. Different ids never get the same one.
import { join, resolve, sep } from "node:path";
import { fillTemplate, type Identity, placeholdersIn } from "../../core/context.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { percentEscape } from "../../core/path.ts";
import { foldCase } from "../../core/spelling.ts";
import type { CaseProbe } from "./case-probe.ts";
import { namesIn } from "./entries.ts";
import { diskError } from "./host-errors.ts";
import { isDeviceName } from "./windows.ts";

export interface OwnFolder {
  folder: string;
  /** What its history is filed under. It is the same while the disk is unmounted, so that the outage is noticed. */
  id: string;
}

function escaping(unsafe: RegExp): (id: string) => string {
  return (id) => {
    if (!id.isWellFormed()) throw invalidArgument("An id with broken Unicode cannot name a folder.");
    return id.replace(unsafe, percentEscape);
  };
}

const readable = escaping(/^\.|[%/\\\p{Cc}]/gu);
/** Spells ids so that no disk takes two of them for one, whatever it makes of case and Unicode form. */
const caseless = escaping(/^\.|\.$|[^a-z0-9@._-]/gu);
/** A second spelling, for when the caseless name is a device's, or is taken by the readable name of another id. */
const spare = escaping(/^.|\.$|[^a-z0-9@._-]/gu);

/** Other systems have always had caseless names, and their folders must stay reachable. */
function usual(id: string): string {
  if (process.platform === "linux") return readable(id);
  return process.platform === "win32" && isDeviceName(id) ? spare(id) : caseless(id);
}

/** A folder that is there in exactly one of the spellings is the caller's, or else the first safe one that is free. */
function chooseName(parent: string, [usualName, ...safeNames]: readonly [string, string, string]): string {
  const entries = namesIn(parent);
  const existing = [usualName, ...safeNames].find((name) => entries.includes(name));
  if (existing) return existing;
  const taken = new Set(entries.map(foldCase));
  const free = safeNames.find((name) => !taken.has(foldCase(name)));
  if (free) return free;
  throw new CairnError("unavailable", { hint: "This caller's folder is there under another spelling. Rename it." });
}

export function ownFolder(cwd: string, rootDir: string, identity: Identity, probe: CaseProbe): OwnFolder {
  const id = resolve(cwd, fillTemplate(rootDir, identity, usual));
  if (process.platform !== "linux") return { folder: id, id };
  const firstTemplate = rootDir.lastIndexOf(sep, rootDir.indexOf(`{${placeholdersIn(rootDir)[0]}}`)) + 1;
  let folder = resolve(cwd, rootDir.slice(0, firstTemplate));
  let isDisplaced = false;
  try {
    for (const template of rootDir.slice(firstTemplate).split(sep)) {
      const spelt = (spell: (id: string) => string): string => fillTemplate(template, identity, spell);
      const mayClash = spelt(usual) !== template && probe.ignoresCase(folder);
      const name = mayClash ? chooseName(folder, [spelt(usual), spelt(caseless), spelt(spare)]) : spelt(usual);
      isDisplaced ||= name !== spelt(usual) && name !== spelt(caseless);
      folder = join(folder, name);
    }
  } catch (error) {
    throw diskError(error, undefined);
  }
  // A displaced caller may have shared the other's folder before, and must not inherit its history.
  return { folder: resolve(folder), id: isDisplaced ? resolve(folder) : id };
}
