import { randomUUID } from "node:crypto";
import { type BaseCheckpointSaver, getConfig, type LangGraphRunnableConfig } from "@langchain/langgraph";
import { type Context, parseContext } from "../../core/context.ts";
import { type Files, filesWith } from "../../workspace/files.ts";
import { Workspace } from "../../workspace/workspace.ts";
import { GraphFiles, type StateFiles, startStep } from "./graph-files.ts";

export interface RunOptions {
  /** With a workspace: where a run's context comes from. Default: the `context` that the run was invoked with. */
  context?: ((config: LangGraphRunnableConfig) => Context) | undefined;
}

/** LangGraph's per-task configuration. deepagents' own StateBackend reads and sends through it too. */
export interface Task {
  thread_id?: unknown;
  run_id?: unknown;
  checkpoint_ns?: string;
  checkpoint_map?: Record<string, string>;
  /** A new object for each step of each run, shared by that step's tasks. A resumed step has none. */
  __pregel_abort_signals?: object;
  __pregel_checkpointer?: BaseCheckpointSaver;
  /** The resume value, if it is by interrupt id. Any other is `nullResume`. */
  __pregel_resume_map?: Record<string, unknown>;
  __pregel_scratchpad?: { nullResume?: unknown; currentTaskInput?: { lg_tool_call?: { id?: string } } };
  __pregel_read?(channel: string, fresh: boolean): unknown;
  __pregel_send?(writes: [string, unknown][]): void;
}

/** The graph task that is calling. Nothing outside a graph. */
export function currentTask(): Task | undefined {
  const task: Task | undefined = getConfig()?.configurable;
  return task?.__pregel_read ? task : undefined;
}

function readChannel(task: Task, channel: string): unknown {
  try {
    return task.__pregel_read?.(channel, false);
  } catch {
    // The graph has no such channel.
    return undefined;
  }
}

const threadlessRuns = new WeakMap<object, string>();

/** LangGraph gives a run no id of its own. The user's message names it, and still does after an interrupt. */
function turnId(task: Task): string | undefined {
  const messages = readChannel(task, "messages") as { type?: string; id?: string }[] | undefined;
  const message = messages?.findLast(({ type }) => type === "human") ?? messages?.[0];
  if (typeof message !== "object") return undefined;
  if (task.thread_id !== undefined) return message.id && `${task.thread_id}:${message.id}`;
  // A client may number the messages of every conversation from 1, and a run without a thread is never resumed.
  return threadlessRuns.getOrInsertComputed(message, () => randomUUID());
}

/** Gives the tasks of one step of one run the same value, which is made for the first of them and goes with the step. */
export function perStep<T>(make: (task: Task) => T): (task: Task) => T {
  const values = new WeakMap<object, Map<string, T>>();
  return (task) => {
    // A resumed step's messages were just read from its checkpoint. Its files will not do: threads share an empty set.
    const step =
      task.__pregel_abort_signals ?? (readChannel(task, "messages") as object) ?? task.__pregel_scratchpad ?? task;
    const checkpoint = JSON.stringify([task.thread_id, task.checkpoint_map]);
    return values.getOrInsertComputed(step, () => new Map()).getOrInsertComputed(checkpoint, () => make(task));
  };
}

const filesInStep = perStep((task) => {
  const state = readChannel(task, "files") as StateFiles | undefined;
  return state && startStep(state);
});

function graphFilesOf(task: Task): GraphFiles | undefined {
  const step = filesInStep(task);
  return step && new GraphFiles(step, (update) => task.__pregel_send?.([["files", update]]));
}

const asId = (value: unknown): string | undefined =>
  value === undefined || value === null ? undefined : String(value);

/** The files of whoever's run is calling. Thread files are in the graph's state if it has a `files` channel. */
export function filesForRun(source: Files | Workspace, options: RunOptions = {}): Files {
  const task = currentTask();
  if (!task) return source instanceof Workspace ? source.as({}) : source;
  const threadId = asId(task.thread_id);
  let files: Files;
  if (source instanceof Workspace) {
    const config = getConfig();
    const given = parseContext({ ...(options.context ? options.context(config) : config.context) });
    files = source.as({ threadId, runId: given.runId ?? asId(task.run_id) ?? turnId(task), ...given });
  } else {
    files = source;
  }
  return filesWith(files, { context: parseContext({ threadId, ...files.context }), graphFiles: graphFilesOf(task) });
}

/** `filesForRun` for one adapter. Its calls from outside a graph are one run, so that a read there counts for a write. */
export function filesOfCaller(source: Files | Workspace, options: RunOptions): () => Files {
  const outside = source instanceof Workspace ? source.as({}) : source;
  return () => (currentTask() ? filesForRun(source, options) : outside);
}
