// A sighting is a read that showed a file to a thread. Its journal event carries the hash of what was shown, and one
// row for each page that holds any leads from the thread to that page, so finding one costs no other thread's reads.
import { chunksOf } from "../../core/concurrency.ts";
import { fingerprint } from "../../core/hash.ts";
import type { Transaction } from "../commit/transaction.ts";
import { keys, type PagePlace, parsePagePlace } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type JournalEvent, type Page, type PageRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Actor } from "../space.ts";

/** A thread's sightings on older pages than this many are forgotten, so that a miss costs a bounded search. */
const MAX_PAGES = 1000;
const PAGES_AT_ONCE = 32;

const isSighting = ({ action, hash }: JournalEvent): boolean => action === "read" && hash !== undefined;

/** Names a thread, or without one a run. An operator and an admin view are readers of their own. */
export function readerOf({ context = {}, admin }: Pick<Page, "context" | "admin">): string {
  const { tenantId, userId, threadId, runId, operator } = context;
  return fingerprint([tenantId, userId, threadId ?? [runId], operator, admin]);
}

/** The row that leads from a thread to this page of its caller's journal. Nothing if the page has no sighting. */
export function sightingKey(
  space: SpaceId,
  page: Pick<Page, "context" | "admin" | "events">,
  place: PagePlace,
): string | undefined {
  const sighting = page.events.findLast(isSighting);
  return sighting && keys.sighting(space, readerOf(page), sighting.tick, place);
}

export function linkSightings(transaction: Transaction, actor: Actor, events: JournalEvent[], place: PagePlace): void {
  const key = sightingKey(actor.space.id, { context: actor.context, admin: actor.admin, events }, place);
  if (key) transaction.put(actor.space, { key, value: "" });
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
      const rows = await ledger.engine.get(
        batch.map(({ key }) => parsePagePlace(key)).map(({ lane, seq }) => keys.page(chain, lane, seq)),
      );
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
