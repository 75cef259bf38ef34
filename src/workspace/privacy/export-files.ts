// The files of one space as an export has them: each with its content and all its kept versions.
import { isUtf8 } from "node:buffer";
import { Pacer } from "../../core/concurrency.ts";
import { asBuffer } from "../../core/text.ts";
import { parseSpaceId, type SpaceId, type SpaceKind } from "../../ledger/format/names.ts";
import { isoTime, type Shape } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { type HistoryEntry, historyEntryOf, readVersion, versionsOf } from "../../ledger/rows/history.ts";
import { type HistorySize, historySizes } from "../../ledger/rows/history-sizes.ts";
import { storedItem } from "../../ledger/rows/items.ts";

/** Text where the bytes are UTF-8, else base64. Neither for a deletion. */
export interface ExportedContent {
  text?: string;
  base64?: string;
}

type ExportedVersion = HistoryEntry & ExportedContent;

export interface ExportedFile extends ExportedContent {
  kind: SpaceKind;
  namespace: string[];
  key: string;
  expiresAt?: string;
  /** Set on an item that was put as a value: how its bytes turn back into that value. */
  shape?: Shape;
  /** Newest first. An append holds only what it added. */
  history: ExportedVersion[];
}

export interface StreamedFile extends Omit<ExportedFile, "history"> {
  /** Read it with `for await`. A long history is fetched as it is read. */
  history: Iterable<ExportedVersion> | AsyncIterable<ExportedVersion>;
}

/** So much is fetched together, and held until the caller has taken it. */
const AT_ONCE = { files: 32, versions: 256, bytes: 4 * 1024 * 1024 };
const VERSIONS_PER_GET = 64;

const isTooLarge = ({ versions, bytes }: Omit<HistorySize, "key">): boolean =>
  versions > AT_ONCE.versions || bytes > AT_ONCE.bytes;

function exported(bytes: Uint8Array | null | undefined): ExportedContent {
  if (!bytes) return {};
  return isUtf8(bytes) ? { text: asBuffer(bytes).toString() } : { base64: asBuffer(bytes).toString("base64") };
}

async function* exportedHistory(ledger: Ledger, space: SpaceId, key: string, pacer: Pacer) {
  for await (const made of versionsOf(ledger, { space, key }, VERSIONS_PER_GET)) {
    const { version, appended, content } = made;
    const bytes =
      appended && content
        ? await ledger.contents.readAppended(space, { key, version, content }, appended)
        : (await readVersion(ledger, space, key, version))?.bytes;
    // A version that `gc` has taken since it was listed is left out.
    if (bytes !== undefined) yield { ...historyEntryOf(made), ...exported(bytes) };
    if (pacer.due) await pacer.rest();
  }
}

async function exportedFile(ledger: Ledger, space: SpaceId, size: HistorySize, pacer: Pacer): Promise<StreamedFile> {
  const { key } = size;
  const versions = exportedHistory(ledger, space, key, pacer);
  const [history, record] = await Promise.all([
    isTooLarge(size) ? versions : Array.fromAsync(versions),
    storedItem(ledger, space, key),
  ]);
  const [current] = record ? await ledger.contents.readListed(space, [{ key, item: record }]) : [];
  const { expiresAt, shape } = current?.item ?? {};
  const item = { ...(expiresAt && { expiresAt: isoTime(expiresAt) }), ...(shape && { shape }) };
  return { ...parseSpaceId(space), key, ...item, ...exported(current?.bytes), history };
}

export async function* exportedFiles(ledger: Ledger, space: SpaceId): AsyncGenerator<StreamedFile> {
  const pacer = new Pacer();
  const waiting: HistorySize[] = [];
  let total = { versions: 0, bytes: 0 };
  const fetchWaiting = (): Promise<StreamedFile[]> => {
    total = { versions: 0, bytes: 0 };
    return Promise.all(waiting.splice(0).map((size) => exportedFile(ledger, space, size, pacer)));
  };
  for await (const size of historySizes(ledger, space)) {
    total.versions += size.versions;
    total.bytes += size.bytes;
    if (waiting.push(size) === AT_ONCE.files || isTooLarge(total)) yield* await fetchWaiting();
  }
  yield* await fetchWaiting();
}
