import { randomUUID } from "node:crypto";
import type { Listed, WalkQuery } from "../../backends/backend.ts";
import type { PlainChange, PlainFile, PlainFiles, PlainStat } from "../../backends/plain.ts";
import { KeyedQueue } from "../../core/concurrency.ts";
import { childToward, isWithin, type Path, tryParsePath } from "../../core/path.ts";
import { asBuffer } from "../../core/text.ts";
import { fileBytesOf, fileContentOf } from "../../store/values.ts";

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
  turns: KeyedQueue;
}

const decoded = new WeakMap<StateFile, PlainFile>();

export function startStep(state: StateFiles): Step {
  const step: Step = { files: new Map(), update: {}, turns: new KeyedQueue() };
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
export class GraphFiles implements PlainFiles {
  readonly exactTags = true;
  readonly #step: Step;
  readonly #send: (update: StateFiles) => void;

  constructor(step: Step, send: (update: StateFiles) => void) {
    this.#step = step;
    this.#send = send;
  }

  #beneath(directory: Path): Listed[] {
    return [...this.#step.files].flatMap(([path, { data }]) => {
      if (path === directory || !isWithin(path, directory)) return [];
      const { bytes, modifiedAt } = plainFileOf(data);
      return { path, type: "file", size: bytes.length, modifiedAt };
    });
  }

  async read(path: Path): Promise<PlainFile | undefined> {
    const found = this.#step.files.get(path);
    return found && plainFileOf(found.data);
  }

  async stat(path: Path): Promise<PlainStat | undefined> {
    const file = await this.read(path);
    if (file) return { type: "file", size: file.bytes.length, modifiedAt: file.modifiedAt, tag: file.tag };
    const holdsFiles = [...this.#step.files.keys()].some((other) => isWithin(other, path));
    return holdsFiles ? { type: "directory", size: 0, modifiedAt: 0, tag: "" } : undefined;
  }

  async list(directory: Path): Promise<Listed[]> {
    const entries = new Map<Path, Listed>();
    for (const file of this.#beneath(directory)) {
      const path = childToward(directory, file.path);
      entries.set(path, path === file.path ? file : { path, type: "directory", size: 0 });
    }
    return [...entries.values()];
  }

  async walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    return this.#beneath(directory).filter((file) => query.accept(file.path));
  }

  /** Nothing else writes while a task is exclusive, so tags need no second look in `commit`. */
  exclusive<T>(task: () => Promise<T>): Promise<T> {
    return this.#step.turns.run("", task);
  }

  async commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    const { files, update } = this.#step;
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
