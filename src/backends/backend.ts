import type { Context, Identity } from "../core/context.ts";
import { joinPaths, type Path, stripRoot } from "../core/path.ts";
import { UTF8 } from "../core/text.ts";
import type { Indexes } from "../indexes/indexes.ts";
import type { Attributes, ChangeAction, Details, ItemRecord } from "../ledger/format/records.ts";
import type { Literals } from "../ledger/format/signature.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Actor, Space } from "../ledger/space.ts";
import type { Excerpt, PageRequest } from "../text/paging.ts";
import type { KeptBytes } from "./kept-bytes.ts";
import type { PlainFiles } from "./mirror/plain.ts";

/** What a backend is told about the caller it opens for. */
export interface Scope {
  ledger: Ledger;
  indexes: Indexes;
  context: Context;
  identity: Identity;
  /** Where the route is in the tree. */
  root: Path;
  /** The files in the state of the graph that is running, if one is. */
  graphFiles?: PlainFiles | undefined;
}

export interface BackendOptions {
  /** What the folder is for. `describe()` passes it to the model. */
  description?: string | undefined;
}

export interface CommandRequest {
  command: string;
  /** Aborts when the time is up or the caller gives up. */
  signal: AbortSignal;
  /** More than this much of each stream need not be kept. */
  maxOutputChars: number;
}

export interface CommandOutput {
  stdout: string;
  stderr: string;
  /** `null` if the command did not end by itself. */
  exitCode: number | null;
  /** Some output is left out. */
  truncated: boolean;
}

/** Runs real commands beside a backend's files, where no rule can bind them. */
export interface NativeShell {
  /** Whether the commands run on this machine, where they reach every folder and a store that is kept in files. */
  readonly onHost: boolean;
  run(scope: Scope, request: CommandRequest): Promise<CommandOutput>;
}

/** What holds the files of one route. */
export interface Backend {
  readonly description: string | undefined;
  /** Where the files are, as far as that is known without a context. Routes clash if one's starts with another's. */
  readonly place?: string | undefined;
  /** Two different ids never fill a placeholder of `place` with the same name. An export then need not look at other callers. */
  readonly keepsIdsApart?: boolean | undefined;
  readonly shell?: NativeShell | undefined;
  /** Callers with these ids whose places exist, though they may never have run. Only where they can be listed. */
  callersWith?(ids: Context): Promise<Context[]>;
  /** The backends that it passes callers on to, if it holds no files itself. */
  readonly choices?: readonly Backend[] | undefined;
  choose?(context: Context): Backend;
  /** Whether `place` ignores case. It is asked only when two places differ just in case. */
  placeIgnoresCase?(): boolean;
  /** Gives the backend as one caller sees it. It must be cheap, and do no I/O. */
  open(scope: Scope): Volume;
}

/** `other` is what only a disk has: a link, a socket, an empty directory met by a walk. */
export type EntryType = "file" | "directory" | "other";

export interface Listed {
  path: Path;
  type: EntryType;
  size: number;
  /** Files only. */
  modifiedAt?: number | undefined;
  /** A plain file's tag, where a listing gives it for free. It lets ranked search skip files that have not changed. */
  tag?: string | undefined;
  /** Set on a symbolic link: the path that it leads to. */
  real?: Path | undefined;
  /** The file's state, if the walk has it for free and `stat` would do nothing more. */
  state?: FileState | undefined;
}

/** All that a caller needs of a listing: the first `count` accepted entries by path. A volume may give more. */
export interface ListWindow {
  /** The listing may start after this entry of the directory, since none up to it is accepted. */
  after: Path | undefined;
  count: number;
  accept(entry: Listed): boolean;
}

export interface WalkQuery {
  accept(path: Path): boolean;
  /** False for a directory with nothing wanted beneath it. A backend may use it to save work. */
  enter?: ((directory: Path) => boolean) | undefined;
  /** Called for a directory that could not be read. */
  skip(directory: Path): void;
  gitignore?: boolean | undefined;
  /** Also give what a delete must remove besides files, as `other`, and treat no link as a file. */
  everything?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

/** Every entry that can be read, links and empty folders too. */
export const ALL_READABLE: WalkQuery = { everything: true, accept: () => true, skip() {} };

export interface TextQuery extends WalkQuery {
  /** A file that does not hold these may be left out. */
  literals: Literals;
  /** ASCII letters in the literals match either case. */
  ignoreCase: boolean;
}

/** A file that grep has to look at. */
export interface Candidate {
  path: Path;
  /** Already known not to be text. */
  binary?: boolean | undefined;
  state?: FileState | undefined;
}

export interface FileState {
  /** The key of its versions in the volume's space. */
  key: string;
  item: ItemRecord;
  modifiedAt: number;
}

export interface OpenFile extends FileState {
  /** These are shared with caches, so they must never be changed. */
  bytes: Uint8Array;
  /** Nobody has checked that it is current. The commit of a step that is made from it finds out. */
  mayBeStale?: boolean | undefined;
}

export interface PageOfFile extends Pick<FileState, "key" | "item"> {
  bytes: Uint8Array | Excerpt;
}

/** A file as the source of a move or a copy. */
export interface Source extends Pick<FileState, "key" | "item"> {
  bytes: Uint8Array | KeptBytes;
}

/** Gives `undefined` for a file of no interest. It may be called again if the file changes meanwhile. */
export type Judge<T> = (bytes: Uint8Array, path: Path) => T | undefined | Promise<T | undefined>;

export type Verdict<T> = { result: T; state: FileState } | "unreadable" | undefined;

/** One file's part in a change. */
export interface Step {
  path: Path;
  action: ChangeAction;
  /** `null` deletes. */
  bytes: Uint8Array | KeptBytes | null;
  append?: boolean | undefined;
  /** `null`: the file must not exist. Absent: whatever is there. */
  ifVersion?: number | null | undefined;
  /** The hash that `ifVersion` must have. After an erasure, a version's number comes again. */
  ifHash?: string | undefined;
  /** What the file keeps from the version that it was made from. */
  inherits?: Pick<ItemRecord, "shape" | "expiresAt"> | undefined;
  /** What it gets besides its bytes, where the volume `hasAttributes`. */
  attributes?: Attributes | undefined;
  /** A file of the same volume whose permissions it takes. Only requests that 0.1.0 stored have it. */
  like?: Path | undefined;
  /**
   * Whether the step is about a link or an empty directory, which have no history. It creates `attributes.entry`, or
   * else deletes.
   */
  other?: boolean | undefined;
  /**
   * For a deletion, how many of the folders above it are being deleted too. A private folder beyond those stays when it
   * empties.
   */
  namedFolders?: number | undefined;
  details?: Details | undefined;
}

/** A step, with the volume that it is for. */
export interface PlannedStep extends Step {
  volume: Volume;
  /** The path as the caller named it, if that was a link. The rules for both apply. */
  alias?: Path | undefined;
}

export const isDeletion = ({ bytes, attributes }: Step): boolean => !bytes && !attributes?.entry;

/** The new version of each step's file. `undefined` for an entry without history, and for deleting what was not there. */
export type Versions = (number | undefined)[];

/** What sets volumes apart. Code branches on these, and never on a volume's class or `kind`. */
export interface Traits {
  /** Its files are items of the store. Its `commit` takes steps on any such volumes, and makes them all or none. */
  inStore: boolean;
  /** The files belong to one thread and are kept under their full paths, so several routes may share them. */
  perThread: boolean;
  /** `candidates` rules files out without reading them, and keeps those that are not text. */
  indexed: boolean;
  /** Asking what is at a path costs far less than reading or writing it. */
  onLocalDisk: boolean;
  /** It can hold links, empty directories and modes. */
  hasAttributes: boolean;
  /** It can hold names that differ only in Unicode form, and gives each a path in its own spelling. */
  holdsTwins: boolean;
  /** Some of its paths may be on a disk that ignores case, and `ignoresCase` tells which. */
  reportsCase: boolean;
  /** Nobody can tell whether it ignores case, so rules restrict every spelling there. */
  mayIgnoreCase: boolean;
}

export interface VolumeOptions extends Pick<Volume, "space" | "kind" | "lifetime" | "root"> {
  traits?: Partial<Traits> | undefined;
  encoding?: string | undefined;
}

/**
 * A backend as one caller sees it. Every path is a full virtual path, and rules are not its business.
 * The methods that have a body here suit a place that holds nothing but files, each under one exact name.
 */
export abstract class Volume {
  /** Where its versions and their journal are kept. */
  readonly space: Space;
  /** For people: "store", "disk". */
  readonly kind: string;
  readonly encoding: string;
  /** A trait that is left out is false. */
  readonly traits: Readonly<Partial<Traits>>;
  /** The path that the key `/` stands for. */
  readonly root: Path;
  /** Where versions are looked up when `space` has none for a path. */
  readonly olderHistory: Space | undefined;
  /** Its root, if other callers' volumes may hold the same files. It must then not be destroyed. */
  readonly sharedRoot: Path | undefined;
  readonly #options: VolumeOptions;

  constructor(options: VolumeOptions, traits: Partial<Traits> = {}) {
    this.space = options.space;
    this.kind = options.kind;
    this.encoding = options.encoding ?? UTF8;
    this.traits = { ...options.traits, ...traits };
    this.root = options.root;
    this.#options = options;
  }

  /** For the model: how long files last here. It is read on use, because it may depend on the space's owner. */
  get lifetime(): string {
    return this.#options.lifetime;
  }

  abstract typeOf(path: Path): Promise<EntryType | undefined>;
  /** Nothing unless it is a file. `forAppend` accepts the backend's word that the file is unchanged. */
  abstract stat(path: Path, forAppend?: boolean): Promise<FileState | undefined>;
  /** With `mayBeStale`, it may give the file as this process last saw it, and mark it so. */
  abstract read(path: Path, mayBeStale?: boolean): Promise<OpenFile | undefined>;
  /** In any order. Empty if there is no such directory. */
  abstract list(directory: Path, window?: ListWindow): Promise<Listed[]>;
  /** The accepted files beneath a directory, in any order. */
  abstract walk(directory: Path, query: WalkQuery): Promise<Listed[]>;
  /** The files beneath a directory that a grep has to look at. */
  abstract candidates(directory: Path, query: TextQuery): Promise<Candidate[]>;
  /** One verdict per file. Only files that get a result are given a version. */
  abstract inspect<T>(files: readonly Candidate[], judge: Judge<T>): Promise<Verdict<T>[]>;
  /** Unless it is `inStore`, its files change one at a time. */
  abstract commit(actor: Actor, steps: readonly PlannedStep[]): Promise<Versions>;

  /** As `read`, but it may give only the lines that hold the page. */
  readPage(path: Path, _page: PageRequest): Promise<PageOfFile | undefined> {
    return this.read(path);
  }

  /** As `read`, but it may name the bytes and not fetch them. `listed` is what a walk has just said of the file. */
  source(path: Path, _listed?: FileState): Promise<Source | undefined> {
    return this.read(path);
  }

  /** Throws if it can tell that one of the steps would fail, so that a change of several is not left half done. */
  async checkAhead(_steps: readonly PlannedStep[]): Promise<void> {}

  /** The key of a file's versions in `space`. */
  async keyOf(path: Path): Promise<string> {
    return stripRoot(path, this.root);
  }

  /** Where the file with this key shows. */
  pathOf(key: Path): Path {
    return joinPaths(this.root, key);
  }

  /** The path with links resolved, spelt as it is stored. With `keepLast`, a link at the end stays as it is. */
  realPath(path: Path, _keepLast: boolean): Path {
    return path;
  }

  /** What a link with this text would name if it were at the path. Nothing if that is out of the volume's reach. */
  linkTarget(_path: Path, _text: string): Path | undefined {
    return undefined;
  }

  /** Nothing for a pipe or a missing entry. */
  async attributesOf(_path: Path): Promise<Attributes | undefined> {
    return undefined;
  }

  ignoresCase(_path: Path): boolean {
    return false;
  }

  /** Makes steps that only change the case of one name, by a rename. Nothing if the volume cannot rename. */
  async respell(_actor: Actor, _steps: readonly Step[], _from: Path, _to: Path): Promise<Versions | undefined> {
    return undefined;
  }

  /** Gives a version to every file that lies outside the store, as reading it would. */
  async observeAll(): Promise<void> {}

  /** Deletes every file that lies outside the store, and keeps no version of any. */
  async destroy(): Promise<void> {}
}
