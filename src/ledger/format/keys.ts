import { fingerprint } from "../../core/hash.ts";
import { type Path, prefixOf, ROOT } from "../../core/path.ts";
import type { Range, Row } from "../../engines/engine.ts";
import { END, escapeText, isPathKey, LABEL_END, type SpaceId, unescapeText } from "./names.ts";

/** Sorts as the number does: a letter for the length, then the digits. */
function sortable(count: number): string {
  const digits = Math.ceil(count).toString(36);
  return String.fromCharCode(96 + digits.length) + digits;
}

export function numberAfter(prefix: string, rowKey: string): number {
  const start = prefix.length + 1;
  return Number.parseInt(rowKey.slice(start, start + rowKey.charCodeAt(prefix.length) - 96), 36);
}

/** The space of a row whose key is one letter, then a space id. */
export function spaceOfRow(rowKey: string): SpaceId {
  return rowKey.slice(1, rowKey.indexOf(END) + 1) as SpaceId;
}

/** Names one of a space's journal chains. It holds only letters, digits and hyphens. */
export type Lane = string;

export const FIRST_LANE: Lane = "";

/** Where a page is in its space's journal. */
export interface PagePlace {
  lane: Lane;
  seq: number;
}

/** The first lane's pages come first, and each lane's are together. */
const lanePart = (lane: Lane): string => (lane === FIRST_LANE ? "" : `|${lane}+`);

/** Of a row whose key ends in a space id and a page's place. */
export function parsePagePlace(rowKey: string): PagePlace {
  const start = rowKey.lastIndexOf(END) + 1;
  const seqStart = rowKey[start] === "|" ? rowKey.lastIndexOf("+") + 1 : start;
  const lane = seqStart === start ? FIRST_LANE : rowKey.slice(start + 1, seqStart - 1);
  return { lane, seq: numberAfter(rowKey.slice(0, seqStart), rowKey) };
}

export const laneOfHeadRow = (rowKey: string): Lane => rowKey.slice(rowKey.indexOf(END) + 1);

export const isHeadRow = (rowKey: string): boolean => rowKey.startsWith(keys.heads(""));

export const isCountRow = (rowKey: string): boolean => rowKey.startsWith(keys.counts(""));

/** The parent comes first, so that one directory's entries are neighbours whatever lies beneath them. */
function placeOf(path: Path): string {
  const nameStart = path.lastIndexOf("/") + 1;
  return path.slice(0, nameStart) + END + path.slice(nameStart);
}

/** Whether the row is that of a file or an item, as opposed to a directory's or any other. */
export function isItemRow(rowKey: string): boolean {
  return rowKey.startsWith(keys.items("")) && !rowKey.endsWith(LABEL_END);
}

/** The item key or directory path that a row of `keys.items` stands for. */
export function parseItemRow(space: SpaceId, rowKey: string): { key: string; isPath: boolean; isDirectory: boolean } {
  const start = 1 + space.length;
  const parentEnd = rowKey.indexOf(END, start);
  if (parentEnd === start) return { key: unescapeText(rowKey.slice(start + 1)), isPath: false, isDirectory: false };
  const isDirectory = rowKey.endsWith(LABEL_END);
  const name = rowKey.slice(parentEnd + 1, isDirectory ? -1 : undefined);
  return { key: rowKey.slice(start, parentEnd) + name, isPath: true, isDirectory };
}

/** For the row of a pack, it gives the version that the pack's series starts with. */
export function parseVersionRow(space: SpaceId, rowKey: string): { key: string; version: number } {
  const end = rowKey.lastIndexOf(END);
  return {
    key: unescapeText(rowKey.slice(1 + space.length, end)),
    version: numberAfter(rowKey.slice(0, end + 1), rowKey),
  };
}

const labels = (ids: readonly string[]): string => ids.map((id) => escapeText(id) + END).join("");

/** A plural gives the prefix of all such keys. */
export const keys = {
  format: "!format",
  migration: "!migration",
  home: "!home",

  spaces: (idPrefix: string) => `n${idPrefix}`,
  space: (space: SpaceId) => `n${space}`,

  items: (idPrefix: string) => `f${idPrefix}`,
  item: (space: SpaceId, key: string): string =>
    isPathKey(key) ? keys.file(space, key) : `f${space}${END}${escapeText(key)}`,
  /** The item at a path other than the root. */
  file: (space: SpaceId, path: Path) => `f${space}${placeOf(path)}`,
  /** Sorts where an item of that name would, so that a directory's rows are in the order of their paths. */
  directory: (space: SpaceId, path: Path) => `f${space}${placeOf(path)}${LABEL_END}`,
  children: (space: SpaceId, directory: Path) => `f${space}${prefixOf(directory)}${END}`,
  descendants: (space: SpaceId, directory: Path) => `f${space}${directory === ROOT ? "" : prefixOf(directory)}`,
  looseItems: (space: SpaceId) => `f${space}${END}`,

  counts: (idPrefix: string) => `d${idPrefix}`,
  count: (space: SpaceId, directory: Path, lane: Lane) => `d${space}${directory}${END}${lane}`,

  tombstones: (space: SpaceId) => `t${space}`,
  tombstone: (space: SpaceId, key: string) => `t${space}${escapeText(key)}`,

  allVersions: (space: SpaceId) => `v${space}`,
  versions: (space: SpaceId, key: string) => `v${space}${escapeText(key)}${END}`,
  version: (space: SpaceId, key: string, version: number) => keys.versions(space, key) + sortable(version),

  blobs: (space: SpaceId) => `b${space}`,
  blob: (blobsPrefix: string, hash: string, chunk: number) => blobsPrefix + hash + sortable(chunk),

  allPacks: (space: SpaceId) => `c${space}`,
  packs: (space: SpaceId, key: string, since: number) => `c${space}${escapeText(key)}${END}${sortable(since)}`,
  /** Both numbers grow from pack to pack, so a scan can start at the pack that holds a line. */
  pack: (packsPrefix: string, newlines: number, lastVersion: number) =>
    packsPrefix + sortable(newlines) + sortable(lastVersion),

  vectors: (space: SpaceId) => `e${space}`,
  vector: (space: SpaceId, hash: string, variant: string) => `e${space}${hash}${END}${variant}`,
  /** Among the vectors, under a hash that no content has, so that every erasure and every pruning removes them. */
  segments: (space: SpaceId, variant: string) => `e${space}~${END}${variant}+`,
  segmentBlobs: (space: SpaceId, variant: string) => `e${space}~${END}${variant}=`,

  bookmarks: (space: SpaceId) => `m${space}`,
  /** The name is a fingerprint of the thread or run. */
  bookmark: (space: SpaceId, name: string) => `m${space}${name}`,
  /** Among the bookmarks, so that they go wherever those go. */
  sightings: (space: SpaceId, reader: string) => `m${space}${reader}+`,
  sighting: (space: SpaceId, reader: string, tick: number, { lane, seq }: PagePlace) =>
    keys.sightings(space, reader) + sortable(tick) + END + lanePart(lane) + sortable(seq),

  expiries: (space: SpaceId) => `x${space}`,
  expiry: (space: SpaceId, at: number, key: string) => `x${space}${sortable(at)}${escapeText(key)}`,

  rightOfWay: (space: SpaceId) => `w${space}`,

  heads: (idPrefix: string) => `h${idPrefix}`,
  head: (space: SpaceId, lane: Lane) => `h${space}${lane}`,

  page: (space: SpaceId, lane: Lane, seq: number) => `j${space}${lanePart(lane)}${sortable(seq)}`,
  /** Where format 1 had the head. What stands there now stops a process of that release from writing to the space. */
  fence: (space: SpaceId) => `j${space}~`,

  /** What follows a pointer's prefix, to say which page it leads to. */
  pageTarget: (space: SpaceId, { lane, seq }: PagePlace) => `${space}${lanePart(lane)}${sortable(seq)}`,
  byRun: (run: string, actor?: string) => (actor ? `K${run}${actor}${END}` : `K${run}`),
  bySecond: (second: number) => `T${sortable(second)}${END}`,
  byPath: "L",
  byVersionRead: "V",
  /** In one of those two indexes: the pointers for one name, and those that stand for many beneath a directory. */
  named: (index: string, name: string) => `${index}${name}${END}`,
  beneath: (index: string, directory: string) => `${index}${directory}${LABEL_END}`,

  allRunMarks: "r",
  runMarks: (run: string) => `r${run}!`,
  runMark: (run: string, actor: string) => `r${run}!${actor}`,
  /** Three kinds of list: the records under an actor's space, and pointers to them from a wider party and from a thread. */
  runs: (idPrefix: string) => `R${idPrefix}`,
  runsWithin: (partysSpace: SpaceId) => `U${partysSpace}`,
  runsOfThread: (thread: string, ...userAndTenant: string[]) => `H${thread}${labels(userAndTenant)}`,
  run: (list: string, at: number, actor: string) => `${list}${sortable(at)}${actor}`,

  ownedSpaces: (ownerId: string, ...userAndTenant: string[]) => `O${ownerId}${labels(userAndTenant)}`,

  allIntents: (idPrefix = "") => `i${idPrefix}`,
  intents: (space: SpaceId, key: string) => `i${space}${escapeText(key)}${END}`,

  requests: (idPrefix: string) => `Q${idPrefix}`,
  request: (asker: SpaceId, id: string) => `Q${asker}${id}`,
  requestBlobs: (asker: SpaceId, id: string) => `b${asker}${id}:`,
  openRequests: (idPrefix: string) => `P${idPrefix}`,
  openRequest: (asker: SpaceId, change: string) => `P${asker}${change}`,
  askerOfRequest: (id: string) => `I${id}`,
  requestsOfUser: (userId: string) => `A${labels([userId])}`,
  requestsToChange: (space: SpaceId) => `W${space}`,
  ticket: (ticket: string) => `k${ticket}`,
};

/** The hash of the content that a row of `keys.vectors` was made from. */
export function hashOfVectorRow(space: SpaceId, rowKey: string): string {
  return rowKey.slice(1 + space.length, rowKey.lastIndexOf(END));
}

/** The page that a pointer leads to. */
export function parsePageTarget(rowKey: string): PagePlace & { space: SpaceId } {
  const [named, beneath] = [rowKey.indexOf(END), rowKey.indexOf(LABEL_END)];
  const start = 1 + (beneath < 0 ? named : Math.min(named, beneath));
  return { space: rowKey.slice(start, rowKey.lastIndexOf(END) + 1) as SpaceId, ...parsePagePlace(rowKey) };
}

const FINGERPRINT_CHARS = fingerprint("").length;

/** Of a run's mark, its record, or a pointer to that. */
export const actorOfRunRow = (rowKey: string): string => rowKey.slice(-FINGERPRINT_CHARS);

/** The key of the record that a row of `runsWithin` or `runsOfThread` leads to. */
export const recordOfRunPointer = ({ key, value }: Row): string =>
  keys.runs(value) + key.slice(key.lastIndexOf(END) + 1);

/** The space that a row of `ownedSpaces` leads to. */
export const parseOwnedSpace = (rowKey: string): SpaceId => (rowKey.split(END).at(-2) + END) as SpaceId;

/** The pages of all of a space's lanes. */
export function journalRange(space: SpaceId): Range {
  return { from: keys.page(space, FIRST_LANE, 0), to: keys.fence(space) };
}

export function laneRange(space: SpaceId, lane: Lane, firstSeq: number, lastSeq = Number.MAX_SAFE_INTEGER - 1): Range {
  return { from: keys.page(space, lane, firstSeq), to: keys.page(space, lane, lastSeq + 1) };
}

/** Every prefix in `keys` ends in an ASCII character. */
export function prefixRange(prefix: string): Range {
  return { from: prefix, to: prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) + 1) };
}

/** The smallest key that is greater than `rowKey`. */
export function justAfter(rowKey: string): string {
  return rowKey + END;
}
