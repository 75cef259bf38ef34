// Translates between the names in a path and the entries of a folder, which may be spelt in another case or Unicode
// form.
import { join } from "node:path";
import { CairnError } from "../../core/errors.ts";
import { composed, foldCase, isAscii, spellerFor } from "../../core/spelling.ts";
import type { CaseProbe } from "./case-probe.ts";
import { lstat, namesIn } from "./entries.ts";

/** FAT answers to a short name, such as POLICI~1, and drops dots and spaces from the end of a name. */
const MAY_BE_ALIAS = /~\d|[. ]$/;

const lowerAscii = (name: string): string => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());

function inAnotherCase(folder: string, name: string, entries: readonly string[]): string | undefined {
  const folded = foldCase(name);
  const alike = entries.filter((entry) => foldCase(entry) === folded);
  // The disk is asked only in doubt. FUSE remembers each spelling that it was asked for, even after the file has gone.
  const certain = alike.find((entry) => lowerAscii(entry) === lowerAscii(name));
  if (certain || (alike.length === 0 && !MAY_BE_ALIAS.test(name)) || !lstat(join(folder, name))) return certain;
  const found = alike.find((entry) => entry.toLowerCase() === name.toLowerCase()) ?? alike[0];
  if (found) return found;
  throw new CairnError("invalid_path", { hint: "The disk takes it for another name. Use the name that ls shows." });
}

/** The entry that a name stands for, if there is one. An exact spelling wins. */
function entryFor(folder: string, name: string, probe: CaseProbe): string | undefined {
  const mustList = probe.at(folder) !== "exact";
  if (!mustList && (isAscii(name) || lstat(join(folder, name)))) return name;
  const entries = namesIn(folder);
  if (entries.includes(name)) return name;
  // macOS and its archives spell names in NFD.
  const forms = entries.filter((entry) => composed(entry) === name);
  if (forms.length === 1 && !isAscii(name)) return forms[0];
  return mustList ? inAnotherCase(folder, name, entries) : undefined;
}

/** Where names lead from a folder, with each one that exists spelt as the disk has it. */
export function spellOnDisk(
  folder: string,
  names: readonly string[],
  probe: CaseProbe,
): { hostPath: string; isMissing: boolean } {
  let hostPath = folder;
  for (const [index, name] of names.entries()) {
    const entry = entryFor(hostPath, name, probe);
    if (entry === undefined) return { hostPath: join(hostPath, ...names.slice(index)), isMissing: true };
    hostPath = join(hostPath, entry);
  }
  return { hostPath, isMissing: false };
}

/** The reverse: how the entries that lead down from a folder are spelt in a path. */
export function spellInPath(folder: string, entries: readonly string[]): string[] {
  return entries.map((entry, index) =>
    entry === composed(entry)
      ? entry
      : spellerFor([entry, ...namesIn(join(folder, ...entries.slice(0, index)))])(entry),
  );
}

/** Composes each name that is not there in the very form that it was given in. */
export function composeUnlessPresent(folder: string, names: readonly string[], probe: CaseProbe): string[] {
  const kept: string[] = [];
  for (const name of names) {
    const stays = name === composed(name) || namesIn(spellOnDisk(folder, kept, probe).hostPath).includes(name);
    kept.push(stays ? name : composed(name));
  }
  return kept;
}
