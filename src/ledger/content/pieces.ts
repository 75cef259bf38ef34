// From the record of a version to the bytes that the version itself holds.
import type { CacheSection } from "../../core/cache.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { sha256 } from "../../core/hash.ts";
import type { Row } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type Content, type Delta, type Piece, parseRecord, type VersionRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { bytesOfChunk } from "./codec.ts";
import { applyDelta, composeDeltas } from "./delta.ts";
import { blobKeys, sizeOfChunk } from "./new-content.ts";

/** One key of one space. */
export interface Place {
  space: SpaceId;
  key: string;
}

/** No version lies this many after the snapshot that it rests on, so one scan finds all that it needs. */
export const MAX_CHAIN = 64;
const CHUNKS_PER_GET = 500;

/** A database notices damage to its structure, but not inside a value. */
export function ifIntact(bytes: Uint8Array | undefined, { hash, size }: Piece): Uint8Array | undefined {
  return bytes?.length === size && sha256(bytes) === hash ? bytes : undefined;
}

/** Nothing if a part is missing. */
export function joined(parts: readonly (Uint8Array | undefined)[]): Uint8Array | undefined {
  if (parts.length === 1) return parts[0];
  return parts.every((part) => part !== undefined) ? Buffer.concat(parts) : undefined;
}

/** The piece's bytes, given those of its base. Nothing if they do not have its hash. */
export function patched(base: Uint8Array | undefined, piece: Piece): Uint8Array | undefined {
  return base && piece.patch && ifIntact(applyDelta(base, piece.patch, piece.size), piece);
}

/** The content as a piece: if it is a delta, as a patch on its snapshot. Nothing if the chain is broken. */
export async function pieceOf(
  ledger: Ledger,
  { space, key }: Place,
  version: number,
  content: Content,
): Promise<Piece | undefined> {
  if (!content.delta) return content;
  const deltas: Delta[] = [content.delta];
  const earlier = { from: keys.versions(space, key), to: keys.version(space, key, version) };
  for await (const rows of ledger.pages(earlier, { reverse: true, firstPage: MAX_CHAIN })) {
    for (const row of rows) {
      const before = parseRecord<VersionRecord>(row.value).content;
      if (!before) return undefined;
      if (before.since) continue;
      if (!before.delta) {
        const patch = composeDeltas(deltas.reverse());
        return patch && { base: before, hash: content.hash, size: content.size, patch };
      }
      deltas.push(before.delta);
    }
  }
  return undefined;
}

/** The piece that an append added, or else the version's whole content. */
export async function ownPieceOf(
  ledger: Ledger,
  place: Place,
  version: number,
  { appended, content }: VersionRecord,
): Promise<Piece | undefined> {
  return appended ?? (content && pieceOf(ledger, place, version, content));
}

/**
 * The bytes of each piece, checked against its hash. Nothing for one that is missing or altered.
 * The bases of patches are taken from `bases` and left there, since the next read is likely to need the same one.
 */
export async function fetchPieces(
  ledger: Ledger,
  blobsPrefix: string,
  pieces: readonly Piece[],
  bases?: CacheSection<Uint8Array>,
): Promise<(Uint8Array | undefined)[]> {
  const plans = pieces.map((piece) => {
    const known = piece.base && bases?.get(piece.base.hash);
    const blob = piece.base ?? piece;
    return { piece, blob, known, rowKeys: known ? [] : blobKeys(blobsPrefix, blob) };
  });
  const rows: (Row | undefined)[] = [];
  for (const rowKeys of chunksOf(
    plans.flatMap((plan) => plan.rowKeys),
    CHUNKS_PER_GET,
  ))
    rows.push(...(await ledger.engine.get(rowKeys, { withData: true })));

  const pacer = new Pacer();
  const found: (Uint8Array | undefined)[] = [];
  let next = 0;
  for (const { piece, blob, known, rowKeys } of plans) {
    const chunks: (Uint8Array | undefined)[] = blob.text === undefined ? [] : [Buffer.from(blob.text)];
    for (const chunk of rowKeys.keys()) {
      chunks.push(bytesOfChunk(rows[next++], sizeOfChunk(blob, chunk)));
      if (pacer.due) await pacer.rest();
    }
    const bytes = known ?? ifIntact(joined(chunks), blob);
    if (piece.base && bytes && !known) bases?.set(blob.hash, bytes);
    found.push(piece.base ? patched(bytes, piece) : bytes);
  }
  return found;
}
