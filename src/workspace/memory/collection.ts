import { posix } from "node:path";
import type { Cache } from "../../core/cache.ts";
import { Pacer } from "../../core/concurrency.ts";
import { type Path, parentOf, tryParsePath } from "../../core/path.ts";
import type { Finder, Lookup, MemoryFile } from "./finder.ts";
import { outlineOf, type Span } from "./markdown.ts";
import type { Mention } from "./mentions.ts";

export interface Section {
  file: MemoryFile;
  /** The front matter and the comments, in order. */
  omitted: Span[];
}

const MAX_HOPS = 4;
const MAX_FILES = 500;
const MAX_MENTIONS_PER_FILE = 200;

/** The files of one load in order, each once and followed by what it imports. */
export class Collection {
  readonly sections: Section[] = [];
  readonly refused = new Set<string>();
  readonly pacer = new Pacer();
  readonly cache: Cache;
  readonly #finder: Finder;
  readonly #home: Path | undefined;
  /** The fewest hops by which each file was reached. */
  readonly #hops = new Map<Path, number>();
  /** Each warning, with the file that would make it moot by being loaded some other way. */
  readonly #warnings = new Map<string, Path | undefined>();

  constructor(cache: Cache, finder: Finder, home: Path | undefined) {
    this.cache = cache;
    this.#finder = finder;
    this.#home = home;
  }

  get warnings(): string[] {
    return [...this.#warnings].flatMap(([warning, path]) => (path && this.#hops.has(path) ? [] : warning));
  }

  warn(warning: string, unlessLoaded?: Path): void {
    this.#warnings.set(warning, unlessLoaded);
  }

  /** Tells why something that was asked for by name is not there. `subject` ends in its path. */
  miss(subject: string, path: string, lookup: Exclude<Lookup, { status: "found" }>): void {
    if (lookup.status === "absent") {
      this.warn(`${subject}, but there is no such file.`);
    } else if (lookup.status === "hidden" && lookup.error.code === "denied") {
      this.refused.add(path);
      this.warn(`${subject}, but access to it is denied.`);
    } else {
      this.warn(`${subject}, but it cannot be loaded. ${lookup.error.message}`);
    }
  }

  /** `start` is where the text begins, after any front matter. */
  async add(file: MemoryFile, start = 0, hops = 0): Promise<void> {
    const before = this.#hops.get(file.path);
    // A shorter way to a file lets its imports go deeper.
    if (before !== undefined && before <= hops) return;
    if (before === undefined && this.sections.length >= MAX_FILES) {
      this.warn(`Only the first ${MAX_FILES} memory files were loaded.`);
      return;
    }
    this.#hops.set(file.path, hops);
    if (this.pacer.due) await this.pacer.rest();
    const { mentions, comments } = await outlineOf(
      this.cache,
      file.text.slice(start),
      `${start} ${file.contentKey}`,
      this.pacer,
    );
    if (before === undefined) {
      const shifted = comments.map(([from, to]): Span => [from + start, to + start]);
      this.sections.push({ file, omitted: [[0, start], ...shifted] });
    }
    const imports = this.#withinLimit(file, mentions);
    const found = await Promise.all(imports.map((mention) => this.#firstFound(file, mention)));
    for (const [index, mention] of imports.entries()) {
      const imported = found[index];
      if (!imported) {
        await this.#explainMiss(file, mention);
      } else if (hops < MAX_HOPS) {
        await this.add(imported, 0, hops + 1);
      } else {
        this.warn(`${file.path} imports ${imported.path}, but imports stop after ${MAX_HOPS} hops.`, imported.path);
      }
    }
  }

  /** Keeps as many mentions as the limit allows. What is plainly a path is kept before a name such as `@alice`. */
  #withinLimit(file: MemoryFile, mentions: readonly Mention[]): readonly Mention[] {
    if (mentions.length <= MAX_MENTIONS_PER_FILE) return mentions;
    this.warn(`${file.path} has over ${MAX_MENTIONS_PER_FILE} @ names. Only that many paths among them were imported.`);
    return mentions.filter(({ meant }) => meant).slice(0, MAX_MENTIONS_PER_FILE);
  }

  #resolve(importer: MemoryFile, written: string): Path | undefined {
    if (written.startsWith("~/")) return this.#home && tryParsePath(posix.join(this.#home, written.slice(1)));
    return tryParsePath(posix.resolve(parentOf(importer.path), written));
  }

  async #firstFound(importer: MemoryFile, { readings }: Mention): Promise<MemoryFile | undefined> {
    for (const reading of readings) {
      const path = this.#resolve(importer, reading);
      const lookup = path && (await this.#finder.find(path));
      if (lookup && lookup.status === "found") return lookup.file;
    }
    return undefined;
  }

  async #explainMiss(importer: MemoryFile, { readings, meant }: Mention): Promise<void> {
    const written = meant ?? (readings[0] as string);
    const path = this.#resolve(importer, written);
    const lookup = path && (await this.#finder.find(path));
    if (lookup && lookup.status !== "found" && (meant || lookup.status === "unusable")) {
      this.miss(`${importer.path} imports ${path}`, path, lookup);
    } else if (!lookup && meant) {
      const cause = written.startsWith("~/") && !this.#home ? "no home was given" : "that is not a valid path";
      this.warn(`${importer.path} imports ${written}, but ${cause}.`);
    }
  }
}
