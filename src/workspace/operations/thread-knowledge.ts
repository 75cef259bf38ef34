// Whether a thread knows what a file holds now, and so may replace it without losing what somebody else put there.
import type { FileState, Volume } from "../../backends/backend.ts";
import { hasCode } from "../../core/errors.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import type { JournalEvent } from "../../ledger/format/records.ts";
import { versionsOf } from "../../ledger/rows/history.ts";
import { hasSighting, readerOf } from "../../ledger/rows/sightings.ts";
import type { View } from "../gate/view.ts";

interface Place {
  volume: Volume;
  key: string;
  version: number;
}

/** A thread must read again after this many of its own changes in a row, so that the check has a bounded cost. */
const MAX_VERSIONS = 1000;
const VERSIONS_AT_ONCE = 8;

const markOf = (
  space: SpaceId | undefined,
  key: string | undefined,
  version: number | undefined,
  hash: string | undefined,
): string => JSON.stringify([space, key, version, hash]);

/** Where a moved or copied file came from, unless the caller can no longer reach that. */
async function sourceOf(view: View, { from, fromVersion }: JournalEvent): Promise<Place | undefined> {
  if (from === undefined || fromVersion === undefined) return undefined;
  try {
    const target = view.resolve(from);
    const volume = view.volumeForFile(target);
    return { volume, key: await volume.keyOf(target.path), version: fromVersion };
  } catch (error) {
    if (hasCode(error, "denied", "missing_identity", "is_directory")) return undefined;
    throw error;
  }
}

/**
 * Follows the thread's own changes back from a version. It gives true if the thread wrote all of the content.
 * Otherwise it leaves in `marks` the versions that it passed: a thread that saw any of them knows the rest.
 */
async function isOwnWork(view: View, place: Place, marks: Set<string>): Promise<boolean> {
  const { volume, key } = place;
  const thread = readerOf(view.actor);
  const inGraph = view.options.graphFiles !== undefined && volume.traits.perThread;
  let returned: string | undefined;
  const versions = versionsOf(view.ledger, { space: volume.space.id, key, newest: place.version }, VERSIONS_AT_ONCE);
  for await (const { version, content, page, event } of versions) {
    const hash = content?.hash;
    if (place.version - version >= MAX_VERSIONS || marks.size >= MAX_VERSIONS) break;
    if (returned !== undefined && hash !== returned) continue;
    marks.add(markOf(volume.space.id, key, version, hash));
    // A rewind, or a subagent's own copy of the state, brings an earlier content back as a version that nobody made.
    returned = inGraph && event?.action === "external" ? hash : undefined;
    if (returned !== undefined) continue;
    if (!page || !event || hash === undefined || readerOf(page) !== thread) break;
    const { action, operation, created } = event;
    if (action === "move" || action === "copy") {
      const source = await sourceOf(view, event);
      return source !== undefined && isOwnWork(view, source, marks);
    }
    if (action !== "write" && action !== "edit" && action !== "append") break;
    // A command such as `sed -i` writes a whole file without showing it, so it is taken for an edit.
    if (created || (action === "write" && operation !== "execute")) return true;
  }
  return false;
}

/** Whether the caller's thread has seen or written this version, or made it from one that it had. */
export async function threadKnows(view: View, volume: Volume, { key, item }: FileState): Promise<boolean> {
  const { version, hash } = item;
  const marks = new Set([markOf(volume.space.id, key, version, hash)]);
  if (await isOwnWork(view, { volume, key, version }, marks)) return true;
  return hasSighting(view.ledger, view.actor, (read) =>
    marks.has(markOf(read.space, read.key, read.version, read.hash)),
  );
}
