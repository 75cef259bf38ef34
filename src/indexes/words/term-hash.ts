// A term is known by two 32-bit hashes and never becomes a string, which is what makes indexing fast.

export type TermHash = readonly [low: number, high: number];

export const SEED = 0x811c9dc5 | 0;
export const stepLow = (hash: number, unit: number): number => Math.imul(hash ^ unit, 0x01000193);
export const stepHigh = (hash: number, unit: number): number =>
  Math.imul(((hash << 13) | (hash >>> 19)) + unit, 0x5bd1e995);

export function hashOf(term: string): TermHash {
  let low = SEED;
  let high = SEED;
  for (let index = 0; index < term.length; index++) {
    low = stepLow(low, term.charCodeAt(index));
    high = stepHigh(high, term.charCodeAt(index));
  }
  return [low, high];
}
