import { checkOptions, checkSeconds } from "../../core/arguments.ts";
import type { Context } from "../../core/context.ts";
import { ROOT } from "../../core/path.ts";
import { spaceId } from "../../ledger/format/names.ts";
import type { Quota, Space } from "../../ledger/space.ts";
import type { Backend, BackendOptions, Scope, Volume } from "../backend.ts";
import { MirroredVolume } from "../mirror/mirrored-volume.ts";
import { checkQuota } from "./store-backend.ts";
import { StoreVolume } from "./store-volume.ts";

export interface StateBackendOptions extends BackendOptions {
  /** What the store holds of a file expires this long after its last change. A graph's state is its checkpointer's affair. */
  ttlSeconds?: number | undefined;
  /** Per thread. */
  quota?: Quota | undefined;
}

/** A thread's files in the store, and the history of its files in a graph's state. */
export function threadSpaces(context: Context, threadId: string): { stored: Space; graph: Space } {
  const labels = [context.tenantId ?? "", context.userId ?? "", threadId];
  return { stored: { id: spaceId("thread", labels) }, graph: { id: spaceId("thread", [...labels, "graph"]) } };
}

/**
 * Files that belong to one thread. In a LangGraph run they live in the graph's state; elsewhere in the workspace's
 * store, by tenant, user and thread. They are kept under their full paths, so several routes may use one.
 */
export class StateBackend implements Backend {
  readonly description: string | undefined;
  readonly #ttlSeconds: number | undefined;
  readonly #quota: Quota;

  constructor(options: StateBackendOptions = {}) {
    checkOptions(options, ["ttlSeconds", "quota", "description"]);
    this.description = options.description;
    this.#ttlSeconds = checkSeconds("ttlSeconds", options.ttlSeconds);
    this.#quota = checkQuota(options.quota);
  }

  open({ ledger, indexes, context, identity, graphFiles }: Scope): Volume {
    // A graph without a thread has no checkpointer, so its files last as long as the run.
    const { stored, graph } = threadSpaces(
      context,
      graphFiles ? (context.threadId ?? identity.runId) : identity.threadId,
    );
    const common = {
      ledger,
      root: ROOT,
      kind: "thread",
      traits: { perThread: true },
      lifetime: "Scratch space for this conversation only. Other conversations cannot see it.",
      ttlSeconds: this.#ttlSeconds,
    };
    if (graphFiles) return new MirroredVolume({ ...common, space: graph, files: graphFiles, quota: this.#quota });
    return new StoreVolume({
      ...common,
      paths: indexes.paths,
      space: { ...stored, quota: this.#quota },
      olderHistory: graph,
    });
  }
}
