// In format 1, reading inside a backup added to the reader's chain there, at places that the source goes on to use too.
// The next copy moved such pages to a space of their own, whose third label is the id of the chain that they left.
// A migrated backup can hold both kinds, and must go on taking copies, erasures included.
import { unindexPage } from "../commit/page-index.ts";
import { FIRST_LANE, keys } from "../format/keys.ts";
import { isActorSpace, parseSpaceId, type SpaceId, spacePrefix } from "../format/names.ts";
import { type Action, type Head, type Page, type PageRecord, parseRecord } from "../format/records.ts";
import { pagesFrom } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { Actor } from "../space.ts";

/** The actions of someone who only looks. */
export const LOOKS: ReadonlySet<Action> = new Set(["read", "list", "denied", "execute"]);
/** They move in one commit. */
const MAX_PAGES = 500;

interface OwnPage {
  seq: number;
  actor: Actor;
  page: Page;
}

/** The id of the chain that format 1 moved this space's reads out of, if it did. They are erased with that chain. */
export function movedOutOf(space: SpaceId): string | undefined {
  return isActorSpace(space) ? parseSpaceId(space).namespace[2] : undefined;
}

/** Whether a copy wrote all the store's files and items. The journal of a store that is in use is never rearranged. */
export async function isUnchangedCopy(ledger: Ledger): Promise<boolean> {
  for (const kind of ["store", "thread"] as const) {
    for await (const rows of ledger.pages(keys.heads(spacePrefix(kind, []))))
      if (rows.map(({ value }) => parseRecord<Head>(value)).some(({ seq, copied }) => seq !== copied?.seq))
        return false;
  }
  return true;
}

/** Nothing unless every page from `seq` on only tells of looking. */
async function readsFrom(ledger: Ledger, space: SpaceId, seq: number): Promise<OwnPage[]> {
  const pages: OwnPage[] = [];
  for await (const page of pagesFrom(ledger, space, { lane: FIRST_LANE, seq })) {
    const { context, admin, events } = page.record.page;
    if (!context || pages.length === MAX_PAGES || !events.every(({ action }) => LOOKS.has(action))) return [];
    pages.push({ seq: page.seq, actor: new Actor(context, admin), page: page.record.page });
  }
  return pages;
}

/**
 * Takes a caller's first lane back to where the last copy left it, and journals its later pages in the backup's own lane.
 * False if there are none, or if they are more than reads.
 */
export async function moveOldReads(backup: Ledger, id: SpaceId, isUnchanged: () => Promise<boolean>): Promise<boolean> {
  if (!isActorSpace(id) || backup.lanes.home === undefined) return false;
  const head = await backup.record<Head>(keys.head(id, FIRST_LANE));
  const copiedSeq = head?.copied?.seq ?? 0;
  const pages = await readsFrom(backup, id, copiedSeq + 1);
  const space = pages[0]?.actor.space;
  if (!head || space?.id !== id || !(await isUnchanged())) return false;
  const lastCopied = await backup.record<PageRecord>(keys.page(id, FIRST_LANE, copiedSeq));
  const bookmarks = await backup.rows(keys.bookmarks(id));
  await backup.transact({
    spaces: [space],
    actors: pages.map(({ actor }) => actor),
    run(transaction) {
      // Another copy has been quicker.
      if (transaction.peekHead(space, FIRST_LANE)?.hash !== head.hash) return;
      for (const { seq, actor, page } of pages) {
        transaction.delete(space, keys.page(id, FIRST_LANE, seq));
        unindexPage(transaction, space, { space: id, lane: FIRST_LANE, seq, page });
        transaction.journal(space, actor, page.events);
      }
      for (const { key } of bookmarks) transaction.delete(space, key);
      transaction.updateHead(space, { seq: copiedSeq, hash: lastCopied?.hash ?? head.id }, FIRST_LANE);
    },
  });
  return true;
}
