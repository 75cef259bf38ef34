import { isUtf8 } from "node:buffer";
import { sha256 } from "../../core/hash.ts";
import { checkLimit } from "../../core/limits.ts";
import { asBuffer, type Bom, bomOf, tryDecode } from "../../core/text.ts";
import type { Link, Row } from "../../engines/engine.ts";
import { keys } from "../format/keys.ts";
import type { ItemRecord, Piece, Shape, VersionRecord } from "../format/records.ts";
import { signatureOf } from "../format/signature.ts";
import { CODECS } from "./codec.ts";

export const INLINE_BYTES = 512;
export const CHUNK_BYTES = 1024 * 1024;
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

export const hasBytes = (content: Storable): content is NewContent => content.bytes !== undefined;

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

/** The hash of a content after an append. Without the "+" in front, a file that spells out the two hashes would share it. */
export function chainedHash(before: string, appended: string): string {
  return `+${sha256(`${before}+${appended}`)}`;
}

/** The length of the hash that a text starts with. A chained one is longer by its "+". */
export function hashLengthAt(text: string): number {
  return HASH_CHARS + Number(text.startsWith("+"));
}

/** The keys of the chunks of the blob that has the piece's hash. Short text has none. */
export function blobKeys(blobsPrefix: string, piece: Piece): string[] {
  const rowKeys: string[] = [];
  if (piece.text !== undefined) return rowKeys;
  for (let chunk = 0; chunk * CHUNK_BYTES < piece.size; chunk++)
    rowKeys.push(keys.blob(blobsPrefix, piece.hash, chunk));
  return rowKeys;
}

export const sizeOfChunk = ({ size }: Piece, chunk: number): number =>
  Math.min(size - chunk * CHUNK_BYTES, CHUNK_BYTES);

/** The keys of the chunks that a version's own row refers to. */
export function blobKeysOfVersion(blobsPrefix: string, { appended, content }: VersionRecord): string[] {
  const piece = appended ?? (content?.delta ? undefined : content);
  return piece ? blobKeys(blobsPrefix, piece) : [];
}

/** From an item's row to the first chunk of its base, or else of its own blob. */
export function contentLink(blobsPrefix: string): Link {
  return { within: "base", field: "hash", prefix: blobsPrefix, suffix: FIRST_CHUNK };
}

/** An item as its row holds it. The base comes first, because a server follows the first hash that it finds in a value. */
export function storedItem(item: ItemRecord, { base, patch }: Pick<ItemRecord, "base" | "patch">): ItemRecord {
  return Object.assign({ base }, item, { base, patch });
}

export function blobRows(blobsPrefix: string, { piece, bytes }: Pick<NewContent, "piece" | "bytes">): Row[] {
  return blobKeys(blobsPrefix, piece).map((key, chunk) => ({
    key,
    value: CODECS.fresh,
    data: bytes.subarray(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES),
  }));
}
