// The files of one space as an export has them: each with its content and all its kept versions.

import { isUtf8 } from "node:buffer";
import { Pacer } from "../../core/concurrency.ts";
import { asBuffer } from "../../core/text.ts";
import { parseSpaceId, type SpaceId, type SpaceKind } from "../../ledger/format/names.ts";
import { isoTime, type Shape } from "../../ledger/format/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import {
  type HistoryEntry,
  historyEntryOf,
  type MadeVersion,
  versionsOf,
  withEntries,
} from "../../ledger/rows/history.ts";
import { type ListedHistory, listHistories } from "../../ledger/rows/history-listing.ts";
import { storedItems } from "../../ledger/rows/items.ts";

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

/** So much is fetched together, and held until the caller has taken it. A longer history is fetched as it is read. */
const AT_ONCE = { versions: 64, bytes: 4 * 1024 * 1024 };

function exported(bytes: Uint8Array | null | undefined): ExportedContent {
  if (!bytes) return {};
  return isUtf8(bytes) ? { text: asBuffer(bytes).toString() } : { base64: asBuffer(bytes).toString("base64") };
}

async function* exportedHistory(
  { contents }: Ledger,
  { space, key }: { space: SpaceId; key: string },
  versions: Iterable<MadeVersion> | AsyncIterable<MadeVersion>,
  pacer: Pacer,
): AsyncGenerator<ExportedVersion> {
  for await (const made of versions) {
    const { version, appended, content } = made;
    const ref = content && { key, version, content };
    const bytes = ref
      ? await (appended ? contents.readAppended(space, ref, appended) : contents.readIfKept(space, ref))
      : null;
    // A version that `gc` has taken since it was listed is left out.
    if (bytes !== undefined) yield { ...historyEntryOf(made), ...exported(bytes) };
    if (pacer.due) await pacer.rest();
  }
}

async function fetchFiles(
  ledger: Ledger,
  space: SpaceId,
  files: readonly ListedHistory[],
  pacer: Pacer,
): Promise<StreamedFile[]> {
  const [made, stored] = await Promise.all([
    withEntries(
      ledger,
      space,
      files.flatMap(({ versions = [] }) => versions),
    ),
    storedItems(
      ledger,
      files.map(({ key }) => ({ space, key })),
    ),
  ]);
  const items = stored.filter((item) => item !== undefined);
  const madeByKey = Map.groupBy(made.reverse(), ({ key }) => key);
  const loaded = await ledger.contents.readListed(space, items);
  const currentByKey = new Map(items.map(({ key }, index) => [key, loaded[index]]));
  const place = parseSpaceId(space);
  return Promise.all(
    files.map(async ({ key }) => {
      const listed = madeByKey.get(key);
      const versions = listed ?? versionsOf(ledger, { space, key }, AT_ONCE.versions);
      const history = exportedHistory(ledger, { space, key }, versions, pacer);
      const current = currentByKey.get(key);
      const { expiresAt, shape } = current?.item ?? {};
      return {
        kind: place.kind,
        namespace: [...place.namespace],
        key,
        ...(expiresAt && { expiresAt: isoTime(expiresAt) }),
        ...(shape && { shape }),
        ...exported(current?.bytes),
        history: listed ? await Array.fromAsync(history) : history,
      };
    }),
  );
}

export async function* exportedFiles(ledger: Ledger, space: SpaceId): AsyncGenerator<StreamedFile> {
  const pacer = new Pacer();
  const waiting: ListedHistory[] = [];
  let [versions, bytes] = [0, 0];
  for await (const file of listHistories(ledger, space, AT_ONCE)) {
    waiting.push(file);
    versions += file.versions?.length ?? 1;
    bytes += file.bytes;
    if (versions < AT_ONCE.versions && bytes < AT_ONCE.bytes) continue;
    yield* await fetchFiles(ledger, space, waiting.splice(0), pacer);
    [versions, bytes] = [0, 0];
  }
  if (waiting.length > 0) yield* await fetchFiles(ledger, space, waiting, pacer);
}
