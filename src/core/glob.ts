// Written here because the glob libraries backtrack without bound on a hostile pattern,
// and give "(", "|" and "!" meanings that break names such as app/(auth)/page.tsx.
import { checkString } from "./arguments.ts";
import { CairnError, invalidArgument } from "./errors.ts";
import { checkLimit } from "./limits.ts";
import { isWithin, joinPaths, type Path, parentOf, parsePath, ROOT, segmentsOf } from "./path.ts";
import { compileLinear } from "./regex.ts";
import { escapeRegExp } from "./text.ts";

export interface Glob {
  /** Every match lies within this directory. */
  base: Path;
  test(path: Path): boolean;
  /** False only if nothing beneath the directory can match. */
  mayMatchBeneath(directory: Path): boolean;
}

export interface GlobOptions {
  /** What a pattern without a leading slash is relative to. */
  from?: Path;
  /** A pattern without a slash matches that name at any depth, as in .gitignore. */
  anyDepth?: boolean;
  /** What lies beneath a match matches too. */
  subtree?: boolean;
}

const TOKEN = /\\(.)|(\*+)|(\?)|\[([!^]?)([^\]]+)\]|./gsu;
const WILDCARD = /[*?[\\]/;
const INNERMOST_BRACES = /(?<!\\)\{((?:\\.|[^{}\\])*,(?:\\.|[^{}\\])*)\}/;
const BACKTRACKING_CHOICES = 3;

export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]{},]/g, "\\$&");
}

function expandBraces(pattern: string): string[] {
  const patterns = [pattern];
  for (let index = 0; index < patterns.length; ) {
    const current = patterns[index] as string;
    const group = INNERMOST_BRACES.exec(current);
    if (!group) {
      index++;
      continue;
    }
    const [before, after] = [current.slice(0, group.index), current.slice(group.index + group[0].length)];
    patterns.splice(index, 1, ...(group[1] as string).split(/(?<!\\),/).map((choice) => before + choice + after));
    checkLimit("globAlternatives", patterns.length);
  }
  return [...new Set(patterns)];
}

function segmentSource(segment: string): string {
  if (segment === "**") return "(?:/[^/]+)*";
  const source = segment.replace(TOKEN, (token, escaped, stars, single, negated, members: string | undefined) => {
    if (stars) return "[^/]*";
    if (single) return "[^/]";
    if (!members) return escapeRegExp(escaped ?? token);
    const backwards = [...members.matchAll(/(.)-(.)/gu)].some(([, low = "", high = ""]) => low > high);
    // A leading dash would make a range with the slash that a negated class gains.
    const listed = members.replace(backwards ? /[\\[^-]/g : /[\\[^]|^-/g, "\\$&");
    // Brackets also stand for themselves, so that [slug].tsx finds the file of that name.
    return `(?:[${negated ? "^/" : ""}${listed}]|${escapeRegExp(token)})`;
  });
  return `/${source}`;
}

function compileAlternative(pattern: string, { from = ROOT, anyDepth, subtree }: GlobOptions): Glob {
  const segments = pattern.split("/").filter((segment) => segment !== "" && segment !== ".");
  if (segments.includes("..")) {
    throw new CairnError("invalid_path", { path: pattern, hint: 'Write the pattern from /, without "..".' });
  }
  if (anyDepth && !pattern.slice(0, -1).includes("/")) segments.unshift("**");
  const firstWild = segments.findIndex((segment) => WILDCARD.test(segment));
  const literal = firstWild < 0 ? segments : segments.slice(0, firstWild);
  const wild = segments.slice(literal.length);
  const fixed = joinPaths(pattern.startsWith("/") ? ROOT : from, parsePath(`/${literal.join("/")}`));
  const prefix = fixed === ROOT ? "" : fixed;
  const suffix = subtree
    ? ""
    : (wild
        .at(-1)
        ?.split(/[*?\]\\]/)
        .at(-1) ?? "");
  const maxDepth = subtree || wild.includes("**") ? Infinity : segmentsOf(fixed).length + wild.length;

  const source = `^${escapeRegExp(prefix)}${wild.map(segmentSource).join("")}${subtree ? "(?:/|$)" : "$"}`;
  const choices = wild.join("/").match(/\*+|\[/g)?.length ?? 0;
  const regex = choices > BACKTRACKING_CHOICES ? compileLinear(source) : new RegExp(source, "u");
  return {
    base: wild.length > 0 ? fixed : parentOf(fixed),
    test: (path) => path.endsWith(suffix) && path.startsWith(prefix) && regex.test(path === ROOT ? "" : path),
    mayMatchBeneath: (directory) =>
      (isWithin(directory, fixed) || isWithin(fixed, directory)) && segmentsOf(directory).length < maxDepth,
  };
}

/** One glob per brace alternative. `*`, `?`, `[a-z]`, `{a,b}` and `**` are special, and dotfiles are ordinary. */
export function compileGlobs(raw: unknown, options: GlobOptions = {}): Glob[] {
  const pattern = checkString("A glob pattern", raw);
  if (pattern === "" || !pattern.isWellFormed()) throw invalidArgument("A glob pattern must be text, such as **/*.md.");
  checkLimit("patternChars", pattern.length);
  return expandBraces(pattern.normalize("NFC")).map((alternative) => compileAlternative(alternative, options));
}

export function matchesAny(globs: readonly Glob[], path: Path): boolean {
  for (const glob of globs) if (glob.test(path)) return true;
  return false;
}
