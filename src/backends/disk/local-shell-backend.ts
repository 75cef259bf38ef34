import { once } from "node:events";
import type { Readable } from "node:stream";
import { checkOptions, isPlainObject } from "../../core/arguments.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { lazyModule } from "../../core/lazy.ts";
import type { CommandOutput, CommandRequest, NativeShell } from "../backend.ts";
import { FILESYSTEM_OPTIONS, FilesystemBackend, type FilesystemBackendOptions } from "./filesystem-backend.ts";

export interface LocalShellBackendOptions extends FilesystemBackendOptions {
  /** The environment of commands. Default: empty, so that none of this process's secrets is in it. */
  env?: Record<string, string> | undefined;
  /** Start from this process's environment, and add `env` to it. Default false. */
  inheritEnv?: boolean | undefined;
}

const childProcess = lazyModule<typeof import("node:child_process")>("node:child_process");

const IS_WINDOWS = process.platform === "win32";
/** A process that has left the group can hold the output open for good. */
const DRAIN_MS = 500;

/** The process groups of the commands that are running. They must not outlive this process. */
const running = new Set<number>();

function endTree(pid: number): void {
  try {
    if (IS_WINDOWS) childProcess().spawnSync("taskkill", ["/pid", String(pid), "/t", "/f"]);
    else process.kill(-pid, "SIGKILL");
  } catch {
    // Every process of the group has ended already.
  }
}

function endAll(): void {
  for (const pid of running) endTree(pid);
}

/** Keeps the start, and reads on so that the command is never blocked. */
function capture(stream: Readable, maxChars: number): { text: string; truncated: boolean } {
  const captured = { text: "", truncated: false };
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    if (captured.text.length < maxChars) captured.text += chunk;
    else captured.truncated = true;
  });
  return captured;
}

async function runIn(cwd: string, env: NodeJS.ProcessEnv, request: CommandRequest): Promise<CommandOutput> {
  const { command, signal, maxOutputChars } = request;
  const child = childProcess().spawn(command, {
    cwd,
    env,
    shell: true,
    detached: !IS_WINDOWS,
    stdio: ["ignore", "pipe", "pipe"],
    windowsHide: true,
  });
  await once(child, "spawn");
  const pid = child.pid as number;
  const [stdout, stderr] = [capture(child.stdout, maxOutputChars), capture(child.stderr, maxOutputChars)];
  const [exited, closed] = [once(child, "exit"), once(child, "close")];
  const stop = (): void => endTree(pid);
  if (running.size === 0) process.on("exit", endAll);
  running.add(pid);
  signal.addEventListener("abort", stop);
  if (signal.aborted) stop();

  const [exitCode] = await exited;
  signal.removeEventListener("abort", stop);
  running.delete(pid);
  if (running.size === 0) process.off("exit", endAll);
  // What it left in the background would escape the time limit.
  if (!IS_WINDOWS) stop();
  const drain = setTimeout(() => void [child.stdout.destroy(), child.stderr.destroy()], DRAIN_MS);
  await closed.finally(() => clearTimeout(drain));
  return { stdout: stdout.text, stderr: stderr.text, exitCode, truncated: stdout.truncated || stderr.truncated };
}

/**
 * A real folder that also runs real commands, for trusted development. It is no sandbox: a command can do all that
 * this process's user can. A workspace refuses it together with rules that a command could get past.
 */
export class LocalShellBackend extends FilesystemBackend {
  readonly shell: NativeShell;
  protected override readonly lifetime = "Real files on disk, which last. Shell commands start in this folder.";

  constructor(options: LocalShellBackendOptions) {
    checkOptions(options, [...FILESYSTEM_OPTIONS, "env", "inheritEnv"]);
    const { env = {}, inheritEnv, ...rest } = options;
    if (!isPlainObject(env) || Object.values(env).some((value) => typeof value !== "string"))
      throw invalidArgument('env maps names to strings, as in { PATH: "/usr/bin:/bin" }.');
    super(rest);
    this.shell = {
      onHost: true,
      run: async (scope, request) => {
        const folder = await this.locate(scope).root.open();
        return runIn(folder, { ...(inheritEnv === true && process.env), ...env }, request).catch((cause) => {
          throw new CairnError("unavailable", { path: scope.root, hint: "The command could not be started.", cause });
        });
      },
    };
  }
}
