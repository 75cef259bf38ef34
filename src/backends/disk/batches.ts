interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Items that share a key and wait together are handled together, one batch after another. Each succeeds or fails alone. */
export class Batches<Item, Result> {
  readonly #waiting = new Map<string, Waiting<Item, Result>[]>();
  readonly #handle: (key: string, items: Item[]) => Promise<PromiseSettledResult<Result>[]>;
  readonly #fits: (item: Item, batch: readonly Item[]) => boolean;

  /** @param fits Whether an item may join a batch. One that may not starts the next, so the order is kept. */
  constructor(
    handle: (key: string, items: Item[]) => Promise<PromiseSettledResult<Result>[]>,
    fits: (item: Item, batch: readonly Item[]) => boolean = () => true,
  ) {
    this.#handle = handle;
    this.#fits = fits;
  }

  add(key: string, item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      const waiting = this.#waiting.get(key);
      if (waiting) waiting.push({ item, resolve, reject });
      else void this.#drain(key, [{ item, resolve, reject }]);
    });
  }

  async #drain(key: string, waiting: Waiting<Item, Result>[]): Promise<void> {
    this.#waiting.set(key, waiting);
    while (waiting.length > 0) {
      // The next tick comes after all pending promise callbacks, so calls that started together arrive together.
      await new Promise((resolve) => process.nextTick(resolve));
      const items: Item[] = [];
      for (const { item } of waiting) {
        if (items.length > 0 && !this.#fits(item, items)) break;
        items.push(item);
      }
      const batch = waiting.splice(0, items.length);
      try {
        const outcomes = await this.#handle(key, items);
        for (const [index, outcome] of outcomes.entries()) {
          if (outcome.status === "fulfilled") batch[index]?.resolve(outcome.value);
          else batch[index]?.reject(outcome.reason);
        }
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#waiting.delete(key);
  }
}
