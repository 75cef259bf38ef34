import { placeholdersIn } from "../../core/context.ts";
import { fingerprint } from "../../core/hash.ts";
import type { Path } from "../../core/path.ts";
import { parseEncoding } from "../../core/text.ts";
import { spaceId } from "../../ledger/format/names.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import { type Owner, ownedSpace, type Space } from "../../ledger/space.ts";
import type {
  Backend,
  BackendOptions,
  Candidate,
  EntryType,
  Listed,
  Scope,
  TextQuery,
  Volume,
  WalkQuery,
} from "../backend.ts";
import { checkOwnedBy, type OwnerOptions, probedOwner, statedOwner } from "../owner.ts";
import { MirroredVolume } from "./mirrored-volume.ts";

export interface PlainStat {
  type: EntryType;
  size: number;
  modifiedAt: number;
  /** Changes whenever the file does: an ETag. */
  tag: string;
}

export interface PlainFile {
  bytes: Uint8Array;
  modifiedAt: number;
  tag: string;
}

/** It has attributes only if the files have `attributesOf`. */
export interface PlainChange extends Attributes {
  path: Path;
  /** `null` deletes, unless there is an `entry` to create. */
  bytes: Uint8Array | null;
  /** Only if `canAppend`: keep this many bytes of the file and add `bytes`. Any more are what a crash left of an append. */
  appendAt?: number | undefined;
  /** Fail with `conflict` unless the file has this tag. `null`: unless it is absent. Left out: change whatever is there. */
  ifTag?: string | null | undefined;
  /** As in `Step`. Left out: every folder that a deletion empties goes. */
  namedFolders?: number | undefined;
}

/**
 * Files that live outside the store and that others may change. Paths start at the backend's own root.
 * A directory exists while something is beneath it. Failures are `CairnError`s that name no real location.
 */
export interface PlainFiles {
  /** An equal tag proves equal content, so an unchanged file need not be read to know its version. */
  readonly exactTags: boolean;
  readonly canAppend?: boolean;
  /** `stat` costs far less than `read` and `commit`, so it is worth asking first. */
  readonly onLocalDisk?: boolean;
  /** Names that differ only in Unicode form are listed each in its own spelling, and such a path means exactly that. */
  readonly holdsTwins?: boolean;
  /** Nobody can tell whether it ignores case, so rules restrict every spelling there. */
  readonly mayIgnoreCase?: boolean;
  /** Locations with different ids may hold the same files, so an erasure must leave them to the host. */
  readonly mayBeShared?: boolean;

  stat(path: Path): Promise<PlainStat | undefined>;
  /** Nothing if it is missing or a directory. `too_large` past `LIMITS.fileBytes`. */
  read(path: Path): Promise<PlainFile | undefined>;
  /** Empty if there is no such directory. */
  list(directory: Path): Promise<Listed[]>;
  walk(directory: Path, query: WalkQuery): Promise<Listed[]>;
  /** Each atomically and durably; no two are to one path. Gives the new tags, `undefined` for a deletion. */
  commit(changes: readonly PlainChange[]): Promise<(string | undefined)[]>;

  /** Narrows a grep down. Without it every file is read. */
  candidates?(directory: Path, query: TextQuery): Promise<Candidate[]>;
  /**
   * Runs a task while other writers wait. Needed where `commit` cannot compare and replace in one step.
   * The task changes nothing outside `within`, so tasks for other parts of the tree may run beside it.
   */
  exclusive?<T>(task: () => Promise<T>, within: Path): Promise<T>;
  realPath?(path: Path, keepLast: boolean): Path;
  /** Where true, `realPath` must give the spelling that is stored, and `respell` must rename. */
  ignoresCase?(path: Path): boolean;
  respell?(from: Path, to: Path): Promise<void>;
  /** For a place with links, empty directories and modes. `commit` then takes what this gives. */
  attributesOf?(path: Path): Promise<Attributes | undefined>;
  /** Asked, beside `attributesOf`, of a folder that exists. */
  isEmptyFolder?(path: Path): boolean;
  /** What a link with this text would name if it were at the path. Nothing if that is out of reach. */
  linkTarget?(path: Path, text: string): Path | undefined;
  /** Throws if it can tell that one of these could not be written or deleted. It is asked before anything changes. */
  checkAhead?(written: readonly Path[], deleted: readonly Path[]): Promise<void>;
  /** Removes the place itself, whose name may be its owner's, once an erasure has emptied it. */
  removeRoot?(): Promise<void>;
}

export interface PlainBackendOptions extends BackendOptions {
  /** Of files without a byte order mark. Default UTF-8. */
  encoding?: string | undefined;
}

export interface PlainLocation {
  /** Names the place across restarts. History is filed under its hash. */
  id: string;
  files: PlainFiles;
}

/** Extend this to mount files that live elsewhere. Versions, history, journal, rules, edit and grep come with it. */
export abstract class PlainBackend implements Backend {
  readonly description: string | undefined;
  protected readonly encoding: string;
  /** For people: "disk". */
  protected abstract readonly kind: string;
  /** For the model: how long files last here. */
  protected abstract readonly lifetime: string;

  readonly #ownedBy: readonly string[] | undefined;

  constructor({ description, encoding, ownedBy }: PlainBackendOptions & OwnerOptions) {
    this.#ownedBy = checkOwnedBy(ownedBy);
    this.description = description;
    this.encoding = parseEncoding(encoding);
  }

  /** Called for each view, so it must be cheap and do no network I/O. */
  protected abstract locate(scope: Scope): PlainLocation;

  /** Where a location's history is kept. */
  protected spaceOf(id: string): Space {
    return { id: spaceId("mirror", [this.kind, fingerprint(id)]) };
  }

  #ownerFor(scope: Scope): Owner {
    const placeholders = placeholdersIn((this as Backend).place ?? "");
    const fields = this.#ownedBy ?? (placeholders.length > 0 ? placeholders : undefined);
    return fields ? statedOwner(fields, scope.identity) : probedOwner(scope, (made) => [this.locate(made).id]);
  }

  open(scope: Scope): Volume {
    const { id, files } = this.locate(scope);
    const { kind, lifetime, encoding } = this;
    const space = ownedSpace(this.spaceOf(id).id, () => this.#ownerFor(scope));
    return new MirroredVolume({ ledger: scope.ledger, root: scope.root, space, files, kind, lifetime, encoding });
  }
}
