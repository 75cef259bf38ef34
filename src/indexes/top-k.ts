const OFFERS_PER_ROUND = 1024;

/** Keeps the first `count` of all that it is offered, in memory that follows `count` and not the number of offers. */
export class TopK<T> {
  readonly #count: number;
  readonly #compare: (a: T, b: T) => number;
  readonly #kept: T[] = [];
  #offers: T[] = [];
  #cutoff: T | undefined;

  constructor(count: number, compare: (a: T, b: T) => number) {
    this.#count = count;
    this.#compare = compare;
  }

  offer(candidate: T): void {
    if (this.#count > 0 && this.#offers.push(candidate) === OFFERS_PER_ROUND) this.#judgeOffers();
  }

  sorted(): T[] {
    this.#judgeOffers();
    return this.#trimmed();
  }

  /** It starts at the better end, so that most offers of a sorted input are rejected by a single comparison. */
  #judgeOffers(): void {
    const offers = this.#offers;
    this.#offers = [];
    if (offers.length > 1 && this.#compare(offers[0] as T, offers.at(-1) as T) > 0) offers.reverse();
    for (const offer of offers) {
      if (this.#cutoff !== undefined && this.#compare(offer, this.#cutoff) > 0) continue;
      if (this.#kept.push(offer) >= this.#count * 2 + 16) this.#cutoff = this.#trimmed().at(-1);
    }
  }

  #trimmed(): T[] {
    this.#kept.sort(this.#compare).splice(this.#count);
    return this.#kept;
  }
}
