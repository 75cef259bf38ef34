import { type Literals, wantedHashes } from "../../ledger/format/signature.ts";

/** It is not a power of two, so that the words of one signature do not compete for the same lines of the processor's cache. */
const MAX_SLOTS = 240;
const MAX_BLOCK_BYTES = 256 * 1024;
const WORD_BYTES = 4;
const FULL = new Uint8Array(WORD_BYTES).fill(0xff);

/** Signatures of one size, with the same word of all of them side by side. */
class Block<Owner> {
  readonly owners: (Owner | undefined)[];
  readonly #words: Int32Array;
  readonly #mask: number;

  constructor(signatureBytes: number, slots: number) {
    this.owners = new Array(slots).fill(undefined);
    this.#words = new Int32Array((signatureBytes / WORD_BYTES) * slots);
    this.#mask = signatureBytes * 8 - 1;
  }

  put(slot: number, owner: Owner, signature: Uint8Array): void {
    const [words, slots] = [this.#words, this.owners.length];
    const source = new DataView(signature.buffer, signature.byteOffset, signature.length);
    for (let from = 0, to = slot; to < words.length; from += WORD_BYTES, to += slots)
      words[to] = source.getInt32(from, true);
    this.owners[slot] = owner;
  }

  /** Adds the owners whose signatures have every one of the bits. */
  collect(hashes: Int32Array, passing: Int32Array, found: Owner[]): void {
    const [words, slots] = [this.#words, this.owners.length];
    let count = slots;
    for (let slot = 0; slot < slots; slot++) passing[slot] = slot;
    for (let index = 0; index < hashes.length && count > 0; index++) {
      const bit = (hashes[index] as number) & this.#mask;
      const start = (bit >> 5) * slots;
      let kept = 0;
      for (let place = 0; place < count; place++) {
        const slot = passing[place] as number;
        passing[kept] = slot;
        kept += ((words[start + slot] as number) >>> bit) & 1;
      }
      count = kept;
    }
    for (let place = 0; place < count; place++) {
      const owner = this.owners[passing[place] as number];
      if (owner !== undefined) found.push(owner);
    }
  }
}

/** The room for signatures of one size. */
interface SizeClass {
  slots: number;
  /** The places that are not in use. */
  free: number[];
}

/** Many files' signatures, laid out so that a search reads a few short stretches of memory, not some of every file's. */
export class SignatureTable<Owner> {
  readonly #blocks: { block: Block<Owner>; sizeClass: SizeClass }[] = [];
  readonly #sizeClasses = new Map<number, SizeClass>();
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  /** Gives the place to remove it from. An owner without a usable signature is always selected. */
  add(owner: Owner, given: Uint8Array | undefined): number {
    const signature = given && given.length >= WORD_BYTES && Number.isInteger(Math.log2(given.length)) ? given : FULL;
    const place = this.#sizeClasses.get(signature.length)?.free.pop() ?? this.#grow(signature.length);
    this.#blocks[Math.floor(place / MAX_SLOTS)]?.block.put(place % MAX_SLOTS, owner, signature);
    return place;
  }

  remove(place: number): void {
    const { block, sizeClass } = this.#blocks[Math.floor(place / MAX_SLOTS)] as {
      block: Block<Owner>;
      sizeClass: SizeClass;
    };
    block.owners[place % MAX_SLOTS] = undefined;
    sizeClass.free.push(place);
  }

  /** Leaves out only owners whose files cannot hold the literals. */
  select(literals: Literals): Owner[] {
    const found: Owner[] = [];
    const passing = new Int32Array(MAX_SLOTS);
    for (const hashes of wantedHashes(literals))
      for (const { block } of this.#blocks) block.collect(hashes, passing, found);
    return literals.length > 1 ? [...new Set(found)] : found;
  }

  /** Each new block doubles the room for its size, up to a limit, so that a few files take little. */
  #grow(signatureBytes: number): number {
    const sizeClass = this.#sizeClasses.get(signatureBytes) ?? { slots: 0, free: [] };
    const slots = Math.max(1, Math.min(sizeClass.slots, MAX_SLOTS, MAX_BLOCK_BYTES / signatureBytes));
    const first = (this.#blocks.push({ block: new Block(signatureBytes, slots), sizeClass }) - 1) * MAX_SLOTS;
    for (let slot = slots - 1; slot > 0; slot--) sizeClass.free.push(first + slot);
    sizeClass.slots += slots;
    this.#bytes += slots * signatureBytes;
    this.#sizeClasses.set(signatureBytes, sizeClass);
    return first;
  }
}
