import { isPlainObject } from "../../core/arguments.ts";
import type { Cache } from "../../core/cache.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { boundedTest, compileGlobList, type Glob } from "../../core/glob.ts";
import { lazyModule } from "../../core/lazy.ts";
import type { Path } from "../../core/path.ts";

interface FrontMatter {
  /** The characters that it takes at the start of the file. */
  length: number;
  /** The rule applies once one of these is read. Without any, it always applies. */
  globs: Glob[];
  /** Why `paths` could not be used. */
  problem?: string;
}

const yaml = lazyModule<typeof import("yaml")>("yaml");
const FRONT_MATTER = /^\s*---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|$)/;
const COMMA_OUTSIDE_BRACES = /,(?![^{}]*\})/;
const PATHS_FIELD = /^[ \t]*paths\s*:/m;
/** The YAML parser compares each key with every other. */
const MAX_CHARS = 16 * 1024;

const bytesOf = ({ globs }: FrontMatter): number => globs.reduce((sum, { length }) => sum + 200 + length * 10, 500);

function patternsIn(paths: unknown): string[] {
  const listed: unknown[] = typeof paths === "string" ? paths.split(COMMA_OUTSIDE_BRACES) : [paths ?? []].flat();
  if (!listed.every((pattern) => typeof pattern === "string")) throw new TypeError("paths holds more than text");
  return listed.map((pattern) => pattern.trim()).filter(Boolean);
}

function parseFrontMatter(block: string, source: string, project: Path): FrontMatter {
  try {
    const fields: unknown = yaml().parse(source, { logLevel: "error" });
    if (PATHS_FIELD.test(source) && !(isPlainObject(fields) && "paths" in fields))
      throw new TypeError("paths is not a field");
    // Two horizontal rules with prose between them.
    if (fields !== null && !isPlainObject(fields)) return { length: 0, globs: [] };
    const patterns = patternsIn(fields?.paths).map((pattern) => `./${pattern}`);
    const globs = compileGlobList(patterns, { from: project, subtree: true });
    return { length: block.length, globs };
  } catch (error) {
    const problem =
      error instanceof CairnError
        ? error.message
        : 'It must be YAML with each pattern in quotes, as in paths: ["**/*.ts"].';
    return { length: 0, globs: [], problem };
  }
}

function frontMatterOf(cache: Cache, text: string, project: Path): FrontMatter {
  const head = text.length > MAX_CHARS ? text.slice(0, text.lastIndexOf("\n", MAX_CHARS) + 1) : text;
  const [block, source = ""] = FRONT_MATTER.exec(head) ?? [];
  if (!block) {
    const isTooLong = head !== text && /^\s*---/.test(text) && PATHS_FIELD.test(text.slice(0, MAX_CHARS));
    return { length: 0, globs: [], ...(isTooLong && { problem: `It can have ${MAX_CHARS} characters at most.` }) };
  }
  const key = `${project}\n${block}`;
  const parsed = cache.section("derived", "front matter", bytesOf);
  const frontMatter = parsed.get(key) ?? parseFrontMatter(block, source, project);
  parsed.set(key, frontMatter);
  return frontMatter;
}

/**
 * Whether a rule file applies once these paths have been read, and where its text starts. Its patterns start from
 * `project`, with or without a leading slash. With a `problem`, its front matter cannot be used, and it always applies.
 */
export function judgeRule(
  cache: Cache,
  text: string,
  project: Path,
  reads: readonly Path[],
): { applies: boolean; start: number; problem?: string | undefined } {
  const { length, globs, problem } = frontMatterOf(cache, text, project);
  try {
    const applies = globs.length === 0 || (reads.length > 0 && reads.some(boundedTest(globs)));
    return { applies, start: length, problem };
  } catch (error) {
    if (!hasCode(error, "too_large")) throw error;
    return { applies: true, start: length, problem: (error as CairnError).message };
  }
}
