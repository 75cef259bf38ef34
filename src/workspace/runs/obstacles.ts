import { ALL_READABLE, type EntryType, type Volume } from "../../backends/backend.ts";
import { ancestorsOf, type Path } from "../../core/path.ts";
import { composed } from "../../core/spelling.ts";
import { isFolder } from "./other-entries.ts";
import type { Undoing } from "./undoing.ts";

export interface InTheWay {
  paths: Path[];
  /** They have the same name in another case, on a disk that cannot hold both. */
  isRespelled: boolean;
}

const NOTHING: InTheWay = { paths: [], isRespelled: false };

/** The outermost name on the way to the path that its disk has in another case. */
function otherSpelling(volume: Volume, path: Path): Path | undefined {
  const real = volume.ignoresCase(path) ? volume.realPath(path, true) : undefined;
  if (!real || composed(real) === composed(path)) return undefined;
  const own = new Set([path, ...ancestorsOf(path)].map(composed));
  return [real, ...ancestorsOf(real)].findLast((name) => !own.has(composed(name)));
}

/** Finds what stands where a file must return. Files with the same obstacle get the same object. */
export class Obstacles {
  readonly #types = new Map<string, Promise<EntryType | undefined>>();
  readonly #found = new Map<string, Promise<InTheWay>>();

  #typeOf(volume: Volume, path: Path): Promise<EntryType | undefined> {
    return this.#types.getOrInsertComputed(volume.space.id + path, () => volume.typeOf(path));
  }

  #allAt(volume: Volume, path: Path, isRespelled: boolean): Promise<InTheWay> {
    return this.#found.getOrInsertComputed(JSON.stringify([volume.space.id, path, isRespelled]), async () => {
      if ((await this.#typeOf(volume, path)) !== "directory") return { paths: [path], isRespelled };
      const entries = await volume.walk(path, ALL_READABLE);
      return { paths: entries.map((entry) => entry.path), isRespelled };
    });
  }

  /**
   * What is in a returning file's way: a file or link at or above its path, or the entries of a directory that has its
   * name.
   */
  async of(undoing: Undoing): Promise<InTheWay> {
    const { view, volume, trail } = undoing;
    const { path } = trail;
    if (!volume || !path) return NOTHING;
    const respelled = otherSpelling(volume, path);
    if (respelled) return this.#allAt(volume, respelled, true);
    const type = await this.#typeOf(volume, path);
    if (type === "directory" && isFolder(undoing)) return NOTHING;
    // A file that has just appeared at a file's own path is found by its version.
    if (type && (type !== "file" || trail.isOther)) return this.#allAt(volume, path, false);
    for (const folder of ancestorsOf(path)) {
      if (view.tree.mountOf(folder)?.volume !== volume) break;
      const above = await this.#typeOf(volume, folder);
      if (above) return above === "directory" ? NOTHING : this.#allAt(volume, folder, false);
    }
    return NOTHING;
  }
}
