import { LRUCache } from "lru-cache";
import { chunksOf, KeyedQueue } from "../core/concurrency.ts";
import { compareText } from "../core/order.ts";
import { ancestorsOf, type Path, prefixOf, ROOT } from "../core/path.ts";
import type { Row } from "../engines/engine.ts";
import { isPathKey, keys, parseItemRow, type SpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { type Head, type ItemRecord, type PageRecord, parseRecord } from "./records.ts";

export interface CatalogEntry {
  readonly key: string;
  readonly isPath: boolean;
  /** It may have expired. */
  readonly item: ItemRecord;
  readonly signature: Uint8Array | undefined;
}

interface Catalog {
  directory: Path;
  withSignatures: boolean;
  /** The journal position that it is at least as new as. */
  chain: string;
  seq: number;
  /** Sorted by key. Replaced, never changed, so that a reader may keep it. */
  entries: readonly CatalogEntry[];
  bytes: number;
}

const ENTRY_OVERHEAD_BYTES = 400;
const KEYS_PER_GET = 500;

function sizeOf({ key, item, signature }: CatalogEntry): number {
  return ENTRY_OVERHEAD_BYTES + key.length + (item.text?.length ?? 0) + (signature?.length ?? 0);
}

/** The index of the first entry whose key is not less than `key`. */
function lowerBound(entries: readonly CatalogEntry[], key: string): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (compareText((entries[middle] as CatalogEntry).key, key) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

function entryOf(key: string, row: Row): CatalogEntry {
  // The copy comes from Node's pool, which costs far less memory than an allocation for each signature.
  return { key, isPath: isPathKey(key), item: parseRecord(row.value), signature: row.data && Buffer.from(row.data) };
}

const cacheKey = (space: SpaceId, directory: Path, withSignatures: boolean): string =>
  `${Number(withSignatures)}${space}${directory}`;

/**
 * In-process copies of the item records beneath a directory, for glob and grep.
 * Each use compares the space's head and replays the journal since, so other processes' writes always show.
 */
export class Catalogs {
  readonly #ledger: Ledger;
  readonly #cache: LRUCache<string, Catalog>;
  readonly #refreshes = new KeyedQueue();

  constructor(ledger: Ledger, cacheBytes: number) {
    this.#ledger = ledger;
    this.#cache = new LRUCache({ maxSize: cacheBytes, sizeCalculation: (catalog) => catalog.bytes });
  }

  /** Sorted by key. An entry stays the same object for as long as its item is unchanged and cached. */
  entries(space: SpaceId, directory: Path, withSignatures: boolean): Promise<readonly CatalogEntry[]> {
    return this.#refreshes.run(space, async () => {
      const head = await this.#ledger.head(space);
      if (!head) return [];
      const cached = this.#covering(space, directory, withSignatures);
      const catalog =
        (cached && (await this.#caughtUp(space, cached, head))) ??
        (await this.#load(space, directory, withSignatures, head));
      if (catalog !== cached) this.#cache.set(cacheKey(space, catalog.directory, catalog.withSignatures), catalog);
      if (catalog.directory === directory) return catalog.entries;
      // "0" follows "/".
      const [start, end] = [prefixOf(directory), `${directory}0`].map((key) => lowerBound(catalog.entries, key));
      return catalog.entries.slice(start, end).filter((entry) => entry.isPath);
    });
  }

  clear(): void {
    this.#cache.clear();
  }

  #covering(space: SpaceId, directory: Path, withSignatures: boolean): Catalog | undefined {
    for (const covering of [ROOT, ...ancestorsOf(directory).reverse(), directory]) {
      const found =
        this.#cache.get(cacheKey(space, covering, true)) ??
        (withSignatures ? undefined : this.#cache.get(cacheKey(space, covering, false)));
      if (found) return found;
    }
    return undefined;
  }

  async #load(space: SpaceId, directory: Path, withSignatures: boolean, head: Head): Promise<Catalog> {
    const entries: CatalogEntry[] = [];
    let bytes = ENTRY_OVERHEAD_BYTES;
    for await (const rows of this.#ledger.pages(keys.descendants(space, directory), { withData: withSignatures })) {
      for (const row of rows) {
        const { key, isDirectory } = parseItemRow(space, row.key);
        if (isDirectory) continue;
        const entry = entryOf(key, row);
        entries.push(entry);
        bytes += sizeOf(entry);
      }
    }
    entries.sort((a, b) => compareText(a.key, b.key));
    if (withSignatures) this.#cache.delete(cacheKey(space, directory, false));
    return { directory, withSignatures, chain: head.id, seq: head.seq, entries, bytes };
  }

  /** Nothing, and the catalog is dropped, if loading afresh is the only way or the cheaper one. */
  async #caughtUp(space: SpaceId, catalog: Catalog, head: Head): Promise<Catalog | undefined> {
    const behind = head.seq - catalog.seq;
    if (catalog.chain !== head.id || behind < 0 || behind > 16 + catalog.entries.length / 4) {
      this.#cache.delete(cacheKey(space, catalog.directory, catalog.withSignatures));
      return undefined;
    }
    if (behind === 0) return catalog;

    const covers = (key: string): boolean =>
      catalog.directory === ROOT || (key.startsWith(prefixOf(catalog.directory)) && isPathKey(key));
    const changed = new Set<string>();
    const since = { from: keys.page(space, catalog.seq + 1), to: keys.page(space, head.seq + 1) };
    for (const row of await this.#ledger.rows(since)) {
      for (const { key } of parseRecord<PageRecord>(row.value).page.events) {
        if (key !== undefined && covers(key)) changed.add(key);
      }
    }

    const entries = [...catalog.entries];
    let { bytes } = catalog;
    for (const itemKeys of chunksOf([...changed], KEYS_PER_GET)) {
      const rowKeys = itemKeys.map((key) => keys.item(space, key));
      const rows = await this.#ledger.engine.get(rowKeys, { withData: catalog.withSignatures });
      for (const [index, key] of itemKeys.entries()) {
        const row = rows[index];
        const fresh = row ? [entryOf(key, row)] : [];
        const position = lowerBound(entries, key);
        const stale = entries.splice(position, entries[position]?.key === key ? 1 : 0, ...fresh);
        bytes += (fresh[0] ? sizeOf(fresh[0]) : 0) - (stale[0] ? sizeOf(stale[0]) : 0);
      }
    }
    return { ...catalog, seq: head.seq, entries, bytes };
  }
}
