// The grep index: per file, a bit set of its hashed byte trigrams, with ASCII case folded.
// It can only rule files out. The bit positions are part of the stored format.

/** About a quarter of the file's size, as a power of two. */
const BITS_PER_FILE_BYTE = 2;
const MAX_LOG2_BITS = 21;
const FOLDED = Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 65 && byte <= 90 ? byte + 32 : byte));

/** Any one of the alternatives will do; an alternative needs all of its strings. */
export type Literals = readonly (readonly string[])[];

/** A signature of 2^n bits uses the top n bits of this, so one hash serves every size. */
function hashTrigram(trigram: number): number {
  return Math.imul(trigram, 0x9e3779b1 | 0);
}

function extend(trigram: number, byte: number): number {
  return ((trigram << 8) | (FOLDED[byte] as number)) & 0xffffff;
}

function shiftFor(signature: Uint8Array): number {
  return Math.clz32(signature.length * 8) + 1;
}

function setBits(signature: Uint8Array, bytes: Uint8Array, shift: number, start: number): void {
  let trigram = start;
  for (let index = 2, { length } = bytes; index < length; index++) {
    trigram = extend(trigram, bytes[index] as number);
    const bit = hashTrigram(trigram) >>> shift;
    (signature[bit >> 3] as number) |= 1 << (bit & 7);
  }
}

export function signatureOf(bytes: Uint8Array): Uint8Array {
  const log2Bits = Math.min(Math.round(Math.log2(bytes.length * BITS_PER_FILE_BYTE)), MAX_LOG2_BITS);
  const signature = Buffer.allocUnsafe(2 ** (log2Bits - 3)).fill(0);
  setBits(signature, bytes, shiftFor(signature), extend(extend(0, bytes[0] as number), bytes[1] as number));
  return signature;
}

function hashesOf(literal: string): number[] {
  let trigram = 0;
  return Array.from(Buffer.from(literal), (byte) => {
    trigram = extend(trigram, byte);
    return hashTrigram(trigram);
  }).slice(2);
}

function hasAll(signature: Uint8Array, hashes: Int32Array): boolean {
  const shift = shiftFor(signature);
  for (let index = 0; index < hashes.length; index++) {
    const bit = (hashes[index] as number) >>> shift;
    if (((signature[bit >> 3] as number) & (1 << (bit & 7))) === 0) return false;
  }
  return true;
}

/** False only for a file that cannot hold the literals. */
export function signatureFilter(literals: Literals): (signature: Uint8Array) => boolean {
  const alternatives = literals.map((strings) => Int32Array.from(strings.flatMap(hashesOf)));
  return (signature) => {
    for (let index = 0; index < alternatives.length; index++)
      if (hasAll(signature, alternatives[index] as Int32Array)) return true;
    return false;
  };
}
