import { getConfig } from "@langchain/langgraph";
import type { BackendProtocolV2, ExecuteResponse, FileInfo, FileOperationError, ReadResult } from "deepagents";
import { checkOptions } from "../core/arguments.ts";
import { CairnError, type ErrorCode, hasCode } from "../core/errors.ts";
import { mimeTypeOf } from "../core/mime-type.ts";
import { fileContentOf } from "../ledger/values.ts";
import { checkShellOptions, execute, outputText, type ShellOptions } from "../shell/execute.ts";
import { errorText, MAX_RESULT_CHARS } from "../tools/tool.ts";
import { hasNativeShell, realPathOf } from "../workspace/about-files.ts";
import { type Files, filesWith } from "../workspace/files.ts";
import type { Entry, Listing } from "../workspace/operations/list.ts";
import type { Written } from "../workspace/operations/write.ts";
import { Workspace } from "../workspace/workspace.ts";
import { currentTask, filesOfCaller, type RunOptions } from "./deepagents/graph-run.ts";
import { withInterrupt } from "./deepagents/interrupts.ts";

export { MountedBackend, type MountedBackendOptions } from "./deepagents/mounted.ts";

export interface DeepAgentsBackendOptions extends RunOptions {
  /** Whether the agent gets `execute`. If a route runs real commands, that is its shell and the default is true. */
  shell?: boolean | ShellOptions | undefined;
}

/** deepagents passes files with these extensions as bytes, and writes them as base64. */
const MEDIA =
  /\.(?:png|jpe?g|gif|webp|hei[cf]|mp[34]|wav|aiff|aac|ogg|flac|webm|mpe?g|mov|avi|flv|wmv|3gpp|pdf|pptx?)$/i;
/** Summarization writes here when it could not download the earlier history, which an outage also causes. */
const CONVERSATION_LOG = /^\/conversation_history\/session_[0-9a-f]+\.md$/;
/** deepagents downloads these to list them, and shows the model only their names and descriptions. */
const SKILL = /\/SKILL\.md$/;

const NO_FILES: Listing = { entries: [], truncated: false };

const TRANSFER_ERRORS: Partial<Record<ErrorCode, FileOperationError>> = {
  not_found: "file_not_found",
  is_directory: "is_directory",
  invalid_path: "invalid_path",
  not_directory: "invalid_path",
  denied: "permission_denied",
  approval_required: "permission_denied",
  quota_exceeded: "permission_denied",
  missing_identity: "permission_denied",
};

/** The protocol has no code for an outage, and must not pass one off as a missing file, so that is thrown. */
function transferError(error: unknown): FileOperationError {
  const code = error instanceof CairnError && TRANSFER_ERRORS[error.code];
  if (!code) throw error;
  return code;
}

/**
 * deepagents saves a large result under the id of its call, and some models use the same ids in every conversation.
 * Its CompositeBackend may have stripped the folder from the path.
 */
function isParkedResult(path: string): boolean {
  if (!path.endsWith(".txt")) return false;
  const callId = currentTask()?.__pregel_scratchpad?.currentTaskInput?.lg_tool_call?.id;
  const name = `/${callId?.replace(/[./\\]/g, "_")}.txt`;
  return callId !== undefined && (path === name || path === `/large_tool_results${name}`);
}

/**
 * deepagents' backends take a missing directory for an empty one. Its CompositeBackend relies on that, because it also
 * asks the default backend about a directory that only its routes fill.
 */
async function unlessMissing<T>(result: Promise<T>, empty: T): Promise<T> {
  try {
    return await result;
  } catch (error) {
    if (hasCode(error, "not_found")) return empty;
    throw error;
  }
}

/** deepagents' CompositeBackend goes on with a delete only past an error that has the words "not found", so no other may. */
function protocolError(error: CairnError): string {
  const text = errorText(error);
  return error.code === "not_found" ? `File not found. ${text}` : text.replace(/(not) (found)/gi, "$1\u00a0$2");
}

function fileInfo({ path, type, size, modifiedAt }: Entry): FileInfo {
  return type === "file"
    ? { path, is_dir: false, size, modified_at: modifiedAt ?? "" }
    : { path: `${path}/`, is_dir: true, size: 0, modified_at: "" };
}

/** Text that is not base64 is stored as it is, not as the garbage that decoding it would give. */
function contentFor(path: string, content: string): string | Uint8Array {
  if (!MEDIA.test(path) || typeof content !== "string") return content;
  const bytes = Buffer.from(content, "base64");
  return bytes.toString("base64url") ===
    content
      .replace(/[\r\n=]/g, "")
      .replaceAll("+", "-")
      .replaceAll("/", "_")
    ? bytes
    : content;
}

async function readPage(files: Files, path: string, offset: number, limit: number): Promise<ReadResult> {
  if (MEDIA.test(path)) return { content: await files.readBytes(path), mimeType: mimeTypeOf(path, false) };
  const page = await files.readPage(path, {
    offset: Math.max(0, Math.floor(offset)),
    limit: limit >= 1 ? Math.floor(limit) : 1,
    maxChars: MAX_RESULT_CHARS,
  });
  const byName = mimeTypeOf(path, true);
  // deepagents would send any other type to the model as a binary attachment.
  const mimeType = /^text\/|^application\/json$|^image\/svg/.test(byName) ? byName : "text/plain";
  if (!(limit >= 1) || page.text === "") return { content: "", mimeType };
  const { totalLines, nextOffset, firstLine, lastLine } = page;
  const content = nextOffset === undefined ? page.text : page.text.replace(/\r?\n$/, "");
  return { content, mimeType, totalLines, startLine: firstLine, endLine: lastLine, nextOffset };
}

/** The model's `write_file` and deepagents' middleware both come here, and only the model must have read the file. */
function writeFile(files: Files, path: string, content: string): Promise<Written> {
  if (CONVERSATION_LOG.test(path)) return files.append(path, content);
  if (isParkedResult(path)) return files.write(path, content);
  return files.writeIfSeen(path, contentFor(path, content));
}

async function runCommand(files: Files, command: string, options: ShellOptions): Promise<ExecuteResponse> {
  const signal = currentTask() && getConfig().signal;
  const done = await withInterrupt(files, ["execute", command], (own) => execute(own, command, { ...options, signal }));
  if ("stdout" in done) return { output: outputText(done), exitCode: done.exitCode, truncated: done.truncated };
  return { output: `A person approved the changes to ${done.paths.join(", ")}.`, exitCode: null, truncated: false };
}

/**
 * A backend for `createDeepAgent`. Given a workspace, one agent serves all users: each run's `thread_id` and
 * `context` say who is calling. A change under `ask` interrupts the graph if it has a checkpointer.
 */
export function deepAgentsBackend(
  source: Files | Workspace,
  options: DeepAgentsBackendOptions = {},
): Required<BackendProtocolV2> {
  checkOptions(options, ["context", "shell"]);
  const native = hasNativeShell(source instanceof Workspace ? source.as() : source);
  const { shell = native } = options;
  const callersFiles = filesOfCaller(source, options);

  // Under a tool, an exception would end the run. Interrupts are exceptions too, and must get through.
  async function answer<T>(operation: (files: Files) => Promise<T>): Promise<T | { error: string }> {
    try {
      return await operation(callersFiles());
    } catch (error) {
      if (error instanceof CairnError) return { error: protocolError(error) };
      throw error;
    }
  }

  const backend: Required<BackendProtocolV2> = {
    ls: (path) =>
      answer(async (files) => ({
        files: (await unlessMissing(files.ls(path || "/"), NO_FILES)).entries.map(fileInfo),
      })),

    read: (path, offset = 0, limit = 500) => answer((files) => readPage(files, path, offset, limit)),

    readRaw: (path) =>
      answer(async (files) => {
        const bytes = await files.readBytes(path);
        const modified_at = (await files.stat(path)).modifiedAt ?? "";
        const created_at = (await files.history(path)).at(-1)?.at ?? modified_at;
        const content = MEDIA.test(path)
          ? { content: bytes, mimeType: mimeTypeOf(path, false) }
          : fileContentOf(path, bytes);
        return { data: { ...content, created_at, modified_at } };
      }),

    glob: (pattern, path) =>
      answer(async (files) => {
        const { entries, truncated } = await unlessMissing(files.glob(pattern, { path: path || undefined }), NO_FILES);
        return { files: entries.map(fileInfo), ...(truncated && { truncated }) };
      }),

    // deepagents 1.18 refuses `ignore_case` without this flag. It is spread because earlier versions' types lack it.
    ...{ supportsGrepIgnoreCase: true },

    grep: (pattern, path, glob, maxCount, matching?: { ignoreCase?: boolean }) =>
      answer(async (files) => {
        const search = files.grep(pattern, {
          path: path || undefined,
          glob: glob || undefined,
          limit: maxCount ?? Infinity,
          ignoreCase: matching?.ignoreCase,
        });
        const { matches, truncated, tooCostly } = await unlessMissing(search, {
          matches: [],
          truncated: false,
          skipped: [],
        });
        return { matches, ...((truncated || tooCostly) && { truncated: true }) };
      }),

    write: (path, content) =>
      answer(async (files) => {
        const change = (own: Files) => writeFile(own, path, content);
        return { path: (await withInterrupt(files, ["write", path, content], change)).path, filesUpdate: null };
      }),

    edit: (path, oldString, newString, replaceAll = false) =>
      answer(async (files) => {
        const call = ["edit", path, oldString, newString, replaceAll];
        const edited = await withInterrupt(files, call, (own) => own.edit(path, oldString, newString, { replaceAll }));
        return { path: edited.path, occurrences: edited.occurrences, filesUpdate: null };
      }),

    delete: (path) =>
      answer(async (files) => ({
        path: (await withInterrupt(files, ["delete", path], (own) => own.delete(path))).path,
        filesUpdate: null,
      })),

    // Middleware transfers files and swallows interrupts, so under `ask` an upload only files its request.
    uploadFiles(uploads) {
      const files = callersFiles();
      return Promise.all(
        uploads.map(async ([path, bytes]) => ({
          path,
          error: await files.write(path, bytes).then(() => null, transferError),
        })),
      );
    },

    downloadFiles(paths) {
      const files = callersFiles();
      return Promise.all(
        paths.map((path) =>
          (SKILL.test(path) ? filesWith(files, { outOfSight: true }) : files).readBytes(path).then(
            (content) => ({ path, content, error: null }),
            (error) => ({ path, content: null, error: transferError(error) }),
          ),
        ),
      );
    },
  };

  if (shell) {
    const shellOptions = { native, ...(shell !== true && shell) };
    checkShellOptions(shellOptions);
    // deepagents offers the tool to a backend that has both.
    Object.assign(backend, {
      id: "cairnfs",
      async execute(command: string): Promise<ExecuteResponse> {
        const result = await answer((files) => runCommand(files, command, shellOptions));
        return "error" in result ? { output: `Error: ${result.error}`, exitCode: 1, truncated: false } : result;
      },
    });
  }

  // With this, deepagents' own permission rules see through links on disk.
  const realPath = async (path: string): Promise<string> => realPathOf(callersFiles(), path);
  return Object.assign(backend, { [Symbol.for("deepagents.realpath")]: realPath });
}
