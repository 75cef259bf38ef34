// A sighting is a read that showed a file to a thread. Its journal event carries the hash of what was shown, and one
// row for each page that holds any leads from the thread to that page, so finding one costs no other thread's reads.
import { chunksOf } from "../../core/concurrency.ts";
import { fingerprint } from "../../core/hash.ts";
import type { Transaction } from "../commit/transaction.ts";
import { keys, numberAfter } from "../format/keys.ts";
import { type JournalEvent, type Page, type PageRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Actor } from "../space.ts";

/** A thread's sightings on older pages than this many are forgotten, so that a miss costs a bounded search. */
const MAX_PAGES = 1000;
const PAGES_AT_ONCE = 32;

export const isSighting = ({ action, hash }: JournalEvent): boolean => action === "read" && hash !== undefined;

/** Names a thread, or without one a run. An operator and an admin view are readers of their own. */
export function readerOf({ context = {}, admin }: Pick<Page, "context" | "admin">): string {
  const { tenantId, userId, threadId, runId, operator } = context;
  return fingerprint([tenantId, userId, threadId ?? [runId], operator, admin]);
}

/** Call it right after the events were journalled as a page of the actor's own chain. */
export function linkSightings(transaction: Transaction, actor: Actor, events: readonly JournalEvent[]): void {
  if (!events.some(isSighting)) return;
  const { seq } = transaction.head(actor.space);
  transaction.putRecord(keys.sighting(actor.space.id, readerOf(actor), seq), seq);
}

/** Whether the actor's thread has such a sighting. The newest are looked at first. */
export async function hasSighting(
  ledger: Ledger,
  actor: Actor,
  isWanted: (event: JournalEvent) => boolean,
): Promise<boolean> {
  const { id: chain } = actor.space;
  const reader = readerOf(actor);
  const prefix = keys.sightings(chain, reader);
  await ledger.flushIfAny(chain, isSighting);
  let pages = 0;
  for await (const links of ledger.pages(prefix, { reverse: true, firstPage: 4 })) {
    for (const batch of chunksOf(links, PAGES_AT_ONCE)) {
      const rows = await ledger.engine.get(batch.map((link) => keys.page(chain, numberAfter(prefix, link.key))));
      for (const row of rows) {
        const page = parseRecord<PageRecord>(row?.value)?.page;
        if (page && readerOf(page) === reader && page.events.filter(isSighting).some(isWanted)) return true;
      }
      pages += batch.length;
      if (pages >= MAX_PAGES) return false;
    }
  }
  return false;
}
