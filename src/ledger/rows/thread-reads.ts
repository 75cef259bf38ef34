// What the agent has read comes from the journal, so it is the same in every adapter and every process.

import type { Context } from "../../core/context.ts";
import { fingerprint } from "../../core/hash.ts";
import type { Path } from "../../core/path.ts";
import { deleteRange, deleteRows } from "../commit/deleting.ts";
import { keys, type Lane } from "../format/keys.ts";
import type { JournalEvent, PageRecord } from "../format/records.ts";
import { parseRecord } from "../format/records.ts";
import type { Located } from "../journal/journal.ts";
import { inOrder } from "../journal/order.ts";
import { type PlacedPage, pagesFrom, type SeenPage, stillHasPages } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { Actor, type Space } from "../space.ts";
import { readerOf } from "./sightings.ts";

/** A thread's reads up to some place in its caller's journal, so that a turn reads only the pages after it. */
interface Bookmark {
  /** By lane, the last page that is counted in. */
  after: Record<Lane, number>;
  /** The most recently read is last. */
  paths: Path[];
}

/** How far back in a lane a thread's first load looks for reads that came before it. */
const FIRST_LOOK_PAGES = 256;
/** The bookmark moves up once this much lies after it. */
const MOST_BEHIND = { pages: 16, entries: 400 };
const MAX_PATHS = 1000;

const isFileRead = ({ action, operation }: JournalEvent): boolean => action === "read" && operation === "read";

function bookmarkKey({ space, context: { threadId, runId }, admin }: Actor): string {
  return keys.bookmark(space.id, fingerprint([threadId ?? [runId], admin]));
}

function saveBookmark(ledger: Ledger, actor: Actor, bookmark: Bookmark, ends: readonly SeenPage[]): Promise<void> {
  return ledger.transact({
    spaces: [actor.space],
    reads: ends.map(({ key }) => key),
    run(transaction) {
      // The caller may have been erased meanwhile, or the database may have gone back in time.
      if (!stillHasPages(transaction, ends)) return;
      transaction.putRecord(actor.space, bookmarkKey(actor), bookmark);
    },
  });
}

/** The files that were read in this thread, or without one in this run. Searches and memory loads do not count. */
export async function readsOfThread(ledger: Ledger, actor: Actor): Promise<Path[]> {
  const { space, context, admin } = actor;
  const field = context.threadId === undefined ? "runId" : "threadId";
  await ledger.flushIfAny(space.id, isFileRead);
  const [bookmark, state] = await Promise.all([ledger.record<Bookmark>(bookmarkKey(actor)), ledger.state(space.id)]);
  // What an operator looks at in a thread must not change the agent's prompt.
  const isThreads = ({ record: { page } }: PlacedPage): boolean =>
    page.context?.[field] === context[field] && page.admin === admin && page.context?.operator === undefined;

  const after = new Map<Lane, number>();
  /** The last page of each lane. */
  const ends: SeenPage[] = [];
  const reads: Located[] = [];
  const behind = { pages: 0, entries: 0 };
  for (const [lane, head] of state?.heads ?? []) {
    const from = bookmark ? (bookmark.after[lane] ?? 0) : Math.max(head.seq - FIRST_LOOK_PAGES, 0);
    let last: { seq: number; hash: string } = head;
    for await (const placed of head.seq > from ? pagesFrom(ledger, space.id, { lane, seq: from + 1 }) : []) {
      const { seq, record } = placed;
      last = { seq, hash: record.hash };
      behind.pages++;
      for (const [index, event] of record.page.events.entries()) {
        behind.entries += 1 + (event.paths?.length ?? 0);
        if (isFileRead(event) && isThreads(placed))
          reads.push({ chain: space.id, lane, seq, page: record.page, event, index });
      }
    }
    after.set(lane, last.seq);
    if (last.seq > 0) ends.push({ key: keys.page(space.id, lane, last.seq), hash: last.hash });
  }
  const newestFirst = [...(bookmark?.paths ?? []), ...inOrder(reads).map(({ event }) => event.path as Path)].reverse();
  const paths = [...new Set(newestFirst)].slice(0, MAX_PATHS).reverse();
  if (!ledger.readOnly && (!bookmark || behind.pages >= MOST_BEHIND.pages || behind.entries >= MOST_BEHIND.entries))
    await saveBookmark(ledger, actor, { after: Object.fromEntries(after), paths }, ends);
  return paths;
}

/** Removes the rows that lead to what a thread has read. The journal still has the reads. */
export async function forgetThreadReads(ledger: Ledger, context: Context): Promise<void> {
  const actors = [false, true].map((admin) => new Actor(context, admin));
  const { space } = actors[0] as Actor;
  await deleteRows(ledger, space, actors.map(bookmarkKey));
  await ledger.flush(space.id);
  await deleteRange(ledger, space, keys.sightings(space.id, readerOf({ context })));
}

/** Removes the bookmarks that have only reads in them which retention has taken from the journal. */
export async function dropOldBookmarks(ledger: Ledger, space: Space): Promise<void> {
  for await (const rows of ledger.pages(keys.bookmarks(space.id))) {
    // The rows without a value are sightings.
    const bookmarks = rows.filter(({ value }) => value !== "");
    const ends = bookmarks.map(({ value }) =>
      Object.entries(parseRecord<Bookmark>(value).after ?? {}).map(([lane, seq]) => keys.page(space.id, lane, seq)),
    );
    const pages = await ledger.engine.get([...new Set(ends.flat())]);
    const kept = new Set(pages.flatMap((row) => (row && !parseRecord<PageRecord>(row.value).gap ? row.key : [])));
    const old = bookmarks.filter((_, index) => !ends[index]?.some((key) => kept.has(key)));
    await deleteRows(
      ledger,
      space,
      old.map(({ key }) => key),
    );
  }
}
