import type { Row } from "../engines/engine.ts";
import { type Lane, laneOfHeadRow } from "./format/keys.ts";
import { type Head, parseRecord, type Usage } from "./format/records.ts";

/** What the heads of a space's lanes say together. It is also a position in the space's journal. */
export interface SpaceState extends Usage {
  heads: ReadonlyMap<Lane, Head>;
  /** How many pages all the lanes have had. */
  pages: number;
  /** Two states have the same one exactly if their journals are the same. */
  hash: string;
  /** No item expires before this. */
  nextExpiry: number;
}

/** From the head rows of one space, in order. Nothing if there are none. */
export function stateOf(headRows: readonly Row[]): SpaceState | undefined {
  if (headRows.length === 0) return undefined;
  const heads = new Map<Lane, Head>();
  const state = { heads, items: 0, bytes: 0, pages: 0, hash: "", nextExpiry: Infinity };
  for (const { key, value } of headRows) {
    const head = parseRecord<Head>(value);
    heads.set(laneOfHeadRow(key), head);
    state.items += head.items;
    state.bytes += head.bytes;
    state.pages += head.seq;
    state.hash += head.hash;
    state.nextExpiry = Math.min(state.nextExpiry, head.nextExpiry ?? Infinity);
  }
  return state;
}
