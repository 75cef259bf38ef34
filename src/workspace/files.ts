import { checkCount, checkOptions } from "../core/arguments.ts";
import type { Context } from "../core/context.ts";
import { hasCode, invalidArgument } from "../core/errors.ts";
import { onFirstUse } from "../core/lazy.ts";
import { ROOT } from "../core/path.ts";
import type { HistoryEntry } from "../ledger/rows/history.ts";
import type { PageRequest, TextPage } from "../text/paging.ts";
import { compileRules, type Rules } from "./gate/rules.ts";
import type { View, ViewOptions } from "./gate/view.ts";
import type { Memory, MemoryOptions } from "./memory/load.ts";
import { remove } from "./operations/delete.ts";
import { describe, type Folder, foldersOf } from "./operations/describe.ts";
import { type GrepOptions, type GrepResult, grep } from "./operations/grep.ts";
import { glob, type Listing, type ListOptions, ls, type ScanOptions } from "./operations/list.ts";
import type { Rearranged } from "./operations/members.ts";
import { type TransferOptions, transfer } from "./operations/move.ts";
import { diff, history, readFile, readLines, type Stat, stat } from "./operations/read.ts";
import {
  append,
  type EditOptions,
  edit,
  insertLines,
  restore,
  type WriteOptions,
  type Written,
  write,
  writeIfSeen,
} from "./operations/write.ts";
import type { SearchOptions, SearchResult } from "./search/search.ts";

export interface ReadOptions {
  /** Lines to skip. */
  offset?: number | undefined;
  /** Lines to give. */
  limit?: number | undefined;
  version?: number | undefined;
}

export interface ReadResult {
  /** Exactly as in the file, line endings included, without a byte order mark. */
  text: string;
  version: number;
  /** A final newline adds no line. */
  totalLines: number;
  /** The offset of the next page. `undefined` at the end. */
  nextOffset: number | undefined;
}

const searching = onFirstUse(() => import("./search/search.ts"));
const remembering = onFirstUse(() => import("./memory/load.ts"));

const views = new WeakMap<Files, View>();

/** For adapters. It is not exported from the package, so that holding `files` gives no way past its rules. */
export function viewOf(files: Files): View {
  const view = views.get(files);
  if (!view) throw invalidArgument("Expected the files of a workspace: workspace.as(context).");
  return view;
}

/** The same caller's files, seen with some options changed. */
export function filesWith(files: Files, options: Partial<ViewOptions>): Files {
  return new Files(viewOf(files).with(options));
}

/** The tree as one caller sees it. Every failure is a `CairnError`, and everything is journalled. */
export class Files {
  readonly #view: View;

  /** @internal Use `workspace.as`. */
  constructor(view: View) {
    this.#view = view;
    views.set(this, view);
  }

  /** With the `runId` that was generated if none was given. */
  get context(): Readonly<Context> & { runId: string } {
    return this.#view.options.context as Context & { runId: string };
  }

  async #run<T>(operation: string, task: (view: View) => Promise<T>): Promise<T> {
    try {
      return await task(this.#view);
    } catch (error) {
      if (hasCode(error, "denied")) await this.#view.note([{ action: "denied", operation, path: error.path }]);
      throw error;
    }
  }

  /** One directory's entries. It costs those entries, whatever lies beneath them. */
  ls(path: string = ROOT, options: ListOptions = {}): Promise<Listing> {
    return this.#run("ls", (view) => ls(view, path, options));
  }

  /** Files only, across routes, 10,000 unless limited. `*.md` does not descend. */
  glob(pattern: string, options: ScanOptions = {}): Promise<Listing> {
    return this.#run("glob", (view) => glob(view, pattern, options));
  }

  /** Matching lines, across routes, 1,000 unless limited. */
  grep(pattern: string, options: GrepOptions = {}): Promise<GrepResult> {
    return this.#run("grep", (view) => grep(view, pattern, options));
  }

  /** The files that fit a query best, ranked. Rules and namespaces bind the scores too. */
  search(query: string, options: SearchOptions = {}): Promise<SearchResult> {
    return this.#run("search", async (view) => (await searching()).searchFiles(view, query, options));
  }

  /** The instruction files that apply, with their imports, as text for a prompt. */
  async memory(options: MemoryOptions = {}): Promise<Memory> {
    return (await remembering()).loadMemory(this, options);
  }

  stat(path: string): Promise<Stat> {
    return this.#run("stat", async (view) => stat(view, await view.findStart(path)));
  }

  /** The whole file unless limited. `not_text` if it does not decode. */
  read(path: string, options: ReadOptions = {}): Promise<ReadResult> {
    return this.#run("read", async (view) => {
      checkOptions(options, ["offset", "limit", "version"]);
      const request = { offset: checkCount("offset", options.offset), limit: checkCount("limit", options.limit, 1) };
      const { page, version } = await readLines(view, path, options.version, request);
      return { text: page.text, version, totalLines: page.totalLines, nextOffset: page.nextOffset };
    });
  }

  /** @internal For what a model sees, which is bounded in characters too. */
  readPage(path: string, request: PageRequest): Promise<TextPage> {
    return this.#run("read", async (view) => (await readLines(view, path, undefined, request)).page);
  }

  /** Exactly as written. */
  readBytes(path: string, options: Pick<ReadOptions, "version"> = {}): Promise<Uint8Array> {
    return this.#run("read", (view) => {
      checkOptions(options, ["version"]);
      return readFile(view, path, options.version, (seen) => new Uint8Array(seen.bytes));
    });
  }

  /** Creates or replaces, atomically and durably. Directories come into being as needed. */
  write(path: string, content: string | Uint8Array, options: WriteOptions = {}): Promise<Written> {
    return this.#run("write", (view) => write(view, path, content, options));
  }

  /** @internal For the command, which copies what only a disk has. */
  withView<T>(operation: string, task: (view: View) => Promise<T>): Promise<T> {
    return this.#run(operation, task);
  }

  /** @internal For a model. It is a `conflict` if there is a file whose current version the thread has not seen. */
  writeIfSeen(path: string, content: string | Uint8Array): Promise<Written> {
    return this.#run("write", (view) => writeIfSeen(view, path, content));
  }

  /** Creates the file if need be, and adds no newline of its own. It costs the appended bytes. */
  append(path: string, text: string, options: WriteOptions = {}): Promise<Written> {
    return this.#run("append", (view) => append(view, path, text, options));
  }

  /** Replaces literal text that occurs once, or everywhere with `replaceAll`. Line endings, BOM and encoding stay. */
  edit(
    path: string,
    oldText: string,
    newText: string,
    options: EditOptions = {},
  ): Promise<Written & { occurrences: number }> {
    return this.#run("edit", (view) => edit(view, path, oldText, newText, options));
  }

  /** @internal For the memory tool, which names a line where `edit` names a text. */
  insertLines(path: string, afterLine: number, lines: string): Promise<Written> {
    return this.#run("edit", (view) => insertLines(view, path, { afterLine, lines }));
  }

  /** Recursive. If the rules protect any part, nothing is deleted. More than 1,000 files take several commits. */
  delete(path: string, options: WriteOptions = {}): Promise<Rearranged> {
    return this.#run("delete", (view) => remove(view, path, options));
  }

  /** Recursive, and across routes. `to` is the new path, not its parent. The same call finishes an interrupted one. */
  move(from: string, to: string, options: TransferOptions = {}): Promise<Rearranged> {
    return this.#run("move", (view) => transfer(view, "move", from, to, options));
  }

  copy(from: string, to: string, options: TransferOptions = {}): Promise<Rearranged> {
    return this.#run("copy", (view) => transfer(view, "copy", from, to, options));
  }

  /** Newest first, for a deleted file too. */
  history(path: string, options: { limit?: number | undefined } = {}): Promise<HistoryEntry[]> {
    return this.#run("history", async (view) => {
      checkOptions(options, ["limit"]);
      return history(view, await view.findPast(path), checkCount("limit", options.limit, 1));
    });
  }

  /** A unified diff. `to` defaults to the newest version and `from` to the one before it; 0 is "no file". */
  diff(path: string, options: { from?: number | undefined; to?: number | undefined } = {}): Promise<string> {
    return this.#run("diff", async (view) => {
      checkOptions(options, ["from", "to"]);
      return diff(view, await view.findPast(path), options);
    });
  }

  /** Writes an old version's content as a new version. */
  restore(path: string, version: number, options: WriteOptions = {}): Promise<Written> {
    return this.#run("restore", (view) => restore(view, path, version, options));
  }

  /** The routes and rules as text for a prompt. */
  describe(): string {
    return describe(this.#view);
  }

  /** The routes that this caller can use, sorted by path. */
  folders(): Folder[] {
    return foldersOf(this.#view);
  }

  /** A view in the same run that is bound by these rules as well as by its present ones. */
  restrict(rules: Rules): Files {
    const { restrictions = [] } = this.#view.options;
    return new Files(this.#view.with({ restrictions: [...restrictions, compileRules(rules)] }));
  }
}
