import { z } from "zod";
import { checkCount, checkOptions, checkString } from "../core/arguments.ts";
import { hasCode, invalidArgument } from "../core/errors.ts";
import { ROOT } from "../core/path.ts";
import { characterBoundary } from "../core/text.ts";
import { defineTool, MAX_RESULT_CHARS, type Tool } from "../tools/tool.ts";
import { type Files, viewOf } from "../workspace/files.ts";
import { checkDirectory } from "../workspace/listing.ts";
import { runNative } from "../workspace/native-shell.ts";
import { type Outcome, runVirtual } from "./virtual.ts";

export type { Outcome as ExecuteResult };

export interface ShellOptions {
  /** Default 30 seconds, and 2 minutes for a native shell. */
  timeoutMs?: number | undefined;
  /** For standard output and standard error together. Default 40,000. */
  maxOutputChars?: number | undefined;
  /** Where the virtual shell starts. Default `/`. */
  cwd?: string | undefined;
  /** Run real commands, in the workspace's LocalShellBackend or sandbox. Default false. */
  native?: boolean | undefined;
}

export interface ExecuteOptions extends ShellOptions {
  signal?: AbortSignal | undefined;
}

const SHELL_OPTIONS = ["timeoutMs", "maxOutputChars", "cwd", "native"];
const MAX_COMMAND_CHARS = 1_000_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const CHANGES_SHOWN = 20;

const DESCRIPTIONS = {
  virtual:
    "Runs a bash command on your files, with pipes, loops, redirects and the usual text tools (grep, sed, awk, sort, find, jq, diff, tar). There is no network and no other program. Variables and cd last for one command. Its changes are saved together when it ends.",
  native:
    "Runs a real shell command, starting in the folder that is marked as the shell's. It sees real paths, so name that folder's files by relative paths. It cannot see your other folders. Variables and cd last for one command.",
};

function limitsOf({ timeoutMs, maxOutputChars, cwd, native }: ShellOptions) {
  if (native && cwd !== undefined)
    throw invalidArgument("A native shell starts in its own folder, so it takes no cwd.");
  return {
    timeoutMs: Math.min(checkCount("timeoutMs", timeoutMs, 1) ?? (native ? 120_000 : 30_000), MAX_TIMER_MS),
    maxOutputChars: checkCount("maxOutputChars", maxOutputChars, 1) ?? MAX_RESULT_CHARS,
  };
}

/** Errors get up to half of the room, so that a long output cannot hide them. */
function fitOutput(outcome: Outcome, maxChars: number): Outcome {
  const cut = (text: string, chars: number): string => text.slice(0, characterBoundary(text, chars));
  const stderr = cut(outcome.stderr, Math.max(maxChars >> 1, maxChars - outcome.stdout.length));
  const stdout = cut(outcome.stdout, maxChars - stderr.length);
  const truncated = outcome.truncated || stdout !== outcome.stdout || stderr !== outcome.stderr;
  return { ...outcome, stdout, stderr, truncated };
}

/**
 * Runs a command in the virtual shell, which reaches these files and nothing else. Its changes are saved together
 * when it ends, one version for each file. A change that the rules refuse or hold for approval is thrown, as is an outage.
 */
export async function execute(files: Files, command: string, options: ExecuteOptions = {}): Promise<Outcome> {
  checkOptions(options, [...SHELL_OPTIONS, "signal"]);
  const view = viewOf(files);
  const { timeoutMs, maxOutputChars } = limitsOf(options);
  if (checkString("The command", command).length > MAX_COMMAND_CHARS || command.includes("\0"))
    throw invalidArgument(`A command has at most ${MAX_COMMAND_CHARS} characters, and no NUL.`);
  options.signal?.throwIfAborted();
  await view.note([{ action: "execute", command }]);

  const endsAt = performance.now() + timeoutMs;
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), timeoutMs);
  const signal = AbortSignal.any([deadline.signal, ...(options.signal ? [options.signal] : [])]);
  const request = { command, signal, maxOutputChars };
  try {
    let outcome: Outcome;
    if (options.native) {
      outcome = { ...(await runNative(view, request)), changed: [], notices: [] };
    } else {
      const start = options.cwd === undefined ? undefined : view.resolve(options.cwd);
      if (start) await checkDirectory(view, start);
      outcome = await runVirtual(view, { ...request, cwd: start?.path ?? ROOT, endsAt });
    }
    if (outcome.exitCode === null) {
      options.signal?.throwIfAborted();
      const isLate = deadline.signal.aborted || performance.now() >= endsAt;
      outcome.notices.unshift(isLate ? `It ran out of time after ${timeoutMs} ms.` : "It was ended by a signal.");
    }
    return fitOutput(outcome, maxOutputChars);
  } catch (error) {
    if (hasCode(error, "denied")) await view.note([{ action: "denied", operation: "execute", path: error.path }]);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** The output and what became of the files, as a model reads them. */
export function outputText({ stdout, stderr, changed, notices }: Outcome): string {
  const saved = changed
    .slice(0, CHANGES_SHOWN)
    .map(({ path, version, deleted }) => (deleted ? `deleted ${path}` : `wrote ${path} (version ${version})`));
  if (changed.length > saved.length) saved.push(`and ${changed.length - saved.length} more`);
  const remarks = [...notices.slice(0, CHANGES_SHOWN), ...(saved.length > 0 ? [`Saved: ${saved.join(", ")}.`] : [])];
  const streams = [stdout, stderr].map((text) => text.replace(/\n$/, ""));
  return [...streams, ...remarks.map((remark) => `[${remark}]`)].filter(Boolean).join("\n");
}

/** The `execute` tool. No adapter offers it unless asked: add it to the tools that you pass. */
export function executeTool(options: ShellOptions = {}): Tool {
  checkOptions(options, SHELL_OPTIONS);
  limitsOf(options);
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
