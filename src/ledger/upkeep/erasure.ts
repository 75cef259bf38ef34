import { isDeepStrictEqual } from "node:util";
import { chunksOf } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { sha256 } from "../../core/hash.ts";
import { inChunks } from "../../core/streams.ts";
import { deleteRows, ROWS_PER_COMMIT } from "../commit/deleting.ts";
import { reindexPage } from "../commit/page-index.ts";
import { FAMILIES, type Family } from "../format/families.ts";
import type { Lane } from "../format/keys.ts";
import { keys, type PagePlace } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import type { Head } from "../format/records.ts";
import {
  type JournalEvent,
  nameOfPage,
  type Page,
  type PageRecord,
  parseRecord,
  type SpaceRecord,
} from "../format/records.ts";
import { pagesOfSpace } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { keysOfRun, runsUnder } from "../rows/runs.ts";
import { type Space, SYSTEM_SPACE } from "../space.ts";

export const ERASED = "[erased]";

/** Each may have a few dozen pointers, which are rewritten with it. */
const PAGES_PER_COMMIT = 200;

/** Recognises the party that is being erased. */
export interface Erased {
  /** Whether it is a context of the party's. */
  owns(context: Context | undefined): boolean;
  /** Whether a path that someone else was refused lies in the party's own part of the tree. */
  ownsPath(path: string, asker: Context | undefined): boolean;
  spaces: ReadonlySet<SpaceId>;
}

/** An operator's or an approver's name counts as a user id in the tenant that they acted in. */
export function isNamed(erased: Erased, name: string | undefined, context: Context | undefined): boolean {
  return name !== undefined && erased.owns({ tenantId: context?.tenantId, userId: name });
}

/** Whether the context is the party's, or has the user as the operator who acted in someone else's name. */
function names(context: Context | undefined, erased: Erased): boolean {
  return erased.owns(context) || isNamed(erased, context?.operator, context);
}

/** Removes a space with its journal. Its own row goes last, so a rerun finds whatever an interruption left. */
function dropSpace(ledger: Ledger, space: Space): Promise<void> {
  const { id } = space;
  return ledger.untilUndisturbed(id, async (pass) => {
    for (const family of FAMILIES.toReversed() as Family[]) {
      for await (const rows of ledger.pages(family.range(id), { firstPage: 64 })) {
        // A row goes after its pointers, since only the row tells what they are.
        const rowKeys = rows.flatMap((row) => [...(family.pointers?.(id, row) ?? []), row].map(({ key }) => key));
        await deleteRows(ledger, space, rowKeys, { holding: true, pass });
      }
    }
    // Whatever landed before these heads shows in the scans, and whatever lands after them changes a head.
    const heads = (await ledger.state(id))?.heads ?? new Map<Lane, Head>();
    const left = await Promise.all(FAMILIES.map(({ range }) => ledger.engine.scan({ ...range(id), limit: 1 })));
    if (left.flat().length > 0) return false;
    return ledger.transact({
      spaces: [space],
      pass,
      run(transaction) {
        const isSame = (lane: Lane): boolean => isDeepStrictEqual(transaction.peekHead(space, lane), heads.get(lane));
        if (!transaction.lanesOf(space).map(isSame).every(Boolean)) return false;
        transaction.dropSpace(space, heads.keys());
        return true;
      },
    });
  });
}

/** The ids of a space and of its chains. */
async function idsOf(ledger: Ledger, space: SpaceId): Promise<string[]> {
  const [record, state] = await Promise.all([ledger.record<SpaceRecord>(keys.space(space)), ledger.state(space)]);
  return [...new Set([record ?? [], ...(state?.heads.values() ?? [])].flat().map(({ id }) => id))];
}

/** The page without the party, or nothing if it never named them. */
function redact(page: Page, erased: Erased): Page | undefined {
  if (names(page.context, erased)) {
    // Only the fields that `verify` needs to check shared files stay.
    const events = page.events.map(({ action, at, tick, space, key, version, hash }) =>
      space ? { action, at, tick } : { action, at, tick, key, version, hash },
    );
    const wasLedHere = erased.owns(page.context) && page.events.some(({ path }) => path !== undefined);
    return { erased: true, ...(!wasLedHere && { forOthers: true }), events };
  }
  const mentions = (event: JournalEvent): JournalEvent => {
    const { action, at, tick, space, path } = event;
    if ((space && erased.spaces.has(space)) || (action === "denied" && path && erased.ownsPath(path, page.context)))
      return { action, at, tick, path: ERASED };
    return event.by !== ERASED && isNamed(erased, event.by, page.context) ? { ...event, by: ERASED } : event;
  };
  const events = page.events.map(mentions);
  return events.some((event, index) => event !== page.events[index]) ? { ...page, events } : undefined;
}

/** By space, the pages that name the party and that stay. */
export async function pagesNaming(ledger: Ledger, erased: Erased): Promise<Map<SpaceId, PagePlace[]>> {
  const pages = new Map<SpaceId, PagePlace[]>();
  for (const { id } of await ledger.spaces()) {
    if (erased.spaces.has(id)) continue;
    for await (const { record, ...place } of pagesOfSpace(ledger, id))
      if (redact(record.page, erased)) pages.getOrInsert(id, []).push(place);
  }
  return pages;
}

/** A rewritten page keeps its first digest, so the chain holds, and a new page vouches for what it says now. */
async function redactPages(ledger: Ledger, space: Space, places: readonly PagePlace[], erased: Erased): Promise<void> {
  const keyOf = ({ lane, seq }: PagePlace): string => keys.page(space.id, lane, seq);
  for (const batch of chunksOf(places, PAGES_PER_COMMIT)) {
    await ledger.transact({
      spaces: [space],
      reads: batch.map(keyOf),
      run(transaction) {
        const redacted: Record<string, string> = {};
        for (const place of batch) {
          const record = transaction.record<PageRecord>(keyOf(place));
          const page = record && redact(record.page, erased);
          if (!record || !page) continue;
          const digest = record.digest ?? sha256(JSON.stringify(record.page));
          transaction.putRecord(space, keyOf(place), { hash: record.hash, digest, page } satisfies PageRecord);
          reindexPage(transaction, space, { space: space.id, ...place, page: record.page }, page);
          redacted[nameOfPage(place)] = sha256(JSON.stringify(page));
        }
        if (Object.keys(redacted).length > 0)
          transaction.journal(space, undefined, [ledger.withTime({ action: "erase", redacted })]);
      },
    });
  }
}

/** It reads every run, because no index leads to those that the party made as an operator. */
async function dropRuns(ledger: Ledger, erased: Erased): Promise<void> {
  for await (const runs of inChunks(runsUnder(ledger), ROWS_PER_COMMIT))
    await deleteRows(ledger, SYSTEM_SPACE, runs.filter(({ context }) => names(context, erased)).flatMap(keysOfRun));
}

/** Removes the party's own spaces, and their name from these pages of other chains. */
export async function eraseParty(
  ledger: Ledger,
  erased: Erased,
  pages: ReadonlyMap<SpaceId, PagePlace[]>,
): Promise<void> {
  for (const [id, places] of pages) await redactPages(ledger, { id }, places, erased);
  const own = Array.from(erased.spaces, (id): Space => ({ id }));
  for (const spaces of chunksOf(own, ROWS_PER_COMMIT)) {
    const ids = await Promise.all(spaces.map((space) => idsOf(ledger, space.id)));
    const event = ledger.withTime({ action: "erase", dropped: ids.flat() });
    await ledger.transact({
      spaces: [SYSTEM_SPACE],
      run: (transaction) => transaction.journal(SYSTEM_SPACE, undefined, [event]),
    });
    await Promise.all(spaces.map((space) => dropSpace(ledger, space)));
  }
  const intents = await ledger.rows(keys.allIntents());
  const ownIntents = intents.filter((row) => erased.owns(parseRecord<{ context: Context }>(row.value).context));
  await deleteRows(
    ledger,
    SYSTEM_SPACE,
    ownIntents.map((row) => row.key),
  );
  await dropRuns(ledger, erased);
  ledger.cache.clear();
  await ledger.engine.scrub?.();
}
