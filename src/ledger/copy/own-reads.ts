// Looking into a backup adds to the reader's journal there, at places in the chain that the source will also use.
// Before a copy goes on, such pages move to a chain of their own, so that the backup keeps both records.

import { keys, parseSpaceId, type SpaceId, spaceId } from "../format/keys.ts";
import type { Action, JournalEvent, PageRecord } from "../format/records.ts";
import { pagesOfChain } from "../journal/journal.ts";
import type { Ledger } from "../ledger.ts";
import { Actor, type Space } from "../space.ts";
import { ROWS_PER_COMMIT } from "./row-writer.ts";
import type { CopiedHead } from "./space-copy.ts";

const LOOKS: ReadonlySet<Action> = new Set(["read", "list", "denied", "execute"]);
/** They move in one commit, in which a page and its link are each removed and written. */
const MAX_PAGES = ROWS_PER_COMMIT / 4;

interface OwnPage {
  seq: number;
  actor: Actor;
  events: JournalEvent[];
}

/** Whether a copy wrote all the store's files and items. The journal of a store that is in use is never rearranged. */
export async function isUnchangedCopy(ledger: Ledger): Promise<boolean> {
  let hasCopies = false;
  for (const { id } of await ledger.spaces()) {
    const head: CopiedHead | undefined = await ledger.head(id);
    const { kind } = parseSpaceId(id);
    if ((kind === "store" || kind === "thread") && head?.copied?.seq !== head?.seq) return false;
    hasCopies ||= head?.copied !== undefined;
  }
  return hasCopies;
}

/** The id of the caller's chain that a space's reads were moved out of, if they were. They are erased with it. */
export function movedOutOf(space: SpaceId): string | undefined {
  const { kind, namespace } = parseSpaceId(space);
  return kind === "actor" ? namespace[2] : undefined;
}

/** Nothing unless every page from `firstSeq` on only tells of looking. */
async function readsFrom(ledger: Ledger, space: SpaceId, firstSeq: number): Promise<OwnPage[]> {
  const pages: OwnPage[] = [];
  for await (const { seq, record } of pagesOfChain(ledger, space, firstSeq)) {
    const { context, admin, events } = record.page;
    if (!context || pages.length === MAX_PAGES || !events.every(({ action }) => LOOKS.has(action))) return [];
    pages.push({ seq, actor: new Actor(context, admin), events });
  }
  return pages;
}

/**
 * Takes a caller's journal back to where the last copy left it. Gives the space that its later pages are now in,
 * or nothing if they are more than reads.
 */
export async function moveOwnReads(
  target: Ledger,
  id: SpaceId,
  head: CopiedHead,
  chainId: string,
): Promise<SpaceId | undefined> {
  const copiedSeq = head.copied?.seq ?? 0;
  const pages = await readsFrom(target, id, copiedSeq + 1);
  const space = pages[0]?.actor.space;
  if (space?.id !== id) return undefined;
  const aside: Space = { id: spaceId("actor", [...parseSpaceId(id).namespace, chainId]) };
  const lastCopied = await target.record<PageRecord>(keys.page(id, copiedSeq));
  const bookmarks = await target.rows(keys.bookmarks(id));
  await target.transact({
    spaces: [space, aside],
    actors: pages.map(({ actor }) => actor),
    run(transaction) {
      // Someone is still reading. The caller looks at the space again.
      if (transaction.peekHead(space)?.hash !== head.hash) return;
      for (const { seq, actor, events } of pages) {
        transaction.delete(keys.page(id, seq));
        transaction.delete(keys.runLink(actor.run, id, seq));
        transaction.journal(aside, actor, events);
      }
      for (const { key } of bookmarks) transaction.delete(key);
      if (lastCopied) transaction.updateHead(space, { seq: copiedSeq, hash: lastCopied.hash, actor: undefined });
      else transaction.dropSpace(space);
    },
  });
  return aside.id;
}
