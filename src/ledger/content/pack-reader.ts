// Answers questions about a file with many appends from a few of its packs. Whenever the packs cannot answer, as when
// they lag or an erasure has taken them, the caller reads the whole file instead.
import type { Cache, CacheSection } from "../../core/cache.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { skipLines } from "../../core/lines.ts";
import type { Excerpt, PageRequest } from "../../text/paging.ts";
import { keys, prefixRange } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, type LineCounts, type Pack, parseRecord } from "../format/records.ts";
import { type Literals, signatureFilter } from "../format/signature.ts";
import type { Ledger } from "../ledger.ts";
import {
  bytesAfter,
  bytesOfPack,
  countsAfter,
  follows,
  lastPackRow,
  mayHavePacks,
  packsOf,
  type Series,
  signatureAfter,
} from "./appends.ts";
import { joined, type Place } from "./pieces.ts";

/** The end of one version: its last pack, and the bytes that follow it. */
interface Tail {
  series: Series;
  pack: Pack;
  bytes: Uint8Array;
  /** Of the whole content. */
  counts: LineCounts;
}

const PACK_OVERHEAD_BYTES = 400;
const FILES_AT_ONCE = 8;
const BOM_BYTES = 3;

const withoutSignature = (value: string): Pack => ({ ...parseRecord<Pack>(value), signature: undefined });

/** A database that goes back in time can give a series other packs, so the id alone does not name them. */
const nameOfPacks = ({ pack }: Tail): string => pack.series + pack.hash;

export class PackReader {
  readonly #ledger: Ledger;
  readonly #bytes: CacheSection<Uint8Array>;
  readonly #tails: CacheSection<Tail>;
  /** The packs of a series that have been read so far, in order. */
  readonly #seen: CacheSection<Pack[]>;
  /** Of one version: those of its packs and of its tail. An empty list means that one is lacking. */
  readonly #signatures: CacheSection<Uint8Array[]>;

  constructor(ledger: Ledger, cache: Cache, bytes: CacheSection<Uint8Array>) {
    this.#ledger = ledger;
    this.#bytes = bytes;
    this.#tails = cache.section("contents", "tail ", (tail: Tail) => tail.bytes.length + 2 * PACK_OVERHEAD_BYTES);
    this.#seen = cache.section("contents", "packs ", (packs: Pack[]) => packs.length * PACK_OVERHEAD_BYTES);
    this.#signatures = cache.section("paths", "pack signatures ", (signatures: Uint8Array[]) =>
      signatures.reduce((sum, { length }) => sum + length + PACK_OVERHEAD_BYTES, 1),
    );
  }

  /** The lines that hold a page of a UTF-8 file. Nothing if it is no such file, or has a line that counts as several. */
  async excerpt(place: Place, item: ItemRecord, request: PageRequest): Promise<Excerpt | undefined> {
    const { offset = 0, limit = Infinity, maxChars = Infinity } = request;
    // Each line has at least one character.
    const end = offset + Math.min(limit, maxChars + 1);
    const isWorthIt = (offset > 0 || end < Infinity) && item.size > BOM_BYTES;
    const tail = isWorthIt ? await this.#tailOf(place, item) : undefined;
    if (tail?.counts.longest === undefined || tail.counts.longest > maxChars) return undefined;
    const totalLines = tail.counts.newlines + Number(tail.counts.unfinished > 0);
    if (offset >= totalLines) return { bytes: new Uint8Array(), totalLines };

    const packedNewlines = tail.pack.newlines;
    const packed =
      offset > packedNewlines
        ? { parts: [], newlinesBefore: packedNewlines }
        : await this.#packsHolding(tail, offset, end);
    if (!packed) return undefined;
    const bytes = Buffer.concat(end > packedNewlines ? [...packed.parts, tail.bytes] : packed.parts);
    const from = skipLines(bytes, 0, offset - packed.newlinesBefore);
    return { bytes: bytes.subarray(Math.max(from - 1, 0), skipLines(bytes, from, end - offset)), totalLines };
  }

  /** The keys of those files with many appends in which no line can hold the literals. */
  async ruleOut(
    space: SpaceId,
    files: readonly { key: string; item: ItemRecord }[],
    literals: Literals,
  ): Promise<Set<string>> {
    const ruledOut = new Set<string>();
    const packed = files.filter(({ item }) => mayHavePacks(item.version, item.since));
    if (packed.length === 0) return ruledOut;
    const passes = signatureFilter(literals);
    const pacer = new Pacer();
    for (const batch of chunksOf(packed, FILES_AT_ONCE)) {
      const verdicts = await Promise.all(batch.map(({ key, item }) => this.#mayHold({ space, key }, item, passes)));
      for (const [index, { key }] of batch.entries()) if (!verdicts[index]) ruledOut.add(key);
      if (pacer.due) await pacer.rest();
    }
    return ruledOut;
  }

  async #mayHold(place: Place, item: ItemRecord, passes: (signature: Uint8Array) => boolean): Promise<boolean> {
    let signatures = this.#signatures.get(item.hash);
    if (!signatures) {
      const tail = await this.#tailOf(place, item);
      signatures = tail && (await this.#signaturesOf(tail));
      if (signatures) this.#signatures.set(item.hash, signatures);
    }
    return !signatures?.length || signatures.some(passes);
  }

  async #tailOf(place: Place, item: ItemRecord): Promise<Tail | undefined> {
    const { version, since, hash } = item;
    if (!mayHavePacks(version, since)) return undefined;
    const series = { ...place, since };
    const name = packsOf(series) + hash;
    const known = this.#tails.get(name);
    if (known) return known;
    const row = await lastPackRow(this.#ledger, series, false);
    const pack = row && withoutSignature(row.value);
    const bytes = pack && (await bytesAfter(this.#ledger, series, pack, item));
    if (!bytes) return undefined;
    const tail = { series, pack, bytes, counts: countsAfter(pack, bytes) };
    this.#tails.set(name, tail);
    return tail;
  }

  /** The bytes of the packs that hold the newlines with these numbers, counted from 1, and all between them. */
  async #packsHolding(
    tail: Tail,
    first: number,
    last: number,
  ): Promise<{ parts: Uint8Array[]; newlinesBefore: number } | undefined> {
    const { series } = tail;
    const isWanted = (pack: Pack): boolean => pack.newlines >= first && pack.newlinesBefore < last;
    const isEnd = (pack: Pack): boolean => pack.newlines >= last || pack.last === tail.pack.last;
    const isComplete = (packs: readonly Pack[]): boolean =>
      packs.every((pack, index) => {
        if (index === 0 && first > 0) return pack.newlinesBefore < first;
        return follows(series, packs[index - 1], pack);
      }) && packs.some(isEnd);

    const seen = this.#seen.get(nameOfPacks(tail)) ?? [];
    let packs = seen.filter(isWanted);
    let parts = packs.map(({ piece }) => this.#bytes.get(piece.hash));
    if (!isComplete(packs) || parts.includes(undefined)) {
      [packs, parts] = [[], []];
      const prefix = packsOf(series);
      const range = { from: keys.pack(prefix, first, 0), to: prefixRange(prefix).to };
      scan: for await (const rows of this.#ledger.pages(range, { withData: true, firstPage: 1 })) {
        for (const { value, data } of rows) {
          const pack = withoutSignature(value);
          const bytes = pack.series === tail.pack.series ? await this.#bytesOf(series, pack, data) : undefined;
          packs.push(pack);
          parts.push(bytes);
          if (!bytes || isEnd(pack)) break scan;
        }
      }
      if (!isComplete(packs) || parts.includes(undefined)) return undefined;
      const all = [...seen.filter((pack) => !isWanted(pack)), ...packs].sort((a, b) => a.first - b.first);
      this.#seen.set(nameOfPacks(tail), all);
    }
    return { parts: parts as Uint8Array[], newlinesBefore: (packs[0] as Pack).newlinesBefore };
  }

  async #bytesOf(series: Series, pack: Pack, data: Uint8Array | undefined): Promise<Uint8Array | undefined> {
    const bytes = this.#bytes.get(pack.piece.hash) ?? (await bytesOfPack(this.#ledger, series, pack, data));
    if (bytes) this.#bytes.set(pack.piece.hash, bytes);
    return bytes;
  }

  async #signaturesOf(tail: Tail): Promise<Uint8Array[] | undefined> {
    const ofPacks = this.#signatures.get(nameOfPacks(tail)) ?? (await this.#readSignatures(tail));
    if (!ofPacks?.length) return ofPacks;
    const { pack } = tail;
    const packed = pack.unfinished > 0 ? await this.#packsHolding(tail, pack.newlines, Infinity) : { parts: [] };
    const bytes = packed && joined(packed.parts);
    const ofTail = bytes && signatureAfter({ pack, bytes }, tail.bytes);
    return ofTail && [...ofPacks, ofTail];
  }

  async #readSignatures(tail: Tail): Promise<Uint8Array[] | undefined> {
    const signatures: Uint8Array[] = [];
    let before: Pack | undefined;
    for await (const rows of this.#ledger.pages(packsOf(tail.series), { firstPage: 64 })) {
      for (const row of rows) {
        const pack = parseRecord<Pack>(row.value);
        if (!follows(tail.series, before, pack) || pack.series !== tail.pack.series) return undefined;
        if (pack.signature) signatures.push(Buffer.from(pack.signature, "base64"));
        // Signatures are made of bytes, and say nothing about text in another encoding.
        const isLacking = !pack.signature || tail.counts.longest === undefined;
        if (isLacking || pack.last === tail.pack.last) {
          this.#signatures.set(nameOfPacks(tail), isLacking ? [] : signatures);
          return isLacking ? [] : signatures;
        }
        before = pack;
      }
    }
    return undefined;
  }
}
