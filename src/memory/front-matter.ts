import { LRUCache } from "lru-cache";
import { isPlainObject } from "../core/arguments.ts";
import { CairnError } from "../core/errors.ts";
import { compileGlobs, type Glob } from "../core/glob.ts";
import { lazyModule } from "../core/lazy.ts";
import type { Path } from "../core/path.ts";

export interface FrontMatter {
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
const parsed = new LRUCache<string, FrontMatter>({ maxSize: 1_000_000, sizeCalculation: (_, key) => 500 + key.length });

function patternsIn(paths: unknown): string[] {
  const listed: unknown[] = typeof paths === "string" ? paths.split(COMMA_OUTSIDE_BRACES) : [paths ?? []].flat();
  if (!listed.every((pattern) => typeof pattern === "string")) throw new TypeError("paths holds more than text");
  return listed.map((pattern) => pattern.trim()).filter(Boolean);
}

function parseFrontMatter(block: string, source: string, project: Path): FrontMatter {
  try {
    const fields: unknown = yaml().parse(source, { logLevel: "error" });
    if (/^\s*paths\s*:/m.test(source) && !(isPlainObject(fields) && "paths" in fields))
      throw new TypeError("paths is not a field");
    // Two horizontal rules with prose between them.
    if (fields !== null && !isPlainObject(fields)) return { length: 0, globs: [] };
    const globs = patternsIn(fields?.paths).flatMap((pattern) =>
      compileGlobs(`./${pattern}`, { from: project, subtree: true }),
    );
    return { length: block.length, globs };
  } catch (error) {
    const problem =
      error instanceof CairnError
        ? error.message
        : 'It must be YAML with each pattern in quotes, as in paths: ["**/*.ts"].';
    return { length: 0, globs: [], problem };
  }
}

/** The front matter of a rule file. Its patterns start from `project`, with or without a leading slash. */
export function frontMatterOf(text: string, project: Path): FrontMatter {
  const [block, source = ""] = FRONT_MATTER.exec(text) ?? [];
  if (!block) return { length: 0, globs: [] };
  const key = `${project}\n${block}`;
  const frontMatter = parsed.get(key) ?? parseFrontMatter(block, source, project);
  parsed.set(key, frontMatter);
  return frontMatter;
}
