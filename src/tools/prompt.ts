import { checkCount, checkOptions } from "../core/arguments.ts";
import { fingerprint } from "../core/hash.ts";
import { characterBoundary } from "../core/text.ts";
import type { Files } from "../workspace/files.ts";
import type { MemoryOptions } from "../workspace/memory/load.ts";
import { MAX_RESULT_CHARS } from "./tool.ts";

export interface PromptOptions extends MemoryOptions {
  /** Called with each of the load's warnings. They are not shown to the model. */
  onWarning?: ((warning: string) => void) | undefined;
}

export interface ParkOptions {
  /** A longer result is parked. Default 40,000, and at least 1,000. */
  maxChars?: number | undefined;
}

const INTRODUCTION =
  "These instruction files apply, as they are now. Where they disagree, follow the later one. The user's own words outrank them all.";
const LEAST_PARKED_CHARS = 1000;
const MAX_EXCERPT_CHARS = 1000;

/** The folders, the rules and the memory files, for a system prompt. Call it on every turn. */
export async function systemPrompt(files: Files, { onWarning, ...options }: PromptOptions = {}): Promise<string> {
  const { text, warnings } = await files.memory(options);
  for (const warning of warnings) onWarning?.(warning);
  return [files.describe(), ...(text ? [INTRODUCTION, text] : [])].join("\n\n");
}

/**
 * A tool's result as text for the model. A long one is saved under /large_tool_results/, and gives its start, its end
 * and its path instead. What is not a string becomes JSON. It throws if the result cannot be saved.
 */
export async function parkLargeResult(files: Files, result: unknown, options: ParkOptions = {}): Promise<string> {
  checkOptions(options, ["maxChars"]);
  const maxChars = checkCount("maxChars", options.maxChars, LEAST_PARKED_CHARS) ?? MAX_RESULT_CHARS;
  const isText = typeof result === "string";
  const compact = isText ? result : (JSON.stringify(result) ?? "");
  if (compact.length <= maxChars) return compact;
  // Indented, so that it can be paged and searched by line.
  const text = isText ? result.toWellFormed() : JSON.stringify(result, null, 1);
  const { path } = await files.write(`/large_tool_results/${fingerprint(text)}.${isText ? "txt" : "json"}`, text);
  const excerpt = Math.min(Math.floor(maxChars / 3), MAX_EXCERPT_CHARS);
  return [
    `The result has ${text.length} characters, so it was saved as ${path}. Use read_file or grep on it. It starts and ends:`,
    text.slice(0, characterBoundary(text, excerpt)),
    "[...]",
    text.slice(characterBoundary(text, text.length - excerpt)),
  ].join("\n");
}
