import { type CommandOutput, type CommandRequest, isDeletion } from "../backends/backend.ts";
import { Overlay } from "../backends/overlay/overlay.ts";
import { CairnError, hasCode } from "../core/errors.ts";
import { ancestorsOf, type Path } from "../core/path.ts";
import type { PlannedStep } from "../workspace/gate/plan.ts";
import type { View } from "../workspace/gate/view.ts";
import { carryOut } from "../workspace/operations/carry-out.ts";
import { CommandCalls } from "./file-calls.ts";
import { interpret } from "./interpreters.ts";
import { overlaidView } from "./overlaid-view.ts";
import { ShellFiles } from "./shell-files.ts";

export interface VirtualRequest extends CommandRequest {
  cwd: Path;
  /** By `performance.now()`. A busy script hears no message, so it is told beforehand when to stop. */
  endsAt: number;
}

export interface ExecuteResult extends CommandOutput {
  /** The files that the command changed, each with its new version. Empty after a native shell. */
  changed: { path: string; version: number; deleted: boolean }[];
  /** What the output does not tell: that nothing was saved and why, or why a file could not be read. */
  notices: string[];
}

/** What just-bash gives when a deadline or another limit stops a script partway. */
const STOPPED = [124, 126];
/** just-bash refuses such a redirect by itself, without trying to write. */
const REDIRECT_TO_DIRECTORY = /^bash: (.{1,4096}): Is a directory$/m;
const OTHERS_NAMED = 10;
const NOTHING_SAVED = "The command changed no file.";

/** A redirect empties its file before the command runs, so a command that then fails would leave nothing. */
function emptiedBy(steps: readonly PlannedStep[], overlay: Overlay): Path | undefined {
  return steps.find(({ path, bytes, append }) => !append && bytes?.length === 0 && overlay.bases.get(path)?.item.size)
    ?.path;
}

function emptyDirectories(files: ShellFiles, overlay: Overlay, steps: readonly PlannedStep[]): string[] {
  const filled = new Set(steps.flatMap((step) => (isDeletion(step) ? [] : [step.path, ...ancestorsOf(step.path)])));
  const empty = [...files.made].filter((path) => overlay.directories.has(path) && !filled.has(path));
  if (empty.length === 0) return [];
  return [`An empty directory ends with the command: ${empty.join(", ")}. Writing a file creates its directories.`];
}

/** For a command that saved only what `changed` cannot list, and so would seem to have done nothing. */
function withoutVersions(steps: readonly PlannedStep[]): string {
  const named = steps.slice(0, OTHERS_NAMED).map((step) => `${isDeletion(step) ? "deleted" : "made"} ${step.path}`);
  const more = steps.length > named.length ? `, and ${steps.length - named.length} more` : "";
  return `Only links or empty directories changed: ${named.join(", ")}${more}.`;
}

async function attempt(view: View, request: VirtualRequest): Promise<ExecuteResult> {
  const { command, cwd, signal, endsAt, maxOutputChars } = request;
  const overlay = new Overlay((path) => view.tree.mountOf(path)?.volume);
  const files = new ShellFiles(overlay, overlaidView(view, overlay));
  const { calls, failure, unwritten, refusals: refused } = new CommandCalls(files, signal);
  const timeoutMs = Math.max(0, Math.ceil(endsAt - performance.now())) + 1;
  const script = { command, cwd, timeoutMs, maxOutputChars };
  const { stdout, stderr, exitCode } = await interpret(script, calls, AbortSignal.any([signal, failure.signal]));

  const refusals = [...refused.values()];
  const denials = refusals.filter((error) => error.code === "denied");
  await view.note(denials.map(({ path }) => ({ action: "denied", operation: "execute", path })));
  failure.signal.throwIfAborted();
  const notices = refusals.map((error) => error.message);
  const outcome: ExecuteResult = { stdout, stderr, exitCode, truncated: false, changed: [], notices };
  const unsaved = (why: string): ExecuteResult => ({ ...outcome, notices: [...notices, `${why} ${NOTHING_SAVED}`] });

  if (signal.aborted || performance.now() >= endsAt)
    return { ...outcome, exitCode: null, notices: [...notices, NOTHING_SAVED] };
  const steps = await overlay.steps();
  const [failedAt = REDIRECT_TO_DIRECTORY.exec(stderr)?.[1]] = unwritten;
  if (steps.length > 0 && failedAt) return unsaved(`It could not write ${failedAt}.`);
  if (steps.length > 0 && STOPPED.includes(exitCode)) return unsaved("It was stopped partway.");
  const emptied = (exitCode !== 0 || stderr !== "" || refusals.length > 0) && emptiedBy(steps, overlay);
  if (emptied) return unsaved(`It failed, and would have left ${emptied} empty.`);
  notices.push(...emptyDirectories(files, overlay, steps));
  if (!steps[0]) return outcome;
  const { path } = steps.find((step) => view.policy.limitsOn(step.path).length > 0) ?? steps[0];
  const versions = await carryOut(view, { operation: "execute", path, steps });
  const changed = steps.flatMap(({ path, bytes }, index) => {
    const version = versions[index];
    return version === undefined ? [] : { path, version, deleted: !bytes };
  });
  if (changed.length === 0) notices.push(withoutVersions(steps));
  return { ...outcome, changed };
}

/** Runs a command on an overlay, then saves the overlay as one change. If another writer gets in between, it runs again. */
export async function runVirtual(view: View, request: VirtualRequest): Promise<ExecuteResult> {
  let contested: CairnError | undefined;
  for (;;) {
    try {
      const run = (): Promise<ExecuteResult> => attempt(view, request);
      // Commands that lost a race for one file take turns, or most of them would lose the next one too.
      return await (contested ? view.setup.fileTurns.run(`execute ${contested.path}`, run) : run());
    } catch (error) {
      if (hasCode(error, "denied", "missing_identity", "not_text", "too_large"))
        throw new CairnError(error.code, { path: error.path, hint: `${error.hint} ${NOTHING_SAVED}`, cause: error });
      if (!hasCode(error, "conflict") || request.signal.aborted) throw error;
      contested = error;
    }
  }
}
