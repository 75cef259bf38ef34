import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { BackendProtocolV2, FileInfo } from "deepagents";
import type { Listed, WalkQuery } from "../../backends/backend.ts";
import { OWN_FILE_PREFIX } from "../../backends/disk/entries.ts";
import type { PlainChange, PlainFile, PlainFiles, PlainStat } from "../../backends/mirror/plain.ts";
import { KeyedQueue, Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { checkLimit } from "../../core/limits.ts";
import { joinPaths, type Path, parentOf, ROOT, tryParsePath } from "../../core/path.ts";
import { spellerFor } from "../../core/spelling.ts";
import { asBuffer, bomOf, sameBytes, tryDecode } from "../../core/text.ts";

export type TransferringBackend = BackendProtocolV2 &
  Required<Pick<BackendProtocolV2, "uploadFiles" | "downloadFiles" | "delete">>;

type Found = Listed & { spelling: string };
type Send = (spelling: string) => Promise<unknown>;

const REAL_PATH = Symbol.for("deepagents.realpath");
/** The protocol has no conditional write, so this process's writers to one place take turns. */
const turns = new KeyedQueue();

/** Calls the backend. Its messages may name real locations, so they are kept only as the cause of an error. */
export async function ask<T>(path: Path | undefined, call: () => T | Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (cause) {
    throw failed(path, cause);
  }
}

function failed(path: Path | undefined, cause: unknown): CairnError {
  const code = cause === "permission_denied" ? "denied" : cause === "invalid_path" ? "invalid_path" : "unavailable";
  return new CairnError(code, { path, hint: "The backend behind this route refused it or did not answer.", cause });
}

/** The files of a deepagents backend. Content goes by upload and download, since its other methods do not keep bytes. */
export class ProtocolFiles implements PlainFiles {
  readonly exactTags = false;
  /** A function that reads `userId` may give a whole team one backend, and the protocol does not tell. */
  readonly mayBeShared = true;
  readonly mayIgnoreCase = true;
  readonly #backend: TransferringBackend;
  readonly #root: Path;
  readonly #id: string;
  #realRoot: string | undefined;

  constructor(backend: TransferringBackend, root: Path, id: string) {
    this.#backend = backend;
    this.#root = root;
    this.#id = id;
  }

  /** A link would lead past the rules, which see only its own name. */
  async #isLinked(spelling: string): Promise<boolean> {
    const realPath = (this.#backend as { [REAL_PATH]?: (path: string) => Promise<string> })[REAL_PATH];
    if (!realPath) return false;
    try {
      this.#realRoot ??= await realPath.call(this.#backend, this.#root);
      return (
        posix.relative(this.#realRoot, await realPath.call(this.#backend, spelling)) !==
        posix.relative(this.#root, spelling)
      );
    } catch {
      return true;
    }
  }

  /** The backend's name for a path, which may be in another Unicode form. */
  async #spell(path: Path): Promise<string> {
    if (!/[^ -~]/.test(path)) return joinPaths(this.#root, path);
    const listed = (await this.#entries(parentOf(path))).find((entry) => entry.path === path);
    return listed?.spelling ?? posix.join(await this.#spell(parentOf(path)), posix.basename(path));
  }

  async #locate(path: Path): Promise<string> {
    const spelling = await this.#spell(path);
    if (await this.#isLinked(spelling))
      throw new CairnError("denied", { path, hint: "It leads through a link, or the backend refuses the name." });
    return spelling;
  }

  async #entries(directory: Path): Promise<Found[]> {
    const folder = await this.#spell(directory);
    const { files = [], error } = await ask(directory, () => this.#backend.ls(folder));
    if (error) throw failed(directory, error);
    const spell = spellerFor(files.map((file) => posix.basename(file.path)));
    return files.flatMap(({ path: listed, is_dir, size = 0, modified_at }: FileInfo) => {
      const name = posix.basename(listed);
      const path = tryParsePath(`${directory}/${name}`) && joinPaths(directory, `/${spell(name)}` as Path);
      if (!path || posix.relative(folder, listed) === "" || name.startsWith(OWN_FILE_PREFIX)) return [];
      const entry = { path, spelling: posix.join(folder, name) };
      if (is_dir) return { ...entry, type: "directory", size: 0 };
      return { ...entry, type: "file", size, modifiedAt: Date.parse(modified_at ?? "") || 0 };
    });
  }

  /** An empty directory does not exist, as on every other backend. It is hidden, because deleting it could race a writer. */
  async #exists({ path, type, spelling }: Pick<Found, "path" | "type" | "spelling">): Promise<boolean> {
    if (await this.#isLinked(spelling)) return false;
    if (type === "file") return true;
    const entries = await this.#entries(path);
    entries.sort((a, b) => Number(b.type === "file") - Number(a.type === "file"));
    for (const entry of entries) if (await this.#exists(entry)) return true;
    return false;
  }

  async stat(path: Path): Promise<PlainStat | undefined> {
    if (path === ROOT || (await this.#exists({ path, type: "directory", spelling: await this.#spell(path) })))
      return { type: "directory", size: 0, modifiedAt: 0, tag: "" };
    const file = await this.read(path);
    return file && { type: "file", size: file.bytes.length, modifiedAt: file.modifiedAt, tag: file.tag };
  }

  /** Some backends report any failure of a download as a missing file or a bad path, so a listing must confirm it. */
  async #download(path: Path, spelling: string): Promise<Uint8Array | undefined> {
    const [answer] = await ask(path, () => this.#backend.downloadFiles([spelling]));
    if (answer?.content) return answer.content;
    if (answer?.error === "permission_denied") throw failed(path, answer.error);
    const listed = await this.#entries(answer?.error === "invalid_path" ? parentOf(path) : path);
    if (listed.some((entry) => entry.path === path && entry.type === "file")) throw failed(path, answer);
    return undefined;
  }

  read(path: Path): Promise<PlainFile | undefined> {
    return turns.run(this.#id + path, async () => {
      const spelling = await this.#spell(path);
      const bytes = (await this.#isLinked(spelling)) ? undefined : await this.#download(path, spelling);
      if (!bytes) return undefined;
      checkLimit("fileBytes", bytes.length, path);
      const { data } = await ask(path, () => this.#backend.readRaw(spelling));
      return { bytes, modifiedAt: Date.parse(data?.modified_at ?? "") || 0, tag: sha256(bytes) };
    });
  }

  async list(directory: Path): Promise<Listed[]> {
    const entries: Listed[] = [];
    // One at a time, or a large listing would keep the backend from every other call.
    for (const entry of await this.#entries(directory)) if (await this.#exists(entry)) entries.push(entry);
    return entries;
  }

  async walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    const pacer = new Pacer(query.signal);
    const files: Listed[] = [];
    const folders = [directory];
    for (const folder of folders) {
      for (const entry of await this.#entries(folder)) {
        const wanted = entry.type === "file" ? query.accept(entry.path) : (query.enter?.(entry.path) ?? true);
        if (!wanted || (await this.#isLinked(entry.spelling))) continue;
        if (entry.type === "file") files.push(entry);
        else folders.push(entry.path);
      }
      if (pacer.due) await pacer.rest();
    }
    return files;
  }

  exclusive<T>(task: () => Promise<T>): Promise<T> {
    return turns.run(this.#id, task);
  }

  /** A way to send these bytes that keeps them. Some backends decode an upload, so anything but plain text is tried on a spare name first. */
  async #senderFor(path: Path, bytes: Uint8Array): Promise<Send> {
    const upload: Send = async (spelling) => (await this.#backend.uploadFiles([[spelling, bytes]]))[0]?.error;
    if (!bomOf(bytes) && tryDecode(bytes) !== undefined) return upload;
    const write: Send = async (spelling) => (await this.#backend.write(spelling, asBuffer(bytes).toString())).error;
    const spare = posix.join(this.#root, OWN_FILE_PREFIX + randomUUID() + posix.extname(path));
    try {
      for (const send of [upload, write]) {
        const error = await ask(path, () => send(spare));
        if (error) throw failed(path, error);
        const kept = await this.#download(path, spare);
        if (kept && sameBytes(kept, bytes)) return send;
      }
    } finally {
      await ask(path, () => this.#backend.delete(spare));
    }
    throw new CairnError("not_text", {
      path,
      hint: "The backend behind this route keeps only UTF-8 text by this name.",
    });
  }

  async #apply({ path, bytes }: PlainChange): Promise<void> {
    const spelling = await this.#locate(path);
    const remove: Send = async () => (await this.#backend.delete(spelling)).error;
    const send = bytes ? await this.#senderFor(path, bytes) : remove;
    let error = await ask(path, () => send(spelling));
    // What is left of a directory whose files are gone.
    if (error === "is_directory" && !(await this.#exists({ path, type: "directory", spelling })))
      error = await ask(path, async () => (await remove(spelling)) ?? send(spelling));
    if (error) throw failed(path, error);
  }

  async commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    for (const change of changes) await turns.run(this.#id + change.path, () => this.#apply(change));
    return changes.map(({ bytes }) => (bytes ? sha256(bytes) : undefined));
  }
}
