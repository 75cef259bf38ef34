// Decides, inside a commit, whether a new version is stored as a delta or as a snapshot.
import type { Row } from "../../engines/engine.ts";
import type { Base, Delta, ItemRecord } from "../format/records.ts";
import { compressedNow } from "./codec.ts";
import { composeDeltas, deltaBetween } from "./delta.ts";
import { blobRows, type NewContent } from "./new-content.ts";
import { MAX_CHAIN } from "./pieces.ts";

/** A version that needs no blob. Its own row holds `delta`, and the item's row holds `base` and `patch`. */
export interface AsDelta {
  delta: Delta;
  base: Base;
  patch: Delta;
}

export type Layout = AsDelta | { rows: Row[] };

/** Listings and indexes read every item's row, so a patch must stay small. */
const MAX_PATCH_BYTES = 16 * 1024;
const MAX_DELTA_BYTES = 256 * 1024;
/** Outside these sizes, compressing would cost a writer or its next reader more than it saves until `gc`. */
const COMPRESSED_AT_ONCE = { least: 16 * 1024, most: 4 * 1024 * 1024 };

/** A compressed snapshot takes about a quarter of its size, so a larger delta gains nothing. */
export const maxDeltaBytes = (size: number): number => Math.min(size / 4, MAX_DELTA_BYTES);

/** Whether the sizes leave room for a delta from the item to a content of this size. An append's result gets none. */
export const mayTakeDelta = (item: ItemRecord, size: number): boolean =>
  !item.since && Math.abs(size - item.size) <= size / 2;

/** A commit may be worked out several times, mostly on the same item. */
const decided = new WeakMap<NewContent, { on: string; layout: Layout }>();

function decide(blobsPrefix: string, content: NewContent, live: ItemRecord, before: Uint8Array): Layout {
  const { size } = content.piece;
  const delta = deltaBetween(before, content.bytes, maxDeltaBytes(size));
  if (!delta) return { rows: blobRows(blobsPrefix, content) };
  const base = live.base ?? { hash: live.hash, size: live.size, version: live.version };
  if (!live.since && live.version + 1 - base.version < MAX_CHAIN) {
    const patch = live.patch ? composeDeltas([live.patch, delta]) : delta;
    const maxBytes = Math.min(maxDeltaBytes(size), MAX_PATCH_BYTES);
    if (patch && Buffer.byteLength(JSON.stringify(patch)) <= maxBytes) return { delta, base, patch };
  }
  // A file that is edited again and again would otherwise pile up plain snapshots.
  const rows = blobRows(blobsPrefix, content);
  return { rows: size >= COMPRESSED_AT_ONCE.least && size <= COMPRESSED_AT_ONCE.most ? rows.map(compressedNow) : rows };
}

/**
 * `live` is the item that the content replaces, and `bytesOf` gives its bytes if they need no reading.
 * Without them it stores a snapshot, which `gc` may turn into a delta later.
 */
export function layoutOf(
  blobsPrefix: string,
  content: NewContent,
  live: ItemRecord | undefined,
  bytesOf: (item: ItemRecord) => Uint8Array | undefined,
): Layout {
  if (live && live.text === undefined) {
    const on = `${blobsPrefix}${live.version} ${live.hash} ${live.base?.version} ${live.base?.hash}`;
    const known = decided.get(content);
    if (known?.on === on) return known.layout;
    const before = bytesOf(live);
    if (before) {
      const layout = decide(blobsPrefix, content, live, before);
      decided.set(content, { on, layout });
      return layout;
    }
  }
  return { rows: blobRows(blobsPrefix, content) };
}
