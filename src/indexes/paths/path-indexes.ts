import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, KeyedQueue, Pacer } from "../../core/concurrency.ts";
import { ancestorsOf, type Path, ROOT } from "../../core/path.ts";
import type { Row } from "../../engines/engine.ts";
import { changedKeys, isLevel, type Span } from "../../ledger/feed.ts";
import { keys, parseItemRow } from "../../ledger/format/keys.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import { type Literals, signatureFilter } from "../../ledger/format/signature.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { SpaceState } from "../../ledger/state.ts";
import { entryBytes, type PathEntry, PathIndex } from "./path-index.ts";

export interface Sifted {
  /** Leaves out only what cannot hold the literals. */
  possible: readonly PathEntry[];
  /** The entries whose names those of items without a path must avoid. */
  rivals: readonly PathEntry[];
}

interface Kept {
  catalog: PathIndex;
  span: Span;
}

const KEYS_PER_GET = 500;
const SIFTED_BYTES = 200;

const cacheKey = (space: SpaceId, directory: Path, withSignatures: boolean): string =>
  `${Number(withSignatures)}${space}${directory}`;

/**
 * The catalogs that glob and grep read.
 * Each use compares the space's head and replays the journal since, so other processes' writes always show.
 */
export class PathIndexes {
  readonly #ledger: Ledger;
  readonly #cache: CacheSection<Kept>;
  /** The subtrees that have been searched once, and would fit. */
  readonly #sifted: CacheSection<true>;
  readonly #refreshes = new KeyedQueue();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#cache = ledger.cache.section("paths", "index", ({ catalog }: Kept) => catalog.bytes);
    this.#sifted = ledger.cache.section("paths", "sifted", () => SIFTED_BYTES);
  }

  /** Sorted by key. */
  entries(space: SpaceId, directory: Path): Promise<readonly PathEntry[]> {
    return this.#refreshes.run(
      space,
      async () => (await this.#current(space, directory, false))?.beneath(directory) ?? [],
    );
  }

  /**
   * Keeping signatures costs twice as much as reading them once. So the first search only sifts them as they go by,
   * which is all that a command needs, and so does every search of a subtree that is too large to keep.
   */
  search(space: SpaceId, directory: Path, literals: Literals): Promise<Sifted> {
    return this.#refreshes.run(space, async () => {
      const keeps = this.#covering(space, directory, true) || this.#sifted.delete(cacheKey(space, directory, true));
      const catalog = await (keeps ? this.#current(space, directory, true) : this.#sift(space, directory, literals));
      return { rivals: catalog?.beneath(directory) ?? [], possible: catalog?.mayHold(directory, literals) ?? [] };
    });
  }

  async #current(space: SpaceId, directory: Path, withSignatures: boolean): Promise<PathIndex | undefined> {
    const state = await this.#ledger.state(space);
    if (!state) return undefined;
    const kept = this.#covering(space, directory, withSignatures);
    if (kept && isLevel(kept.span, state)) return kept.catalog;
    if (kept) this.#cache.delete(cacheKey(space, kept.catalog.directory, kept.catalog.withSignatures));
    const current = (kept && (await this.#catchUp(space, kept, state))) ?? {
      catalog: await this.#load(space, new PathIndex(directory, withSignatures), withSignatures),
      span: { from: state, to: await this.#ledger.state(space) },
    };
    const { catalog } = current;
    if (catalog.withSignatures) this.#cache.delete(cacheKey(space, catalog.directory, false));
    this.#cache.set(cacheKey(space, catalog.directory, catalog.withSignatures), current);
    return catalog;
  }

  async #sift(space: SpaceId, directory: Path, literals: Literals): Promise<PathIndex> {
    const mayMatch = signatureFilter(literals);
    const loosePrefix = keys.looseItems(space);
    let [bytes, holdsLoose] = [0, false];
    const catalog = await this.#load(space, new PathIndex(directory, false), true, (row) => {
      // Items whose keys are not paths come first, and their names depend on all the other names.
      holdsLoose ||= bytes === 0 && row.key.startsWith(loosePrefix);
      bytes += entryBytes(row) + (row.data?.length ?? 0);
      return holdsLoose || !row.data || mayMatch(row.data);
    });
    if (bytes < this.#cache.maxBytes) this.#sifted.set(cacheKey(space, directory, true), true);
    return catalog;
  }

  #covering(space: SpaceId, directory: Path, withSignatures: boolean): Kept | undefined {
    for (const covering of [ROOT, ...ancestorsOf(directory).reverse(), directory]) {
      const found =
        this.#cache.get(cacheKey(space, covering, true)) ??
        (withSignatures ? undefined : this.#cache.get(cacheKey(space, covering, false)));
      if (found) return found;
    }
    return undefined;
  }

  async #load(
    space: SpaceId,
    catalog: PathIndex,
    withData: boolean,
    wants?: (row: Row) => boolean,
  ): Promise<PathIndex> {
    for await (const rows of this.#ledger.pages(keys.descendants(space, catalog.directory), { withData })) {
      for (const row of wants ? rows.filter(wants) : rows) {
        const { key, isPath, isDirectory } = parseItemRow(space, row.key);
        if (!isDirectory) catalog.append(key, isPath, row);
      }
    }
    catalog.sort();
    return catalog;
  }

  /** Nothing if loading afresh is the only way, or the cheaper one. */
  async #catchUp(space: SpaceId, { catalog, span }: Kept, state: SpaceState): Promise<Kept | undefined> {
    const mostChanges = 16 + catalog.size / 4;
    const all = state.pages - span.from.pages <= mostChanges && (await changedKeys(this.#ledger, space, span, state));
    const changed = all && [...all].filter((key) => catalog.covers(key));
    if (!changed || changed.length > mostChanges) return undefined;
    const pacer = new Pacer();
    for (const itemKeys of chunksOf(changed, KEYS_PER_GET)) {
      const rowKeys = itemKeys.map((key) => keys.item(space, key));
      const rows = await this.#ledger.engine.get(rowKeys, { withData: catalog.withSignatures });
      catalog.update(itemKeys, rows);
      if (pacer.due) await pacer.rest();
    }
    return { catalog, span: { from: state, to: changed.length > 0 ? await this.#ledger.state(space) : state } };
  }
}
