// What the values of rows hold, as JSON. Times are milliseconds since 1970.
import type { Context } from "../../core/context.ts";
import { CairnError } from "../../core/errors.ts";
import type { Bom } from "../../core/text.ts";
import type { Owner, Party, Quota } from "../space.ts";
import type { Lane, PagePlace } from "./keys.ts";
import type { SpaceId } from "./names.ts";

export const FORMAT_VERSION = 2;

/**
 * How to make one content from another: the parts of the new one, in order. A pair copies bytes of the old content,
 * a string stands for its UTF-8, and an object holds bytes that are not UTF-8.
 */
export type Delta = readonly (readonly [start: number, length: number] | string | { base64: string })[];

/** Bytes with a hash. They are `text` if that is set, else `patch` applied to `base`, else the blob of that hash. */
export interface Piece {
  hash: string;
  size: number;
  text?: string | undefined;
  base?: Piece | undefined;
  patch?: Delta | undefined;
}

/** The snapshot that an item's patch applies to. A snapshot is a version that is stored whole. */
export interface Base extends Piece {
  version: number;
}

/** How bytes turn back into the value that `store.put` was given. A file that was written as a file has none. */
export interface Shape {
  form: "json" | "text" | "lines" | "bytes" | "base64";
  /** A file value's other fields. */
  fields?: Record<string, unknown> | undefined;
  /** The fields that may be given to an embedding function, if the put named them. */
  index?: readonly string[] | undefined;
  /** The item refreshes on read: it expires this long after it was last read or changed. */
  slidingSeconds?: number | undefined;
}

export interface Content extends Piece {
  /** Set after an append: the bytes are the pieces of all versions from this one on, and `hash` chains theirs. */
  since?: number | undefined;
  /** Only in a version's row, which then has no blob. It applies to the nearest earlier version that is no append. */
  delta?: Delta | undefined;
  shape?: Shape | undefined;
}

export interface ItemRecord extends Content {
  base?: Base | undefined;
  version: number;
  createdAt: number;
  updatedAt: number;
  expiresAt?: number | undefined;
  bom?: Bom | undefined;
  /** The bytes do not decode under the default encoding. */
  binary?: true | undefined;
  /** In a mirror: the backend's own mark for this state of the file. */
  tag?: string | undefined;
}

export interface VersionRecord {
  /** The journal page that tells who made this version. */
  seq: number;
  /** The lane of that page. Absent for the first. */
  lane?: Lane | undefined;
  at: number;
  action: ChangeAction;
  /** Absent if this version is a deletion. */
  content?: Content | undefined;
  appended?: Piece | undefined;
  expiresAt?: number | undefined;
  /** `gc` has found this snapshot too unlike the version before it for a delta, and need not try again. */
  unlike?: true | undefined;
}

/** Of a content from its start up to some point. */
export interface LineCounts {
  newlines: number;
  /** The bytes after the last newline. */
  unfinished: number;
  /** The bytes of the longest line, with its newline. Absent if the content is not UTF-8. */
  longest?: number | undefined;
}

/** A copy of the pieces of neighbouring versions of an appended content. Its counts run up to its own end. */
export interface Pack extends LineCounts {
  /** Random, and the same in all packs of one content. After an erasure, the same keys can hold other packs. */
  series: string;
  first: number;
  last: number;
  /** The hash of version `last`. */
  hash: string;
  /** The hash and size of the pack's own bytes. */
  piece: Piece;
  /** How the row's data holds them. Absent if it has no data, because the pack is one large version's own piece. */
  codec?: "zstd" | undefined;
  newlinesBefore: number;
  /** In base64. It also covers the start of its first line, which may lie in the pack before. Absent: always searched. */
  signature?: string | undefined;
}

/** Of current items. */
export interface Usage {
  items: number;
  bytes: number;
}

/** The row of a space. Every commit reads it, and few change it. */
export interface SpaceRecord {
  /** Random. A space that is erased and written again gets another. */
  id: string;
  /** How many lanes it may have: one, until two writers have met there. */
  lanes: number;
  /** How many commits have held all the lanes. */
  holds?: number | undefined;
  /** Whom the first route that led here gave the space to. */
  owner?: Owner | undefined;
  /** What 0.1.0 took for the owner: any label that equalled an id. It is never more than a weak claim. */
  guessedOwner?: Party | undefined;
  /** How far each lane may grow beyond its head's `allowedFrom`, so that all together stay within the quota. */
  allowance?: { quota: Quota; share: Partial<Usage> } | undefined;
  /** The sum of the gaps that retention has made in its journal. */
  gaps?: string | undefined;
  /** Set while `copyStore` fills the space. It differs for each commit, so that two copies cannot interleave. */
  copying?: string | undefined;
}

/** A writer that keeps losing races asks the others to wait. Nothing but its progress depends on their doing so. */
export interface RightOfWay {
  /** Random. It starts with the name of the process that asks. */
  id: string;
  /** The keys of the rows that it needs. Absent: the whole space. */
  rows?: string[] | undefined;
  /** How long to wait before taking the writer for dead, by the clock of the one who waits. */
  ms: number;
}

/** What a head remembers of its newest page, so that the next page can do without the pointers that they would share. */
export interface Trail {
  /** The fingerprint of its actor. */
  actor?: string | undefined;
  /** Of its last event, in seconds since 1970. */
  second?: number | undefined;
  /** The fingerprint of the path, if the page has nothing but changes to one. */
  path?: string | undefined;
}

/**
 * The end of one lane's journal chain. Each commit in the lane checks and replaces it.
 * Its usage is what those commits added, less what they removed, so only the sum over all lanes means anything.
 */
export interface Head extends Usage, Trail {
  /** Random. It names the chain without naming its owner. */
  id: string;
  commits: number;
  seq: number;
  hash: string;
  /** No item that was written in this lane expires before this. */
  nextExpiry?: number | undefined;
  /** Its usage when the space's allowance was made. Absent: none. */
  allowedFrom?: Usage | undefined;
  /**
   * Set by `copyStore`. While `seq` is the head's, the lane holds nothing of the target's own. `commits` is the source's
   * as the copy began: what later ones removed without a journal entry, such as unused blobs, waits for the next copy.
   */
  copied?: { seq: number; commits: number } | undefined;
}

/**
 * Stands at `keys.fence`, where a running process of 0.1.0 looks for a space's head. `copying` stops its writes. No two
 * arrays are equal, so it never trusts what it has cached. And it cannot add `items` up, so a count fails and is not wrong.
 */
export const FENCE = JSON.stringify({ copying: 2, hash: [], items: { toString: 0 } });

export type ChangeAction =
  "write" | "edit" | "append" | "delete" | "move" | "copy" | "restore" | "revert" | "import" | "expire" | "external";

export type Action =
  | ChangeAction
  | "read"
  | "list"
  | "denied"
  | "execute"
  | "requested"
  | "approved"
  | "rejected"
  | "stale"
  | "renew"
  | "prune"
  | "erase";

/** What a disk has besides files. It has no versions. */
export type OtherEntry = { type: "link"; target: string } | { type: "folder" };

/** What an entry on disk has besides its bytes. The journal keeps those of a deleted one, so that it comes back the same. */
export interface Attributes {
  /** Absent for a file. */
  entry?: OtherEntry | undefined;
  /** The permission bits. */
  mode?: number | undefined;
  /** Those of the folders that it is in, nearest first. `null` is a new folder's usual mode. */
  folderModes?: (number | null)[] | undefined;
  /** User and group. Only a process that runs as root keeps them. */
  owner?: [number, number] | undefined;
  /** Its path from the root as the disk spells it, if that is not NFC. */
  spelling?: string | undefined;
}

/** Why something happened, beyond its action. */
export interface Details extends Attributes {
  /** The call behind a read, a listing or a refusal: "grep". On a change, "execute" if a shell command made it. */
  operation?: string | undefined;
  /** The empty folder that a new file went into, so that a revert leaves it in place. */
  filled?: (Attributes & { path: string }) | undefined;
  /** What a shell was asked to run. */
  command?: string | undefined;
  /** The two ends of a move or copy. */
  from?: string | undefined;
  fromVersion?: number | undefined;
  to?: string | undefined;
  /** On a write of a move or copy that took several commits, unless it is in the last. */
  unfinished?: true | undefined;
  approvalId?: string | undefined;
  by?: string | undefined;
  reason?: string | undefined;
  /** The run that a revert undid. */
  revertOf?: string | undefined;
}

export interface JournalEvent extends Details {
  action: Action;
  at: number;
  /** Orders one process's events: microseconds since 1970 that never repeat or step back. In 0.1.0, a count from 0. */
  tick: number;
  /** The virtual path. */
  path?: string | undefined;
  /** What a listing showed. */
  paths?: string[] | undefined;
  /** The space of the file that was read. A change is journalled in the file's own space. */
  space?: SpaceId | undefined;
  key?: string | undefined;
  version?: number | undefined;
  /** Set on every change but a deletion, and on a read that showed the current version to its thread. */
  hash?: string | undefined;
  /** The change made a file where there was none. */
  created?: true | undefined;
  /** An erasure's word for the pages of this space that it rewrote: their new digests, by `nameOfPage`. */
  redacted?: Record<string, string> | undefined;
  /** A pruning's word for the gaps in this space's journal: their sum. */
  gaps?: string | undefined;
  /** The ids of the spaces and chains that an erasure removed whole. */
  dropped?: string[] | undefined;
}

/** What one actor did in one commit. */
export interface Page {
  /** Keeps an erased page from being guessed back from its digest. */
  salt?: string | undefined;
  context?: Context | undefined;
  /** The rules did not apply. */
  admin?: true | undefined;
  erased?: true | undefined;
  /** The erased author had acted as an operator, or by a put, so the page does not show that they shared the space. */
  forOthers?: true | undefined;
  /** On a page of changes: how often the actor had gone on in another process before. */
  turn?: number | undefined;
  events: JournalEvent[];
}

export interface PageRecord {
  /** Covers the hash before it, the page's number and its digest. */
  hash: string;
  /** After an erasure: the digest of the page as it first was. */
  digest?: string | undefined;
  /** Retention removed the pages `from` that number up to this one, whose `page` is now empty. `before` is the hash before them. */
  gap?: { from: number; before: string } | undefined;
  page: Page;
}

export interface RunRecord {
  context: Context;
  /** The time of the run's first entry. */
  at: number;
}

/** Leads from a run's id to its record. Every commit of the run reads it. */
export interface RunMark {
  /** The actor's space and the time, which are in the record's key. */
  space: SpaceId;
  at: number;
  /** The time of a later entry. A run that goes on sets it about once a minute. */
  renewedAt?: number | undefined;
  /** Retention has removed some of the run's entries. */
  cut?: true | undefined;
  /** A random name of the process that made the last change, and the `turn` of its pages. */
  writer?: string | undefined;
  turn?: number | undefined;
}

export const nameOfPage = ({ lane, seq }: PagePlace): string => (lane ? `${seq} of lane ${lane}` : String(seq));

export function parseRecord<T>(value: string): T;
export function parseRecord<T>(value: string | undefined): T | undefined;
export function parseRecord<T>(value: string | undefined): T | undefined {
  try {
    return value === undefined ? undefined : (JSON.parse(value) as T);
  } catch (cause) {
    throw new CairnError("corrupt", { hint: "A stored record is not valid JSON. Run verify().", cause });
  }
}

/** Whether the event made a version of an item in its own chain's space. Pruning and renewals only name one. */
export function makesVersion({ action, key, space }: JournalEvent): boolean {
  return key !== undefined && space === undefined && action !== "prune" && action !== "renew";
}

export function isLive(item: ItemRecord | undefined, now: number): item is ItemRecord {
  return item !== undefined && (item.expiresAt === undefined || item.expiresAt > now);
}

const DAY_MS = 86_400_000;
const TWO_DIGITS = Array.from({ length: 100 }, (_, number) => String(number).padStart(2, "0"));
let lastDay = { start: Number.NaN, text: "" };

/** `toISOString`, which would otherwise be the largest cost of a listing, once per day of dates. */
export function isoTime(at: number): string {
  const start = Math.floor(at / DAY_MS) * DAY_MS;
  if (start !== lastDay.start) lastDay = { start, text: new Date(start).toISOString().slice(0, -13) };
  const part = (unitMs: number, base: number): number => Math.floor((at - start) / unitMs) % base;
  const clock = `${TWO_DIGITS[part(3_600_000, 24)]}:${TWO_DIGITS[part(60_000, 60)]}:${TWO_DIGITS[part(1000, 60)]}`;
  return `${lastDay.text}${clock}.${TWO_DIGITS[part(10, 100)]}${part(1, 10)}Z`;
}
