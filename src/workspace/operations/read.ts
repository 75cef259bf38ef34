import type { FileState, OpenFile, Volume } from "../../backends/backend.ts";
import { checkCount } from "../../core/arguments.ts";
import { CairnError, hasCode } from "../../core/errors.ts";
import { mimeTypeOf } from "../../core/mime-type.ts";
import { type Path, parentOf } from "../../core/path.ts";
import { UTF8 } from "../../core/text.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import { isoTime } from "../../ledger/format/records.ts";
import type { UntimedEvent } from "../../ledger/ledger.ts";
import { type HistoryEntry, historyOf, type PastVersion, readVersion } from "../../ledger/rows/history.ts";
import { unifiedDiff } from "../../text/diff.ts";
import { type PageRequest, pageOfFile, type TextPage } from "../../text/paging.ts";
import type { Target, View } from "../gate/view.ts";
import type { Entry } from "./list.ts";
import { checkNotMovedAway } from "./moved-away.ts";

export interface Stat extends Entry {
  /** Absent for a directory, and for a file on disk that is too large to read. */
  version?: number;
  mimeType?: string;
}

export interface Seen<Bytes = Uint8Array> {
  path: Path;
  bytes: Bytes;
  version: number;
  encoding: string;
}

const isPastTheEnd = ({ text, totalLines }: Pick<TextPage, "text" | "totalLines">): boolean =>
  text === "" && totalLines > 0;

export function notFound(path: Path): CairnError {
  return new CairnError("not_found", { path });
}

/** Why there is no file at a path. */
export async function noFileAt(volume: Volume, path: Path): Promise<CairnError> {
  return (await volume.typeOf(path)) === "directory" ? new CairnError("is_directory", { path }) : notFound(path);
}

export async function openFile(volume: Volume, path: Path, mayBeStale = false): Promise<OpenFile> {
  const file = await volume.read(path, mayBeStale);
  if (!file) throw await noFileAt(volume, path);
  return file;
}

/** With the hash of the version, the read counts as the thread having seen it. */
export function readEvent(
  operation: string,
  path: Path,
  space: SpaceId,
  key: string,
  version: number,
  hash?: string,
): UntimedEvent {
  return { action: "read", operation, path, space, key, version, hash };
}

export async function pastVersion(
  view: View,
  volume: Volume,
  path: Path,
  version: number,
): Promise<PastVersion & { space: SpaceId; key: string }> {
  const key = await volume.keyOf(path);
  for (const { id: space } of volume.olderHistory ? [volume.space, volume.olderHistory] : [volume.space]) {
    const past = await readVersion(view.ledger, space, key, version);
    if (!past) continue;
    if (past.bytes) await checkNotMovedAway(view, { path, space, key, version });
    return { ...past, space, key };
  }
  throw new CairnError("not_found", { path, hint: `Version ${version} never existed, or is no longer kept.` });
}

export function deletedIn(path: Path, version: number): CairnError {
  return new CairnError("not_found", { path, hint: `Version ${version} is its deletion. Use an earlier one.` });
}

/** The read is journalled only if `use` does not throw. `open` reads the current version. */
async function readWith<Bytes, T>(
  view: View,
  { rawPath, rawVersion }: { rawPath: unknown; rawVersion: unknown },
  open: (volume: Volume, path: Path) => Promise<(Pick<FileState, "key" | "item"> & { bytes: Bytes }) | undefined>,
  use: (seen: Seen<Bytes | Uint8Array>) => T,
  showsNothing?: (result: T) => boolean,
): Promise<T> {
  const wanted = checkCount("version", rawVersion, 1);
  const target = await (wanted === undefined ? view.find(rawPath) : view.findPast(rawPath));
  const { path } = target;
  const volume = view.volumeForFile(target);
  let found: { bytes: Bytes | Uint8Array | null; space: SpaceId; key: string; version: number; hash?: string };
  if (wanted === undefined) {
    const file = await open(volume, path);
    if (!file) throw await noFileAt(volume, path);
    const { bytes, key, item } = file;
    found = { bytes, key, space: volume.space.id, version: item.version, hash: item.hash };
  } else {
    found = { ...(await pastVersion(view, volume, path, wanted)), version: wanted };
  }
  const { bytes, space, key, version, hash } = found;
  if (!bytes) throw deletedIn(path, version);
  const result = use({ path, bytes, version, encoding: volume.encoding });
  const isSeen = !view.options.outOfSight && !showsNothing?.(result);
  await view.note([readEvent("read", path, space, key, version, isSeen ? hash : undefined)]);
  return result;
}

/** Reads a file or one of its versions. The read is journalled only if `use` does not throw. */
export function readFile<T>(view: View, rawPath: unknown, rawVersion: unknown, use: (seen: Seen) => T): Promise<T> {
  return readWith(view, { rawPath, rawVersion }, (volume, path) => volume.read(path), use);
}

/** Reads a range of lines. A page past the end does not count as having seen the file. */
export function readLines(
  view: View,
  rawPath: unknown,
  rawVersion: unknown,
  request: PageRequest,
): Promise<{ page: TextPage; version: number }> {
  return readWith(
    view,
    { rawPath, rawVersion },
    (volume, path) => volume.readPage(path, request),
    ({ bytes, encoding, path, version }) => ({ page: pageOfFile(bytes, encoding, path, request), version }),
    ({ page }) => isPastTheEnd(page),
  );
}

async function statFile(volume: Volume, path: Path): Promise<Stat | undefined> {
  try {
    const state = await volume.stat(path);
    if (!state) return undefined;
    const { size, version, binary, shape } = state.item;
    const mimeType =
      shape?.form === "json" ? "application/json" : mimeTypeOf(path, !binary || volume.encoding !== UTF8);
    return { path, type: "file", size, modifiedAt: isoTime(state.modifiedAt), version, mimeType };
  } catch (error) {
    const listed =
      hasCode(error, "too_large") && (await volume.list(parentOf(path))).find((entry) => entry.path === path);
    if (!listed) throw error;
    return {
      path,
      type: "file",
      size: listed.size,
      modifiedAt: isoTime(listed.modifiedAt ?? 0),
      mimeType: mimeTypeOf(path, false),
    };
  }
}

export async function stat(view: View, target: Target): Promise<Stat> {
  const { path } = target;
  const file =
    view.tree.isJunction(path) || view.policy.hides(path)
      ? undefined
      : await statFile(view.volumeForFile(target), path);
  if (!file && (await view.typeOf(target)) !== "directory") throw notFound(path);
  await view.note([{ action: "list", operation: "stat", path }]);
  return file ?? { path, type: "directory", size: 0, modifiedAt: null };
}

export async function history(view: View, target: Target, limit: number | undefined): Promise<HistoryEntry[]> {
  const { path } = target;
  const volume = view.volumeForFile(target);
  // Looking at the file records any change that was made to it outside cairnfs.
  await volume.stat(path);
  const key = await volume.keyOf(path);
  let entries = await historyOf(view.ledger, volume.space.id, key, limit);
  if (entries.length === 0 && volume.olderHistory)
    entries = await historyOf(view.ledger, volume.olderHistory.id, key, limit);
  if (entries.length === 0) throw await noFileAt(volume, path);
  await view.note([{ action: "list", operation: "history", path }]);
  const hidden = (other: string | undefined): boolean =>
    other !== undefined && (view.policy.hides(other as Path) || !view.tree.mountOf(other as Path));
  return entries.map((entry) => {
    const { from, fromVersion: _fromVersion, to, ...rest } = entry;
    return hidden(from) || hidden(to) ? rest : entry;
  });
}

export async function diff(
  view: View,
  target: Target,
  range: { from?: number | undefined; to?: number | undefined },
): Promise<string> {
  const { path } = target;
  const volume = view.volumeForFile(target);
  const to = checkCount("to", range.to, 1) ?? ((await history(view, target, 1))[0] as HistoryEntry).version;
  const from = checkCount("from", range.from, 0) ?? to - 1;
  const [before, after] = await Promise.all(
    [from, to].map(async (version) => {
      if (version === 0) return null;
      const { bytes, space, key } = await pastVersion(view, volume, path, version);
      if (bytes) await view.note([readEvent("diff", path, space, key, version)]);
      return bytes;
    }),
  );
  return unifiedDiff(path, before ?? null, after ?? null, volume.encoding);
}
