/** Keeps the first `count` of all that it is offered, in memory that follows `count` and not the number of offers. */
export class Best<T> {
  readonly #count: number;
  readonly #compare: (a: T, b: T) => number;
  readonly #kept: T[] = [];
  #cutoff: T | undefined;

  constructor(count: number, compare: (a: T, b: T) => number) {
    this.#count = count;
    this.#compare = compare;
  }

  offer(candidate: T): void {
    if (this.#count === 0 || (this.#cutoff !== undefined && this.#compare(candidate, this.#cutoff) > 0)) return;
    if (this.#kept.push(candidate) >= this.#count * 2 + 64) this.#cutoff = this.sorted().at(-1);
  }

  sorted(): T[] {
    this.#kept.sort(this.#compare).splice(this.#count);
    return this.#kept;
  }
}
