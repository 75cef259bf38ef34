import { compareText } from "../../core/order.ts";
import { type Path, prefixOf, ROOT } from "../../core/path.ts";
import { isPathKey } from "../../ledger/format/names.ts";
import type { ItemRecord } from "../../ledger/format/records.ts";
import { type Literals, signatureOf } from "../../ledger/format/signature.ts";
import { parseItem } from "../../ledger/rows/items.ts";
import type { PackedItem } from "../../ledger/rows/packed-items.ts";
import { SignatureTable } from "./signature-table.ts";

export interface PathEntry {
  readonly key: string;
  readonly isPath: boolean;
  /** It may have expired. */
  readonly item: ItemRecord;
}

const ENTRY_OVERHEAD_BYTES = 200;

/** The memory that an entry takes, apart from its signature. */
export const entryBytes = ({ key, record }: PackedItem): number => ENTRY_OVERHEAD_BYTES + key.length + record.length;

/** Most entries are ruled out by their name or their signature, so a record is parsed only when it is asked for. */
class Entry implements PathEntry {
  readonly key: string;
  readonly isPath: boolean;
  readonly bytes: number;
  /** Where its signature is in the index's signature table. */
  place = 0;
  #record: string | ItemRecord;

  constructor(item: PackedItem) {
    this.key = item.key;
    this.isPath = item.isPath;
    this.bytes = entryBytes(item);
    this.#record = item.record;
  }

  get item(): ItemRecord {
    if (typeof this.#record === "string") this.#record = parseItem(this.#record);
    return this.#record;
  }
}

/** The index of the first entry whose key is not less than `key`. */
function lowerBound(entries: readonly Entry[], key: string): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (compareText((entries[middle] as Entry).key, key) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** An in-process copy of the item records beneath one directory. */
export class PathIndex {
  readonly directory: Path;
  readonly #signatures: SignatureTable<Entry> | undefined;
  /** Sorted by key. Once it has been given out it is replaced, never changed, so that a reader may keep it. */
  #entries: Entry[] = [];
  #entryBytes = ENTRY_OVERHEAD_BYTES;

  constructor(directory: Path, withSignatures: boolean) {
    this.directory = directory;
    this.#signatures = withSignatures ? new SignatureTable() : undefined;
  }

  get withSignatures(): boolean {
    return this.#signatures !== undefined;
  }

  get size(): number {
    return this.#entries.length;
  }

  get bytes(): number {
    return this.#entryBytes + (this.#signatures?.bytes ?? 0);
  }

  covers(key: string): boolean {
    return this.directory === ROOT || (key.startsWith(prefixOf(this.directory)) && isPathKey(key));
  }

  /** Adds an item while the index is being loaded. `sort` must follow the last. */
  append(item: PackedItem): void {
    this.#entries.push(this.#admit(item));
  }

  sort(): void {
    this.#entries.sort((a, b) => compareText(a.key, b.key));
  }

  /** A key without an item has been deleted. */
  update(keys: readonly string[], items: readonly (PackedItem | undefined)[]): void {
    const entries = [...this.#entries];
    for (const [index, key] of keys.entries()) {
      const position = lowerBound(entries, key);
      const stale = entries[position]?.key === key ? entries[position] : undefined;
      if (stale) this.#signatures?.remove(stale.place);
      this.#entryBytes -= stale?.bytes ?? 0;
      const item = items[index];
      entries.splice(position, stale ? 1 : 0, ...(item ? [this.#admit(item)] : []));
    }
    this.#entries = entries;
  }

  #admit(item: PackedItem): Entry {
    const entry = new Entry(item);
    this.#entryBytes += entry.bytes;
    if (!this.#signatures) return entry;
    // Short text has no stored signature, and making one costs about as much as searching it once.
    const text = item.signature ? undefined : entry.item.text;
    entry.place = this.#signatures.add(entry, text === undefined ? item.signature : signatureOf(Buffer.from(text)));
    return entry;
  }

  /** Sorted by key. */
  beneath(directory: Path): readonly PathEntry[] {
    if (directory === this.directory) return this.#entries;
    // "0" is the character after "/", so the second key is just past everything beneath the directory.
    const [start, end] = [prefixOf(directory), `${directory}0`].map((key) => lowerBound(this.#entries, key));
    return this.#entries.slice(start, end).filter((entry) => entry.isPath);
  }

  /** Leaves out only what cannot hold the literals. In no order. */
  mayHold(directory: Path, literals: Literals): readonly PathEntry[] {
    const possible = this.#signatures?.select(literals) ?? this.#entries;
    const prefix = prefixOf(directory);
    return directory === this.directory
      ? possible
      : possible.filter(({ key, isPath }) => isPath && key.startsWith(prefix));
  }
}
