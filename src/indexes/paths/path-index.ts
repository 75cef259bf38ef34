import { compareText } from "../../core/order.ts";
import { type Path, prefixOf, ROOT } from "../../core/path.ts";
import type { Row } from "../../engines/engine.ts";
import { isPathKey } from "../../ledger/format/names.ts";
import { type ItemRecord, parseRecord } from "../../ledger/format/records.ts";
import { type Literals, signatureOf } from "../../ledger/format/signature.ts";
import { SignatureTable } from "./signature-table.ts";

export interface PathEntry {
  readonly key: string;
  readonly isPath: boolean;
  /** It may have expired. */
  readonly item: ItemRecord;
}

const ENTRY_OVERHEAD_BYTES = 200;

/** Without its signature. */
export const entryBytes = ({ key, value }: Row): number => ENTRY_OVERHEAD_BYTES + key.length + value.length;

/** Most entries are ruled out by their name or their signature, so a record is parsed only when it is asked for. */
class Entry implements PathEntry {
  readonly key: string;
  readonly isPath: boolean;
  readonly bytes: number;
  /** In the catalog's signature table. */
  place = 0;
  #record: string | ItemRecord;

  constructor(key: string, isPath: boolean, row: Row) {
    this.key = key;
    this.isPath = isPath;
    this.bytes = entryBytes(row);
    this.#record = row.value;
  }

  get item(): ItemRecord {
    if (typeof this.#record === "string") this.#record = parseRecord<ItemRecord>(this.#record);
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

  /** While it is being loaded. `sort` must follow. */
  append(key: string, isPath: boolean, row: Row): void {
    this.#entries.push(this.#admit(key, isPath, row));
  }

  sort(): void {
    this.#entries.sort((a, b) => compareText(a.key, b.key));
  }

  /** A key without a row has been deleted. */
  update(keys: readonly string[], rows: readonly (Row | undefined)[]): void {
    const entries = [...this.#entries];
    for (const [index, key] of keys.entries()) {
      const position = lowerBound(entries, key);
      const stale = entries[position]?.key === key ? entries[position] : undefined;
      if (stale) this.#signatures?.remove(stale.place);
      this.#entryBytes -= stale?.bytes ?? 0;
      const row = rows[index];
      entries.splice(position, stale ? 1 : 0, ...(row ? [this.#admit(key, isPathKey(key), row)] : []));
    }
    this.#entries = entries;
  }

  #admit(key: string, isPath: boolean, row: Row): Entry {
    const entry = new Entry(key, isPath, row);
    this.#entryBytes += entry.bytes;
    if (!this.#signatures) return entry;
    // Short text has no stored signature, and making one costs about as much as searching it once.
    const text = row.data ? undefined : entry.item.text;
    entry.place = this.#signatures.add(entry, text === undefined ? row.data : signatureOf(Buffer.from(text)));
    return entry;
  }

  /** Sorted by key. */
  beneath(directory: Path): readonly PathEntry[] {
    if (directory === this.directory) return this.#entries;
    // "0" follows "/".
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
