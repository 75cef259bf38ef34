// A store holds everyone's data and a copy of every file that was read, so what cairnfs creates is its owner's alone.
import { randomUUID } from "node:crypto";
import {
  appendFileSync,
  chmodSync,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";

export const PRIVATE_FILE = 0o600;
const PRIVATE_FOLDER = 0o700;

/** Every `file:` store has this file in its folder. */
export const LOG_NAME = ".cairnfs-log";

/** A folder of this name is cairnfs's own, whoever made it. */
const OWN_FOLDER = ".cairnfs";
/** This line in .gitignore also records that the folder was made private, so modes that a person sets later are kept. */
const NOTE = "# cairnfs keeps its store here, and made this folder private.\n";

function shutOutOthers(path: string): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats && !stats.isSymbolicLink()) chmodSync(path, stats.mode & PRIVATE_FOLDER);
}

function claim(folder: string, ignoreFile: string): void {
  const rules = existsSync(ignoreFile) ? readFileSync(ignoreFile, "utf8") : undefined;
  if (rules?.includes(NOTE.trim())) return;
  for (const name of [".", ...readdirSync(folder)]) shutOutOthers(join(folder, name));
  const ignoresAll = rules !== undefined && /^\*\r?$/m.test(rules);
  appendFileSync(ignoreFile, `${rules ? "\n" : ""}${NOTE}${ignoresAll ? "" : "*\n"}`, { mode: PRIVATE_FILE });
}

/**
 * Creates the folder that a store is kept in, and those that lead to it. A folder that exists keeps its mode, unless
 * it is a `.cairnfs`, which is made private once and hidden from git. Gives the real paths of the files that this adds.
 */
export function makeStoreFolder(folder: string): string[] {
  mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
  const own = [folder, dirname(folder)].find((path) => basename(path) === OWN_FOLDER);
  // What a link leads to may be a folder that has other uses, and git does not follow it.
  if (own === undefined || lstatSync(own).isSymbolicLink()) return [];
  const real = realpathSync.native(own);
  const ignoreFile = join(real, ".gitignore");
  try {
    claim(real, ignoreFile);
  } catch {
    // The folder is read-only or another user's. The store may still be read, and its owner's next start does this.
  }
  return [ignoreFile];
}

/**
 * Calls `open`, which would create a missing file for all to read, on a file that is private if it is new. The file is
 * made under another name, because to open and close it would drop the locks that another thread has just taken on it.
 */
export function openPrivately<T>(file: string, open: () => T): T {
  if (existsSync(file)) return open();
  const draft = join(dirname(file), `.cairnfs-${randomUUID()}`);
  try {
    writeFileSync(draft, "", { flag: "wx", mode: PRIVATE_FILE });
    linkSync(draft, file);
  } catch {
    // Someone else was first, the name is a dangling link, or this disk has no hard links. `open` reports other causes.
  }
  if (existsSync(draft)) rmSync(draft);
  const isMade = existsSync(file);
  const opened = open();
  try {
    if (!isMade) chmodSync(file, PRIVATE_FILE);
  } catch {
    // A disk without hard links often has no modes either.
  }
  return opened;
}
