import { randomUUID } from "node:crypto";
import { PathMapFiles } from "../../backends/mirror/path-map-files.ts";
import type { PlainChange, PlainFile, PlainFiles } from "../../backends/mirror/plain.ts";
import { KeyedQueue } from "../../core/concurrency.ts";
import { type Path, tryParsePath } from "../../core/path.ts";
import { asBuffer } from "../../core/text.ts";
import { fileBytesOf, fileContentOf } from "../../ledger/values.ts";

/** deepagents' `files` channel. In an update, `null` deletes. */
export type StateFiles = Record<string, StateFile | null>;

interface StateFile {
  content: unknown;
  mimeType?: string;
  encoding?: string;
  created_at?: string;
  modified_at?: string;
}

/** What the parallel tasks of one graph step share. */
export interface Step {
  /** The state as it is after this step's changes so far, with the key that each file has there. */
  files: Map<Path, { key: string; data: StateFile }>;
  /**
   * LangGraph applies the tasks' updates at the end of the step, in task order and not in the order they were made.
   * Every task therefore sends this one object, which by then holds the final content.
   */
  update: StateFiles;
  /** By path, the place among the model's calls of the last one that changed it. */
  changedBy: Map<Path, number>;
  turns: KeyedQueue;
}

/** A later call of the step changed the file first. It is no `conflict` yet, because trying again would not help. */
export class OutOfOrder extends Error {}

const decoded = new WeakMap<StateFile, PlainFile>();

export function startStep(state: StateFiles): Step {
  const step: Step = { files: new Map(), update: {}, changedBy: new Map(), turns: new KeyedQueue() };
  for (const [key, data] of Object.entries(state)) {
    const path = tryParsePath(key);
    if (path && data) step.files.set(path, { key, data });
  }
  return step;
}

function plainFileOf(data: StateFile): PlainFile {
  const file = decoded.get(data) ?? {
    bytes: fileBytesOf(data)?.bytes ?? Buffer.from([data.content].flat().join("\n")),
    modifiedAt: Date.parse(data.modified_at ?? "") || 0,
    tag: randomUUID(),
  };
  decoded.set(data, file);
  return file;
}

/** Checkpoints are JSON, so bytes that are not text go in as base64. */
function stateFileOf(path: Path, bytes: Uint8Array, before: StateFile | undefined): StateFile {
  const now = new Date().toISOString();
  const { content, mimeType } = fileContentOf(path, bytes);
  const stored =
    typeof content === "string" ? { content } : { content: asBuffer(content).toString("base64"), encoding: "base64" };
  return { ...stored, mimeType, created_at: before?.created_at ?? now, modified_at: now };
}

/** The files in a running graph's state, in the shape that deepagents' own StateBackend uses. */
export class GraphFiles extends PathMapFiles<{ data: StateFile }> implements PlainFiles {
  readonly #step: Step;
  readonly #send: (update: StateFiles) => void;
  readonly #index: number | undefined;

  constructor(step: Step, send: (update: StateFiles) => void, index?: number) {
    super();
    this.#step = step;
    this.#send = send;
    this.#index = index;
  }

  /**
   * The same files, for the call at this place in a step that may pause. LangGraph saves each task's update as it ends,
   * and replays them in call order, so a change behind a later call's would be lost. It fails with `OutOfOrder`.
   */
  forCall(index: number): GraphFiles {
    return new GraphFiles(this.#step, this.#send, index);
  }

  protected entries(): Step["files"] {
    return this.#step.files;
  }

  protected fileOf({ data }: { data: StateFile }): PlainFile {
    return plainFileOf(data);
  }

  /** Nothing else writes while a task is exclusive, so tags need no second look in `commit`. */
  exclusive<T>(task: () => Promise<T>): Promise<T> {
    return this.#step.turns.run("", task);
  }

  async commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    const { files, update, changedBy } = this.#step;
    const index = this.#index;
    if (index !== undefined) {
      if (changes.some(({ path }) => (changedBy.get(path) ?? index) > index)) throw new OutOfOrder();
      for (const { path } of changes) changedBy.set(path, index);
    }
    const tags = changes.map(({ path, bytes }) => {
      const { key = path, data: before } = files.get(path) ?? {};
      const data = bytes && stateFileOf(path, bytes, before);
      update[key] = data;
      if (data) files.set(path, { key, data });
      else files.delete(path);
      return data ? plainFileOf(data).tag : undefined;
    });
    this.#send(update);
    return tags;
  }
}
