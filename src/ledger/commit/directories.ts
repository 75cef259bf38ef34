// A directory has a row for exactly as long as it has entries, so they must be counted. At first the row holds their
// number. Where several writers add entries, the number is spread over one row for each lane, so that they share none.
import { CairnError } from "../../core/errors.ts";
import { ancestorsOf, type Path, parentOf, ROOT } from "../../core/path.ts";
import { keys, type Lane } from "../format/keys.ts";
import { isPathKey, type SpaceId } from "../format/names.ts";
import { isLive } from "../format/records.ts";
import type { Space } from "../space.ts";
import type { Transaction } from "./transaction.ts";

/** `emptied` is how often one of its counts has reached nothing, which makes two such commits exclude each other. */
type DirectoryRecord = number | { emptied: number };

/** In place of a lane: the count of the entries that a directory had when its number was spread. */
export const EARLIER_ENTRIES: Lane = "-";
/** Emptying a spread directory looks at every lane, which is not worth it for a small one that nobody contends for. */
const SPREAD_FROM_ENTRIES = 4;

export function beneathFile(path: string | undefined): CairnError {
  return new CairnError("not_directory", { path, hint: "Part of this path is a file, so nothing can be beneath it." });
}

/** The rows that a change at the path gets, but for those of the folders in `listed`, which it adds to. */
export function* treeReadsOf(space: SpaceId, path: Path, checksRoom: boolean, listed: Set<string>): Generator<string> {
  if (checksRoom) yield keys.directory(space, path);
  for (let folder = parentOf(path); folder !== ROOT; folder = parentOf(folder)) {
    if (listed.size === listed.add(`${checksRoom}${space}${folder}`).size) return;
    yield keys.directory(space, folder);
    if (checksRoom) yield keys.file(space, folder);
  }
}

/** Keeps the tree a tree: no file onto a directory, and none beneath a file. `path` is for the error. */
export function checkRoomForFile(transaction: Transaction, space: Space, key: string, path: string | undefined): void {
  if (!isPathKey(key)) return;
  const asDirectory = keys.directory(space.id, key);
  if (transaction.get(asDirectory)) throw new CairnError("is_directory", { path });
  transaction.relyOn(space, asDirectory);
  for (const folder of ancestorsOf(key)) {
    const asFile = keys.file(space.id, folder);
    if (isLive(transaction.record(asFile), transaction.now)) throw beneathFile(path);
    // Nobody can make a file in the place of a directory that exists.
    if (!transaction.get(keys.directory(space.id, folder))) transaction.relyOn(space, asFile);
  }
}

/** True if it is the directory's first entry. */
function addEntry(transaction: Transaction, space: Space, folder: Path): boolean {
  const rowKey = keys.directory(space.id, folder);
  const lane = transaction.enter(space);
  const countKey = keys.count(space.id, folder, lane);
  let record = transaction.record<DirectoryRecord>(rowKey) ?? 0;
  // Knowing that there is no count yet spares a round trip.
  const isFirst = typeof record === "number" || (transaction.head(space).seq === 0 && !transaction.writes(countKey));
  if (typeof record === "number") {
    const hasSeveralLanes = transaction.peekSpace(space)?.lanes !== 1;
    if (record === 0 || !hasSeveralLanes || (record < SPREAD_FROM_ENTRIES && !transaction.isContested)) {
      transaction.putRecord(space, rowKey, record + 1);
      return record === 0;
    }
    transaction.putRecord(space, keys.count(space.id, folder, EARLIER_ENTRIES), record);
    record = { emptied: 0 };
  }
  const count = isFirst ? 0 : (transaction.record<number>(countKey) ?? 0);
  transaction.putRecord(space, countKey, count + 1);
  // Written again as it is, so that the commit fails if the directory has gone meanwhile.
  if (count === 0) transaction.putRecord(space, rowKey, record);
  return false;
}

/** True if it was the directory's last entry. */
function removeEntry(transaction: Transaction, space: Space, folder: Path): boolean {
  const rowKey = keys.directory(space.id, folder);
  const record = transaction.record<DirectoryRecord>(rowKey) ?? 0;
  const lower = (key: string, count: number): boolean => {
    if (count > 1) transaction.putRecord(space, key, count - 1);
    else transaction.delete(space, key);
    return count <= 1;
  };
  if (typeof record === "number") return lower(rowKey, record);

  // Only the sum matters, so any count will do. Nobody adds to the first of these, and only this lane to the second.
  const countOf = (lane: Lane): { key: string; count: number } => {
    const key = keys.count(space.id, folder, lane);
    return { key, count: transaction.record<number>(key) ?? 0 };
  };
  const ample = [EARLIER_ENTRIES, transaction.enter(space)].map(countOf).find(({ count }) => count > 1);
  if (ample) return lower(ample.key, ample.count);
  const counts = [EARLIER_ENTRIES, ...transaction.lanesOf(space)].map(countOf).sort((a, b) => b.count - a.count);
  const [largest, next] = counts as [(typeof counts)[number], (typeof counts)[number]];
  if (!lower(largest.key, largest.count)) return false;
  if (next.count > 0) {
    transaction.putRecord(space, rowKey, { emptied: record.emptied + 1 } satisfies DirectoryRecord);
    return false;
  }
  for (const { key } of counts) transaction.relyOn(space, key);
  transaction.delete(space, rowKey);
  return true;
}

/** Counts a new item in its directory, and each directory that it brings about in the one above. */
export function countIn(transaction: Transaction, space: Space, key: string): void {
  if (isPathKey(key)) ancestorsOf(key).every((folder) => addEntry(transaction, space, folder));
}

export function countOut(transaction: Transaction, space: Space, key: string): void {
  if (isPathKey(key)) ancestorsOf(key).every((folder) => removeEntry(transaction, space, folder));
}
