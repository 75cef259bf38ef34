import { CairnError } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { type AsDelta, layoutOf } from "../content/layout.ts";
import { blobKeys, chainedHash, hasBytes, type Storable, storedItem } from "../content/new-content.ts";
import type { ContentReader, Replacement } from "../content/reader.ts";
import { keys } from "../format/keys.ts";
import { isPathKey } from "../format/names.ts";
import {
  type ChangeAction,
  type Content,
  type Details,
  type ItemRecord,
  isLive,
  type JournalEvent,
  type Usage,
  type VersionRecord,
} from "../format/records.ts";
import { expiryAfter, fixedExpiryOf } from "../rows/expiry.ts";
import type { Actor, Space } from "../space.ts";
import { checkRoomForFile, countIn, countOut, treeReadsOf } from "./directories.ts";
import { keepWithinQuota, NO_USAGE } from "./quota.ts";
import type { Transaction } from "./transaction.ts";

/** One new version of one item. */
export interface Change {
  space: Space;
  key: string;
  action: ChangeAction;
  /** `null` deletes. */
  content: Storable | null;
  /** Add `content` to the end of what is there. */
  append?: boolean | undefined;
  /** `null`: the item must not exist. */
  ifVersion?: number | null | undefined;
  /** The hash that the version must have. After an erasure, a version's number comes again. */
  ifHash?: string | undefined;
  /** The virtual path, for the journal and for errors. */
  path?: string | undefined;
  /** Keep the tree a tree: no file onto a directory, and none beneath a file. */
  asFile?: boolean | undefined;
  expiresAt?: number | undefined;
  /** For an import: the item's own times. The journal still says when it arrived. */
  createdAt?: number | undefined;
  updatedAt?: number | undefined;
  /** The item's own times take this in place of the time of the commit. */
  at?: number | undefined;
  /** Fail with `conflict` if the item's time is not up, as after a renewal. */
  ifExpired?: boolean | undefined;
  tag?: string | undefined;
  details?: Details | undefined;
}

/** What the changes of one job share. */
export interface Writing {
  transaction: Transaction;
  contents: ContentReader;
  actor: Actor | undefined;
  tick: number;
}

/** A smaller write saves too little by a delta to pay for reading the old content. */
const COMPARED_FROM_BYTES = 16 * 1024;

/** What to do before the changes are applied, so that the large ones can be stored as deltas. Mostly nothing. */
export function preparationOf(contents: ContentReader, changes: readonly Change[]): (() => Promise<void>) | undefined {
  const large: Replacement[] = [];
  for (const { space, key, content, append, ifVersion } of changes) {
    if (content?.bytes && content.piece.size >= COMPARED_FROM_BYTES && !append && ifVersion !== null)
      large.push({ space: space.id, key, piece: content.piece });
  }
  return large.length > 0 ? () => contents.fetchReplaced(large) : undefined;
}

/** The rows that `applyChanges` nearly always gets for these changes. */
export function readsOf(changes: readonly Change[]): string[] {
  const reads: string[] = [];
  const listedFolders = new Set<string>();
  for (const { space, key, content, asFile, ifVersion } of changes) {
    const { id } = space;
    if (content) reads.push(...blobKeys(keys.blobs(id), content.piece));
    reads.push(keys.item(id, key));
    // Replacing a version that must exist leaves the tree as it is.
    if (!content || !ifVersion) {
      if (content) reads.push(keys.tombstone(id, key));
      if (isPathKey(key)) reads.push(...treeReadsOf(id, key, Boolean(content && asFile), listedFolders));
    }
  }
  return reads;
}

export function versionConflict(path: string, expected: number | null, actual: number | null): CairnError {
  const state = (version: number | null): string => (version === null ? "absent" : `at version ${version}`);
  const hint = `It is ${state(actual)}, not ${state(expected)}. Read it again, then repeat the change.`;
  return new CairnError("conflict", { path, hint });
}

export function checkHash(path: string, expected: string | undefined, item: ItemRecord | undefined): void {
  if (expected === undefined || expected === item?.hash) return;
  throw new CairnError("conflict", {
    path,
    hint: "It was erased and made anew. Read it again, then repeat the change.",
  });
}

function nextItem(
  change: Change,
  content: Storable,
  live: ItemRecord | undefined,
  version: number,
  now: number,
): ItemRecord {
  const before = change.append ? live : undefined;
  const { piece } = content;
  const size = (before?.size ?? 0) + piece.size;
  checkLimit("fileBytes", size, change.path);
  const slidingExpiry = expiryAfter(now, content.shape?.slidingSeconds);
  return {
    version,
    createdAt: change.createdAt ?? live?.createdAt ?? change.at ?? now,
    updatedAt: change.updatedAt ?? change.at ?? now,
    expiresAt: change.action === "import" ? (change.expiresAt ?? slidingExpiry) : (slidingExpiry ?? change.expiresAt),
    tag: change.tag,
    hash: before ? chainedHash(before.hash, piece.hash) : piece.hash,
    size,
    text: before ? undefined : piece.text,
    since: before && (before.since ?? before.version),
    shape: content.shape,
    bom: (before ?? content).bom,
    binary: (before ?? content).binary,
  };
}

/**
 * Stores the content's blob, unless the space has it already or a delta does instead.
 * `gc` holds the space while it deletes blobs, so one that is seen here is still there when the commit lands.
 */
function storeContent(
  { transaction, contents }: Writing,
  { space, key, path, append }: Change,
  content: Storable,
  live: ItemRecord | undefined,
): AsDelta | undefined {
  const prefix = keys.blobs(space.id);
  const isStored = blobKeys(prefix, content.piece).every((rowKey) => transaction.peek(rowKey) !== undefined);
  if (!hasBytes(content)) {
    if (isStored) return undefined;
    throw new CairnError("conflict", { path: path ?? key, hint: "Its source was replaced or erased. Try again." });
  }
  const layout = isStored
    ? { rows: [] }
    : layoutOf(prefix, content, append ? undefined : live, (item) => contents.atHand(item));
  if (!live) contents.keepIfCheap(content.piece.hash, content.bytes);
  else if (!append) contents.keep(content.piece.hash, content.bytes);
  if ("delta" in layout) return layout;
  for (const row of layout.rows) transaction.put(space, row);
  return undefined;
}

function applyChange(writing: Writing, change: Change): number | undefined {
  const { transaction, actor, tick } = writing;
  const { space, key, content, action, ifVersion } = change;
  const { now } = transaction;
  const itemKey = keys.item(space.id, key);
  const stored = transaction.record<ItemRecord>(itemKey);
  const live = isLive(stored, now) ? stored : undefined;
  const target = action === "expire" ? stored : live;
  if (ifVersion !== undefined && ifVersion !== (target?.version ?? null)) {
    throw versionConflict(change.path ?? key, ifVersion, target?.version ?? null);
  }
  checkHash(change.path ?? key, change.ifHash, target);
  if (change.ifExpired && live) throw new CairnError("conflict", { path: change.path ?? key });
  if (!content && !target) return undefined;
  if (content && !live && change.asFile) checkRoomForFile(transaction, space, key, change.path);

  const tombstoneKey = keys.tombstone(space.id, key);
  const previous = stored?.version ?? transaction.record<number>(tombstoneKey) ?? 0;
  const version = previous + 1;
  const item = content ? nextItem(change, content, live, version, now) : undefined;
  if (stored?.expiresAt !== undefined) transaction.delete(space, keys.expiry(space.id, stored.expiresAt, key));
  const asDelta = content ? storeContent(writing, change, content, live) : undefined;
  if (item && content) {
    transaction.putRecord(
      space,
      itemKey,
      asDelta ? storedItem(item, asDelta) : item,
      item.since ? undefined : content.signature,
    );
    if (item.expiresAt !== undefined)
      transaction.putRecord(space, keys.expiry(space.id, item.expiresAt, key), { key, version });
    // Deleting the tombstone checks it even if there is none, so the commit fails if the item came and went meanwhile.
    if (!stored) transaction.delete(space, tombstoneKey);
  } else {
    transaction.delete(space, itemKey);
    transaction.putRecord(space, tombstoneKey, version);
  }
  const added = Number(Boolean(item)) - Number(Boolean(stored));
  if (added > 0) countIn(transaction, space, key);
  if (added < 0) countOut(transaction, space, key);

  const created = item && !live ? true : undefined;
  const event: JournalEvent = { action, at: now, tick, path: change.path, key, version, hash: item?.hash, created };
  const { lane, seq } = transaction.journalChange(space, actor, Object.assign(event, change.details));
  const head = transaction.head(space);
  const kept: Content | undefined = item && {
    hash: item.hash,
    size: item.size,
    text: item.text,
    since: item.since,
    delta: asDelta?.delta,
    shape: item.shape,
  };
  const record: VersionRecord = {
    seq,
    lane: lane || undefined,
    at: now,
    action,
    content: kept,
    appended: item?.since ? content?.piece : undefined,
    expiresAt: fixedExpiryOf(item),
  };
  transaction.putRecord(space, keys.version(space.id, key, version), record);
  transaction.updateHead(space, {
    items: head.items + added,
    bytes: head.bytes + (item?.size ?? 0) - (stored?.size ?? 0),
    nextExpiry: item?.expiresAt === undefined ? head.nextExpiry : Math.min(item.expiresAt, head.nextExpiry ?? Infinity),
  });
  return version;
}

/**
 * Writes each item with its history and its journal entry, and leaves the journal's pages open.
 * Gives the new versions, and `undefined` for the deletion of what was not there.
 */
export function applyChanges(writing: Writing, changes: readonly Change[]): (number | undefined)[] {
  const { transaction } = writing;
  const touched = new Map<string, { first: Change; before: Usage }>();
  const versions = changes.map((change) => {
    const { space } = change;
    if (!touched.has(space.id))
      touched.set(space.id, { first: change, before: transaction.peekHead(space) ?? NO_USAGE });
    return applyChange(writing, change);
  });
  for (const { first, before } of touched.values()) keepWithinQuota(transaction, first.space, before, first.path);
  return versions;
}
