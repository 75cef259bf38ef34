// The only code that builds engine keys. docs/storage-format.md lists them.
import { checkLimit } from "../../core/limits.ts";
import { type Path, prefixOf, ROOT, tryParsePath } from "../../core/path.ts";
import type { Range } from "../../engines/engine.ts";

// Both sort before every character of escaped text, so a label never sorts among its own extensions.
const END = "\x01";
const LABEL_END = "\x02";
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that keys reserve
const RESERVED = /[\x00-\x03]|\p{Surrogate}/gu;
// biome-ignore lint/suspicious/noControlCharactersInRegex: the escape character
const ESCAPED = /\x03([0-9a-f]{4})/g;

function escapeText(text: string): string {
  return text.replace(RESERVED, (unit) => `\x03${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function unescapeText(text: string): string {
  return text.replace(ESCAPED, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

/** Sorts as the number does: a letter for the length, then the digits. */
function sortable(count: number): string {
  const digits = Math.ceil(count).toString(36);
  return String.fromCharCode(96 + digits.length) + digits;
}

export function numberAfter(prefix: string, rowKey: string): number {
  const start = prefix.length + 1;
  return Number.parseInt(rowKey.slice(start, start + rowKey.charCodeAt(prefix.length) - 96), 36);
}

const SPACE_TAGS = { store: "s", thread: "t", mirror: "m", actor: "a", system: "y" } as const;

export type SpaceKind = keyof typeof SPACE_TAGS;

/** A kind and a namespace, encoded. */
export type SpaceId = string & { readonly brand: "SpaceId" };

/** What the id of this namespace, and of every namespace beneath it, starts with. */
export function spacePrefix(kind: SpaceKind, namespace: readonly string[]): string {
  return SPACE_TAGS[kind] + namespace.map((label) => escapeText(label) + LABEL_END).join("");
}

export function spaceId(kind: SpaceKind, namespace: readonly string[]): SpaceId {
  const prefix = spacePrefix(kind, namespace);
  checkLimit("namespaceBytes", Buffer.byteLength(prefix) - 1);
  return (prefix + END) as SpaceId;
}

export function parseSpaceId(id: SpaceId): { kind: SpaceKind; namespace: string[] } {
  const kind = (Object.keys(SPACE_TAGS) as SpaceKind[]).find((name) => SPACE_TAGS[name] === id[0]) as SpaceKind;
  return { kind, namespace: id.slice(1, -1).split(LABEL_END).slice(0, -1).map(unescapeText) };
}

/** The space of a row whose key is one letter, then a space id. */
export function spaceOfRow(rowKey: string): SpaceId {
  return rowKey.slice(1, rowKey.indexOf(END) + 1) as SpaceId;
}

export function checkKeyLength(key: string): void {
  checkLimit("keyBytes", Buffer.byteLength(escapeText(key)));
}

/** Keys that are paths form a tree. Any other key sits beside it. */
export function isPathKey(key: string): key is Path {
  return key.startsWith("/") && key !== ROOT && tryParsePath(key) === key;
}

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

  tombstones: (space: SpaceId) => `t${space}`,
  tombstone: (space: SpaceId, key: string) => `t${space}${escapeText(key)}`,

  allVersions: (space: SpaceId) => `v${space}`,
  versions: (space: SpaceId, key: string) => `v${space}${escapeText(key)}${END}`,
  version: (space: SpaceId, key: string, version: number) => keys.versions(space, key) + sortable(version),

  blobs: (space: SpaceId, shelf = "") => `b${space}${shelf}`,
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
  sighting: (space: SpaceId, reader: string, seq: number) => keys.sightings(space, reader) + sortable(seq),

  expiries: (space: SpaceId) => `x${space}`,
  expiry: (space: SpaceId, at: number, key: string) => `x${space}${sortable(at)}${escapeText(key)}`,

  journal: (space: SpaceId) => `j${space}`,
  page: (space: SpaceId, seq: number) => `j${space}${sortable(seq)}`,
  /** Right after the newest page, so that a commit touches one place for both. */
  head: (space: SpaceId) => `j${space}~`,

  runLinks: (run: string) => `r${run}+`,
  runLink: (run: string, space: SpaceId, seq: number) => `r${run}+${space}${sortable(seq)}`,
  runMark: (run: string, actor: string) => `r${run}!${actor}`,
  runMarks: (run: string) => `r${run}!`,
  runs: "u",
  run: (at: number, actor: string) => `u${sortable(at)}${actor}`,

  allIntents: (idPrefix = "") => `i${idPrefix}`,
  intents: (space: SpaceId, key: string) => `i${space}${escapeText(key)}${END}`,

  requests: "q",
  request: (id: string) => `q${id}`,
  openRequests: "p",
  openRequest: (change: string) => `p${change}`,
  ticket: (ticket: string) => `k${ticket}`,
};

/** The hash of the content that a row of `keys.vectors` was made from. */
export function hashOfVectorRow(space: SpaceId, rowKey: string): string {
  return rowKey.slice(1 + space.length, rowKey.lastIndexOf(END));
}

export function parseRunLink(run: string, rowKey: string): { space: SpaceId; seq: number } {
  const spaceEnd = rowKey.lastIndexOf(END) + 1;
  const space = rowKey.slice(keys.runLinks(run).length, spaceEnd) as SpaceId;
  return { space, seq: numberAfter(rowKey.slice(0, spaceEnd), rowKey) };
}

/** Every prefix in `keys` ends in an ASCII character. */
export function prefixRange(prefix: string): Range {
  return { from: prefix, to: prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) + 1) };
}

/** The smallest key that is greater than `rowKey`. */
export function justAfter(rowKey: string): string {
  return rowKey + END;
}
