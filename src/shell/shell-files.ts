import type { EntryType } from "../backends/backend.ts";
import type { Overlay } from "../backends/overlay/overlay.ts";
import { checkRoomFor } from "../backends/room.ts";
import { CairnError } from "../core/errors.ts";
import { SHARED_BITS, USUAL_MODES } from "../core/modes.ts";
import { ancestorsOf, isWithin, joinPaths, nameOf, type Path, parsePath, ROOT, stripRoot } from "../core/path.ts";
import { foldCase, parseSpelled } from "../core/spelling.ts";
import { type Bom, bomOf, decode, encode, tryDecode, UTF8 } from "../core/text.ts";
import { checkMayChange } from "../workspace/gate/plan.ts";
import { sameNameError } from "../workspace/gate/respelling.ts";
import type { Mount } from "../workspace/gate/tree.ts";
import type { Target, View } from "../workspace/gate/view.ts";
import { carryOut } from "../workspace/operations/carry-out.ts";
import { remove } from "../workspace/operations/delete.ts";
import { type Entry, ls } from "../workspace/operations/list.ts";
import { aliasOf } from "../workspace/operations/members.ts";
import { NothingToTransfer, transfer } from "../workspace/operations/move.ts";
import { destinationOf } from "../workspace/operations/placement.ts";
import { openFile, readFile, stat } from "../workspace/operations/read.ts";

/** One run of a grep that can only print lines with the needle. The index then keeps other files from it. */
export interface Search {
  id: number;
  needle: string;
}

/** With the mode that it has on disk. */
export interface ShellEntry extends Entry {
  mode?: number | undefined;
}

/**
 * What a command can do with an overlay. Commands see all text as UTF-8 without a byte order mark, and a file that
 * they rewrite or add to keeps its own encoding. With `exact`, they see and write bytes as they are.
 */
export class ShellFiles {
  /** Directories that the command asked for. */
  readonly made = new Set<Path>();
  readonly #overlay: Overlay;
  readonly #view: View;
  /** The files that the command has read, each with its byte order mark. */
  readonly #marks = new Map<Path, Bom | undefined>();
  /** Files that were read as text and are none. What the command saw of them is damaged. */
  readonly #garbled = new Map<Path, () => unknown>();
  /** Where things were moved or copied to, each as the command spelt it. */
  readonly #arrivals = new Map<Path, Path>();

  /** The files that may hold the needle, beneath each directory that the index was asked about. */
  readonly #candidates: { directory: Path; mount: Mount; paths: Promise<Set<string>> }[] = [];
  #searchId: number | undefined;

  constructor(overlay: Overlay, view: View) {
    this.#overlay = overlay;
    this.#view = view;
  }

  realPath(path: string): Path {
    return this.#view.resolveStart(path).path;
  }

  isLink(path: string): boolean {
    const real = this.realPath(path);
    // A denied directory on the way to something allowed is never a link.
    return !this.#view.policy.hides(real) && this.#view.resolve(path, { keepLastLink: true }).path !== real;
  }

  /** Unlike `isLink`, it does not look at where the link leads, which may be nowhere or out of reach. */
  async isLinkItself(rawPath: string): Promise<boolean> {
    const { path, mount } = this.#view.resolve(rawPath, { keepLastLink: true });
    return (await mount.volume?.attributesOf(path))?.entry?.type === "link";
  }

  async typeOf(path: string): Promise<EntryType | undefined> {
    return this.#view.typeOf(this.#view.resolveStart(path));
  }

  async #withMode(entry: Entry, { path, mount }: Target): Promise<ShellEntry> {
    return { ...entry, mode: (await mount.volume?.attributesOf(path))?.mode };
  }

  async stat(path: string): Promise<ShellEntry> {
    const target = await this.#view.findStart(path);
    const entry = await this.#withMode(await stat(this.#view, target), target);
    // mv does nothing when both its names give the same path, so a name in another case keeps its own.
    return foldCase(entry.path) === foldCase(path) ? { ...entry, path } : entry;
  }

  async list(path: string, search: Search | undefined): Promise<ShellEntry[]> {
    const { entries } = await ls(this.#view, path, {});
    const candidates = search && (await this.#candidatesIn(path, search));
    if (candidates) return entries.filter((entry) => entry.type !== "file" || candidates.has(entry.path));
    if (!this.#view.resolveStart(path).mount.volume?.traits.hasAttributes) return entries;
    return Promise.all(entries.map((entry) => this.#withMode(entry, this.#view.resolveStart(entry.path))));
  }

  #candidatesIn(rawPath: string, { id, needle }: Search): Promise<Set<string>> | undefined {
    if (id !== this.#searchId) this.#candidates.length = 0;
    this.#searchId = id;
    const { path, mount } = this.#view.resolveStart(rawPath);
    if (!mount.volume?.traits.indexed) return undefined;
    const known = this.#candidates.find((asked) => asked.mount === mount && isWithin(path, asked.directory));
    if (known) return known.paths;
    const query = { literals: [[needle]], ignoreCase: false, accept: () => true, skip: () => {} };
    const paths = mount.volume.candidates(path, query).then((files) => new Set<string>(files.map((file) => file.path)));
    this.#candidates.push({ directory: path, mount, paths });
    return paths;
  }

  read(rawPath: string, asText: boolean, exact = false): Promise<Uint8Array> {
    return readFile(this.#view, rawPath, undefined, ({ path, bytes, encoding }) => {
      if (exact) return bytes;
      const bom = bomOf(bytes);
      const isPlain = !bom && encoding === UTF8;
      const text = asText || !isPlain ? tryDecode(bytes, encoding) : "";
      if (text === undefined && asText) this.#garbled.set(path, () => decode(bytes, encoding, path));
      if (text !== undefined) this.#marks.set(path, this.#marks.get(path) ?? bom);
      return isPlain || text === undefined ? bytes : Buffer.from(text);
    });
  }

  /** `content` in the encoding of the file that it goes into, if it is text. */
  #encoded(content: Uint8Array, path: Path, encoding: string, bom: Bom | undefined, atStart: boolean): Uint8Array {
    const isPlain = content.length === 0 || (!bom && encoding === UTF8) || bomOf(content);
    const text = isPlain ? undefined : tryDecode(content);
    return text === undefined ? content : encode(bom && atStart ? `\uFEFF${text}` : text, bom ?? encoding, path);
  }

  async write(rawPath: string, content: Uint8Array, append: boolean, exact = false): Promise<void> {
    const target = await this.#view.find(rawPath);
    const { path } = target;
    const named = parsePath(rawPath);
    const alias = named === path ? undefined : named;
    checkMayChange(this.#view, { path, alias });
    this.#garbled.get(path)?.();
    const volume = this.#view.volumeForFile(target);
    const item = append || this.#marks.has(path) ? (await volume.stat(path, append))?.item : undefined;
    const bom = append ? item?.bom : this.#marks.get(path);
    const bytes = exact ? content : this.#encoded(content, path, volume.encoding, bom, !append);
    const inherits = item && { shape: item.shape, expiresAt: item.expiresAt };
    const action = append ? "append" : "write";
    const step = { path, alias, volume, action, bytes, append, inherits } as const;
    await carryOut(this.#view, { operation: action, path, steps: [step] });
  }

  /** What a `chmod` takes from the group and from others is saved. A command cannot grant anything. */
  async restrict(rawPath: string, mode: number): Promise<void> {
    const target = await this.#view.find(rawPath);
    const { path, mount } = target;
    if (!mount.volume?.traits.hasAttributes) return;
    const isFile = (await this.#view.typeOf(target)) === "file";
    const attributes = await mount.volume.attributesOf(path);
    const before = attributes?.mode ?? (isFile ? USUAL_MODES.file : USUAL_MODES.directory);
    const after = before & ~(~mode & SHARED_BITS);
    if (after === before) return;
    const alias = aliasOf(path, target, rawPath);
    checkMayChange(this.#view, { path, alias });
    if (!isFile) return this.#overlay.setFolderMode(path, after);
    const { bytes } = await openFile(mount.volume, path);
    const step = { path, alias, volume: mount.volume, action: "write", bytes } as const;
    await carryOut(this.#view, {
      operation: "write",
      path,
      steps: [{ ...step, attributes: { ...attributes, mode: after } }],
    });
  }

  async makeDirectory(rawPath: string, mayExist: boolean): Promise<void> {
    const path = this.realPath(rawPath);
    const type = await this.typeOf(path);
    if (type === "directory" && mayExist) return;
    if (type) throw new CairnError("exists", { path });
    checkMayChange(this.#view, { path });
    await checkRoomFor(this, path, ROOT);
    this.#overlay.keepDirectories([path, ...ancestorsOf(path)]);
    this.made.add(path);
  }

  async remove(rawPath: string): Promise<void> {
    const { path } = await remove(this.#view, rawPath, {});
    this.#overlay.remove(path as Path);
  }

  /** Two names that the destination takes for one, as `mv * elsewhere` may bring, must not replace each other. */
  async #checkArrival(to: Path, spelled: Path): Promise<void> {
    const earlier = this.#arrivals.get(to);
    const [name, other] = [nameOf(spelled), earlier && nameOf(earlier)];
    if (earlier && other && other !== name && foldCase(other) === foldCase(name) && (await this.typeOf(to)))
      throw sameNameError(spelled, earlier);
    this.#arrivals.set(to, spelled);
  }

  /** A move replaces no directory that holds something, and no saved file that this command has just moved. */
  async #checkNothingLost(from: Path, to: Path, isDirectory: boolean): Promise<void> {
    if (foldCase(from) === foldCase(to) && this.#view.tree.ignoresCase(to)) return;
    const type = await this.typeOf(to);
    if (isDirectory && type === "directory" && (await this.list(to, undefined)).length > 0)
      throw new CairnError("exists", { path: to });
    const earlier = this.#overlay.changes.get(to);
    // A loop that moves files into a directory does this when the directory was empty, and so has not lasted.
    if (
      type === "file" &&
      earlier?.action === "move" &&
      !this.#overlay.bases.get(to) &&
      this.#overlay.bases.get(from)
    ) {
      const hint = `Moving ${from} there would destroy what came from ${earlier.details?.from}. For a directory, end its name with a slash.`;
      throw new CairnError("invalid_argument", { path: to, hint });
    }
  }

  /** As in `cp -r template/. .`, where the target holds the source. */
  async #copyContents(from: Path, to: Path): Promise<void> {
    for (const { path } of await this.list(from, undefined))
      await this.transfer("copy", path, joinPaths(to, stripRoot(path as Path, from)));
  }

  async transfer(action: "move" | "copy", rawFrom: string, rawTo: string): Promise<void> {
    const source = await this.#view.find(rawFrom, { keepLastLink: action === "move" });
    const [from, to] = [source.path, (await destinationOf(this.#view, action, source, rawTo)).path];
    if (foldCase(from) !== foldCase(to) || nameOf(from) === nameOf(to))
      await this.#checkArrival(to, parseSpelled(rawTo));
    const type = await this.#view.typeOf(source);
    const isDirectory = type === "directory";
    if (isDirectory && action === "copy" && from !== to && isWithin(from, to)) return this.#copyContents(from, to);
    if (action === "move") await this.#checkNothingLost(from, to, isDirectory);
    const isRewrite = type === "file" && this.#overlay.bases.get(from) === null;
    this.#garbled.get(to)?.();
    if (isRewrite && this.#marks.get(to)) {
      // As in `sort a > tmp && mv tmp a`, which must not change the encoding of a.
      await this.write(rawTo, await this.read(from, false), false);
      if (action === "move") await this.remove(from);
      return;
    }
    try {
      await transfer(this.#view, action, rawFrom, rawTo, { overwrite: true });
    } catch (error) {
      // A directory with nothing to save is only the overlay's to move. Any other failure stands.
      if (!isDirectory || !(error instanceof NothingToTransfer)) throw error;
    }
    const directories = isDirectory ? [from, ...this.#overlay.directories].filter((path) => isWithin(path, from)) : [];
    this.#overlay.keepDirectories(directories.map((path) => joinPaths(to, stripRoot(path, from))));
    if (action === "move" && isDirectory) this.#overlay.remove(from);
  }
}
