// An appended content is the pieces of a series of versions. Those rows stay the truth. A pack is a copy of up to 64
// neighbouring pieces in one compressed row, which knows its lines and has a grep signature.
import { isUtf8 } from "node:buffer";
import { NEWLINE } from "../../core/lines.ts";
import { asBuffer } from "../../core/text.ts";
import type { Row } from "../../engines/engine.ts";
import { keys, prefixRange } from "../format/keys.ts";
import { type LineCounts, type Pack, type Piece, parseRecord, type VersionRecord } from "../format/records.ts";
import { signatureOf } from "../format/signature.ts";
import type { Ledger } from "../ledger.ts";
import { CODECS, decompress } from "./codec.ts";
import { chainedHash } from "./new-content.ts";
import { fetchPieces, ifIntact, joined, ownPieceOf, type Place } from "./pieces.ts";

/** The versions of one key from `since` on, each of which but the first is an append. */
export interface Series extends Place {
  since: number;
}

/** One version's share of an appended content. */
export interface Addition {
  version: number;
  piece: Piece;
  /** Of the whole content, up to and with this piece. */
  hash: string;
}

/** A series with fewer appends has no packs. */
export const MIN_PACKED_APPENDS = 32;
/** One file has many signatures, and a search passes it if any one of them does. So each must be sparser. */
const SIGNATURE_FILL = 0.1;
const NO_LINES: LineCounts = { newlines: 0, unfinished: 0, longest: 0 };

export const mayHavePacks = (version: number, since: number | undefined): since is number =>
  since !== undefined && version - since >= MIN_PACKED_APPENDS;

export const packsOf = ({ space, key, since }: Series): string => keys.packs(space, key, since);

/** The counts of a content once `bytes` are added to it. */
export function countsAfter(before: LineCounts = NO_LINES, bytes: Uint8Array): LineCounts {
  const buffer = asBuffer(bytes);
  let { newlines, longest = 0 } = before;
  let start = -before.unfinished;
  for (let end = buffer.indexOf(NEWLINE) + 1; end > 0; end = buffer.indexOf(NEWLINE, end) + 1) {
    longest = Math.max(longest, end - start);
    start = end;
    newlines++;
  }
  const unfinished = buffer.length - start;
  const isText = before.longest !== undefined && isUtf8(bytes);
  return { newlines, unfinished, longest: isText ? Math.max(longest, unfinished) : undefined };
}

/**
 * The signature of bytes that follow a pack. It takes in the line which that pack left unfinished, so every line is
 * whole in one signature. Nothing if that line began even earlier.
 */
export function signatureAfter(
  before: { pack: Pack; bytes: Uint8Array } | undefined,
  bytes: Uint8Array,
): Uint8Array | undefined {
  const start = before ? before.bytes.length - before.pack.unfinished : 0;
  if (start < 0) return undefined;
  return signatureOf(before ? Buffer.concat([before.bytes.subarray(start), bytes]) : bytes, SIGNATURE_FILL);
}

/** The additions that follow a pack, or else all, up to version `last`. They end early where a row is missing. */
export async function* additionsAfter(
  ledger: Ledger,
  series: Series,
  pack: Pack | undefined,
  last: number,
): AsyncGenerator<Addition[]> {
  const { space, key, since } = series;
  let [version, hash] = [pack ? pack.last + 1 : since, pack?.hash];
  if (version > last) return;
  const range = { from: keys.version(space, key, version), to: keys.version(space, key, last + 1) };
  for await (const rows of ledger.pages(range)) {
    const additions: Addition[] = [];
    for (const row of rows) {
      const record = parseRecord<VersionRecord>(row.value);
      const piece = record.appended ?? (await ownPieceOf(ledger, series, version, record));
      if (!piece) break;
      hash = hash === undefined ? piece.hash : chainedHash(hash, piece.hash);
      if (hash !== record.content?.hash) break;
      additions.push({ version: version++, piece, hash });
    }
    yield additions;
    if (additions.length < rows.length) return;
  }
}

/**
 * The bytes that follow a pack, or else all, up to a version. Nothing unless they lead to its hash: after an erasure
 * or a restore, the same version numbers hold other pieces.
 */
export async function bytesAfter(
  ledger: Ledger,
  series: Series,
  pack: Pack | undefined,
  end: { version: number; hash: string },
): Promise<Uint8Array | undefined> {
  const additions = (await Array.fromAsync(additionsAfter(ledger, series, pack, end.version))).flat();
  if ((additions.at(-1) ?? pack)?.hash !== end.hash) return undefined;
  const pieces = additions.map(({ piece }) => piece);
  return joined(await fetchPieces(ledger, keys.blobs(series.space), pieces));
}

export async function lastPackRow(ledger: Ledger, series: Series, withData: boolean): Promise<Row | undefined> {
  const [row] = await ledger.engine.scan({ ...prefixRange(packsOf(series)), limit: 1, reverse: true, withData });
  return row;
}

/** The bytes of a pack whose row has this data. Nothing if they are missing or altered. */
export async function bytesOfPack(
  ledger: Ledger,
  series: Series,
  { first, piece, codec }: Pack,
  data: Uint8Array | undefined,
): Promise<Uint8Array | undefined> {
  if (codec === CODECS.zstd) return ifIntact(data && decompress(data, piece.size), piece);
  const record = await ledger.record<VersionRecord>(keys.version(series.space, series.key, first));
  const own = record && (await ownPieceOf(ledger, series, first, record));
  return own?.hash === piece.hash ? (await fetchPieces(ledger, keys.blobs(series.space), [own]))[0] : undefined;
}

/** Whether no pack is missing between the two. Without `before`, whether the pack is the first of its series. */
export function follows(series: Series, before: Pack | undefined, pack: Pack): boolean {
  return before ? pack.first === before.last + 1 && pack.series === before.series : pack.first === series.since;
}

/** A whole appended content, from its packs as far as they are sound, and from the pieces beyond that. */
export async function appendedBytes(
  ledger: Ledger,
  series: Series,
  end: { version: number; hash: string },
): Promise<Uint8Array | undefined> {
  const parts: (Uint8Array | undefined)[] = [];
  let last: Pack | undefined;
  const pages = mayHavePacks(end.version, series.since)
    ? ledger.pages(packsOf(series), { withData: true, firstPage: 64 })
    : [];
  scan: for await (const rows of pages) {
    for (const { value, data } of rows) {
      const pack = parseRecord<Pack>(value);
      const bytes =
        pack.last <= end.version && follows(series, last, pack) && (await bytesOfPack(ledger, series, pack, data));
      if (!bytes) break scan;
      parts.push(bytes);
      last = pack;
    }
  }
  return joined([...parts, await bytesAfter(ledger, series, last, end)]);
}
