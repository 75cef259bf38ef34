import { once } from "node:events";
import type { BackendProtocolV2, SandboxBackendProtocolV2 } from "deepagents";
import type { CommandOutput, CommandRequest, NativeShell, Scope } from "../../backends/backend.ts";
import { PlainBackend, type PlainBackendOptions, type PlainLocation } from "../../backends/mirror/plain.ts";
import { checkOptions } from "../../core/arguments.ts";
import { type Identity, identityOf } from "../../core/context.ts";
import { invalidArgument } from "../../core/errors.ts";
import { type Path, parsePath, ROOT } from "../../core/path.ts";
import { ask, ProtocolFiles, type TransferringBackend } from "./protocol-files.ts";

export interface MountedBackendOptions extends PlainBackendOptions {
  /** A deepagents backend, or a cheap function that gives each caller theirs. */
  backend: BackendProtocolV2 | ((context: Identity) => BackendProtocolV2);
  /** What the history of its files is filed under. Give each mount its own, and keep it across restarts. */
  id: string;
  /** The directory of the backend to mount, and where its commands start. Default `/`. */
  rootDir?: string | undefined;
  /** Let agents use the backend's `execute`. Say where commands run: in a `sandbox`, or on this `host`. Default: not at all. */
  shell?: "sandbox" | "host" | undefined;
}

function checkBackend(backend: BackendProtocolV2, runsCommands: boolean): TransferringBackend {
  const needed = [
    "ls",
    "readRaw",
    "write",
    "uploadFiles",
    "downloadFiles",
    "delete",
    ...(runsCommands ? ["execute"] : []),
  ];
  const missing = needed.filter((method) => typeof backend?.[method as "ls"] !== "function");
  if (missing.length > 0) throw invalidArgument(`A mounted backend needs the methods: ${missing.join(", ")}.`);
  return backend as TransferringBackend;
}

/** Any deepagents backend as a route, with history, journal and rules. */
export class MountedBackend extends PlainBackend {
  readonly place: string;
  readonly shell: NativeShell | undefined;
  protected readonly kind = "mounted";
  protected readonly lifetime: string;
  readonly #backend: MountedBackendOptions["backend"];
  readonly #root: Path;

  constructor(options: MountedBackendOptions) {
    checkOptions(options, ["backend", "id", "rootDir", "shell", "encoding", "description"]);
    super(options);
    const { backend, id, rootDir = ROOT, shell } = options;
    if (typeof id !== "string" || id === "") throw invalidArgument('A MountedBackend needs an id, such as "sandbox".');
    if (shell !== undefined && shell !== "sandbox" && shell !== "host")
      throw invalidArgument('shell is "sandbox" or "host".');
    if (typeof backend !== "function") checkBackend(backend, shell !== undefined);
    this.#backend = backend;
    this.#root = parsePath(rootDir);
    this.place = `mounted:${JSON.stringify(id)}`;
    this.lifetime = `Files that another system keeps.${shell ? " Shell commands start in this folder." : ""}`;
    this.shell = shell && { onHost: shell === "host", run: (scope, request) => this.#run(scope, request) };
  }

  #backendFor(identity: Identity): TransferringBackend {
    const backend = typeof this.#backend === "function" ? this.#backend(identity) : this.#backend;
    return checkBackend(backend, this.shell !== undefined);
  }

  /** Callers who may get different backends must not share a history, so the id takes in every field that was read. */
  protected locate({ context, identity }: Scope): PlainLocation {
    const used = new Set<string>();
    const backend = this.#backendFor(identityOf(context, used));
    const id = JSON.stringify([this.place, this.#root, ...[...used].sort().map((field) => [field, identity[field]])]);
    return { id, files: new ProtocolFiles(backend, this.#root, id) };
  }

  /** The protocol cannot stop a command, so when the time is up this only stops waiting. */
  async #run({ identity }: Scope, { command, signal }: CommandRequest): Promise<CommandOutput> {
    const sandbox = this.#backendFor(identity) as TransferringBackend & SandboxBackendProtocolV2;
    const start = this.#root === ROOT ? "" : `cd '${this.#root.replaceAll("'", "'\\''")}' || exit\n`;
    const abandoned = { output: "The command may still be running.", exitCode: null, truncated: false };
    signal.throwIfAborted();
    const { output, exitCode, truncated } = await Promise.race([
      ask(undefined, () => sandbox.execute(start + command)),
      once(signal, "abort").then(() => abandoned),
    ]);
    return { stdout: output, stderr: "", exitCode, truncated };
  }
}
