// The commands of Anthropic's memory tool, memory_20250818.
import { z } from "zod";
import { CairnError, hasCode } from "../core/errors.ts";
import { isWithin, type Path, parsePath } from "../core/path.ts";
import type { Files } from "../workspace/files.ts";
import type { Entry } from "../workspace/operations/list.ts";
import { editFile, move, remove } from "./change-tools.ts";
import { readFile } from "./read-tools.ts";
import { defineTool, fitLines, type Tool, type ToolResult } from "./tool.ts";

const MEMORIES = "/memories" as Path;
const MAX_LISTED = 500;
/** The last line of a page of read_file. The lines of the file itself start with their numbers. */
const NEXT_OFFSET = /(\n\[.*)offset=(\d+)\.\]$/;
const NEXT_STEPS = {
  not_found: `View ${MEMORIES} to find the right path.`,
  exists: "Choose another name, or change the file with str_replace or insert.",
  is_directory: "View it to see what is in it, and name a file.",
  not_directory: "Choose another path.",
};

function memoryPath(raw: string): Path {
  const path = parsePath(raw);
  if (isWithin(path, MEMORIES)) return path;
  throw new CairnError("invalid_path", { path, hint: `This tool only reaches what is under ${MEMORIES}.` });
}

function innerPath(raw: string): Path {
  const path = memoryPath(raw);
  if (path !== MEMORIES) return path;
  throw new CairnError("invalid_path", { path, hint: "Name something inside it." });
}

async function viewDirectory(files: Files, path: Path): Promise<ToolResult> {
  const entries: Entry[] = [];
  let truncated = false;
  const list = async (directory: string, levels: number): Promise<void> => {
    const listing = await files.ls(directory, { limit: MAX_LISTED });
    truncated ||= listing.truncated;
    for (const entry of listing.entries) {
      entries.push(entry);
      if (entry.type !== "directory" || levels === 1) continue;
      if (entries.length < MAX_LISTED) await list(entry.path, levels - 1);
      else truncated = true;
    }
  };
  await list(path, 2);
  const lines = entries.map((entry) => (entry.type === "file" ? `${entry.size}B\t${entry.path}` : `-\t${entry.path}/`));
  if (lines.length === 0) return { text: `${path} is empty.` };
  return { text: fitLines([`In ${path}, two levels deep:`, ...lines], truncated, "View a subdirectory.") };
}

async function view(files: Files, path: Path, [first, last]: readonly [number, number]): Promise<ToolResult> {
  if (last !== -1 && last < first)
    throw new CairnError("invalid_argument", { path, hint: "view_range is [first line, last line or -1]." });
  try {
    const limit = last === -1 ? Infinity : last - first + 1;
    const page = await readFile.run(files, { file_path: path, offset: first - 1, limit });
    const asRange = (_: string, notice: string, offset: string): string =>
      `${notice}view_range=[${Number(offset) + 1}, -1].]`;
    return { ...page, text: page.text.replace(NEXT_OFFSET, asRange) };
  } catch (error) {
    if (hasCode(error, "is_directory")) return viewDirectory(files, path);
    // The model looks here before anything else, and a directory exists only while it holds a file.
    if (hasCode(error, "not_found") && path === MEMORIES) return { text: `${path} is empty.` };
    throw error;
  }
}

async function insert(files: Files, path: Path, afterLine: number, lines: string): Promise<ToolResult> {
  const edited = await files.insertLines(path, afterLine, lines);
  return { text: `Inserted after line ${afterLine} of ${edited.path} (version ${edited.version}).` };
}

function command<Shape extends z.ZodRawShape>(
  name: string,
  shape: Shape,
  run: Tool<z.ZodObject<Shape>>["run"],
): [string, Tool] {
  const effect = name === "view" ? "read" : "change";
  const about = { name, title: name, description: name, effect, idempotent: false } as const;
  return [name, defineTool({ ...about, input: z.object(shape), nextSteps: NEXT_STEPS, run })];
}

const path = z.string();

export const memoryCommands: ReadonlyMap<string, Tool> = new Map([
  command("view", { path, view_range: z.tuple([z.int().min(1), z.int()]).nullish() }, async (files, input) =>
    view(files, memoryPath(input.path), input.view_range ?? [1, -1]),
  ),
  command("create", { path, file_text: z.string() }, async (files, input) => {
    const created = await files.write(innerPath(input.path), input.file_text, { ifVersion: null });
    return { text: `Created ${created.path} (version ${created.version}).` };
  }),
  command("str_replace", { path, old_str: z.string(), new_str: z.string().default("") }, async (files, input) =>
    editFile.run(files, { file_path: innerPath(input.path), old_string: input.old_str, new_string: input.new_str }),
  ),
  command("insert", { path, insert_line: z.int().min(0), insert_text: z.string() }, async (files, input) =>
    insert(files, innerPath(input.path), input.insert_line, input.insert_text),
  ),
  command("delete", { path }, async (files, input) => remove.run(files, { file_path: innerPath(input.path) })),
  command("rename", { old_path: path, new_path: path }, async (files, input) =>
    move.run(files, { source: innerPath(input.old_path), destination: innerPath(input.new_path) }),
  ),
]);
