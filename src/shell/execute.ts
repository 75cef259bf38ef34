import { checkCount, checkOptions, checkString } from "../core/arguments.ts";
import { hasCode, invalidArgument } from "../core/errors.ts";
import { ROOT } from "../core/path.ts";
import { characterBoundary } from "../core/text.ts";
import { MAX_RESULT_CHARS } from "../tools/tool.ts";
import { type Files, viewOf } from "../workspace/files.ts";
import { runNative } from "../workspace/gate/native-shell.ts";
import { checkDirectory } from "../workspace/operations/list.ts";
import { type ExecuteResult, runVirtual } from "./virtual.ts";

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

/** Gives the limits, with their defaults. */
export function checkShellOptions(options: ShellOptions): { timeoutMs: number; maxOutputChars: number } {
  checkOptions(options, SHELL_OPTIONS);
  const { timeoutMs, maxOutputChars, cwd, native } = options;
  if (native && cwd !== undefined)
    throw invalidArgument("A native shell starts in its own folder, so it takes no cwd.");
  return {
    timeoutMs: Math.min(checkCount("timeoutMs", timeoutMs, 1) ?? (native ? 120_000 : 30_000), MAX_TIMER_MS),
    maxOutputChars: checkCount("maxOutputChars", maxOutputChars, 1) ?? MAX_RESULT_CHARS,
  };
}

/** Errors get up to half of the room, so that a long output cannot hide them. */
function fitOutput(outcome: ExecuteResult, maxChars: number): ExecuteResult {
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
export async function execute(files: Files, command: string, options: ExecuteOptions = {}): Promise<ExecuteResult> {
  checkOptions(options, [...SHELL_OPTIONS, "signal"]);
  const view = viewOf(files);
  const { signal: _signal, ...shellOptions } = options;
  const { timeoutMs, maxOutputChars } = checkShellOptions(shellOptions);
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
    let outcome: ExecuteResult;
    if (options.native) {
      outcome = { ...(await runNative(view, request)), changed: [], notices: [] };
    } else {
      const start = options.cwd === undefined ? undefined : view.resolveStart(options.cwd);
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
export function outputText({ stdout, stderr, changed, notices }: ExecuteResult): string {
  const saved = changed
    .slice(0, CHANGES_SHOWN)
    .map(({ path, version, deleted }) => (deleted ? `deleted ${path}` : `wrote ${path} (version ${version})`));
  if (changed.length > saved.length) saved.push(`and ${changed.length - saved.length} more`);
  const remarks = [...notices.slice(0, CHANGES_SHOWN), ...(saved.length > 0 ? [`Saved: ${saved.join(", ")}.`] : [])];
  const streams = [stdout, stderr].map((text) => text.replace(/\n$/, ""));
  return [...streams, ...remarks.map((remark) => `[${remark}]`)].filter(Boolean).join("\n");
}
