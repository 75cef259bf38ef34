import { isUtf8 } from "node:buffer";
import { sha256 } from "../../core/hash.ts";
import { checkLimit } from "../../core/limits.ts";
import { asBuffer, type Bom, bomOf, tryDecode } from "../../core/text.ts";
import type { Link, Row } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import type { Piece, Shape } from "../format/records.ts";
import { signatureOf } from "../format/signature.ts";

export const INLINE_BYTES = 512;
const CHUNK_BYTES = 1024 * 1024;
const HASH_CHARS = sha256("").length;
const FIRST_CHUNK = keys.blob("", "", 0);

/** All that a commit needs to know about a content, worked out once however often the commit is retried. */
export interface Storable {
  /** Absent in a reference, which stands for bytes that the space holds already. */
  bytes?: Uint8Array | undefined;
  piece: Piece;
  shape: Shape | undefined;
  bom: Bom | undefined;
  binary: true | undefined;
  /** Only for UTF-8 that is too long to keep in place. A file without one is always searched. */
  signature: Uint8Array | undefined;
}

export interface NewContent extends Storable {
  bytes: Uint8Array;
}

/** The caller must not change `bytes` afterwards. */
export function newContent(
  bytes: Uint8Array,
  { shape, indexed = true }: { shape?: Shape; indexed?: boolean } = {},
): NewContent {
  checkLimit("fileBytes", bytes.length);
  const utf8 = isUtf8(bytes);
  const text = utf8 && bytes.length <= INLINE_BYTES ? asBuffer(bytes).toString() : undefined;
  const bom = bomOf(bytes);
  return {
    bytes,
    piece: { hash: sha256(bytes), size: bytes.length, text },
    shape,
    bom,
    binary: utf8 || (bom && tryDecode(bytes) !== undefined) ? undefined : true,
    signature: indexed && utf8 && text === undefined ? signatureOf(bytes) : undefined,
  };
}

/** Marked, because a file that spells out the two hashes would otherwise have the same one, and be taken for this. */
export function chainedHash(before: string, appended: string): string {
  return `+${sha256(`${before}+${appended}`)}`;
}

/** The length of the hash that a text starts with. A chained one is longer, by its mark. */
export function hashLengthAt(text: string): number {
  return HASH_CHARS + Number(text.startsWith("+"));
}

export function blobKeys(blobsPrefix: string, piece: Piece): string[] {
  const rowKeys: string[] = [];
  if (piece.text !== undefined) return rowKeys;
  for (let chunk = 0; chunk * CHUNK_BYTES < piece.size; chunk++)
    rowKeys.push(keys.blob(blobsPrefix, piece.hash, chunk));
  return rowKeys;
}

/** From an item's row to the first chunk of its content. */
export function contentLink(blobsPrefix: string): Link {
  return { field: "hash", prefix: blobsPrefix, suffix: FIRST_CHUNK };
}

export function blobRows(blobsPrefix: string, { piece, bytes }: Pick<NewContent, "piece" | "bytes">): Row[] {
  return blobKeys(blobsPrefix, piece).map((key, chunk) => ({
    key,
    value: "",
    data: bytes.subarray(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES),
  }));
}
