import { posix } from "node:path";
import type { CreateExclusiveOptions, FileContent, FsStat, IFileSystem, MkdirOptions, RmOptions } from "just-bash";
import { PERMISSION_BITS, READ_WRITE_BITS, USUAL_MODES } from "../../core/modes.ts";
import { asBuffer } from "../../core/text.ts";
import type { DirectoryEntry, FileCalls } from "../file-calls.ts";
import type { Search, ShellEntry } from "../shell-files.ts";

export type Ask = <Name extends keyof FileCalls>(
  name: Name,
  ...args: Parameters<FileCalls[Name]>
) => ReturnType<FileCalls[Name]>;

type Dirent = Pick<FsStat, "isFile" | "isDirectory" | "isSymbolicLink"> & { name: string };
type AroundWrite = Partial<Record<"before" | "after", (path: string) => Promise<void>>>;
type Encoding = BufferEncoding | { encoding?: BufferEncoding | null | undefined } | undefined;

const DEVICE = /^\/dev\/(?:null|stdout|stderr|tty|fd\/\d+)$/;
const PROGRAM = /^\/(?:usr\/)?bin\/([^/]+)$/;
const NOTHING = Buffer.alloc(0);

const encodingOf = (options: Encoding): BufferEncoding =>
  (typeof options === "string" ? options : options?.encoding) ?? "utf8";

function statOf(isFile: boolean, mode: number, size = 0, mtime = new Date()): FsStat {
  return { isFile, isDirectory: !isFile, isSymbolicLink: false, mode, size, mtime };
}

/** One command's files, in the terms of just-bash. Devices, programs and the rights that `chmod` grants exist only here. */
export class ShellFileSystem implements IFileSystem {
  /** Above 0 while a command runs that needs the bytes as they are, such as sha256sum. */
  exactReaders = 0;
  readonly devices = new Map<string, Buffer>();
  readonly #modes = new Map<string, number>();
  readonly #ask: Ask;
  readonly #programs: ReadonlySet<string>;
  /** What has been seen since the last change, because each question is a round trip to another process. */
  readonly #entries = new Map<string, ShellEntry & { isLink?: boolean }>();
  #lastListing: { path: string; entries: DirectoryEntry[] } | undefined;
  #aroundWrite: AroundWrite | undefined;
  #lastAppended: string | undefined;
  #search: Search | undefined;
  #searches = 0;
  readonly #namedLinks = new Set<string>();

  constructor(ask: Ask, programs: ReadonlySet<string>) {
    this.#ask = ask;
    this.#programs = programs;
  }

  /** While `search` runs, listings may leave out files that do not hold the needle. */
  async searchingFor<T>(needle: string | undefined, search: () => Promise<T>): Promise<T> {
    this.#search = needle === undefined ? undefined : { id: ++this.#searches, needle };
    try {
      return await search();
    } finally {
      this.#search = undefined;
    }
  }

  /** While `command` runs, those of the paths that are links show as files, wherever they lead. */
  async takingLinksAsTheyAre<T>(paths: readonly string[], command: () => Promise<T>): Promise<T> {
    for (const path of paths) if (await this.#ask("isLinkItself", path)) this.#namedLinks.add(path);
    try {
      return await command();
    } finally {
      this.#namedLinks.clear();
    }
  }

  /** While `command` runs, each file that it writes is first given to `before`, and then to `after`. */
  async watchingWrites<T>(around: AroundWrite, command: () => Promise<T>): Promise<T> {
    this.#aroundWrite = around;
    try {
      return await command();
    } finally {
      this.#aroundWrite = undefined;
    }
  }

  forget(): void {
    this.#entries.clear();
    this.#lastListing = this.#lastAppended = undefined;
  }

  #changing<T>(change: Promise<T>): Promise<T> {
    return change.finally(() => this.forget());
  }

  giveUp(hint: string): Promise<void> {
    return this.#ask("giveUp", hint);
  }

  #isProgram(path: string): boolean {
    return this.#programs.has(PROGRAM.exec(path)?.[1] ?? "");
  }

  async readFile(path: string, options?: Encoding): Promise<string> {
    const encoding = encodingOf(options);
    const asText = /^utf-?8$/.test(encoding);
    return asBuffer(await this.#read(path, asText)).toString(encoding);
  }

  async readFileBuffer(path: string): Promise<Uint8Array> {
    // A copy, because the bytes lie within a larger buffer.
    return new Uint8Array(await this.#read(path, false));
  }

  async #read(path: string, asText: boolean): Promise<Uint8Array> {
    if (DEVICE.test(path)) return this.devices.get(path) ?? NOTHING;
    return this.#ask("read", path, asText, this.exactReaders > 0);
  }

  writeFile(path: string, content: FileContent, options?: Encoding): Promise<void> {
    return this.#write(path, content, options, false);
  }

  appendFile(path: string, content: FileContent, options?: Encoding): Promise<void> {
    return this.#write(path, content, options, true);
  }

  async #write(path: string, content: FileContent, options: Encoding, append: boolean): Promise<void> {
    const bytes = typeof content === "string" ? Buffer.from(content, encodingOf(options)) : asBuffer(content);
    if (!DEVICE.test(path)) return this.#writeFile(path, bytes, append);
    const isStream = append || !path.startsWith("/dev/fd/");
    if (path !== "/dev/null")
      this.devices.set(path, Buffer.concat([(isStream && this.devices.get(path)) || NOTHING, bytes]));
  }

  /** A redirect looks at its file, opens it with an empty append, and then writes. In a loop, only the last need ask. */
  async #writeFile(path: string, bytes: Buffer, append: boolean): Promise<void> {
    if (append && bytes.length === 0 && path === this.#lastAppended) return;
    await this.#aroundWrite?.before?.(path);
    const entry = await this.#changing(this.#ask("write", path, bytes, append, this.exactReaders > 0));
    this.#entries.set(path, entry);
    if (append) this.#lastAppended = path;
    await this.#aroundWrite?.after?.(path);
  }

  async createExclusive(path: string, { directory }: CreateExclusiveOptions): Promise<void> {
    if (await this.exists(path)) throw new Error(`EEXIST: file already exists, '${path}'`);
    await (directory ? this.mkdir(path, { recursive: true }) : this.writeFile(path, ""));
  }

  async exists(path: string): Promise<boolean> {
    // If /usr/bin existed, just-bash would look only there for its commands.
    if (path === "/usr/bin") return false;
    return (
      DEVICE.test(path) ||
      this.#isProgram(path) ||
      path === "/tmp" ||
      this.#entries.has(path) ||
      this.#namedLinks.has(path) ||
      this.#ask("exists", path)
    );
  }

  async stat(path: string): Promise<FsStat> {
    if (DEVICE.test(path)) return { ...statOf(true, READ_WRITE_BITS, this.devices.get(path)?.length), identity: path };
    if (this.#namedLinks.has(path)) return { ...statOf(true, PERMISSION_BITS), identity: `link ${path}` };
    if (this.#isProgram(path)) return statOf(true, USUAL_MODES.program);
    if (path === "/tmp" && !(await this.#ask("exists", path))) return statOf(false, USUAL_MODES.directory);
    const entry = this.#entries.get(path) ?? (await this.#ask("stat", path));
    this.#entries.set(path, entry);
    const { path: identity, type, size, modifiedAt } = entry;
    const mode = this.#modes.get(path) ?? entry.mode ?? USUAL_MODES[type];
    return { ...statOf(type === "file", mode, size, modifiedAt ? new Date(modifiedAt) : undefined), identity };
  }

  /** A link to a directory shows as a link, so that no walk follows it round in a circle. */
  async lstat(path: string): Promise<FsStat> {
    const stat = await this.stat(path);
    const isLink = stat.isDirectory && (this.#entries.get(path)?.isLink ?? (await this.#ask("isLink", path)));
    return isLink ? { ...stat, isDirectory: false, isSymbolicLink: true } : stat;
  }

  async realpath(path: string): Promise<string> {
    await this.stat(path);
    return this.#ask("realPath", path);
  }

  async readdirWithFileTypes(path: string): Promise<Dirent[]> {
    const search = this.#search;
    const known = !search && this.#lastListing?.path === path ? this.#lastListing.entries : undefined;
    const entries = known ?? (await this.#ask("list", path, search));
    if (!search) this.#lastListing = { path, entries };
    return entries.map((entry) => {
      this.#entries.set(entry.path, entry);
      const isFile = entry.type === "file";
      return {
        name: posix.basename(entry.path),
        isFile,
        isDirectory: !isFile && !entry.isLink,
        isSymbolicLink: entry.isLink,
      };
    });
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.readdirWithFileTypes(path)).map((entry) => entry.name);
  }

  async mkdir(path: string, { recursive = false }: MkdirOptions = {}): Promise<void> {
    if (!recursive) await this.stat(posix.dirname(path));
    return this.#changing(this.#ask("makeDirectory", path, recursive));
  }

  async rm(path: string, { recursive, force }: RmOptions = {}): Promise<void> {
    if (DEVICE.test(path)) return void this.devices.delete(path);
    if (force && !(await this.exists(path))) return;
    if (!recursive && (await this.lstat(path)).isDirectory && (await this.readdir(path)).length > 0)
      throw new Error(`ENOTEMPTY: directory not empty, '${path}'`);
    return this.#changing(this.#ask("remove", path));
  }

  async cp(from: string, to: string): Promise<void> {
    if (DEVICE.test(from) || DEVICE.test(to)) return this.writeFile(to, await this.readFileBuffer(from));
    return this.#changing(this.#ask("transfer", "copy", from, to));
  }

  mv(from: string, to: string): Promise<void> {
    return this.#changing(this.#ask("transfer", "move", from, to));
  }

  async chmod(path: string, mode: number): Promise<void> {
    await this.stat(path);
    if (!DEVICE.test(path) && path !== "/tmp") await this.#changing(this.#ask("restrict", path, mode));
    this.#modes.set(path, mode);
  }

  /** A file's time is that of its newest version. */
  async utimes(path: string): Promise<void> {
    await this.stat(path);
  }

  async symlink(): Promise<void> {
    throw new Error("ENOTSUP: links cannot be made here, use cp");
  }

  link(): Promise<void> {
    return this.symlink();
  }

  async readlink(path: string): Promise<string> {
    if ((await this.lstat(path)).isSymbolicLink) return this.realpath(path);
    throw new Error(`EINVAL: invalid argument, readlink '${path}'`);
  }

  resolvePath(base: string, path: string): string {
    return posix.resolve("/", base, path);
  }

  /** The interface asks for it without waiting, which no database can do. No command uses it. */
  getAllPaths(): string[] {
    return [];
  }
}
