import { checkCount, checkOptions } from "../../core/arguments.ts";
import { invalidArgument } from "../../core/errors.ts";
import { type Path, parsePath, ROOT } from "../../core/path.ts";

export interface MemoryOptions {
  /** Files to load first, in this order. */
  sources?: readonly string[] | undefined;
  /** The instructions of each directory from the root down to this one are loaded. Default `/`. */
  cwd?: string | undefined;
  /** The user's own directory, such as `/memories`. Its instructions follow `sources`, and `~/` stands for it. */
  home?: string | undefined;
  /** The longest that `text` may be. Default 40,000. */
  maxChars?: number | undefined;
}

interface ParsedOptions {
  sources: Path[];
  cwd: Path;
  home: Path | undefined;
  maxChars: number;
}

const DEFAULT_MAX_CHARS = 40_000;

function parseSource(raw: unknown, home: Path | undefined): Path {
  if (typeof raw !== "string" || !raw.startsWith("~/")) return parsePath(raw);
  if (!home) throw invalidArgument(`The source ${raw} needs the option home.`);
  return parsePath(home + raw.slice(1));
}

/** `others` are options of the caller's own. */
export function parseMemoryOptions(options: MemoryOptions, others: readonly string[] = []): ParsedOptions {
  checkOptions(options, ["sources", "cwd", "home", "maxChars", ...others]);
  const { sources: rawSources = [] } = options;
  if (!Array.isArray(rawSources)) throw invalidArgument('sources must be an array, such as ["/memories/AGENTS.md"].');
  const maxChars = checkCount("maxChars", options.maxChars, 1) ?? DEFAULT_MAX_CHARS;
  const home = options.home === undefined ? undefined : parsePath(options.home);
  const sources = rawSources.map((source) => parseSource(source, home));
  return { sources, cwd: parsePath(options.cwd ?? ROOT), home, maxChars };
}
