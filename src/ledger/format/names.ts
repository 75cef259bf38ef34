// How spaces and items are named. These names appear in row keys, and other layers use them too.
import { checkLimit } from "../../core/limits.ts";
import { type Path, ROOT, tryParsePath } from "../../core/path.ts";

// Both sort before every character of escaped text, so a label never sorts among its own extensions.
export const END = "\x01";
export const LABEL_END = "\x02";
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that keys reserve
const RESERVED = /[\x00-\x03]|\p{Surrogate}/gu;
// biome-ignore lint/suspicious/noControlCharactersInRegex: the escape character
const ESCAPED = /\x03([0-9a-f]{4})/g;

export function escapeText(text: string): string {
  return text.replace(RESERVED, (unit) => `\x03${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function unescapeText(text: string): string {
  return text.replace(ESCAPED, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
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

export const isActorSpace = (space: SpaceId): boolean => space.startsWith(SPACE_TAGS.actor);

export function checkKeyLength(key: string): void {
  checkLimit("keyBytes", Buffer.byteLength(escapeText(key)));
}

/** Keys that are paths form a tree. Any other key sits beside it. */
export function isPathKey(key: string): key is Path {
  return key.startsWith("/") && key !== ROOT && tryParsePath(key) === key;
}
