import { batchesOf, chunksOf, Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { asSegment, childToward, type Path, parentOf, ROOT, stripRoot, tryParsePath } from "../../core/path.ts";
import { UTF8 } from "../../core/text.ts";
import type { PathEntry } from "../../indexes/paths/path-index.ts";
import type { PathIndexes } from "../../indexes/paths/path-indexes.ts";
import type { Change } from "../../ledger/commit/change.ts";
import { beneathFile } from "../../ledger/commit/directories.ts";
import { newContent, type Storable } from "../../ledger/content/new-content.ts";
import { referencesTo } from "../../ledger/content/references.ts";
import { isPathKey } from "../../ledger/format/names.ts";
import { type ItemRecord, isLive } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { expiryAfter, sweepExpired } from "../../ledger/rows/expiry.ts";
import { renewed } from "../../ledger/rows/renewal.ts";
import {
  entriesBeneath,
  entriesOf,
  hasDirectory,
  looseItemsOf,
  presenceOf,
  type TreeEntry,
} from "../../ledger/rows/tree.ts";
import type { Actor, Space } from "../../ledger/space.ts";
import { shapeAfterChange } from "../../ledger/values.ts";
import type { PageRequest } from "../../text/paging.ts";
import type {
  Candidate,
  EntryType,
  FileState,
  Judge,
  Listed,
  ListWindow,
  OpenFile,
  PageOfFile,
  PlannedStep,
  Source,
  Step,
  TextQuery,
  Verdict,
  Versions,
  VolumeOptions,
  WalkQuery,
} from "../backend.ts";
import { Volume } from "../backend.ts";
import { BATCH_BYTES, KeptBytes, type Loaded, withBytes } from "../kept-bytes.ts";

export interface StoreVolumeOptions extends VolumeOptions {
  ledger: Ledger;
  paths: PathIndexes;
  olderHistory?: Space | undefined;
  ttlSeconds?: number | undefined;
}

const LARGE_FILE_BYTES = 1024 * 1024;
const ENTRIES_AT_ONCE = 2000;
const STAND_IN = /^\/item-[\w-]{22}\.json$/;

/** An item whose key is not a path shows as `<key>.json`, or under a stand-in if that name is unusable or taken. */
function looseItemPath(key: string, isTaken: (path: Path) => boolean): Path {
  const path = tryParsePath(`/${asSegment(key)}.json`);
  return path && looseKeyOf(path) === key && !isTaken(path) ? path : standInPath(key);
}

function standInPath(key: string): Path {
  return `/item-${fingerprint(key)}.json` as Path;
}

function looseKeyOf(path: Path): string {
  return path
    .slice(1, -".json".length)
    .replace(/(?:%[0-9A-F]{2})+/g, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

const stateOf = (key: string, item: ItemRecord): FileState => ({ key, item, modifiedAt: item.updatedAt });
const listedFile = (path: Path, item: ItemRecord): Listed => ({
  path,
  type: "file",
  size: item.size,
  modifiedAt: item.updatedAt,
});

/** The items of one space, as files. */
export class StoreVolume extends Volume {
  override readonly olderHistory: Space | undefined;
  readonly #ledger: Ledger;
  readonly #paths: PathIndexes;
  readonly #ttlSeconds: number | undefined;

  constructor(options: StoreVolumeOptions) {
    super(options, { inStore: true, indexed: true });
    this.olderHistory = options.olderHistory;
    this.#ledger = options.ledger;
    this.#paths = options.paths;
    this.#ttlSeconds = options.ttlSeconds;
  }

  override async keyOf(path: Path): Promise<string> {
    const inner = stripRoot(path, this.root);
    return inner.endsWith(".json") && parentOf(inner) === ROOT ? this.#keyBehindJsonName(inner) : inner;
  }

  /** An item has one name at a time, so that a rule on that name binds it. */
  async #keyBehindJsonName(inner: Path): Promise<string> {
    const { id } = this.space;
    if (STAND_IN.test(inner)) {
      const looseKeys = (await looseItemsOf(this.#ledger, id)).map(({ key }) => key);
      const standsFor = looseKeys.find((key) => standInPath(key) === inner);
      const ownName = standsFor && looseItemPath(standsFor, () => false);
      if (ownName && (ownName === inner || (await this.#keyBehindJsonName(ownName)) !== standsFor)) return standsFor;
    }
    const loose = looseKeyOf(inner);
    if (isPathKey(loose) || looseItemPath(loose, () => false) !== inner) return inner;
    const [asPath, asLoose] = await presenceOf(this.#ledger, id, [inner, loose]);
    if (asPath?.isItem || asPath?.isDirectory) return inner;
    return asLoose?.isItem || (asLoose?.wasDeleted && !asPath?.wasDeleted) ? loose : inner;
  }

  async typeOf(path: Path): Promise<EntryType | undefined> {
    if (path === this.root) return "directory";
    if (await this.stat(path)) return "file";
    await sweepExpired(this.#ledger, this.space);
    return (await hasDirectory(this.#ledger, this.space.id, stripRoot(path, this.root))) ? "directory" : undefined;
  }

  async stat(path: Path): Promise<FileState | undefined> {
    const key = await this.keyOf(path);
    const item = path === this.root ? undefined : await this.#ledger.item(this.space.id, key);
    return item && stateOf(key, await this.#asRead(key, item));
  }

  async read(path: Path, mayBeStale = false): Promise<OpenFile | undefined> {
    const inner = stripRoot(path, this.root);
    const recalled = mayBeStale && inner !== ROOT && this.#ledger.contents.recall(this.space.id, inner);
    if (recalled) return { ...stateOf(inner, recalled.item), bytes: recalled.bytes, mayBeStale };
    const key = await this.keyOf(path);
    const found = path === this.root ? undefined : await this.#ledger.contents.readItem(this.space.id, key);
    if (!found) return undefined;
    // Only a change accepts a stale file, and it will be stored as a delta from these bytes.
    if (mayBeStale) this.#ledger.contents.keep(found.item.hash, found.bytes);
    return { key, item: await this.#asRead(key, found.item), modifiedAt: found.item.updatedAt, bytes: found.bytes };
  }

  override async readPage(path: Path, page: PageRequest): Promise<PageOfFile | undefined> {
    if (this.encoding !== UTF8 || path === this.root) return this.read(path);
    const key = await this.keyOf(path);
    const found = await this.#ledger.contents.readItem(this.space.id, key, page);
    return found && { key, item: await this.#asRead(key, found.item), bytes: found.bytes };
  }

  override async source(path: Path, listed?: FileState): Promise<Source | undefined> {
    const state = listed ?? (await this.stat(path));
    // A small file's text is part of its record. As bytes it lies outside the heap, where a plan of many has more room.
    const inline = state?.item.text === undefined ? undefined : this.#ledger.contents.atHand(state.item);
    return state && { ...state, bytes: inline ?? new KeptBytes(this.#ledger, this.space.id, state) };
  }

  #asRead(key: string, item: ItemRecord): ItemRecord | Promise<ItemRecord> {
    return renewed(this.#ledger, this.space.id, key, item);
  }

  async list(directory: Path, window?: ListWindow): Promise<Listed[]> {
    const { id } = this.space;
    const inner = stripRoot(directory, this.root);
    const now = this.#ledger.now();
    const loose = inner === ROOT ? await looseItemsOf(this.#ledger, id) : [];
    // The names of loose items depend on all the other names.
    const { after, count = Infinity, accept = () => true } = (loose.length === 0 && window) || {};

    const entries: Listed[] = [];
    const add = ({ key, item }: TreeEntry): void => {
      const path = this.pathOf(key as Path);
      const entry: Listed = item ? listedFile(path, item) : { path, type: "directory", size: 0 };
      if ((!item || isLive(item, now)) && accept(entry)) entries.push(entry);
    };
    const taken = new Set<string>();
    const paging = { from: after && stripRoot(after, this.root), firstPage: Math.min(count + 1, 1000) };
    for await (const page of entriesOf(this.#ledger, id, inner, paging)) {
      for (const entry of page) {
        if (loose.length > 0) taken.add(entry.key);
        add(entry);
      }
      if (entries.length >= count) break;
    }
    for (const { key, item } of loose) add({ key: looseItemPath(key, (name) => taken.has(name)), item });

    // A directory's row stays until its expired files are swept.
    const holdsDirectories = entries.some((entry) => entry.type === "directory");
    return holdsDirectories && (await sweepExpired(this.#ledger, this.space)) ? this.list(directory, window) : entries;
  }

  async walk(directory: Path, query: WalkQuery): Promise<Listed[]> {
    const { id } = this.space;
    const inner = stripRoot(directory, this.root);
    // The names of loose items depend on all the other names, which the index has at hand.
    if (!query.everything || (inner === ROOT && (await looseItemsOf(this.#ledger, id)).length > 0)) {
      const entries = await this.#paths.entries(id, inner);
      return this.#select(entries, entries, query, (path, { item }) => listedFile(path, item));
    }
    // These files are about to be moved or deleted, so an index of them would fill the cache for nothing.
    const found: Listed[] = [];
    for await (const entries of entriesBeneath(this.#ledger, id, inner)) {
      const now = this.#ledger.now();
      for (const { key, item } of entries) {
        const path = this.pathOf(key as Path);
        if (!isLive(item, now) || !query.accept(path)) continue;
        // Looking at an item with a sliding expiry renews it, which a walk must leave to `stat`.
        const state = item.shape?.slidingSeconds ? undefined : stateOf(key, item);
        found.push({ path, type: "file", size: item.size, modifiedAt: item.updatedAt, state });
      }
    }
    return found;
  }

  async candidates(directory: Path, query: TextQuery): Promise<Candidate[]> {
    const indexed = this.encoding === UTF8;
    const inner = stripRoot(directory, this.root);
    // Signatures are read only if they can rule a file out.
    const narrows = indexed && query.literals.every((strings) => strings.length > 0);
    const { rivals, possible } = narrows
      ? await this.#paths.search(this.space.id, inner, query.literals)
      : await this.#paths.entries(this.space.id, inner).then((all) => ({ rivals: all, possible: all }));
    const files = await this.#select(rivals, possible, query, (path, { key, item }) => ({
      path,
      binary: indexed && item.binary,
      state: stateOf(key, item),
    }));
    if (!narrows) return files;
    const ruledOut = await this.#ledger.contents.packs.ruleOut(
      this.space.id,
      files.map(({ state }) => state),
      query.literals,
    );
    return ruledOut.size === 0 ? files : files.filter(({ state }) => !ruledOut.has(state.key));
  }

  async #select<T>(
    rivals: readonly PathEntry[],
    from: readonly PathEntry[],
    query: WalkQuery,
    make: (path: Path, entry: PathEntry) => T,
  ): Promise<T[]> {
    const now = this.#ledger.now();
    const selected: T[] = [];
    let topNames: Set<string> | undefined;
    const isTaken = (name: Path): boolean => {
      topNames ??= new Set(rivals.flatMap(({ key, isPath }) => (isPath ? key.split("/", 2).join("/") : [])));
      return topNames.has(name);
    };
    const pacer = new Pacer(query.signal);
    for (const entries of chunksOf(from, ENTRIES_AT_ONCE)) {
      for (const entry of entries) {
        const path = this.pathOf(entry.isPath ? (entry.key as Path) : looseItemPath(entry.key, isTaken));
        if (query.accept(path) && isLive(entry.item, now)) selected.push(make(path, entry));
      }
      if (pacer.due) await pacer.rest();
    }
    return selected;
  }

  async inspect<T>(files: readonly Candidate[], judge: Judge<T>): Promise<Verdict<T>[]> {
    const present: { index: number; state: FileState }[] = [];
    for (const [index, file] of files.entries()) {
      const state = file.state ?? (await this.stat(file.path));
      if (state) present.push({ index, state });
    }
    const verdicts: Verdict<T>[] = files.map(() => undefined);
    const sliding: FileState[] = [];
    for (const batch of batchesOf(present, { maxBytes: BATCH_BYTES }, ({ state }) => state.item.size)) {
      const listed = batch.map(({ state }) => state);
      const contents = await this.#ledger.contents.readListed(this.space.id, listed);
      for (const [position, { index, state }] of batch.entries()) {
        const found = contents[position];
        const judged = found && judge(found.bytes, (files[index] as Candidate).path);
        // Waiting for what is no promise would take a tenth of a grep's time.
        const result = judged instanceof Promise ? await judged : judged;
        if (!found || result === undefined) continue;
        const judgedState = found.item === state.item ? state : stateOf(state.key, found.item);
        verdicts[index] = { result, state: judgedState };
        if (found.item.shape?.slidingSeconds) sliding.push(judgedState);
      }
    }
    if (sliding.length > 0) await Promise.all(sliding.map(({ key, item }) => this.#asRead(key, item)));
    return verdicts;
  }

  async commit(actor: Actor, steps: readonly PlannedStep[]): Promise<Versions> {
    return this.#ledger.commit(actor, await this.#changesOf(steps));
  }

  override async checkAhead(steps: readonly PlannedStep[]): Promise<void> {
    const pacer = new Pacer();
    for (const step of steps) {
      if (step.bytes instanceof KeptBytes) await this.#checkNotBeneathItem(step.path);
      else if (step.bytes) await this.#changeOf(step, step.bytes);
      if (pacer.due) await pacer.rest();
    }
  }

  /** The commit knows an item whose key is not a path by its key, and not by the name that it shows under. */
  async #checkNotBeneathItem(path: Path): Promise<void> {
    const top = childToward(this.root, path);
    if (top !== path && top.endsWith(".json") && (await this.stat(top))) throw beneathFile(path);
  }

  /** The references that stand for the bytes of steps whose source is in the space that they write to. */
  async #referencesFor(steps: readonly PlannedStep[]): Promise<Map<Step, Storable>> {
    const near: (PlannedStep & { bytes: KeptBytes })[] = [];
    for (const step of steps) {
      const { bytes, volume, path } = step;
      // What replaces a loose item must fit that item's shape, which only the bytes can tell.
      if (bytes instanceof KeptBytes && bytes.space === volume.space.id && isPathKey(await volume.keyOf(path)))
        near.push(step as (typeof near)[0]);
    }
    const references = new Map<Step, Storable>();
    for (const [space, some] of Map.groupBy(near, ({ bytes }) => bytes.space)) {
      const found = await referencesTo(
        this.#ledger,
        space,
        some.map(({ bytes }) => bytes),
      );
      for (const [index, reference] of found.entries()) if (reference) references.set(some[index] as Step, reference);
    }
    return references;
  }

  async #changesOf(steps: readonly PlannedStep[]): Promise<Change[]> {
    const references = await this.#referencesFor(steps);
    const loaded = (await withBytes(steps.filter((step) => !references.has(step)))).values();
    const changes: Change[] = [];
    const pacer = new Pacer();
    for (const step of steps) {
      const source = references.get(step) ?? (loaded.next().value as Loaded<Step>).bytes;
      changes.push(await (step.volume as StoreVolume).#changeOf(step, source));
      // Hashing and indexing a large file takes about as long as committing it.
      // A small change that rested would miss the commit that it shares with its neighbours.
      const isSmall = steps.length === 1 && (step.bytes?.length ?? 0) < LARGE_FILE_BYTES;
      if (!isSmall && pacer.due) await pacer.rest();
    }
    return changes;
  }

  /** `source` takes the place of the step's bytes. */
  async #changeOf(step: Step, source: Uint8Array | Storable | null): Promise<Change> {
    const { path, action, append, ifVersion, ifHash, inherits, details } = step;
    const key = await this.keyOf(path);
    if (source) await this.#checkNotBeneathItem(path);
    const now = this.#ledger.now();
    const current = isPathKey(key) ? undefined : await this.#ledger.item(this.space.id, key);
    let before = inherits?.shape ?? current?.shape;
    // No expiry follows a file to a new place, and the route's own takes the place of one that refreshes on read.
    const endsSliding = this.#ttlSeconds !== undefined || action === "move" || action === "copy";
    if (before?.slidingSeconds && endsSliding) before = { ...before, slidingSeconds: undefined };
    if (append && before?.form === "json") {
      throw new CairnError("invalid_argument", {
        path,
        hint: "It is a structured item and must stay valid JSON. Edit it instead.",
      });
    }
    let content: Storable | null;
    if (ArrayBuffer.isView(source)) {
      content = newContent(source, { shape: shapeAfterChange(before, source, path, now) });
    } else {
      content = source && { ...source, shape: shapeAfterChange(before, undefined, path, now) };
    }
    const expiresAt = expiryAfter(now, this.#ttlSeconds) ?? inherits?.expiresAt;
    return {
      space: this.space,
      key,
      path,
      action,
      content,
      append,
      ifVersion,
      ifHash,
      asFile: true,
      expiresAt,
      details,
    };
  }
}
