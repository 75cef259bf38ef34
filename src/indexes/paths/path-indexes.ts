import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, KeyedQueue, Pacer } from "../../core/concurrency.ts";
import { ancestorsOf, type Path, ROOT } from "../../core/path.ts";
import { currentState } from "../../ledger/feed.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import { type Literals, signatureFilter } from "../../ledger/format/signature.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { type PackedItem, packedAt, packedBeneath } from "../../ledger/rows/packed-items.ts";
import { type Copy, follow, ifCurrent } from "../follower.ts";
import { entryBytes, type PathEntry, PathIndex } from "./path-index.ts";

export interface Sifted {
  /** Leaves out only what cannot hold the literals. */
  possible: readonly PathEntry[];
  /** An item whose key is not a path must not show under the name of one of these. */
  rivals: readonly PathEntry[];
}

const KEYS_PER_GET = 500;
const MARK_BYTES = 200;

const cacheKey = (space: SpaceId, directory: Path, withSignatures: boolean): string =>
  `${Number(withSignatures)}${space}${directory}`;

/** The path indexes that glob and grep read, one for each subtree that has been asked about. */
export class PathIndexes {
  readonly #ledger: Ledger;
  readonly #copies: CacheSection<Copy<PathIndex>>;
  /** Marks the subtrees that have been searched once, and would fit in the cache. */
  readonly #sifted: CacheSection<true>;
  readonly #turns = new KeyedQueue();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#copies = ledger.cache.section("paths", "index", ({ value }: Copy<PathIndex>) => value.bytes);
    this.#sifted = ledger.cache.section("paths", "sifted", () => MARK_BYTES);
  }

  /** Sorted by key. */
  entries(space: SpaceId, directory: Path): Promise<readonly PathEntry[]> {
    return this.#turns.run(space, async () => (await this.#current(space, directory, false))?.beneath(directory) ?? []);
  }

  /**
   * Keeping signatures costs twice as much as reading them once. So the first search only sifts them as they go by,
   * which is all that a command needs, and so does every search of a subtree that is too large to keep.
   */
  search(space: SpaceId, directory: Path, literals: Literals): Promise<Sifted> {
    return this.#turns.run(space, async () => {
      const keeps = this.#covering(space, directory, true) || this.#sifted.delete(cacheKey(space, directory, true));
      const index = await (keeps ? this.#current(space, directory, true) : this.#sift(space, directory, literals));
      return { rivals: index?.beneath(directory) ?? [], possible: index?.mayHold(directory, literals) ?? [] };
    });
  }

  async #current(space: SpaceId, directory: Path, withSignatures: boolean): Promise<PathIndex | undefined> {
    const state = await currentState(this.#ledger, space);
    if (!state) return undefined;
    const known = this.#covering(space, directory, withSignatures);
    if (ifCurrent(known, { space, state })) return known?.value;
    // An index is updated in place, so it leaves the cache until that has succeeded.
    if (known) this.#copies.delete(cacheKey(space, known.value.directory, known.value.withSignatures));
    const maxChanges = 16 + (known?.value.size ?? 0) / 4;
    const copy = await follow(this.#ledger, { space, state }, known, {
      load: () => this.#load(space, new PathIndex(directory, withSignatures), withSignatures),
      update: (index, changed) => (changed.length > maxChanges ? undefined : this.#update(space, index, changed)),
      covers: (index, key) => index.covers(key),
      maxPages: maxChanges,
    });
    const index = copy.value;
    if (index.withSignatures) this.#copies.delete(cacheKey(space, index.directory, false));
    this.#copies.set(cacheKey(space, index.directory, index.withSignatures), copy);
    return index;
  }

  async #sift(space: SpaceId, directory: Path, literals: Literals): Promise<PathIndex> {
    const mayMatch = signatureFilter(literals);
    let [bytes, holdsLoose] = [0, false];
    const index = await this.#load(space, new PathIndex(directory, false), true, (item) => {
      // Items whose keys are not paths come first, and their names depend on all the other names.
      holdsLoose ||= !item.isPath;
      bytes += entryBytes(item) + (item.signature?.length ?? 0);
      return holdsLoose || !item.signature || mayMatch(item.signature);
    });
    if (bytes < this.#copies.maxBytes) this.#sifted.set(cacheKey(space, directory, true), true);
    return index;
  }

  #covering(space: SpaceId, directory: Path, withSignatures: boolean): Copy<PathIndex> | undefined {
    for (const covering of [ROOT, ...ancestorsOf(directory).reverse(), directory]) {
      const found =
        this.#copies.get(cacheKey(space, covering, true)) ??
        (withSignatures ? undefined : this.#copies.get(cacheKey(space, covering, false)));
      if (found) return found;
    }
    return undefined;
  }

  async #load(space: SpaceId, index: PathIndex, withSignatures: boolean, wants?: (item: PackedItem) => boolean) {
    for await (const items of packedBeneath(this.#ledger, space, index.directory, withSignatures))
      for (const item of items) if (!wants || wants(item)) index.append(item);
    index.sort();
    return index;
  }

  async #update(space: SpaceId, index: PathIndex, changed: readonly string[]): Promise<PathIndex> {
    const pacer = new Pacer();
    for (const itemKeys of chunksOf(changed, KEYS_PER_GET)) {
      index.update(itemKeys, await packedAt(this.#ledger, space, itemKeys, index.withSignatures));
      if (pacer.due) await pacer.rest();
    }
    return index;
  }
}
