import { childToward, isWithin, type Path } from "../../core/path.ts";
import type { Listed, WalkQuery } from "../backend.ts";
import type { PlainFile, PlainStat } from "./plain.ts";

export const DIRECTORY_STAT: PlainStat = Object.freeze({ type: "directory", size: 0, modifiedAt: 0, tag: "" });

/** The reading half of `PlainFiles`, for a place that is one flat map from path to file, and is read whole. */
export abstract class PathMapFiles<Entry> {
  readonly exactTags = true;

  /** As they are now. */
  protected abstract entries(): ReadonlyMap<Path, Entry> | Promise<ReadonlyMap<Path, Entry>>;
  /** Called often, so it should remember its answers. */
  protected abstract fileOf(entry: Entry): PlainFile;

  async read(path: Path): Promise<PlainFile | undefined> {
    const entry = (await this.entries()).get(path);
    return entry === undefined ? undefined : this.fileOf(entry);
  }

  async stat(path: Path): Promise<PlainStat | undefined> {
    const entries = await this.entries();
    const entry = entries.get(path);
    if (entry === undefined) return entries.keys().some((other) => isWithin(other, path)) ? DIRECTORY_STAT : undefined;
    const { bytes, modifiedAt, tag } = this.fileOf(entry);
    return { type: "file", size: bytes.length, modifiedAt, tag };
  }

  async list(directory: Path): Promise<Listed[]> {
    const children = new Map<Path, Listed>();
    for (const [filePath, entry] of await this.beneath(directory)) {
      const path = childToward(directory, filePath);
      children.set(path, path === filePath ? this.#listed(path, entry) : { path, type: "directory", size: 0 });
    }
    return [...children.values()];
  }

  async walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    return (await this.beneath(directory))
      .filter(([path]) => query.accept(path))
      .map(([path, entry]) => this.#listed(path, entry));
  }

  protected async beneath(directory: Path): Promise<[Path, Entry][]> {
    return [...(await this.entries())].filter(([path]) => path !== directory && isWithin(path, directory));
  }

  #listed(path: Path, entry: Entry): Listed {
    const { bytes, modifiedAt, tag } = this.fileOf(entry);
    return { path, type: "file", size: bytes.length, modifiedAt, tag };
  }
}
