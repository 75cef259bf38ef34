import { isUtf8 } from "node:buffer";
import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Client } from "langsmith";
import { KeyedQueue, retry } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { isWithin, type Path, tryParsePath } from "../../core/path.ts";
import { asBuffer } from "../../core/text.ts";
import type { Candidate, TextQuery } from "../backend.ts";
import { PathMapFiles } from "../mirror/path-map-files.ts";
import type { PlainChange, PlainFile, PlainFiles } from "../mirror/plain.ts";
import type { SignatureCache } from "../mirror/signature-cache.ts";

export type HubClient = Pick<Client, "pullAgent" | "pushAgent">;

type Delta = Parameters<HubClient["pushAgent"]>[1]["files"];
type Pulled = Awaited<ReturnType<HubClient["pullAgent"]>>;

interface HubEntry {
  /** The file's name as the repository spells it. */
  name: string;
  content: string;
  /** The service tells no times, so this is when the content was first pulled. */
  seenAt: number;
  file?: PlainFile;
}

interface Tree {
  /** The hash of the newest commit. Absent before the first. */
  commit: string | undefined;
  files: Map<Path, HubEntry>;
  /** What is no file of ours and must not be written over: links to other repositories, `RECEIPTS` and `MARKER`. */
  reserved: Path[];
  receipts: string[];
}

/**
 * The client sends a commit again when its reply is lost, and the second is then refused like any stale one.
 * Each commit therefore adds a random line to this file, which tells afterwards whether it landed.
 */
const RECEIPTS = ".cairnfs-commits";
const MAX_RECEIPTS = 64;
/** The only file of a first commit, which has no parent to be checked against and so may land on top of later ones. */
const MARKER = ".cairnfs-created";
const OVERHEAD_BYTES = 500;

export const statusOf = (error: unknown): unknown => (error as { status?: unknown } | null)?.status;

/** The client's messages repeat URLs and response bodies, so only the status is passed on. */
function failure(cause: unknown, outcome = ""): CairnError {
  if (cause instanceof CairnError) return cause;
  const status = statusOf(cause);
  if (status === 413) return new CairnError("too_large", { hint: "Context Hub refused it for its size.", cause });
  const hint =
    status === 401 || status === 403
      ? "Context Hub refused the API key, or its access to this repository."
      : `Context Hub failed (${status ?? "no answer"}).${outcome}`;
  return new CairnError("unavailable", { hint, cause });
}

/** An unchanged file keeps its entry from the tree before. */
function treeOf({ commit_hash, files }: Partial<Pulled>, before: Tree | undefined): Tree {
  const tree: Tree = {
    commit: commit_hash || undefined,
    files: new Map(),
    reserved: [`/${RECEIPTS}` as Path, `/${MARKER}` as Path],
    receipts: [],
  };
  for (const [name, entry] of Object.entries(files ?? {})) {
    const path = tryParsePath(name);
    if (!path || name === MARKER) continue;
    if (entry.type !== "file") tree.reserved.push(path);
    else if (name === RECEIPTS) tree.receipts = entry.content.match(/\S+/g) ?? [];
    else if (!tree.files.has(path) || path === `/${name}`) {
      const known = before?.files.get(path);
      const isSame = known?.name === name && known.content === entry.content;
      tree.files.set(path, isSame ? known : { name, content: entry.content, seenAt: Date.now() });
    }
  }
  return tree;
}

/** One agent repository. Every call sees the newest commit, and every change is one commit on top of it. */
export class HubFiles extends PathMapFiles<HubEntry> implements PlainFiles {
  /** An estimate of the memory that it holds. */
  bytes = OVERHEAD_BYTES;
  readonly #client: HubClient;
  readonly #identifier: string;
  readonly #signatures: SignatureCache;
  readonly #onResize: (files: HubFiles) => void;
  readonly #turns = new KeyedQueue();
  #nextPull: Promise<Tree> | undefined;
  #latest: Tree | undefined;

  constructor(client: HubClient, identifier: string, signatures: SignatureCache, onResize: (files: HubFiles) => void) {
    super();
    this.#client = client;
    this.#identifier = identifier;
    this.#signatures = signatures;
    this.#onResize = onResize;
  }

  get #isPinned(): boolean {
    return this.#identifier.includes(":");
  }

  /** Callers share a pull only if it starts after they asked, so none gets an answer older than its question. */
  #pull(): Promise<Tree> {
    this.#nextPull ??= this.#turns.run("pull", async () => {
      await nextTurn();
      this.#nextPull = undefined;
      const pulled = await this.#fetch();
      if (this.#latest?.commit && this.#latest.commit === pulled.commit_hash) return this.#latest;
      this.#latest = treeOf(pulled, this.#latest);
      // Each file is held as text, and as bytes once it has been read.
      const sizes = this.#latest.files.values().map(({ content }) => OVERHEAD_BYTES + content.length * 2);
      this.bytes = sizes.reduce((sum, size) => sum + size, OVERHEAD_BYTES);
      this.#onResize(this);
      return this.#latest;
    });
    return this.#nextPull;
  }

  async #fetch(): Promise<Partial<Pulled>> {
    try {
      return await this.#client.pullAgent(this.#identifier);
    } catch (cause) {
      if (statusOf(cause) !== 404) throw failure(cause);
      if (!this.#isPinned && !this.#latest?.commit) return {};
      throw new CairnError("unavailable", { hint: "Context Hub has no such repository or version any more.", cause });
    }
  }

  protected async entries(): Promise<ReadonlyMap<Path, HubEntry>> {
    return (await this.#pull()).files;
  }

  protected fileOf(entry: HubEntry): PlainFile {
    if (entry.file) return entry.file;
    const bytes = Buffer.from(entry.content);
    entry.file = { bytes, modifiedAt: entry.seenAt, tag: sha256(bytes) };
    return entry.file;
  }

  /** Each read pulls the whole repository, so grep reads only the files that may match. */
  async candidates(directory: Path, query: TextQuery): Promise<Candidate[]> {
    const mayMatch = this.#signatures.filter(query.literals);
    return (await this.beneath(directory)).flatMap(([path, entry]) => {
      if (!query.accept(path)) return [];
      const { bytes, tag } = this.fileOf(entry);
      this.#signatures.learn(tag, bytes);
      return mayMatch(tag) ? { path } : [];
    });
  }

  async commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]> {
    for (const { path, bytes } of changes) {
      if (this.#isPinned) throw new CairnError("denied", { path, hint: "This is a fixed version, and is read-only." });
      if (bytes && !isUtf8(bytes))
        throw new CairnError("not_text", { path, hint: "Only UTF-8 text can be kept here." });
    }
    if (changes.length > 0) await this.#turns.run("commit", () => this.#land(changes));
    return changes.map(({ bytes }) => (bytes ? sha256(bytes) : undefined));
  }

  /** Other parties' commits to other files are kept, and the changes go on top of them. */
  async #land(changes: readonly PlainChange[]): Promise<void> {
    let tree = await this.#pull();
    const overtaken = new CairnError("conflict", {
      path: changes[0]?.path,
      hint: "Other writers kept getting there first.",
    });
    const push = async (): Promise<void> => {
      const delta = this.#deltaFor(tree, changes);
      const newer = tree.commit ? await this.#push(tree, delta) : await this.#create();
      if (!newer) return;
      tree = newer;
      throw overtaken;
    };
    await retry(push, { when: (error) => error === overtaken });
  }

  #deltaFor({ files, reserved }: Tree, changes: readonly PlainChange[]): Delta {
    const members = changes.map(({ path, bytes, ifTag }): [string, Delta[string]] => {
      if (reserved.some((other) => isWithin(path, other) || (bytes && isWithin(other, path)))) {
        throw new CairnError("denied", { path, hint: "The name is taken by something that is no file. Use another." });
      }
      const entry = files.get(path);
      if (ifTag !== undefined && ifTag !== (entry ? this.fileOf(entry).tag : null)) {
        throw new CairnError("conflict", { path, hint: "Read it again, then repeat the change." });
      }
      return [entry?.name ?? path.slice(1), bytes && { type: "file", content: asBuffer(bytes).toString() }];
    });
    return Object.fromEntries(members);
  }

  /** Makes sure that the repository has a commit, whoever's it is, and returns the tree as it is then. */
  async #create(): Promise<Tree> {
    try {
      await this.#client.pushAgent(this.#identifier, { files: { [MARKER]: { type: "file", content: "cairnfs\n" } } });
    } catch (error) {
      const now = await this.#pull().catch(() => undefined);
      if (now && (now.commit || statusOf(error) === 409)) return now;
      throw failure(error);
    }
    return this.#pull();
  }

  /** Pushes a commit, and gives nothing if it landed. If another got there first, it gives the tree as it is now. */
  async #push(parent: Tree, delta: Delta): Promise<Tree | undefined> {
    const receipt = randomBytes(9).toString("base64url");
    const content = `${[...parent.receipts, receipt].slice(-MAX_RECEIPTS).join("\n")}\n`;
    const files: Delta = { ...delta, [RECEIPTS]: { type: "file", content } };
    try {
      await this.#client.pushAgent(this.#identifier, { files, parentCommit: parent.commit });
      return undefined;
    } catch (error) {
      const now = await this.#pull().catch(() => undefined);
      if (now?.receipts.includes(receipt)) return undefined;
      // Our receipt would be listed unless so many commits followed that the one before it has gone too.
      const before = parent.receipts.at(-1);
      const isComplete = now && (before ? now.receipts.includes(before) : now.receipts.length < MAX_RECEIPTS);
      if (statusOf(error) === 409 && isComplete) return now;
      throw failure(error, " Read the file before you repeat the change.");
    }
  }
}
