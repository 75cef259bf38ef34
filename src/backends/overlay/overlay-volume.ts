import { isDeepStrictEqual } from "node:util";
import { CairnError, hasCode } from "../../core/errors.ts";
import { ancestorsOf, isWithin, joinPaths, nameOf, type Path, parentOf, ROOT, stripRoot } from "../../core/path.ts";
import { composed, foldCase } from "../../core/spelling.ts";
import { bomOf } from "../../core/text.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import type { Actor } from "../../ledger/space.ts";
import type {
  Candidate,
  EntryType,
  FileState,
  Judge,
  Listed,
  OpenFile,
  PlannedStep,
  TextQuery,
  Verdict,
  WalkQuery,
} from "../backend.ts";
import { isDeletion, Volume } from "../backend.ts";
import { type Loaded, withBytes } from "../kept-bytes.ts";
import { checkRoomFor } from "../room.ts";
import type { Overlay, UnsavedChange } from "./overlay.ts";

/** The version of content that is not saved yet. */
export const UNSAVED = 0;
const MAX_LINKS = 40;

export function removedThere(path: Path): CairnError {
  const hint = "This command removed something else there. Use the name in the next.";
  return new CairnError("invalid_argument", { path, hint });
}

/** Another volume as it would be after an overlay's changes. What is committed to it goes into the overlay. */
export class OverlayVolume extends Volume {
  readonly #overlay: Overlay;
  readonly #real: Volume;

  constructor(overlay: Overlay, real: Volume) {
    super(real, { inStore: false });
    this.#overlay = overlay;
    this.#real = real;
  }

  override ignoresCase(path: Path): boolean {
    return this.#real.ignoresCase(path);
  }

  override realPath(path: Path, keepLast: boolean): Path {
    if (this.#real.traits.inStore) return path;
    let current = path;
    for (let links = 0; links < MAX_LINKS; links++) {
      const next = this.#pastUnsavedLink(current, keepLast) ?? this.#onDisk(current, keepLast);
      if (next === current) return current;
      current = next;
    }
    throw new CairnError("invalid_path", { path, hint: "Its symbolic links form a loop." });
  }

  /** Where the path leads by the first link on its way that only the overlay has. */
  #pastUnsavedLink(path: Path, keepLast: boolean): Path | undefined {
    for (const link of [...ancestorsOf(path).reverse(), ...(keepLast ? [] : [path])]) {
      const entry = this.#overlay.changes.get(link)?.attributes?.entry;
      if (entry?.type !== "link") continue;
      const target = this.linkTarget(link, entry.target);
      if (!target) throw new CairnError("denied", { path, hint: "It leads out of this folder." });
      if (target === link) throw new CairnError("invalid_path", { path, hint: "Its symbolic links form a loop." });
      return joinPaths(target, stripRoot(path, link));
    }
    return undefined;
  }

  #onDisk(path: Path, keepLast: boolean): Path {
    const unlinked = this.#overlay.hasUnlinked ? this.#atRemovedLink(path) : undefined;
    if (unlinked) return unlinked;
    const real = this.#real.realPath(path, keepLast);
    if (foldCase(real) === foldCase(path) && this.ignoresCase(path)) return this.#respelled(path, real);
    if (composed(real) === composed(path) || !this.#overlay.isRemoved(path)) return real;
    throw new CairnError("not_found", { path, hint: "This command removed a link there. Use the name in the next." });
  }

  /** The path itself, if it gets to a link that has been removed. That link is no longer followed. */
  #atRemovedLink(path: Path): Path | undefined {
    for (const name of [...ancestorsOf(path).reverse(), path]) {
      const real = this.#real.realPath(name, true);
      if (this.#overlay.isUnlinked(real)) return joinPaths(real, composed(stripRoot(path, name)));
    }
    return undefined;
  }

  /** The volume that has what was saved at the path, unless only a removed link leads there. */
  #saved(path: Path): Volume | undefined {
    return this.#overlay.isUnlinked(path) ? undefined : this.#real;
  }

  /** On a disk that ignores case, the overlay's own spelling of a name counts, and one that it deleted does not. */
  #respelled(path: Path, onDisk: Path): Path {
    const overlay = this.#overlay;
    const unsaved = path === ROOT ? path : overlay.spellingOf(path);
    if (unsaved) return unsaved;
    const isGone = overlay.changes.has(onDisk) || overlay.isRemoved(onDisk);
    const name = `/${nameOf(isGone ? path : onDisk)}` as Path;
    return joinPaths(this.#respelled(parentOf(path), parentOf(onDisk)), name);
  }

  override linkTarget(path: Path, text: string): Path | undefined {
    return this.#real.linkTarget(path, text);
  }

  override async attributesOf(path: Path): Promise<Attributes | undefined> {
    if (!this.traits.hasAttributes) return undefined;
    const change = this.#overlay.changes.get(path);
    if (change ? !change.chunks && !change.attributes : this.#overlay.isRemoved(path)) return undefined;
    const real = change?.attributes?.mode === undefined ? await this.#saved(path)?.attributesOf(path) : undefined;
    return this.#overlay.withFolderModes(
      path,
      change?.chunks && real?.entry ? undefined : (real ?? change?.attributes),
    );
  }

  override keyOf(path: Path): Promise<string> {
    return this.#real.keyOf(path);
  }

  #found<State extends FileState>(path: Path, state: State | undefined): State | undefined {
    const { bases } = this.#overlay;
    if (!bases.has(path)) bases.set(path, state ? { key: state.key, item: state.item, modifiedAt: 0 } : null);
    return state;
  }

  async typeOf(path: Path): Promise<EntryType | undefined> {
    const change = this.#overlay.changes.get(path);
    if (change?.chunks) return "file";
    if (this.#overlay.directories.has(path)) return "directory";
    if (change?.attributes?.entry) return "other";
    if (change || this.#overlay.isRemoved(path)) return undefined;
    return (await this.#real.typeOf(path)) ?? this.#found<never>(path, undefined);
  }

  async stat(path: Path, forAppend?: boolean): Promise<FileState | undefined> {
    const change = this.#overlay.changes.get(path);
    if (!change) return this.#found(path, await this.#saved(path)?.stat(path, forAppend));
    if (!change.chunks) return undefined;
    const kept = change.append ? this.#overlay.bases.get(path)?.item : undefined;
    const at = this.#overlay.startedAt;
    const size = change.size + (kept?.size ?? 0);
    const bom = kept ? kept.bom : change.chunks[0] && bomOf(change.chunks[0]);
    const item = { ...change.inherits, version: UNSAVED, createdAt: at, updatedAt: at, hash: "", size, bom };
    return { key: path, item, modifiedAt: at };
  }

  async read(path: Path): Promise<OpenFile | undefined> {
    const change = this.#overlay.changes.get(path);
    if (!change) return this.#found(path, await this.#saved(path)?.read(path));
    const state = await this.stat(path);
    if (!state || !change.chunks) return undefined;
    const kept = change.append ? await this.#saved(path)?.read(path) : undefined;
    return { ...state, ...kept, bytes: Buffer.concat([...(kept ? [kept.bytes] : []), ...change.chunks]) };
  }

  async #withChanges<Found extends { path: Path }>(
    found: Found[],
    wanted: (path: Path) => boolean,
  ): Promise<(Found | Listed)[]> {
    const { changes } = this.#overlay;
    const entries: (Found | Listed)[] = found.filter(
      ({ path }) => !changes.has(path) && !this.#overlay.isRemoved(path),
    );
    for (const { path, volume } of changes.values()) {
      const state = volume === this.#real && wanted(path) && (await this.stat(path));
      if (state) entries.push({ path, type: "file", size: state.item.size, modifiedAt: state.modifiedAt });
    }
    return entries;
  }

  async list(directory: Path): Promise<Listed[]> {
    const isChild = (path: Path): boolean => path !== directory && parentOf(path) === directory;
    const entries = await this.#withChanges((await this.#saved(directory)?.list(directory)) ?? [], isChild);
    for (const path of this.#overlay.directories) if (isChild(path)) entries.push({ path, type: "directory", size: 0 });
    for (const path of this.#unsavedOthers().filter(isChild)) entries.push(...(await this.#listedLink(path)));
    return entries;
  }

  #unsavedOthers(): Path[] {
    const own = [...this.#overlay.changes.values()].filter(({ volume }) => volume === this.#real);
    return own.filter(({ attributes }) => attributes?.entry).map(({ path }) => path);
  }

  /** A link shows as what it leads to, and not at all if that is out of reach. */
  async #listedLink(path: Path): Promise<Listed[]> {
    try {
      const real = this.realPath(path, false);
      const type = real === path ? undefined : await this.typeOf(real);
      const state = type === "file" ? await this.stat(real) : undefined;
      return type && type !== "other"
        ? [{ path, type, real, size: state?.item.size ?? 0, modifiedAt: state?.modifiedAt }]
        : [];
    } catch (error) {
      if (hasCode(error, "denied", "invalid_path", "not_found")) return [];
      throw error;
    }
  }

  async walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    const wanted = (path: Path): boolean => isWithin(path, directory) && query.accept(path);
    const found = await this.#withChanges((await this.#saved(directory)?.walk(directory, query)) ?? [], wanted);
    const others = query.everything ? this.#unsavedOthers().filter(wanted) : [];
    return [...found, ...others.map((path): Listed => ({ path, type: "other", size: 0 }))];
  }

  async candidates(directory: Path, query: TextQuery): Promise<Candidate[]> {
    const found = (await this.#saved(directory)?.candidates(directory, query)) ?? [];
    return this.#withChanges(found, (path) => isWithin(path, directory) && query.accept(path));
  }

  async inspect<T>(files: readonly Candidate[], judge: Judge<T>): Promise<Verdict<T>[]> {
    const verdicts: Verdict<T>[] = [];
    for (const { path } of files) {
      const file = await this.read(path);
      const result = file && (await judge(file.bytes, path));
      verdicts.push(file && result !== undefined ? { result, state: file } : undefined);
    }
    return verdicts;
  }

  async commit(_actor: Actor, steps: readonly PlannedStep[]): Promise<number[]> {
    for (const step of steps) {
      if (!step.other) await this.#check(step);
      else if (isDeletion(step)) await this.#removeOther(step);
      else await this.#checkNothingReplaced(step);
    }
    for (const step of await withBytes(steps)) this.#overlay.record(this.#merged(step));
    return steps.map(() => UNSAVED);
  }

  async #removeOther(step: PlannedStep): Promise<void> {
    const saved = await this.#saved(step.path)?.attributesOf(step.path);
    if (saved?.entry?.type === "link") this.#overlay.unlink({ ...step, volume: this.#real }, saved);
    this.#overlay.remove(step.path);
  }

  async #check({ path, bytes, append }: PlannedStep): Promise<void> {
    if (!(await this.stat(path, append)) && bytes) await checkRoomFor(this, path, this.root);
  }

  /** A link or an empty directory cannot take the place of a file or a directory in one command. */
  async #checkNothingReplaced({ path, attributes }: PlannedStep): Promise<void> {
    const saved = await this.#saved(path)?.attributesOf(path);
    if (!saved || isDeepStrictEqual(saved.entry, attributes?.entry)) return;
    throw removedThere(path);
  }

  #merged({ bytes, ...step }: Loaded<PlannedStep>): UnsavedChange {
    const { changes, bases } = this.#overlay;
    const earlier = changes.get(step.path);
    if (step.append && bytes && earlier?.chunks) {
      earlier.chunks.push(bytes);
      return { ...earlier, size: earlier.size + bytes.length };
    }
    const attributes = step.attributes ?? (bytes && earlier?.chunks ? earlier.attributes : undefined);
    const change = { ...step, attributes, volume: this.#real, chunks: bytes && [bytes], size: bytes?.length ?? 0 };
    const from = step.details?.from as Path | undefined;
    const fromUnsaved = from && !isDeletion({ ...step, bytes }) && (step.other ? changes.has(from) : !bases.get(from));
    const plainWrite = { action: "write", append: false, details: undefined } as const;
    return fromUnsaved || (step.append && earlier) ? { ...change, ...plainWrite } : change;
  }
}
