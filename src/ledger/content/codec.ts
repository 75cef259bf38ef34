// How the bytes of a blob's chunk, or of a pack, lie in a row's data.
import { promisify } from "node:util";
import { constants, zstdCompress, zstdCompressSync, zstdDecompressSync } from "node:zlib";
import type { Row } from "../../engines/engine.ts";

/** The value of a chunk's row. */
export const CODECS = {
  /** The bytes as they are. `gc` has yet to try compressing them. */
  fresh: "",
  /** The bytes as they are, because compressing them gains too little. */
  raw: "raw",
  /** One zstd frame, which is always shorter than the bytes. */
  zstd: "zstd",
} as const;

/** A smaller gain is not worth what it adds to every read. */
const MAX_COMPRESSED_SHARE = 0.9;
/** A high level takes too long for a large chunk. */
const thoroughLevel = (size: number): number => (size <= 8192 ? 13 : 7);

export const compress = (bytes: Uint8Array): Uint8Array => zstdCompressSync(bytes);

/** Nothing unless the data is a frame of exactly `size` bytes. */
export function decompress(data: Uint8Array, size: number): Uint8Array | undefined {
  try {
    // With room for one byte more, the output is written in one piece and never copied.
    const chunkSize = Math.max(size + 1, constants.Z_MIN_CHUNK);
    const bytes = zstdDecompressSync(data, { chunkSize, maxOutputLength: size + 1 });
    return bytes.length === size ? bytes : undefined;
  } catch {
    return undefined;
  }
}

function smallerRow(key: string, bytes: Uint8Array, compressed: Uint8Array): Row {
  return compressed.length <= bytes.length * MAX_COMPRESSED_SHARE
    ? { key, value: CODECS.zstd, data: compressed }
    : { key, value: CODECS.raw, data: bytes };
}

/** A fresh chunk's row, compressed quickly, for a writer that is waiting. */
export function compressedNow({ key, data = new Uint8Array() }: Row): Row {
  return smallerRow(key, data, compress(data));
}

/** A fresh chunk's row, compressed harder and on another thread. */
export async function compressedThoroughly({ key, data = new Uint8Array() }: Row): Promise<Row> {
  const params = { [constants.ZSTD_c_compressionLevel]: thoroughLevel(data.length) };
  return smallerRow(key, data, await promisify(zstdCompress)(data, { params }));
}

/** The bytes of a chunk that should have `size` of them. Nothing if the row is missing or cannot be decoded. */
export function bytesOfChunk(row: Row | undefined, size: number): Uint8Array | undefined {
  if (row?.value === CODECS.fresh || row?.value === CODECS.raw) return row.data;
  return row?.value === CODECS.zstd && row.data ? decompress(row.data, size) : undefined;
}
