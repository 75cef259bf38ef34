import type { Range, Row } from "../../engines/engine.ts";
import { journalRange, keys, prefixRange } from "./keys.ts";
import type { SpaceId } from "./names.ts";
import { pointersToPageRow, pointersToRequest } from "./pointers.ts";
import { parseRecord } from "./records.ts";

/** Rows of one kind that belong to a space. */
export interface Family {
  name: string;
  range(space: SpaceId): Range;
  /** Its rows hold up to a megabyte of data, so they are fetched a few at a time. */
  large?: true;
  /**
   * The rows outside the space that lead to one of its rows. They are written and removed in one commit with it.
   * Given the row before it, it leaves out those that the format does without.
   */
  pointers?(space: SpaceId, row: Row, previous?: Row): Row[];
}

const under =
  (prefixOf: (space: SpaceId) => string): Family["range"] =>
  (space) =>
    prefixRange(prefixOf(space));

/**
 * All that a space holds besides its own row, its fence and its heads. Each family comes after those that its rows
 * refer to. So a copy writes them in this order, an erasure removes them in the opposite one, and neither leaves a row
 * that leads nowhere. Packs come before versions all the same: while the versions are there, packs can be made anew.
 */
export const FAMILIES = [
  { name: "pages", range: journalRange, pointers: pointersToPageRow },
  { name: "blobs", range: under(keys.blobs), large: true },
  { name: "vectors and segments", range: under(keys.vectors), large: true },
  { name: "requests", range: under(keys.requests), pointers: (_, { value }) => pointersToRequest(parseRecord(value)) },
  { name: "packs", range: under(keys.allPacks), large: true },
  { name: "versions", range: under(keys.allVersions) },
  { name: "bookmarks and sightings", range: under(keys.bookmarks) },
  { name: "tombstones", range: under(keys.tombstones) },
  { name: "intents", range: under(keys.allIntents) },
  { name: "expiries", range: under(keys.expiries) },
  { name: "counts", range: under(keys.counts) },
  { name: "items", range: under(keys.items) },
] as const satisfies readonly Family[];
