import { isDeepStrictEqual } from "node:util";
import type { FileState, Scope } from "../backends/backend.ts";
import { KeyedQueue } from "../core/concurrency.ts";
import { CairnError } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { SHARED_READ_BITS } from "../core/modes.ts";
import { byPath } from "../core/order.ts";
import { ancestorsOf, isWithin, type Path } from "../core/path.ts";
import { foldCase } from "../core/spelling.ts";
import { sameBytes } from "../core/text.ts";
import type { Attributes } from "../ledger/format/records.ts";
import type { PlannedStep } from "../workspace/gate/plan.ts";
import type { RuleSet } from "../workspace/gate/rules.ts";
import { View } from "../workspace/gate/view.ts";
import { DraftVolume, removedThere, UNSAVED } from "./draft-volume.ts";

/** The net change to one path. Appends to a file that is otherwise untouched stay appends. */
export interface Drafted extends Omit<PlannedStep, "bytes"> {
  /** `null` deletes, unless `attributes` has an entry to create. */
  chunks: Uint8Array[] | null;
  size: number;
}

/** Rules that depend on the outcome judge the net change, so the draft keeps only those that refuse any change. */
function unconditional(rules: RuleSet): RuleSet {
  return (context, used) =>
    rules(context, used).map((rule) =>
      rule.access === "deny" || rule.access === "read-only" ? rule : { ...rule, access: "read-write" },
    );
}

/** Outside the store, files are written before others are deleted, so a file and a directory cannot trade a name. */
function checkNoSwap(deletions: readonly PlannedStep[], writes: readonly PlannedStep[]): void {
  const filesOf = (steps: readonly PlannedStep[]): Path[] =>
    steps.filter((step) => !step.other && "commit" in step.volume).map((step) => step.path);
  const [deleted, written] = [filesOf(deletions), filesOf(writes)];
  if (deleted.length === 0) return;
  const folders = new Set([...deleted, ...written].flatMap(ancestorsOf));
  const path = [...deleted, ...written].find((file) => folders.has(file));
  if (path) throw removedThere(path);
}

/** The tree as one command has changed it so far. Nothing reaches a backend until its steps are carried out. */
export class Draft {
  /** Every operation of the workspace works on it. */
  readonly view: View;
  readonly changes = new Map<Path, Drafted>();
  /** Each file as the command first found it. `null`: absent. */
  readonly bases = new Map<Path, FileState | null>();
  /** Directories that stay for as long as the command runs, even if they are empty. */
  readonly directories = new Set<Path>();
  /** The newest spelling of each drafted name, by its folded one. */
  readonly #spellings = new Map<Path, Path>();
  /** Of the directories that were moved, copied or closed by `chmod`. */
  readonly #folderModes = new Map<Path, number>();
  /** The directories that `chmod` has closed. */
  readonly #closed = new Set<Path>();
  readonly #removed = new Set<Path>();
  /** The saved links that the command has removed. Something else may have their names by now. */
  readonly #unlinked = new Map<Path, { deletion: PlannedStep; was: Attributes }>();
  readonly #saved: View;
  readonly startedAt = Date.now();
  #bytes = 0;

  constructor(saved: View) {
    this.#saved = saved;
    const { setup, options } = saved;
    const routes = setup.routes.map(({ backend, ...route }) => ({
      ...route,
      backend: {
        description: backend.description,
        open: (scope: Scope) => new DraftVolume(this, backend.open(scope)),
      },
    }));
    this.view = new View(
      { ...setup, routes, rules: unconditional(setup.rules), fileTurns: new KeyedQueue() },
      {
        ...options,
        outOfSight: true,
        plansOnly: false,
        journals: (event) => event.version !== UNSAVED && (options.journals?.(event) ?? true),
        restrictions: options.restrictions?.map(unconditional),
      },
    );
  }

  keepDirectories(paths: readonly Path[]): void {
    for (const path of paths) {
      this.directories.add(path);
      this.#spellings.set(foldCase(path), path);
    }
  }

  /** The file, link or directory that the command has under this name in any case. */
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

  /** For a directory whose files have been deleted, or for a link. */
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

  record(change: Drafted): void {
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
      if (chunks && step.volume.attributesOf) step.attributes = this.withFolderModes(step.path, step.attributes);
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
        (mode === undefined || mode === (await step.volume.attributesOf?.(step.path))?.mode);
      const current = mayBeSame ? await step.volume.read(step.path) : undefined;
      const isSame = current?.item.version === ifVersion && sameBytes(current.bytes, bytes);
      const details = { ...step.details, operation: "execute" };
      if (!isSame && !(step.append && base && size === 0)) writes.push({ ...step, bytes, ifVersion, details });
    }
    checkNoSwap(deletions, writes);
    await this.#checkFolderModes();
    return [...deletions.map((step) => ({ ...step, namedFolders: this.#removedAbove(step.path) })), ...writes];
  }

  /** How many of the folders above the path the command has removed. */
  #removedAbove(path: Path): number {
    return ancestorsOf(path).filter((folder) => this.isRemoved(folder) && !this.directories.has(folder)).length;
  }

  /** A folder gets its mode when it is made, so one that is on the disk already would stay open to others. */
  async #checkFolderModes(): Promise<void> {
    for (const [path, mode] of this.#folderModes) {
      // A directory that is only copied into keeps its own mode, as in bash.
      if (!this.#closed.has(path) && !this.isRemoved(path)) continue;
      const volume = this.#saved.tree.mountOf(path)?.volume;
      const saved = this.isUnlinked(path) ? undefined : await volume?.attributesOf?.(path);
      if (saved?.entry?.type !== "folder" || ((saved.mode ?? 0) & ~mode & SHARED_READ_BITS) === 0) continue;
      const hint =
        "This directory exists and is open to others, which a command cannot change. Remove it, and use its name in the next.";
      throw new CairnError("invalid_argument", { path, hint });
    }
  }
}
