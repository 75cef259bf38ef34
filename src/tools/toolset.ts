import { checkOptions } from "../core/arguments.ts";
import { invalidArgument } from "../core/errors.ts";
import { fileTools } from "./index.ts";
import type { Tool } from "./tool.ts";

export interface ToolsOptions {
  /** Replaces the default list, `fileTools`. For a shell: `[...fileTools, executeTool()]`. */
  tools?: readonly Tool[] | undefined;
}

/** Checks an adapter's options, of which `others` are its own. */
export function chosenTools(options: ToolsOptions, others: readonly string[] = []): readonly Tool[] {
  checkOptions(options, ["tools", ...others]);
  const { tools = fileTools } = options;
  if (!Array.isArray(tools) || tools.some((tool) => typeof tool?.run !== "function" || !tool.input))
    throw invalidArgument('tools must be an array of cairnfs tools, such as fileTools from "cairnfs/tools".');
  const twice = tools.find((tool, index) => tools.findIndex(({ name }) => name === tool.name) !== index);
  if (twice) throw invalidArgument(`Two tools are named ${twice.name}.`);
  return tools;
}
