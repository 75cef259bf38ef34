// The grep index: per file, a bit set of its hashed byte trigrams, with ASCII case folded.
// It can only rule files out. The bit positions are part of the stored format.

const BYTES_PER_SIGNATURE_BYTE = 4;
const MAX_SIGNATURE_BYTES = 256 * 1024;
const FOLDED = Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 65 && byte <= 90 ? byte + 32 : byte));

/** Any one of the alternatives will do; an alternative needs all of its strings. */
export type Literals = readonly (readonly string[])[];

/** A fraction from 0 up to 1, so that one hash serves signatures of every size. */
function hashTrigram(trigram: number): number {
  return (Math.imul(trigram, 0x9e3779b1) >>> 0) * 2 ** -32;
}

function extend(trigram: number, byte: number): number {
  return ((trigram << 8) | (FOLDED[byte] as number)) & 0xffffff;
}

export function signatureOf(bytes: Uint8Array): Uint8Array {
  const size = Math.min(Math.ceil(bytes.length / BYTES_PER_SIGNATURE_BYTE), MAX_SIGNATURE_BYTES);
  const signature = Buffer.allocUnsafe(size).fill(0);
  const bits = size * 8;
  let trigram = extend(extend(0, bytes[0] as number), bytes[1] as number);
  for (let index = 2; index < bytes.length; index++) {
    trigram = extend(trigram, bytes[index] as number);
    const bit = (hashTrigram(trigram) * bits) | 0;
    (signature[bit >> 3] as number) |= 1 << (bit & 7);
  }
  return signature;
}

function hashesOf(literal: string): number[] {
  let trigram = 0;
  return Array.from(Buffer.from(literal), (byte) => {
    trigram = extend(trigram, byte);
    return hashTrigram(trigram);
  }).slice(2);
}

function hasAll(signature: Uint8Array, hashes: readonly number[]): boolean {
  const bits = signature.length * 8;
  for (const hash of hashes) {
    const bit = (hash * bits) | 0;
    if (((signature[bit >> 3] as number) & (1 << (bit & 7))) === 0) return false;
  }
  return true;
}

/** False only for a file that cannot hold the literals. */
export function signatureFilter(literals: Literals): (signature: Uint8Array) => boolean {
  const alternatives = literals.map((strings) => strings.flatMap(hashesOf));
  return (signature) => {
    for (const hashes of alternatives) if (hasAll(signature, hashes)) return true;
    return false;
  };
}
