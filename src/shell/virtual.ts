import type { Command, ExecResult } from "just-bash";
import type { CommandOutput, CommandRequest } from "../backends/backend.ts";
import { CairnError, hasCode } from "../core/errors.ts";
import { LIMITS } from "../core/limits.ts";
import { loadPeer } from "../core/optional-peer.ts";
import { ancestorsOf, type Path } from "../core/path.ts";
import { carryOut } from "../workspace/changing.ts";
import type { PlannedStep } from "../workspace/plan.ts";
import type { View } from "../workspace/view.ts";
import { Draft } from "./draft.ts";
import { ShellFileSystem } from "./file-system.ts";
import { ShellFiles } from "./shell-files.ts";

export interface VirtualRequest extends CommandRequest {
  cwd: Path;
  /** By `performance.now()`. A busy script keeps timers from firing, so the signal alone cannot stop it. */
  endsAt: number;
}

export interface ExecuteResult extends CommandOutput {
  /** The files that the command changed, each with its new version. Empty after a native shell. */
  changed: { path: string; version: number; deleted: boolean }[];
  /** What the output does not tell: that nothing was saved and why, or why a file could not be read. */
  notices: string[];
}

/** These work on bytes, so they must see a file's byte order mark and encoding. */
const EXACT_COMMANDS = "md5sum sha1sum sha256sum base64 od file gzip gunzip zcat tar sqlite3 split wc".split(" ");
/** What just-bash gives when a deadline or another limit stops a script partway. */
const STOPPED = [124, 126];
const NOTHING_SAVED = "The command changed no file.";

function exactCommands(files: ShellFiles): Command[] {
  return EXACT_COMMANDS.map((name) => ({
    name,
    trusted: false,
    async execute(args, { origCommand }) {
      const exact = Number(name !== "wc" || args.some((arg) => /^-[a-z]*c|^--bytes$/.test(arg)));
      files.exactReaders += exact;
      try {
        return (await origCommand?.(args)) as ExecResult;
      } finally {
        files.exactReaders -= exact;
      }
    },
  }));
}

/** The plain word that a grep looks for, if its options are such that a file without the word adds nothing. */
function needleOf(args: readonly string[]): string | undefined {
  if (!args.every((arg) => !arg.startsWith("-") || /^-[rRnlHhwoqFE]+$|^--include=/.test(arg))) return undefined;
  const pattern = args.find((arg) => !arg.startsWith("-"));
  return pattern && /^[\p{L}\p{N}_ :/@-]+$/u.test(pattern) ? pattern : undefined;
}

function indexedGrep(files: ShellFiles): Command {
  return {
    name: "grep",
    trusted: false,
    execute: (args, { origCommand }) =>
      files.searchingFor(needleOf(args), () => origCommand?.(args) as Promise<ExecResult>),
  };
}

/** A redirect empties its file before the command runs, so a command that then fails would leave nothing. */
function emptiedBy(steps: readonly PlannedStep[], draft: Draft): Path | undefined {
  return steps.find(({ path, bytes, append }) => !append && bytes?.length === 0 && draft.bases.get(path)?.item.size)
    ?.path;
}

function emptyDirectories(files: ShellFiles, draft: Draft, steps: readonly PlannedStep[]): string[] {
  const filled = new Set(steps.flatMap(({ path, bytes }) => (bytes ? ancestorsOf(path) : [])));
  const empty = [...files.made].filter((path) => draft.directories.has(path) && !filled.has(path));
  if (empty.length === 0) return [];
  return [`An empty directory ends with the command: ${empty.join(", ")}. Writing a file creates its directories.`];
}

async function attempt(view: View, { command, cwd, signal, endsAt }: VirtualRequest): Promise<ExecuteResult> {
  const { Bash, getCommandNames } = await loadPeer("just-bash", () => import("just-bash"));
  const draft = new Draft(view);
  const files = new ShellFiles(draft);
  const fs = new ShellFileSystem(files, new Set(getCommandNames()), signal);
  const maxExecutionTimeMs = Math.max(0, Math.ceil(endsAt - performance.now())) + 1;
  const executionLimits = { maxExecutionTimeMs, maxOutputSize: LIMITS.fileBytes };
  const bash = new Bash({ fs, cwd, executionLimits, customCommands: [...exactCommands(files), indexedGrep(files)] });
  const result = await bash
    .exec(command, { rawScript: true, signal: AbortSignal.any([signal, fs.failure.signal]) })
    // A redirect that fails is thrown.
    .catch((error: Error) => ({ stdout: "", stderr: `bash: ${error.message}\n`, exitCode: 126 }));

  const refusals = [...fs.refusals.values()];
  const denials = refusals.filter((error) => error.code === "denied");
  await view.note(denials.map(({ path }) => ({ action: "denied", operation: "execute", path })));
  fs.failure.signal.throwIfAborted();
  const { exitCode } = result;
  const stdout = (fs.devices.get("/dev/stdout") ?? "") + result.stdout;
  const stderr = (fs.devices.get("/dev/stderr") ?? "") + result.stderr;
  const notices = refusals.map((error) => error.message);
  const outcome: ExecuteResult = { stdout, stderr, exitCode, truncated: false, changed: [], notices };
  const unsaved = (why: string): ExecuteResult => ({ ...outcome, notices: [...notices, `${why} ${NOTHING_SAVED}`] });

  if (signal.aborted || performance.now() >= endsAt)
    return { ...outcome, exitCode: null, notices: [...notices, NOTHING_SAVED] };
  const steps = await draft.steps();
  if (steps.length > 0 && STOPPED.includes(exitCode)) return unsaved("It was stopped partway.");
  const emptied = (exitCode !== 0 || stderr !== "" || refusals.length > 0) && emptiedBy(steps, draft);
  if (emptied) return unsaved(`It failed, and would have left ${emptied} empty.`);
  notices.push(...emptyDirectories(files, draft, steps));
  if (!steps[0]) return outcome;
  const { path } = steps.find((step) => view.policy.limitsOn(step.path).length > 0) ?? steps[0];
  const versions = await carryOut(view, { operation: "execute", path, steps });
  const changed = steps.flatMap(({ path, bytes }, index) => {
    const version = versions[index];
    return version === undefined ? [] : { path, version, deleted: !bytes };
  });
  return { ...outcome, changed };
}

/** Runs a command on a draft, then saves the draft as one change. If another writer gets in between, it runs again. */
export async function runVirtual(view: View, request: VirtualRequest): Promise<ExecuteResult> {
  let contested: CairnError | undefined;
  for (;;) {
    try {
      const run = (): Promise<ExecuteResult> => attempt(view, request);
      // Commands that lost a race for one file take turns, or most of them would lose the next one too.
      return await (contested ? view.setup.fileTurns.run(`execute ${contested.path}`, run) : run());
    } catch (error) {
      if (hasCode(error, "denied", "missing_identity", "not_text"))
        throw new CairnError(error.code, { path: error.path, hint: `${error.hint} ${NOTHING_SAVED}`, cause: error });
      if (!hasCode(error, "conflict") || request.signal.aborted) throw error;
      contested = error;
    }
  }
}
