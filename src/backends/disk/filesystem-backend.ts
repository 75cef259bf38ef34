import { resolve, sep } from "node:path";
import { checkOptions } from "../../core/arguments.ts";
import { type Context, placeholdersIn } from "../../core/context.ts";
import { invalidArgument } from "../../core/errors.ts";
import { holdsItems } from "../../ledger/rows/tree.ts";
import type { Scope } from "../backend.ts";
import { PlainBackend, type PlainBackendOptions, type PlainLocation } from "../mirror/plain.ts";
import { callersWithFolders } from "./callers.ts";
import { CaseProbe } from "./case-probe.ts";
import { DiskFiles } from "./disk-files.ts";
import { ownFolder } from "./own-folder.ts";
import { DiskRoot } from "./root.ts";

export interface FilesystemBackendOptions extends PlainBackendOptions {
  /**
   * Created if it is missing. `{userId}` and the like stand for context fields;
   * such a folder is `unavailable` instead if the store knows of files in it.
   */
  rootDir: string;
  /** Whether glob and grep leave out `.git` and what .gitignore files name, unless a call says otherwise. Default false. */
  gitignore?: boolean | undefined;
  /** What the folder's history is filed under. Default: its absolute path. Set it if the folder will move. */
  id?: string | undefined;
}

export const FILESYSTEM_OPTIONS = ["rootDir", "gitignore", "id", "encoding", "description"];

interface DiskLocation extends PlainLocation {
  root: DiskRoot;
}

/** Plain files in a real folder. Nothing outside it can be reached, by `..` or by a link. */
export class FilesystemBackend extends PlainBackend {
  readonly place: string;
  readonly keepsIdsApart = true;
  protected readonly kind = "disk";
  protected readonly lifetime: string = "Real files on disk. They last, and people can open and change them.";
  readonly #rootDir: string;
  readonly #cwd = process.cwd();
  readonly #gitignore: boolean;
  readonly #id: string | undefined;
  readonly #probe = new CaseProbe();
  /** A fixed root is opened once, so that it is created only once and its disappearance is noticed. */
  readonly #fixed = new WeakMap<object, DiskLocation>();

  constructor(options: FilesystemBackendOptions) {
    if (typeof options?.rootDir !== "string" || options.rootDir === "") {
      throw invalidArgument('A FilesystemBackend needs a rootDir, such as "./workspace".');
    }
    checkOptions(options, FILESYSTEM_OPTIONS);
    super(options);
    this.#rootDir = options.rootDir;
    this.#gitignore = options.gitignore ?? false;
    this.#id = options.id;
    this.place = `disk:${resolve(options.rootDir)}${sep}`;
  }

  placeIgnoresCase(): boolean {
    return this.#probe.ignoresCase(resolve(this.#cwd, this.#rootDir));
  }

  callersWith(ids: Context): Promise<Context[]> {
    return callersWithFolders(this.#cwd, this.#rootDir, ids, this.#probe);
  }

  protected locate({ identity, ledger }: Scope): DiskLocation {
    const known = this.#fixed.get(ledger);
    if (known) return known;
    const fields = placeholdersIn(this.#rootDir);
    const isFixed = fields.length === 0;
    const own = isFixed ? undefined : ownFolder(this.#cwd, this.#rootDir, identity, this.#probe);
    const folder = own?.folder ?? resolve(this.#cwd, this.#rootDir);
    const id =
      this.#id === undefined
        ? (own?.id ?? folder)
        : JSON.stringify([this.#id, ...fields.map((field) => identity[field])]);
    // A caller's own root is opened for each view, so only the store can tell a new one from one that has gone.
    const heldFiles = (): Promise<boolean> => holdsItems(ledger, this.spaceOf(id).id);
    const root = new DiskRoot(folder, ledger.hostPaths, this.#probe, isFixed ? undefined : heldFiles);
    const location = { id, root, files: new DiskFiles(root, { gitignore: this.#gitignore, encoding: this.encoding }) };
    if (isFixed) this.#fixed.set(ledger, location);
    return location;
  }
}
