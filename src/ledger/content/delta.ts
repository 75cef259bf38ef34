// Finds, applies and joins deltas. It knows nothing of rows.
import { isUtf8 } from "node:buffer";
import { asBuffer } from "../../core/text.ts";
import type { Delta } from "../format/records.ts";

type Copy = readonly [start: number, length: number];
/** A part of a delta, with its bytes decoded. */
type Span = Copy | Buffer;

/** Equal bytes of this length are taken for the same place in both contents. */
const ANCHOR_BYTES = 32;
/** An anchor is first looked for this far ahead, since most edits leave the order of the text as it is. */
const NEAR_BYTES = 8192;
/** Searches through all of the old content are limited, which keeps the time linear. */
const MAX_FAR_SEARCHES = 32;
/** About what a part takes as JSON, besides its text. */
const PART_BYTES = 12;
/** Comparing is done in blocks of these sizes, and then byte by byte. */
const BLOCK_SIZES = [16_384, 256];

const isCopy = (part: unknown): part is Copy => Array.isArray(part);
const lengthOf = (span: Span): number => (isCopy(span) ? span[1] : span.length);

/** How many bytes are equal from these positions on, up to `most`. */
function equalAfter(a: Buffer, inA: number, b: Buffer, inB: number, most: number): number {
  let count = 0;
  for (const size of BLOCK_SIZES)
    while (count + size <= most && a.compare(b, inB + count, inB + count + size, inA + count, inA + count + size) === 0)
      count += size;
  while (count < most && a[inA + count] === b[inB + count]) count++;
  return count;
}

/** How many bytes are equal just before these positions, up to `most`. */
function equalBefore(a: Buffer, inA: number, b: Buffer, inB: number, most: number): number {
  let count = 0;
  for (const size of BLOCK_SIZES)
    while (count + size <= most && a.compare(b, inB - count - size, inB - count, inA - count - size, inA - count) === 0)
      count += size;
  while (count < most && a[inA - count - 1] === b[inB - count - 1]) count++;
  return count;
}

function spanOf(part: Delta[number]): Span {
  if (!isCopy(part)) return typeof part === "string" ? Buffer.from(part) : Buffer.from(part.base64, "base64");
  if (!(part[0] >= 0 && part[1] > 0)) throw new RangeError("A delta copies from nowhere.");
  return part;
}

/** Joins neighbours that are one stretch, and leaves out empty spans. */
function deltaOf(spans: readonly Span[]): Delta {
  const joined: Span[] = [];
  for (const span of spans) {
    if (lengthOf(span) === 0) continue;
    const last = joined.at(-1);
    if (isCopy(last) && isCopy(span) && last[0] + last[1] === span[0])
      joined.splice(-1, 1, [last[0], last[1] + span[1]]);
    else if (last && !isCopy(last) && !isCopy(span)) joined.splice(-1, 1, Buffer.concat([last, span]));
    else joined.push(span);
  }
  return joined.map((span) => {
    if (isCopy(span)) return span;
    return isUtf8(span) ? span.toString() : { base64: span.toString("base64") };
  });
}

/** The delta that makes `after` from `before`. Nothing if it would take more than about `maxBytes`. */
export function deltaBetween(before: Uint8Array, after: Uint8Array, maxBytes: number): Delta | undefined {
  const [a, b] = [asBuffer(before), asBuffer(after)];
  const shorter = Math.min(a.length, b.length);
  const head = equalAfter(a, 0, b, 0, shorter);
  const tail = equalBefore(a, a.length, b, b.length, shorter - head);
  const end = b.length - tail;
  const spans: Span[] = [[0, head]];
  let [inA, inB, room, farSearches] = [head, head, maxBytes, MAX_FAR_SEARCHES];

  /** The next place where both agree again. The steps grow, so unrelated contents cost only a few searches. */
  const nextAnchor = (): [inA: number, inB: number] | undefined => {
    for (let skip = ANCHOR_BYTES / 2; skip < 3 * room && inB + skip + ANCHOR_BYTES <= end; skip *= 3) {
      const anchor = b.subarray(inB + skip, inB + skip + ANCHOR_BYTES);
      const near = a.subarray(0, inA + skip + NEAR_BYTES);
      let found = near.indexOf(anchor, inA);
      if (found < 0 && skip > ANCHOR_BYTES && farSearches-- > 0)
        found = (near.length < a.length ? a : a.subarray(0, inA + ANCHOR_BYTES)).indexOf(anchor);
      if (found >= 0) return [found, inB + skip];
    }
    return undefined;
  };

  while (inB < end) {
    const anchor = nextAnchor();
    const [atA, atB] = anchor ?? [0, end];
    const back = equalBefore(a, atA, b, atB, Math.min(atA, atB - inB));
    const ahead = equalAfter(a, atA, b, atB, Math.min(a.length - atA, end - atB));
    room -= atB - back - inB + 2 * PART_BYTES;
    if (room < 0) return undefined;
    spans.push(b.subarray(inB, atB - back), [atA - back, back + ahead]);
    [inA, inB] = [atA + ahead, atB + ahead];
  }
  spans.push([a.length - tail, tail]);
  return deltaOf(spans);
}

/** `second` copies from what `first` makes. The result copies from what `first` copies from. */
function composeSpans(first: readonly Span[], second: readonly Span[]): Span[] {
  const composed: Span[] = [];
  let [index, offset] = [0, 0];
  for (const span of second) {
    if (!isCopy(span)) {
      composed.push(span);
      continue;
    }
    const end = span[0] + span[1];
    if (span[0] < offset) [index, offset] = [0, 0];
    for (let at = span[0]; at < end;) {
      const source = first[index];
      if (!source) throw new RangeError("A delta copies from beyond its source.");
      const length = lengthOf(source);
      if (at >= offset + length) {
        offset += length;
        index++;
        continue;
      }
      const from = at - offset;
      const count = Math.min(length - from, end - at);
      if (count === length) composed.push(source);
      else composed.push(isCopy(source) ? [source[0] + from, count] : source.subarray(from, from + count));
      if (!(count > 0)) throw new RangeError("A delta's numbers are not whole.");
      at += count;
    }
  }
  return composed;
}

/**
 * One delta with the effect of these in turn. It holds no text that a later one removed.
 * Nothing if they are damaged or do not fit together.
 */
export function composeDeltas(deltas: readonly Delta[]): Delta | undefined {
  try {
    return deltaOf(deltas.map((delta) => delta.map(spanOf)).reduce((first, second) => composeSpans(first, second)));
  } catch {
    return undefined;
  }
}

/** Nothing if the delta is damaged, or does not make `size` bytes from these. */
export function applyDelta(before: Uint8Array, delta: Delta, size: number): Uint8Array | undefined {
  try {
    const parts = delta.map(spanOf).map((part) => {
      if (!isCopy(part)) return part;
      if (part[0] + part[1] > before.length) throw new RangeError("A delta copies from beyond its source.");
      return before.subarray(part[0], part[0] + part[1]);
    });
    return parts.reduce((sum, part) => sum + part.length, 0) === size ? Buffer.concat(parts, size) : undefined;
  } catch {
    return undefined;
  }
}
