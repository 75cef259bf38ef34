import { randomInt, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { FIRST_LANE, type Lane } from "../format/keys.ts";
import { isActorSpace, type SpaceId } from "../format/names.ts";

/** How many lanes a space may have once two writers have met in it. More writers than this share lanes. */
const MAX_LANES = 64;

/** How a space's row changes to allow them. Its quota must then be shared out anew. */
export const WIDENED = { lanes: MAX_LANES, allowance: undefined };

const MAX_REMEMBERED = 10_000;

/** Which lane this process commits in, for each space: the first, until it has met another writer there. */
export class Lanes {
  /**
   * A store that was made by `copyStore` journals its callers' activity in lanes whose names start with this.
   * So reading inside a backup never adds to a chain that the next copy has to continue.
   */
  home: string | undefined;
  readonly #numbers = new LRUCache<SpaceId, number>({ maxSize: MAX_REMEMBERED, sizeCalculation: () => 1 });

  constructor(home: string | undefined) {
    this.home = home;
  }

  nameOf(space: SpaceId, number: number): Lane {
    const name = number === 0 ? FIRST_LANE : number.toString(36);
    return this.home !== undefined && isActorSpace(space) ? `${this.home}-${name}` : name;
  }

  /** The lanes that commits to this store can use, in a space that may have this many. */
  all(space: SpaceId, count: number): Lane[] {
    return Array.from({ length: count }, (_, number) => this.nameOf(space, number));
  }

  numberIn(space: SpaceId): number {
    return this.#numbers.get(space) ?? 0;
  }

  moveTo(space: SpaceId, number: number): void {
    this.#numbers.set(space, number);
  }
}

export const anyLaterLane = (): number => randomInt(1, MAX_LANES);

export const newHome = (): string => randomUUID().slice(0, 6);
