// Written here because the glob libraries backtrack without bound on a hostile pattern,
// and give "(", "|" and "!" meanings that break names such as app/(auth)/page.tsx.
import { LRUCache } from "lru-cache";
import { checkString } from "./arguments.ts";
import { Automaton } from "./automaton.ts";
import { CairnError, invalidArgument } from "./errors.ts";
import { ANY_DEPTH, END, END_OF_NAME, type Part, partsOfSegment, programOf, STAR } from "./glob-parts.ts";
import { onFirstUse } from "./lazy.ts";
import { checkLimit } from "./limits.ts";
import { isWithin, joinPaths, type Path, parentOf, parsePath, ROOT, segmentsOf } from "./path.ts";

export interface Glob {
  /** Every match lies within this directory. */
  base: Path;
  test(path: Path): boolean;
  /** False only if nothing beneath the directory can match. */
  mayMatchBeneath(directory: Path): boolean;
  /** The characters of its pattern. */
  length: number;
  /** Whether `test` is quick on any path. */
  isSimple: boolean;
  /** A match is this text, and then these parts. */
  prefix: string;
  rest: readonly Part[];
}

export interface GlobOptions {
  /** What a pattern without a leading slash is relative to. */
  from?: Path;
  /** A pattern without a slash matches that name at any depth, as in .gitignore. */
  anyDepth?: boolean;
  /** What lies beneath a match matches too. */
  subtree?: boolean;
}

const WILDCARD = /[*?[\\]/;
const INNERMOST_BRACES = /(?<!\\)\{((?:\\.|[^{}\\,])*,(?:\\.|[^{}\\])*)\}/;
const MAX_SIMPLE_PARTS = 48;
const MAX_SIMPLE_GLOBS = 4;
const WORK_PER_CHARACTER = 8;

/** Only simple globs are kept, because an automaton grows as it is used. */
const recent = new LRUCache<string, readonly Glob[]>({ max: 256 });

const areSimple = (globs: readonly Glob[]): boolean =>
  globs.length <= MAX_SIMPLE_GLOBS && globs.every((glob) => glob.isSimple);

export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]{},]/g, "\\$&");
}

export function expandBraces(pattern: string): string[] {
  const patterns = [pattern];
  let chars = pattern.length;
  for (let index = 0; index < patterns.length;) {
    const current = patterns[index] as string;
    const group = INNERMOST_BRACES.exec(current);
    if (!group) {
      index++;
      continue;
    }
    const [before, after] = [current.slice(0, group.index), current.slice(group.index + group[0].length)];
    const choices = (group[1] as string).split(/(?<!\\),/).map((choice) => before + choice + after);
    patterns.splice(index, 1, ...choices);
    chars += choices.reduce((sum, choice) => sum + choice.length, -current.length);
    checkLimit("globAlternatives", patterns.length);
    checkLimit("globChars", chars);
  }
  return [...new Set(patterns)];
}

/** Whether JavaScript's own regular expressions, which are the fastest but backtrack, have few ways to try. */
function hasFewChoices(segments: readonly Part[][]): boolean {
  const parts = segments.flat();
  return (
    parts.length <= MAX_SIMPLE_PARTS &&
    parts.filter((part) => part === ANY_DEPTH || part.isBracket).length <= 2 &&
    segments.every((segment) => segment.indexOf(STAR) === segment.lastIndexOf(STAR))
  );
}

function compileAlternative(pattern: string, { from = ROOT, anyDepth, subtree }: GlobOptions): Glob {
  const segments = pattern.split("/").filter((segment) => segment !== "" && segment !== ".");
  if (segments.includes("..")) {
    throw new CairnError("invalid_path", { path: pattern, hint: 'Write the pattern from /, without "..".' });
  }
  if (anyDepth && !pattern.slice(0, -1).includes("/")) segments.unshift("**");
  const firstWild = segments.findIndex((segment) => WILDCARD.test(segment));
  const plain = firstWild < 0 ? segments : segments.slice(0, firstWild);
  const wild = segments.slice(plain.length);
  const fixed = joinPaths(pattern.startsWith("/") ? ROOT : from, parsePath(`/${plain.join("/")}`));
  const prefix = fixed === ROOT ? "" : fixed;
  const suffix = subtree
    ? ""
    : (wild
        .at(-1)
        ?.split(/[*?\]\\]/)
        .at(-1) ?? "");
  const maxDepth = subtree || wild.includes("**") ? Infinity : segmentsOf(fixed).length + wild.length;

  const wildParts = wild.map(partsOfSegment);
  const rest = [...wildParts.flat(), subtree ? END_OF_NAME : END];
  const isSimple = hasFewChoices(wildParts);
  const afterPrefix = onFirstUse(() =>
    isSimple
      ? new RegExp(`^${rest.map((part) => part.source).join("")}`, "u")
      : new Automaton(programOf([{ prefix: "", rest }]), Infinity),
  );
  return {
    base: wild.length > 0 ? fixed : parentOf(fixed),
    length: pattern.length,
    isSimple,
    prefix,
    rest,
    test: (path) =>
      path.endsWith(suffix) &&
      path.startsWith(prefix) &&
      afterPrefix().test(path === ROOT ? "" : path.slice(prefix.length)),
    mayMatchBeneath: (directory) =>
      (isWithin(directory, fixed) || isWithin(fixed, directory)) && segmentsOf(directory).length < maxDepth,
  };
}

/** One glob per brace alternative. `*`, `?`, `[a-z]`, `{a,b}` and `**` are special, and dotfiles are ordinary. */
export function compileGlobs(raw: unknown, options: GlobOptions = {}): readonly Glob[] {
  const pattern = checkString("A glob pattern", raw);
  if (pattern === "" || !pattern.isWellFormed()) throw invalidArgument("A glob pattern must be text, such as **/*.md.");
  checkLimit("patternChars", pattern.length);
  const key = `${options.anyDepth} ${options.subtree} ${options.from}\0${pattern}`;
  const known = recent.get(key);
  if (known) return known;
  const globs = expandBraces(pattern.normalize("NFC")).map((alternative) => compileAlternative(alternative, options));
  if (areSimple(globs)) recent.set(key, globs);
  return globs;
}

/** The globs of a list of patterns, which is held to the limits of one pattern with braces. */
export function compileGlobList(patterns: readonly unknown[], options: GlobOptions): Glob[] {
  const globs: Glob[] = [];
  let chars = 0;
  for (const pattern of patterns) {
    for (const glob of compileGlobs(pattern, options)) {
      chars += glob.length;
      checkLimit("globAlternatives", globs.push(glob));
      checkLimit("globChars", chars);
    }
  }
  return globs;
}

/**
 * `matchesAny` for globs that came from a model or a file. A path costs about its length, however many they are,
 * and past that the test fails with `too_large`. Make one for each call, since it counts the work of all its uses.
 */
export function boundedTest(globs: readonly Glob[]): (path: Path) => boolean {
  if (globs.length <= 1 && areSimple(globs)) return globs[0]?.test ?? (() => false);
  if (areSimple(globs)) return (path) => matchesAny(globs, path);
  const automaton = new Automaton(programOf(globs), WORK_PER_CHARACTER);
  return (path) => automaton.test(path === ROOT ? "" : path);
}

/** For the host's own globs, such as those of rules. It never fails. */
export function matchesAny(globs: readonly Glob[], path: Path): boolean {
  for (const glob of globs) if (glob.test(path)) return true;
  return false;
}
