import { chunksOf } from "../../core/concurrency.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { joinPaths, type Path, ROOT, stripRoot } from "../../core/path.ts";
import { composed, isAscii } from "../../core/spelling.ts";
import type { Attributes, ItemRecord } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { forgetItems, liveItems } from "../../ledger/rows/tree.ts";
import type { Actor, Quota } from "../../ledger/space.ts";
import type {
  Candidate,
  EntryType,
  FileState,
  Judge,
  Listed,
  OpenFile,
  Source,
  Step,
  TextQuery,
  Verdict,
  Versions,
  VolumeOptions,
  WalkQuery,
} from "../backend.ts";
import { isDeletion, Volume } from "../backend.ts";
import { KeptBytes } from "../kept-bytes.ts";
import { Mirror } from "./mirror.ts";
import { type CommitSite, MirroredCommit } from "./mirrored-commit.ts";
import type { PlainFile, PlainFiles } from "./plain.ts";

export interface MirroredVolumeOptions extends VolumeOptions {
  ledger: Ledger;
  ttlSeconds?: number | undefined;
  files: PlainFiles;
  /** Checked by walking the files, so only for small sets. */
  quota?: Quota | undefined;
}

interface Hit<T> {
  path: Path;
  file: PlainFile;
  result: T;
}

const FILES_AT_ONCE = 16;
const EVERYTHING: WalkQuery = {
  everything: true,
  accept: () => true,
  skip(path) {
    throw new CairnError("denied", { path, hint: "It cannot be read." });
  },
};

function unreadable(error: unknown): "unreadable" {
  if (hasCode(error, "too_large", "denied")) return "unreadable";
  throw error;
}

/** Plain files, with versions and a journal from their mirror in the store. */
export class MirroredVolume extends Volume {
  override readonly sharedRoot: Path | undefined;
  readonly #ledger: Ledger;
  readonly #files: PlainFiles;
  readonly #mirror: Mirror;
  readonly #quota: Quota | undefined;

  constructor(options: MirroredVolumeOptions) {
    const { ledger, space, root, files, ttlSeconds, quota } = options;
    const { onLocalDisk, holdsTwins, mayIgnoreCase, attributesOf, ignoresCase } = files;
    super(options, {
      onLocalDisk,
      holdsTwins,
      mayIgnoreCase,
      hasAttributes: !!attributesOf,
      reportsCase: !!ignoresCase,
    });
    this.sharedRoot = files.mayBeShared ? root : undefined;
    this.#ledger = ledger;
    this.#files = files;
    this.#mirror = new Mirror(ledger, space, ttlSeconds);
    this.#quota = quota;
  }

  readonly #inner = (path: Path): Path => stripRoot(path, this.root);
  readonly #outer = (inner: Path): Path => joinPaths(this.root, inner);

  /** The backend's errors name its own paths; callers must see the virtual ones. */
  readonly #rethrow = (error: unknown): never => {
    throw error instanceof CairnError && error.path?.startsWith("/")
      ? error.at(this.#outer(error.path as Path))
      : error;
  };

  override realPath(path: Path, keepLast: boolean): Path {
    try {
      return this.#files.realPath ? this.#outer(this.#files.realPath(this.#inner(path), keepLast)) : path;
    } catch (error) {
      return this.#rethrow(error);
    }
  }

  override linkTarget(path: Path, text: string): Path | undefined {
    const target = this.#files.linkTarget?.(this.#inner(path), text);
    return target && this.#outer(target);
  }

  override async attributesOf(path: Path): Promise<Attributes | undefined> {
    return this.#files.attributesOf?.(this.#inner(path)).catch(this.#rethrow);
  }

  override ignoresCase(path: Path): boolean {
    return this.#files.ignoresCase?.(this.#inner(path)) === true;
  }

  async typeOf(path: Path): Promise<EntryType | undefined> {
    if (path === this.root) return "directory";
    return (await this.#files.stat(this.#inner(path)).catch(this.#rethrow))?.type;
  }

  #readPlain(path: Path): Promise<PlainFile | undefined> {
    return path === this.root ? Promise.resolve(undefined) : this.#files.read(this.#inner(path)).catch(this.#rethrow);
  }

  async read(path: Path): Promise<(OpenFile & { tag: string }) | undefined> {
    const key = this.#inner(path);
    const observed = await this.#mirror.observe(key, path, () => this.#readPlain(path));
    return observed && { key, item: observed.item, ...observed.file };
  }

  async stat(path: Path, forAppend = false): Promise<(FileState & { tag: string }) | undefined> {
    const key = this.#inner(path);
    const item = forAppend || this.#files.exactTags ? await this.#ledger.item(this.space.id, key) : undefined;
    const found = item && (await this.#files.stat(key).catch(this.#rethrow));
    if (item && found && found.tag === item.tag) return { key, item, modifiedAt: found.modifiedAt, tag: found.tag };
    const file = await this.read(path);
    return file && { key, item: file.item, modifiedAt: file.modifiedAt, tag: file.tag };
  }

  override async source(path: Path): Promise<Source | undefined> {
    const state = await this.stat(path);
    return state && { ...state, bytes: new KeptBytes(this.#ledger, this.space.id, state) };
  }

  #outerEntries<T extends { path: Path; real?: Path | undefined }>(entries: Promise<T[]>): Promise<T[]> {
    const toOuter = (entry: T): T => ({
      ...entry,
      path: this.#outer(entry.path),
      real: entry.real && this.#outer(entry.real),
    });
    return entries.then((found) => (this.root === ROOT ? found : found.map(toOuter)), this.#rethrow);
  }

  #innerQuery<Query extends WalkQuery>(directory: Path, query: Query): Query {
    // Patterns are composed, so they are shown a twin under that spelling.
    const forPatterns = (inner: Path): Path => {
      const path = this.#outer(inner);
      return query.everything || isAscii(inner) ? path : joinPaths(directory, composed(stripRoot(path, directory)));
    };
    return {
      ...query,
      accept: (path) => query.accept(forPatterns(path)),
      enter: (path) => query.enter?.(forPatterns(path)) ?? true,
      skip: (path) => query.skip(this.#outer(path)),
    };
  }

  list(directory: Path): Promise<Listed[]> {
    return this.#outerEntries(this.#files.list(this.#inner(directory)));
  }

  walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    return this.#outerEntries(this.#files.walk(this.#inner(directory), this.#innerQuery(directory, query)));
  }

  candidates(directory: Path, query: TextQuery): Promise<Candidate[]> {
    const narrowed = this.#files.candidates?.(this.#inner(directory), this.#innerQuery(directory, query));
    return narrowed ? this.#outerEntries(narrowed) : this.walk(directory, query);
  }

  async inspect<T>(files: readonly Candidate[], judge: Judge<T>): Promise<Verdict<T>[]> {
    const verdicts: Verdict<T>[] = files.map(() => undefined);
    for (const batch of chunksOf([...files.entries()], FILES_AT_ONCE)) {
      const contents = await Promise.all(batch.map(([, { path }]) => this.#readPlain(path).catch(unreadable)));
      const hits: (Hit<T> & { index: number })[] = [];
      for (const [at, [index, { path }]] of batch.entries()) {
        const file = contents[at];
        if (file === "unreadable") verdicts[index] = file;
        if (typeof file !== "object") continue;
        const result = await judge(file.bytes, path);
        if (result !== undefined) hits.push({ index, path, file, result });
      }
      if (hits.length === 0) continue;
      const items = await liveItems(
        this.#ledger,
        this.space.id,
        hits.map(({ path }) => this.#inner(path)),
      );
      const versioning = hits.map(async (hit, at) => {
        verdicts[hit.index] = await this.#withVersion(hit, items[at], judge).catch(unreadable);
      });
      await Promise.all(versioning);
    }
    return verdicts;
  }

  /** A hit that the mirror does not have yet is recorded, and judged again as it was recorded. */
  async #withVersion<T>(
    { path, file, result }: Hit<T>,
    item: ItemRecord | undefined,
    judge: Judge<T>,
  ): Promise<Verdict<T>> {
    const key = this.#inner(path);
    if (item && (await this.#mirror.matches(key, item, file)))
      return { result, state: { key, item, modifiedAt: file.modifiedAt } };
    const recorded = await this.read(path);
    const again = recorded && (await judge(recorded.bytes, path));
    return recorded && again !== undefined
      ? { result: again, state: { key, item: recorded.item, modifiedAt: recorded.modifiedAt } }
      : undefined;
  }

  #exclusively<T>(within: Path, task: () => Promise<T>): Promise<T> {
    return this.#files.exclusive ? this.#files.exclusive(task, within) : task();
  }

  /** Every step is checked before the first file changes. */
  commit(actor: Actor, steps: readonly Step[]): Promise<Versions> {
    // A quota is on all the files together.
    const only = steps.length === 1 && !this.#quota ? steps[0] : undefined;
    return this.#exclusively(only ? this.#inner(only.path) : ROOT, () => this.#commitOf(actor, steps).apply());
  }

  override async checkAhead(steps: readonly Step[]): Promise<void> {
    const paths = (deleted: boolean): Path[] =>
      steps.filter((step) => isDeletion(step) === deleted).map((step) => this.#inner(step.path));
    await this.#files.checkAhead?.(paths(false), paths(true)).catch(this.#rethrow);
  }

  override respell(actor: Actor, steps: readonly Step[], from: Path, to: Path): Promise<Versions> {
    return this.#exclusively(ROOT, () => this.#commitOf(actor, steps).respell(from, to));
  }

  #commitOf(actor: Actor, steps: readonly Step[]): MirroredCommit {
    const site: CommitSite = {
      ledger: this.#ledger,
      volume: this,
      files: this.#files,
      mirror: this.#mirror,
      quota: this.#quota,
      inner: this.#inner,
      rethrow: this.#rethrow,
      sizes: async () => (await this.#files.walk(ROOT, EVERYTHING)).map((file) => file.size),
    };
    return new MirroredCommit(site, actor, steps);
  }

  override async observeAll(): Promise<void> {
    const files = (await this.walk(this.root, EVERYTHING)).filter((entry) => entry.type === "file");
    for (const batch of chunksOf(files, FILES_AT_ONCE)) await Promise.all(batch.map(({ path }) => this.stat(path)));
  }

  override async destroy(): Promise<void> {
    await this.#exclusively(ROOT, async () => {
      const entries = await this.#files.walk(ROOT, EVERYTHING);
      await this.#files.commit(entries.map(({ path }) => ({ path, bytes: null })));
    }).catch(this.#rethrow);
    if (!this.#files.removeRoot) return;
    // The mirror forgets the files first, or an erasure that is interrupted here would take the missing root for an outage when it is run again.
    await forgetItems(this.#ledger, this.space);
    await this.#files.removeRoot();
  }
}
