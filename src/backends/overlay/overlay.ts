import { isDeepStrictEqual } from "node:util";
import { CairnError } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { SHARED_READ_BITS } from "../../core/modes.ts";
import { byPath } from "../../core/order.ts";
import { ancestorsOf, isWithin, type Path } from "../../core/path.ts";
import { foldCase } from "../../core/spelling.ts";
import { sameBytes } from "../../core/text.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import type { FileState, PlannedStep, Volume } from "../backend.ts";
import { removedThere } from "./overlay-volume.ts";

/** The net change to one path. Appends to a file that is otherwise untouched stay appends. */
export interface UnsavedChange extends Omit<PlannedStep, "bytes"> {
  /** `null` deletes, unless `attributes` has an entry to create. */
  chunks: Uint8Array[] | null;
  size: number;
}

/** Outside the store, files are written before others are deleted, so a file and a directory cannot trade a name. */
function checkNoSwap(deletions: readonly PlannedStep[], writes: readonly PlannedStep[]): void {
  const filesOf = (steps: readonly PlannedStep[]): Path[] =>
    steps.filter((step) => !step.other && !step.volume.traits.inStore).map((step) => step.path);
  const [deleted, written] = [filesOf(deletions), filesOf(writes)];
  if (deleted.length === 0) return;
  const folders = new Set([...deleted, ...written].flatMap(ancestorsOf));
  const path = [...deleted, ...written].find((file) => folders.has(file));
  if (path) throw removedThere(path);
}

/**
 * Changes that lie over a tree and are not saved yet. One `OverlayVolume` for each route shows them, and takes more.
 * Nothing reaches a backend until the caller carries out its `steps`.
 */
export class Overlay {
  readonly changes = new Map<Path, UnsavedChange>();
  /** Each file as it was when it was first looked at. `null`: absent. */
  readonly bases = new Map<Path, FileState | null>();
  /** Directories that stay for as long as the overlay does, even if they are empty. */
  readonly directories = new Set<Path>();
  /** The newest spelling of each unsaved name, by its folded one. */
  readonly #spellings = new Map<Path, Path>();
  /** The modes of the directories that were moved, copied or closed by `chmod`. */
  readonly #folderModes = new Map<Path, number>();
  /** The directories that `chmod` has closed. */
  readonly #closed = new Set<Path>();
  readonly #removed = new Set<Path>();
  /** The saved links that have been removed. Something else may have their names by now. */
  readonly #unlinked = new Map<Path, { deletion: PlannedStep; was: Attributes }>();
  readonly #savedAt: (path: Path) => Volume | undefined;
  readonly startedAt = Date.now();
  #bytes = 0;

  /** @param savedAt Gives the volume that lies beneath the overlay at a path. */
  constructor(savedAt: (path: Path) => Volume | undefined) {
    this.#savedAt = savedAt;
  }

  keepDirectories(paths: readonly Path[]): void {
    for (const path of paths) {
      this.directories.add(path);
      this.#spellings.set(foldCase(path), path);
    }
  }

  /** The file, link or directory that the overlay has under this name in any case. */
  spellingOf(path: Path): Path | undefined {
    const spelled = this.#spellings.get(foldCase(path));
    const change = spelled && this.changes.get(spelled);
    return spelled && (change?.chunks || change?.attributes?.entry || this.directories.has(spelled))
      ? spelled
      : undefined;
  }

  /** A folder is made along with the first entry that is saved in it, so each of them must know its mode. */
  withFolderModes(path: Path, attributes: Attributes | undefined): Attributes | undefined {
    const folders = this.#folderModes.size > 0 ? ancestorsOf(path) : [];
    const folderModes = folders.map(
      (folder, up) => this.#folderModes.get(folder) ?? attributes?.folderModes?.[up] ?? null,
    );
    return folderModes.some((mode) => mode !== null) ? { ...attributes, folderModes } : attributes;
  }

  setFolderMode(path: Path, mode: number): void {
    this.#folderModes.set(path, mode);
    this.#closed.add(path);
  }

  /** Hides what is saved at or beneath a link, or a directory whose files have been deleted. */
  remove(directory: Path): void {
    for (const path of this.directories) if (isWithin(path, directory)) this.directories.delete(path);
    this.#removed.add(directory);
  }

  isRemoved(path: Path): boolean {
    return this.#removed.size > 0 && [path, ...ancestorsOf(path)].some((name) => this.#removed.has(name));
  }

  unlink(deletion: PlannedStep, was: Attributes): void {
    this.#unlinked.set(deletion.path, { deletion, was });
    // Its folder may go with it, and be made again for what takes its place.
    for (const [up, folder] of ancestorsOf(deletion.path).entries()) {
      const mode = was.folderModes?.[up];
      if (typeof mode === "number" && !this.#folderModes.has(folder)) this.#folderModes.set(folder, mode);
    }
  }

  get hasUnlinked(): boolean {
    return this.#unlinked.size > 0;
  }

  /** Whether it is at or beneath a removed link. The disk must not be asked about it, since it still has the link. */
  isUnlinked(path: Path): boolean {
    return this.hasUnlinked && [path, ...ancestorsOf(path)].some((name) => this.#unlinked.has(name));
  }

  #isLinkBack(path: Path): boolean {
    const was = this.#unlinked.get(path)?.was;
    return was !== undefined && isDeepStrictEqual(was.entry, this.changes.get(path)?.attributes?.entry);
  }

  record(change: UnsavedChange): void {
    this.#bytes += change.size - (this.changes.get(change.path)?.size ?? 0);
    checkLimit("fileBytes", change.size, change.path);
    checkLimit("changeBytes", this.#bytes, change.path);
    this.changes.set(change.path, change);
    const { path, chunks, attributes: { entry, mode, folderModes = [] } = {} } = change;
    const folders = ancestorsOf(path);
    this.keepDirectories(entry?.type === "folder" ? [path, ...folders] : folders);
    if (chunks || entry) this.#spellings.set(foldCase(path), path);
    if (entry?.type === "folder" && mode !== undefined) this.#folderModes.set(path, mode);
    for (const [up, bits] of folderModes.entries()) if (bits !== null) this.#folderModes.set(folders[up] as Path, bits);
  }

  /** One step for each file that ends up different, on condition that nobody else has changed it. Deletions come first. */
  async steps(): Promise<PlannedStep[]> {
    const deletions = [...this.#unlinked.values()].flatMap(({ deletion }) =>
      this.#isLinkBack(deletion.path) ? [] : deletion,
    );
    const writes: PlannedStep[] = [];
    for (const { chunks, size, ...step } of [...this.changes.values()].sort(byPath)) {
      const base = this.bases.get(step.path);
      if (chunks && step.volume.traits.hasAttributes)
        step.attributes = this.withFolderModes(step.path, step.attributes);
      const ifVersion = base?.item.version ?? null;
      if (!chunks) {
        if (!step.other && base) deletions.push({ ...step, bytes: null, ifVersion });
        if (!step.other || this.#isLinkBack(step.path)) continue;
        // A link or a directory may have come and gone, or gone and come back.
        const isThere = !this.isUnlinked(step.path) && (await step.volume.typeOf(step.path)) !== undefined;
        if (step.attributes?.entry && !isThere) writes.push({ ...step, bytes: null });
        if (!step.attributes?.entry && isThere && !this.directories.has(step.path))
          deletions.push({ ...step, bytes: null });
        continue;
      }
      const bytes = Buffer.concat(chunks);
      const mode = step.attributes?.mode;
      const mayBeSame =
        !step.append &&
        size === base?.item.size &&
        (mode === undefined || mode === (await step.volume.attributesOf(step.path))?.mode);
      const current = mayBeSame ? await step.volume.read(step.path) : undefined;
      const isSame = current?.item.version === ifVersion && sameBytes(current.bytes, bytes);
      const details = { ...step.details, operation: "execute" };
      if (!isSame && !(step.append && base && size === 0)) writes.push({ ...step, bytes, ifVersion, details });
    }
    checkNoSwap(deletions, writes);
    await this.#checkFolderModes();
    return [...deletions.map((step) => ({ ...step, namedFolders: this.#removedAbove(step.path) })), ...writes];
  }

  /** How many of the folders above the path have been removed. */
  #removedAbove(path: Path): number {
    return ancestorsOf(path).filter((folder) => this.isRemoved(folder) && !this.directories.has(folder)).length;
  }

  /** A folder gets its mode when it is made, so one that is on the disk already would stay open to others. */
  async #checkFolderModes(): Promise<void> {
    for (const [path, mode] of this.#folderModes) {
      // A directory that is only copied into keeps its own mode, as in bash.
      if (!this.#closed.has(path) && !this.isRemoved(path)) continue;
      const volume = this.#savedAt(path);
      const saved = this.isUnlinked(path) ? undefined : await volume?.attributesOf(path);
      if (saved?.entry?.type !== "folder" || ((saved.mode ?? 0) & ~mode & SHARED_READ_BITS) === 0) continue;
      const hint =
        "This directory exists and is open to others, which a command cannot change. Remove it, and use its name in the next.";
      throw new CairnError("invalid_argument", { path, hint });
    }
  }
}
