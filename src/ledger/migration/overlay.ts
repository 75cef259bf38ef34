import { compareText } from "../../core/order.ts";
import { type Commit, type Engine, type ReadOptions, type Row, type Scan, visibleRow } from "../../engines/engine.ts";
import { SortedMap } from "../../engines/sorted-map.ts";
import type { Rows } from "./rows.ts";

/** A row that was put, or the key of one that was deleted. */
type Change = Row | string;

/** A store's rows as they would be after some commits, which are kept in memory and never reach the store. */
export class RowOverlay implements Rows {
  readonly changes = new SortedMap<Change>();
  readonly #base: Pick<Engine, "get" | "scan">;

  constructor(base: Pick<Engine, "get" | "scan">) {
    this.#base = base;
  }

  async get(keys: readonly string[], options?: ReadOptions): Promise<(Row | undefined)[]> {
    const stored = await this.#base.get(keys, options);
    return keys.map((key, index) => {
      const change = this.changes.get(key);
      if (change === undefined) return stored[index];
      return typeof change === "string" ? undefined : visibleRow(change, options);
    });
  }

  async scan(scan: Scan): Promise<Row[]> {
    const direction = scan.reverse ? -1 : 1;
    // Deleted rows take places on both sides, so a page that comes out short is fetched again with a higher limit.
    for (let limit = scan.limit; ; limit *= 2) {
      const stored = await this.#base.scan({ ...scan, limit });
      const changes = this.changes.scan(scan, limit);
      const merged = [...stored.filter(({ key }) => this.changes.get(key) === undefined), ...changes]
        .sort((a, b) => direction * compareText(keyOf(a), keyOf(b)))
        .slice(0, limit);
      const rows = merged.filter((row) => typeof row !== "string");
      if (rows.length >= scan.limit || merged.length < limit)
        return rows.slice(0, scan.limit).map((row) => visibleRow(row, scan));
    }
  }

  /** Nobody else writes to an overlay, and its owner looks out for changes of the store, so checks are not needed. */
  async commit({ puts, deletes }: Commit): Promise<boolean> {
    for (const change of [...puts, ...deletes]) this.changes.set(keyOf(change), change);
    return true;
  }
}

export const keyOf = (change: Change): string => (typeof change === "string" ? change : change.key);
