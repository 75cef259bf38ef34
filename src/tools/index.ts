import { appendFile, editFile, move, remove, writeFile } from "./change-tools.ts";
import { glob, grep, ls, readFile } from "./read-tools.ts";
import { search } from "./search-tool.ts";
import type { Tool } from "./tool.ts";

export type { Answer, AskPerson } from "./approval.ts";
export { type CallOptions, callTool, errorText, type NextSteps, type Tool, type ToolResult } from "./tool.ts";

/** The agent's tools. Every adapter offers these, and only translates. */
export const fileTools: readonly Tool[] = [
  ls,
  readFile,
  writeFile,
  editFile,
  appendFile,
  remove,
  move,
  glob,
  grep,
  search,
];
