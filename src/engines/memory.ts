import sortedBtree from "sorted-btree";
import { compareText } from "../core/order.ts";
import type { Engine, ReadOptions, Row } from "./engine.ts";

// The package is CommonJS, and loaders disagree on how deep its default export lies.
const BTree = sortedBtree.default ?? sortedBtree;

function visible(row: Row, options: ReadOptions | undefined): Row {
  return options?.withData || !row.data ? row : { key: row.key, value: row.value };
}

/** Keeps everything in this process, until it ends. */
export function memoryEngine(): Engine {
  const rows = new BTree<string, Row>(undefined, compareText);
  return {
    name: "memory",
    durable: false,
    singleWriter: true,

    async get(keys, options) {
      return keys.map((key) => {
        const row = rows.get(key);
        return row && visible(row, options);
      });
    },

    async scan(scan) {
      const found: Row[] = [];
      for (const [key, row] of scan.reverse
        ? rows.entriesReversed(scan.to, undefined, true)
        : rows.entries(scan.from)) {
        const outside = scan.reverse ? compareText(key, scan.from) < 0 : compareText(key, scan.to) >= 0;
        if (outside || found.length === scan.limit) break;
        found.push(visible(row, scan));
      }
      return found;
    },

    async commit({ checks, puts, deletes }) {
      if (checks.some(({ key, value }) => rows.get(key)?.value !== value)) return false;
      for (const key of deletes) rows.delete(key);
      for (const row of puts) rows.set(row.key, row);
      return true;
    },

    async close() {},
  };
}
