import type { Context } from "../../core/context.ts";
import { type Path, segmentsOf } from "../../core/path.ts";
import { parseSpaceId, type SpaceId } from "../../ledger/format/names.ts";
import type { Attributes, JournalEvent, OtherEntry } from "../../ledger/format/records.ts";
import type { Located } from "../../ledger/journal/journal.ts";
import { isChange } from "./run.ts";

/** What one run did to one file or item. */
export interface Trail {
  /** Absent if the run changed it only through the store. */
  path: Path | undefined;
  space: SpaceId;
  key: string;
  /** A context of the run in which `path` led to the space. */
  context: Context;
  /** It is a link or an empty folder. Its changes have no versions. */
  isOther: boolean;
  /** The run only put something into this empty folder. It comes back, but nobody needs to be told. */
  wasFilled?: boolean | undefined;
  /** There was nothing there before the run's first change. */
  created: boolean;
  /** Oldest first. */
  changes: (JournalEvent & { version: number; context: Context })[];
  /** Where the first move or copy to it comes among the run's events. Absent if there was none. */
  arrivedAt: number | undefined;
}

export const nameOf = ({ path, space, key }: Trail): string =>
  path ?? `item ${JSON.stringify(key)} in ${JSON.stringify(parseSpaceId(space).namespace)}`;

/** It ties the two ends of a link's move together, as the hash of its bytes does for a file. */
export const hashOfLink = (entry: OtherEntry): string | undefined =>
  entry.type === "link" ? `link ${entry.target}` : undefined;

/** The attributes that the file had before the run, if the run deleted it or moved something onto it. */
export function attributesBefore({ created, changes }: Trail): Attributes | undefined {
  const event = created
    ? undefined
    : changes.find(({ entry, mode, spelling }) => entry || spelling || mode !== undefined);
  if (!event) return undefined;
  const { entry, mode, folderModes, owner, spelling } = event;
  return { entry, mode, folderModes, owner, spelling };
}

/** Changes to links and empty folders are given the form of a file's: in the space that has them, with a key and a hash. */
function changesIn(located: Located): Located[] {
  const { event } = located;
  const { space, path, entry, created, filled } = event;
  if (space && entry) {
    const hash = created && (hashOfLink(entry) ?? `folder ${path}`);
    return [{ ...located, chain: space, event: { ...event, key: `other ${path}`, hash } }];
  }
  if (!isChange(located)) return [];
  if (!filled) return [located];
  const { action, at, tick } = event;
  return [{ ...located, event: { action, at, tick, ...filled, key: `other ${filled.path}`, filled } }, located];
}

/**
 * Once a composed name is deleted, its twin answers to that path. If the run then deleted the twin too,
 * this gives the twin's own path, to which it must return.
 */
function deletedTwin(trail: Trail | undefined, { path, hash, entry, spelling }: JournalEvent): Path | undefined {
  const last = trail?.changes.at(-1);
  if (!last || !path || !spelling || entry || hash || last.hash || last.spelling === spelling) return undefined;
  const route = segmentsOf(path as Path).slice(0, -segmentsOf(spelling as Path).length);
  return (route.map((name) => `/${name}`).join("") + spelling) as Path;
}

/** The events must be in order. */
export function trailsOf(events: readonly Located[]): Trail[] {
  const trails = new Map<string, Trail>();
  for (const [index, { chain: space, page, event }] of events.flatMap(changesIn).entries()) {
    const { key = "", version = 0, created = false, hash, from } = event;
    const { context = {} } = page;
    const twin = deletedTwin(trails.get(space + key), event);
    const [id, path] = twin ? [`${space} twin ${twin}`, twin] : [space + key, event.path];
    const trail = trails.get(id) ?? {
      path: undefined,
      space,
      key,
      context,
      isOther: event.entry !== undefined,
      wasFilled: event.entry !== undefined && event.filled !== undefined,
      created,
      changes: [],
      arrivedAt: undefined,
    };
    trails.set(id, trail);
    // A folder that the run made, and then filled, is still one that it made.
    if (trail.changes.length > 0 && event.entry && event.filled) continue;
    if (trail.path === undefined && path !== undefined) Object.assign(trail, { path, context });
    if (hash !== undefined && from !== undefined) trail.arrivedAt ??= index;
    trail.changes.push({ ...event, version, context });
  }
  return [...trails.values()];
}
