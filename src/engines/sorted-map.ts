import sortedBtree from "sorted-btree";
import { compareText } from "../core/order.ts";
import type { Scan } from "./engine.ts";

// The package is CommonJS, and loaders disagree on how deep its default export lies.
const BTree = sortedBtree.default ?? sortedBtree;

/** A map that can be scanned in key order. New keys are sorted in only when a scan needs them. */
export class SortedMap<Value> {
  readonly #values = new Map<string, Value>();
  readonly #sorted = new BTree<string, undefined>(undefined, compareText);
  #unsorted: string[] = [];

  get size(): number {
    return this.#values.size;
  }

  get(key: string): Value | undefined {
    return this.#values.get(key);
  }

  set(key: string, value: Value): void {
    if (this.#values.size !== this.#values.set(key, value).size) this.#unsorted.push(key);
  }

  delete(key: string): void {
    if (this.#values.delete(key)) this.#sorted.delete(key);
  }

  /** In the order in which their keys first came. */
  values(): Iterable<Value> {
    return this.#values.values();
  }

  scan({ from, to, reverse }: Scan, limit: number): Value[] {
    for (const key of this.#unsorted) if (this.#values.has(key)) this.#sorted.set(key, undefined);
    this.#unsorted = [];
    const found: Value[] = [];
    for (const [key] of reverse ? this.#sorted.entriesReversed(to, undefined, true) : this.#sorted.entries(from)) {
      if (found.length === limit || (reverse ? compareText(key, from) < 0 : compareText(key, to) >= 0)) break;
      found.push(this.#values.get(key) as Value);
    }
    return found;
  }
}
