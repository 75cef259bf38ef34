import { z } from "zod";
import { hasCode } from "../core/errors.ts";
import { mimeTypeOf } from "../core/mime-type.ts";
import { asBuffer } from "../core/text.ts";
import type { TextPage } from "../text/paging.ts";
import type { Files } from "../workspace/files.ts";
import type { GrepMatch, GrepResult } from "../workspace/operations/grep.ts";
import type { Entry } from "../workspace/operations/list.ts";
import { defineTool, fitLines, MAX_RESULT_CHARS, type ToolResult } from "./tool.ts";

const DEFAULT_READ_LINES = 2000;
const LIST_LIMIT = 500;
const DEFAULT_GREP_MATCHES = 200;
/** Where only files are shown, one file with many matches must not crowd out the others. */
const COUNTED_MATCHES = 100_000;
/** No result has room for more: the shortest is `/a:1: ` and a line break. */
const MOST_MATCHES_SHOWN = Math.ceil(MAX_RESULT_CHARS / 7);
const SKIPPED_SHOWN = 10;
/** What the model APIs accept. */
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES = 5 * 1024 * 1024;

export const filePath = z.string().describe("Absolute path of the file");
const searchPath = z.string().optional().describe("Where to look. Default: /");
const exclude = z.array(z.string()).optional().describe('Globs to leave out, such as ["node_modules", "*.log"]');

function entryLine({ path, type, size }: Entry): string {
  return type === "directory" ? `${path}/` : `${path} (${size} bytes)`;
}

/** Numbered lines, and a last line that says how to go on. */
function numberedPage(page: TextPage, offset: number): string {
  const { firstLine, totalLines, nextOffset, part } = page;
  if (totalLines === 0) return "[The file is empty.]";
  if (page.text === "") return `[The file has ${totalLines} lines, so offset ${offset} is past its end.]`;
  const lines = page.text.replace(/\r?\n$/, "").split(/\r?\n/);
  const body = lines.map((line, index) => `${String(firstLine + index).padStart(6)}\t${line}`).join("\n");
  if (nextOffset === undefined && offset === 0) return body;
  const shown = part ? `Part ${part.number} of ${part.of} of line ${firstLine}` : `Lines ${firstLine}-${page.lastLine}`;
  return `${body}\n[${shown} of ${totalLines}. ${nextOffset === undefined ? "End of file." : `Continue with offset=${nextOffset}.`}]`;
}

async function imageResult(files: Files, path: string, mimeType: string): Promise<ToolResult> {
  const { size } = await files.stat(path);
  if (size > MAX_IMAGE_BYTES)
    return {
      text: `Error: ${path} is an image of ${size} bytes, and at most ${MAX_IMAGE_BYTES} can be shown.`,
      isError: true,
    };
  return {
    text: `${path} (${mimeType}, ${size} bytes)`,
    image: { mimeType, base64: asBuffer(await files.readBytes(path)).toString("base64") },
  };
}

function matchLines({ path, line, text, clipped, before = [], after = [] }: GrepMatch): string {
  return [
    ...before.map((context, index) => `${path}-${line - before.length + index}- ${context}`),
    `${path}:${line}: ${text}${clipped ? " [part of a long line]" : ""}`,
    ...after.map((context, index) => `${path}-${line + 1 + index}- ${context}`),
  ].join("\n");
}

/** The matches as lines for the model. It stops once they are more than a result can show. */
function contentLines(matches: readonly GrepMatch[]): string[] {
  const lines: string[] = [];
  let chars = 0;
  for (const match of matches) {
    if (chars > MAX_RESULT_CHARS && lines.length > 1) break;
    lines.push(matchLines(match));
    chars += lines.at(-1)?.length ?? 0;
  }
  return lines;
}

function grepLines({ matches, truncated }: GrepResult, mode: string): string[] {
  if (mode === "content") return contentLines(matches);
  const cutShort = truncated ? matches.at(-1)?.path : undefined;
  const counts = new Map<string, number>();
  for (const { path } of matches) counts.set(path, (counts.get(path) ?? 0) + 1);
  if (mode !== "count") return [...counts.keys()];
  return [...counts].map(([path, count]) => `${path}: ${path === cutShort ? "at least " : ""}${count}`);
}

function notSearched(cause: string, paths: readonly string[]): string {
  if (paths.length === 0) return "";
  const others = paths.length > SKIPPED_SHOWN ? ` and ${paths.length - SKIPPED_SHOWN} more` : "";
  return `\n[Not searched, because ${cause}: ${paths.slice(0, SKIPPED_SHOWN).join(", ")}${others}]`;
}

export const ls = defineTool({
  name: "ls",
  title: "List a directory",
  description: "Lists the files and directories directly inside a directory.",
  effect: "read",
  idempotent: true,
  input: z.object({
    path: z.string().optional().describe("Absolute path of the directory. Default: /"),
    after: z.string().optional().describe("To continue a long listing: the last path shown"),
  }),
  async run(files, { path, after }) {
    const { entries, truncated } = await files.ls(path || "/", { limit: LIST_LIMIT, after: after || undefined });
    return {
      text:
        fitLines(entries.map(entryLine), truncated, "Set after to the last path shown.") || "[The directory is empty.]",
    };
  },
});

export const readFile = defineTool({
  name: "read_file",
  title: "Read a file",
  description:
    "Reads a page of a text file, with line numbers, or shows an image. The numbers are not part of the file. If there is more, the last line gives the next offset.",
  effect: "read",
  idempotent: true,
  input: z.object({
    file_path: filePath,
    offset: z.int().min(0).optional().describe("Lines to skip. Default: 0"),
    limit: z.int().min(1).optional().describe(`Lines to read. Default: ${DEFAULT_READ_LINES}`),
  }),
  async run(files, { file_path, offset = 0, limit = DEFAULT_READ_LINES }) {
    try {
      const page = await files.readPage(file_path, { offset, limit, maxChars: MAX_RESULT_CHARS });
      return { text: numberedPage(page, offset) };
    } catch (error) {
      const mimeType = mimeTypeOf(file_path, false);
      if (!hasCode(error, "not_text") || !IMAGE_TYPES.includes(mimeType)) throw error;
      return imageResult(files, file_path, mimeType);
    }
  },
});

export const glob = defineTool({
  name: "glob",
  title: "Find files by name",
  description:
    "Finds files whose path matches a pattern. *.md looks in one directory, **/*.md at any depth, *.{js,ts} matches either.",
  effect: "read",
  idempotent: true,
  input: z.object({ pattern: z.string().describe("Glob, relative to path"), path: searchPath, exclude }),
  async run(files, { pattern, path, exclude }, signal) {
    const { entries, truncated } = await files.glob(pattern, {
      path: path || undefined,
      exclude,
      limit: LIST_LIMIT,
      signal,
    });
    const advice = pattern.includes("**") ? "" : " To look in subdirectories too, start the pattern with **/.";
    return {
      text:
        fitLines(entries.map(entryLine), truncated, "Narrow the pattern or the path.") ||
        `No file matches ${pattern}.${advice}`,
    };
  },
});

export const grep = defineTool({
  name: "grep",
  title: "Find text in files",
  description:
    "Finds the lines that contain a text. The pattern is literal and case-sensitive unless you say otherwise.",
  effect: "read",
  idempotent: true,
  input: z.object({
    pattern: z.string().describe("Text to find, within one line"),
    path: searchPath,
    glob: z.string().optional().describe("Only files that match, such as *.md"),
    exclude,
    regex: z
      .boolean()
      .optional()
      .describe("Read the pattern as a regular expression (RE2: no lookarounds or backreferences)"),
    ignore_case: z.boolean().optional(),
    context: z.int().min(0).max(20).optional().describe("Lines to show around each match"),
    max_count: z.int().min(1).optional().describe(`Most lines, or files, to show. Default: ${DEFAULT_GREP_MATCHES}`),
    output_mode: z.enum(["content", "files_with_matches", "count"]).optional().describe("Default: content"),
  }),
  async run(
    files,
    {
      pattern,
      path,
      glob,
      ignore_case: ignoreCase,
      max_count: limit = DEFAULT_GREP_MATCHES,
      output_mode = "content",
      context,
      ...options
    },
    signal,
  ) {
    const result = await files.grep(pattern, {
      ...options,
      path: path || undefined,
      glob: glob || undefined,
      ignoreCase,
      ...(output_mode === "content"
        ? { limit: Math.min(limit, MOST_MATCHES_SHOWN), context }
        : { limit: COUNTED_MATCHES }),
      signal,
    });
    const { truncated, skipped, tooCostly = [] } = result;
    const lines = grepLines(result, output_mode);
    const found =
      fitLines(lines.slice(0, limit), truncated || lines.length > limit, "Narrow the search, or raise max_count.") ||
      `No line ${tooCostly.length > 0 ? "of the files that were searched " : ""}contains ${JSON.stringify(pattern)}.`;
    const costly = new Set(tooCostly);
    const notText = skipped.filter((file) => !costly.has(file));
    return {
      text:
        found +
        notSearched("not readable as text", notText) +
        notSearched("the pattern takes too much work there (use fewer wildcards or long repeats)", tooCostly),
    };
  },
});
