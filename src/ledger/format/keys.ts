import { type Path, prefixOf, ROOT } from "../../core/path.ts";
import type { Range } from "../../engines/engine.ts";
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

export function parseVersionRow(space: SpaceId, rowKey: string): { key: string; version: number } {
  const end = rowKey.lastIndexOf(END);
  return {
    key: unescapeText(rowKey.slice(1 + space.length, end)),
    version: numberAfter(rowKey.slice(0, end + 1), rowKey),
  };
}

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

  heads: (idPrefix: string) => `h${idPrefix}`,
  head: (space: SpaceId, lane: Lane) => `h${space}${lane}`,

  page: (space: SpaceId, lane: Lane, seq: number) => `j${space}${lanePart(lane)}${sortable(seq)}`,
  /** Where format 1 had the head. What stands there now stops a process of that release from writing to the space. */
  fence: (space: SpaceId) => `j${space}~`,

  runLinks: (run: string) => `r${run}+`,
  runLink: (run: string, space: SpaceId, { lane, seq }: PagePlace) =>
    `r${run}+${space}${lanePart(lane)}${sortable(seq)}`,
  runMark: (run: string, actor: string) => `r${run}!${actor}`,
  runMarks: (run: string) => `r${run}!`,
  runs: "u",
  run: (at: number, actor: string) => `u${sortable(at)}${actor}`,

  allIntents: (idPrefix = "") => `i${idPrefix}`,
  intents: (space: SpaceId, key: string) => `i${space}${escapeText(key)}${END}`,

  requests: "q",
  request: (id: string) => `q${id}`,
  requestBlobs: (space: SpaceId, id: string) => `b${space}${id}:`,
  openRequests: "p",
  openRequest: (change: string) => `p${change}`,
  ticket: (ticket: string) => `k${ticket}`,
};

/** The hash of the content that a row of `keys.vectors` was made from. */
export function hashOfVectorRow(space: SpaceId, rowKey: string): string {
  return rowKey.slice(1 + space.length, rowKey.lastIndexOf(END));
}

export function parseRunLink(run: string, rowKey: string): PagePlace & { space: SpaceId } {
  const space = rowKey.slice(keys.runLinks(run).length, rowKey.lastIndexOf(END) + 1) as SpaceId;
  return { space, ...parsePagePlace(rowKey) };
}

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
