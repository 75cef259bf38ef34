import type { Literals } from "../../text/line-matcher.ts";

// The grep index: per file, a bit set of its hashed byte trigrams, with ASCII case folded.
// It can only rule files out. The bit positions are part of the stored format.

/** A signature takes at most about a quarter of its file's size, rounded to a power of two. */
const BITS_PER_FILE_BYTE = 2;
const MAX_BITS = 2 ** 21;
const MIN_BYTES = 16;
/** With this share of its bits set, a signature passes a word of four trigrams by chance once in 160 times. */
const MAX_FILL = 0.28;
const FOLDED = Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 65 && byte <= 90 ? byte + 32 : byte));

export type { Literals };

/** A signature of 2^n bits uses the low n bits of this, so one hash serves every size. */
function hashTrigram(trigram: number): number {
  const product = Math.imul(trigram, 0x9e3779b1 | 0);
  return product ^ (product >>> 15);
}

function extend(trigram: number, byte: number): number {
  return ((trigram << 8) | (FOLDED[byte] as number)) & 0xffffff;
}

/** Scratch space with a byte for each bit of a signature, since bytes are faster to set. It is all zero between calls. */
const marks = new Uint8Array(MAX_BITS);
const markWords = new DataView(marks.buffer);

function markTrigrams(bytes: Uint8Array, mask: number): void {
  let trigram = extend(extend(0, bytes[0] as number), bytes[1] as number);
  for (let index = 2, { length } = bytes; index < length; index++) {
    trigram = extend(trigram, bytes[index] as number);
    marks[hashTrigram(trigram) & mask] = 1;
  }
}

/** Moves the marks into the signature, eight to a byte, and gives their number. */
function takeMarks(signature: Uint8Array): number {
  let count = 0;
  for (let index = 0, { length } = signature; index < length; index++) {
    const low = markWords.getInt32(index * 8, true);
    const high = markWords.getInt32(index * 8 + 4, true);
    // Each product gathers a word's four bytes in its top byte: side by side, or summed.
    signature[index] = Math.imul(low | (high << 4), 0x01020408) >>> 24;
    count += Math.imul(low + high, 0x01010101) >>> 24;
  }
  marks.fill(0, 0, signature.length * 8);
  return count;
}

/** Its size follows the variety of the text: it is folded in half as long as at most `maxFill` of its bits are set. */
export function signatureOf(bytes: Uint8Array, maxFill = MAX_FILL): Uint8Array {
  const bits = Math.min(2 ** Math.round(Math.log2(bytes.length * BITS_PER_FILE_BYTE)), MAX_BITS);
  let size = Math.max(bits / 8, MIN_BYTES);
  const signature = Buffer.allocUnsafe(size);
  markTrigrams(bytes, size * 8 - 1);
  let clear = 1 - takeMarks(signature) / (size * 8);
  for (; size > MIN_BYTES && 1 - clear ** 2 <= maxFill; clear **= 2) {
    size /= 2;
    for (let index = 0; index < size; index++) (signature[index] as number) |= signature[size + index] as number;
  }
  return size === signature.length ? signature : Buffer.from(signature.subarray(0, size));
}

function hashesOf(literal: string): number[] {
  let trigram = 0;
  return Array.from(Buffer.from(literal), (byte) => {
    trigram = extend(trigram, byte);
    return hashTrigram(trigram);
  }).slice(2);
}

function hasAll(signature: Uint8Array, hashes: Int32Array): boolean {
  const mask = signature.length * 8 - 1;
  for (let index = 0; index < hashes.length; index++) {
    const bit = (hashes[index] as number) & mask;
    if (((signature[bit >> 3] as number) & (1 << (bit & 7))) === 0) return false;
  }
  return true;
}

/** For each alternative, the hashes whose bits a signature must have. */
export function wantedHashes(literals: Literals): Int32Array[] {
  return literals.map((strings) => Int32Array.from(strings.flatMap(hashesOf)));
}

/** False only for a file that cannot hold the literals. */
export function signatureFilter(literals: Literals): (signature: Uint8Array) => boolean {
  const alternatives = wantedHashes(literals);
  return (signature) => {
    for (let index = 0; index < alternatives.length; index++)
      if (hasAll(signature, alternatives[index] as Int32Array)) return true;
    return false;
  };
}
