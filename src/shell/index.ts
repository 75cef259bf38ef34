import { z } from "zod";
import { defineTool, type Tool } from "../tools/tool.ts";
import { checkShellOptions, execute, outputText, type ShellOptions } from "./execute.ts";

export { type ExecuteOptions, execute, type ShellOptions } from "./execute.ts";
export type { ExecuteResult } from "./virtual.ts";

const DESCRIPTIONS = {
  virtual:
    "Runs a bash command on your files, with pipes, loops, redirects and the usual text tools (grep, sed, awk, sort, find, jq, diff, tar). There is no network and no other program. Variables and cd last for one command. Its changes are saved together when it ends.",
  native:
    "Runs a real shell command, starting in the one folder whose description says so. It sees real paths, so name that folder's files by relative paths. It cannot see your other folders. Variables and cd last for one command.",
};

/** The `execute` tool. No adapter offers it unless asked: add it to the tools that you pass. */
export function executeTool(options: ShellOptions = {}): Tool {
  checkShellOptions(options);
  return defineTool({
    name: "execute",
    title: "Run a shell command",
    description: DESCRIPTIONS[options.native ? "native" : "virtual"],
    effect: "change",
    idempotent: false,
    input: z.object({ command: z.string().describe("The command line, or a script of several lines") }),
    async run(files, { command }, signal) {
      const outcome = await execute(files, command, { ...options, signal });
      const { exitCode, truncated } = outcome;
      const lines = [
        outputText(outcome),
        truncated && "[There is more output. Narrow it down, or redirect it to a file and read that.]",
        exitCode && `[Exit code ${exitCode}.]`,
      ];
      const text = lines.filter(Boolean).join("\n") || "[No output.]";
      return exitCode === 0 ? { text } : { text, isError: true };
    },
  });
}
