import { AsyncLocalStorage } from "node:async_hooks";
import { posix } from "node:path";
import type { CreateExclusiveOptions, FileContent, FsStat, IFileSystem, MkdirOptions, RmOptions } from "just-bash";
import { Pacer } from "../core/concurrency.ts";
import { CairnError, type ErrorCode, hasCode } from "../core/errors.ts";
import { nameOf, type Path } from "../core/path.ts";
import { asBuffer } from "../core/text.ts";
import type { ShellFiles } from "./shell-files.ts";

type Encoding = BufferEncoding | { encoding?: BufferEncoding | null | undefined } | undefined;
type Dirent = Pick<FsStat, "isFile" | "isDirectory" | "isSymbolicLink"> & { name: string };

/** just-bash tells failures apart by these texts. Any other failure ends the command. */
const SYSTEM_ERRORS: Partial<Record<ErrorCode, string>> = {
  not_found: "ENOENT: no such file or directory",
  invalid_path: "ENOENT: no such file or directory",
  exists: "EEXIST: file already exists",
  is_directory: "EISDIR: illegal operation on a directory",
  not_directory: "ENOTDIR: not a directory",
  denied: "EACCES: permission denied",
  missing_identity: "EACCES: permission denied",
};
const DEVICE = /^\/dev\/(?:null|stdout|stderr|tty|fd\/\d+)$/;
const PROGRAM = /^\/(?:usr\/)?bin\/([^/]+)$/;
const NOTHING = Buffer.alloc(0);

const encodingOf = (options: Encoding): BufferEncoding =>
  (typeof options === "string" ? options : options?.encoding) ?? "utf8";

function statOf(isFile: boolean, mode: number, size = 0, mtime = new Date()): FsStat {
  return { isFile, isDirectory: !isFile, isSymbolicLink: false, mode, size, mtime };
}

/** One command's files, in the terms of just-bash. Devices, programs and modes exist only here. */
export class ShellFileSystem implements IFileSystem {
  /** Commands report every failure as a missing file, so the true causes of refused reads are kept. */
  readonly refusals = new Map<string, CairnError>();
  /** Aborts with the failure that ends the command: an outage, or a change that was refused. */
  readonly failure = new AbortController();
  readonly devices = new Map<string, Buffer>();
  readonly #modes = new Map<string, number>();
  readonly #files: ShellFiles;
  readonly #programs: ReadonlySet<string>;
  readonly #signal: AbortSignal;
  readonly #pacer = new Pacer();
  /** just-bash blocks timers and imports for whatever it calls, and the engines need both. */
  readonly #outsideSandbox = AsyncLocalStorage.snapshot();

  constructor(files: ShellFiles, programs: ReadonlySet<string>, signal: AbortSignal) {
    this.#files = files;
    this.#programs = programs;
    this.#signal = signal;
  }

  #call<T>(kind: "read" | "change", path: string, task: (files: ShellFiles) => Promise<T> | T): Promise<T> {
    return this.#outsideSandbox(async () => {
      if (this.#pacer.due) await this.#pacer.rest();
      this.#signal.throwIfAborted();
      this.failure.signal.throwIfAborted();
      try {
        return await task(this.#files);
      } catch (error) {
        const isRefusal = hasCode(error, "denied", "missing_identity");
        const text = error instanceof CairnError && SYSTEM_ERRORS[error.code];
        if (!text || (kind === "change" && (isRefusal || hasCode(error, "invalid_path")))) {
          this.failure.abort(error);
          throw error;
        }
        if (isRefusal) this.refusals.set(path, error);
        throw new Error(`${text}, '${path}'`, { cause: error });
      }
    });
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
    // A copy, because the store's cache shares the bytes.
    return new Uint8Array(await this.#read(path, false));
  }

  #read(path: string, asText: boolean): Promise<Uint8Array> {
    return this.#call("read", path, (files) =>
      DEVICE.test(path) ? (this.devices.get(path) ?? NOTHING) : files.read(path, asText),
    );
  }

  writeFile(path: string, content: FileContent, options?: Encoding): Promise<void> {
    return this.#write(path, content, options, false);
  }

  appendFile(path: string, content: FileContent, options?: Encoding): Promise<void> {
    return this.#write(path, content, options, true);
  }

  #write(path: string, content: FileContent, options: Encoding, append: boolean): Promise<void> {
    return this.#call("change", path, async (files) => {
      const bytes = typeof content === "string" ? Buffer.from(content, encodingOf(options)) : Buffer.from(content);
      if (!DEVICE.test(path)) return files.write(path, bytes, append);
      const isStream = append || !path.startsWith("/dev/fd/");
      if (path !== "/dev/null")
        this.devices.set(path, Buffer.concat([(isStream && this.devices.get(path)) || NOTHING, bytes]));
    });
  }

  async createExclusive(path: string, { directory }: CreateExclusiveOptions): Promise<void> {
    if (await this.exists(path)) throw new Error(`${SYSTEM_ERRORS.exists}, '${path}'`);
    await (directory ? this.mkdir(path, { recursive: true }) : this.writeFile(path, ""));
  }

  exists(path: string): Promise<boolean> {
    return this.#call("read", path, async (files) => {
      // If /usr/bin existed, just-bash would look only there for its commands.
      if (path === "/usr/bin") return false;
      if (DEVICE.test(path) || this.#isProgram(path) || path === "/tmp") return true;
      try {
        return (await files.typeOf(path)) !== undefined;
      } catch (error) {
        if (hasCode(error, "denied", "missing_identity", "invalid_path", "not_found")) return false;
        throw error;
      }
    });
  }

  stat(path: string): Promise<FsStat> {
    return this.#call("read", path, async (files) => {
      if (DEVICE.test(path)) return { ...statOf(true, 0o666, this.devices.get(path)?.length), identity: path };
      if (this.#isProgram(path)) return statOf(true, 0o755);
      if (path === "/tmp" && !(await files.typeOf(path))) return statOf(false, 0o755);
      const { path: identity, type, size, modifiedAt } = await files.stat(path);
      const mode = this.#modes.get(path) ?? (type === "file" ? 0o644 : 0o755);
      return { ...statOf(type === "file", mode, size, modifiedAt ? new Date(modifiedAt) : undefined), identity };
    });
  }

  /** A link to a directory shows as a link, so that no walk follows it round in a circle. */
  async lstat(path: string): Promise<FsStat> {
    const stat = await this.stat(path);
    const isLink = stat.isDirectory && (await this.#call("read", path, (files) => files.isLink(path)));
    return isLink ? { ...stat, isDirectory: false, isSymbolicLink: true } : stat;
  }

  async realpath(path: string): Promise<string> {
    await this.stat(path);
    return this.#call("read", path, (files) => files.realPath(path));
  }

  readdirWithFileTypes(path: string): Promise<Dirent[]> {
    return this.#call("read", path, async (files) =>
      (await files.list(path)).map((entry) => {
        const isFile = entry.type === "file";
        const isSymbolicLink = !isFile && files.isLink(entry.path);
        return { name: nameOf(entry.path as Path), isFile, isDirectory: !isFile && !isSymbolicLink, isSymbolicLink };
      }),
    );
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.readdirWithFileTypes(path)).map((entry) => entry.name);
  }

  async mkdir(path: string, { recursive = false }: MkdirOptions = {}): Promise<void> {
    if (!recursive) await this.stat(posix.dirname(path));
    return this.#call("change", path, (files) => files.makeDirectory(path, recursive));
  }

  async rm(path: string, { recursive, force }: RmOptions = {}): Promise<void> {
    if (DEVICE.test(path)) return void this.devices.delete(path);
    if (force && !(await this.exists(path))) return;
    if (!recursive && (await this.lstat(path)).isDirectory && (await this.readdir(path)).length > 0)
      throw new Error(`ENOTEMPTY: directory not empty, '${path}'`);
    return this.#call("change", path, (files) => files.remove(path));
  }

  async cp(from: string, to: string): Promise<void> {
    if (DEVICE.test(from) || DEVICE.test(to)) return this.writeFile(to, await this.readFileBuffer(from));
    return this.#call("change", to, (files) => files.transfer("copy", from, to));
  }

  mv(from: string, to: string): Promise<void> {
    return this.#call("change", to, (files) => files.transfer("move", from, to));
  }

  async chmod(path: string, mode: number): Promise<void> {
    await this.stat(path);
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
