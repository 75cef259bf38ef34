import { chunksOf } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { sha256 } from "../../core/hash.ts";
import { clearDerived } from "../../indexes/cache.ts";
import { keys, type SpaceId } from "../format/keys.ts";
import { type JournalEvent, type Page, type PageRecord, parseRecord, type RunRecord } from "../format/records.ts";
import { pagesOfChain } from "../journal/journal.ts";
import type { Ledger } from "../ledger.ts";
import { Actor, runKey, type Space, SYSTEM_SPACE } from "../space.ts";

export const ERASED = "[erased]";

const ROWS_PER_COMMIT = 500;

/** How to tell a party in the record. */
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

/** Also what the user did as an operator, in someone else's name. */
function names(context: Context | undefined, erased: Erased): boolean {
  return erased.owns(context) || isNamed(erased, context?.operator, context);
}

export async function deleteRows(ledger: Ledger, guard: Space, rowKeys: readonly string[]): Promise<void> {
  for (const batch of chunksOf(rowKeys, ROWS_PER_COMMIT)) {
    await ledger.transact({
      spaces: [guard],
      run(transaction) {
        transaction.head(guard);
        for (const key of batch) transaction.delete(key);
      },
    });
  }
}

export async function deleteRange(ledger: Ledger, guard: Space, prefix: string): Promise<void> {
  for await (const rows of ledger.pages(prefix)) {
    const rowKeys = rows.map((row) => row.key);
    await deleteRows(ledger, guard, rowKeys);
  }
}

function runLinkOf(chain: SpaceId, seq: number, { context }: Page): string[] {
  return context ? [keys.runLink(runKey(context.runId), chain, seq)] : [];
}

/** Removes a space with its chain. Its head goes last, so a rerun finds whatever an interruption left. */
async function dropSpace(ledger: Ledger, space: Space): Promise<void> {
  const { id } = space;
  const prefixes = [
    keys.items(id),
    keys.expiries(id),
    keys.allVersions(id),
    keys.blobs(id),
    keys.vectors(id),
    keys.bookmarks(id),
    keys.tombstones(id),
    keys.allIntents(id),
  ];
  for (let dropped = false; !dropped;) {
    const seq = (await ledger.head(id))?.seq ?? 0;
    for (const prefix of prefixes) await deleteRange(ledger, space, prefix);
    const journalKeys: string[] = [];
    for await (const { seq, record } of pagesOfChain(ledger, id))
      journalKeys.push(...runLinkOf(id, seq, record.page), keys.page(id, seq));
    await deleteRows(ledger, space, journalKeys);
    dropped = await ledger.transact({
      spaces: [space],
      run(transaction) {
        if (transaction.head(space).seq !== seq) return false;
        transaction.dropSpace(space);
        return true;
      },
    });
  }
}

/** The page without the party, or nothing if it never named them. */
function redact(page: Page, erased: Erased): Page | undefined {
  if (names(page.context, erased)) {
    // What stays is what vouches for the content of shared files.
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

/** By space, the numbers of the pages that name the party and that stay. */
export async function pagesNaming(ledger: Ledger, erased: Erased): Promise<Map<SpaceId, number[]>> {
  const pages = new Map<SpaceId, number[]>();
  for (const { id } of await ledger.spaces()) {
    if (erased.spaces.has(id)) continue;
    const seqs: number[] = [];
    for await (const { seq, record } of pagesOfChain(ledger, id)) if (redact(record.page, erased)) seqs.push(seq);
    if (seqs.length > 0) pages.set(id, seqs);
  }
  return pages;
}

/** A rewritten page keeps its first digest, so the chain holds, and a new page vouches for what it says now. */
async function redactPages(ledger: Ledger, space: Space, seqs: readonly number[], erased: Erased): Promise<void> {
  for (const batch of chunksOf(seqs, ROWS_PER_COMMIT)) {
    await ledger.transact({
      spaces: [space],
      reads: batch.map((seq) => keys.page(space.id, seq)),
      run(transaction) {
        const redacted: Record<string, string> = {};
        for (const seq of batch) {
          const record = transaction.record<PageRecord>(keys.page(space.id, seq));
          const page = record && redact(record.page, erased);
          if (!record || !page) continue;
          const digest = record.digest ?? sha256(JSON.stringify(record.page));
          transaction.putRecord(keys.page(space.id, seq), { hash: record.hash, digest, page } satisfies PageRecord);
          if (page.erased) for (const link of runLinkOf(space.id, seq, record.page)) transaction.delete(link);
          redacted[seq] = sha256(JSON.stringify(page));
        }
        transaction.journal(space, undefined, [ledger.stamp({ action: "erase", redacted })]);
      },
    });
  }
}

/** Every context that a run was made in, with the key of the row that lists it. */
export async function* runRecords(ledger: Ledger): AsyncGenerator<{ context: Context; rowKey: string }> {
  for await (const rows of ledger.pages(keys.runs))
    for (const { key, value } of rows) yield { context: parseRecord<RunRecord>(value).context, rowKey: key };
}

async function runRowsOf(ledger: Ledger, erased: Erased): Promise<string[]> {
  const rowKeys: string[] = [];
  for await (const { context, rowKey } of runRecords(ledger)) {
    if (!names(context, erased)) continue;
    const actors = [false, true].map((admin) => new Actor(context, admin));
    rowKeys.push(...actors.map((actor) => keys.runMark(actor.run, actor.fingerprint)), rowKey);
  }
  return rowKeys;
}

/** Removes the party's own spaces, and their name from these pages of other chains. */
export async function eraseParty(ledger: Ledger, erased: Erased, pages: ReadonlyMap<SpaceId, number[]>): Promise<void> {
  for (const [id, seqs] of pages) await redactPages(ledger, { id }, seqs, erased);
  const own = Array.from(erased.spaces, (id): Space => ({ id }));
  for (const spaces of chunksOf(own, ROWS_PER_COMMIT)) {
    const heads = await Promise.all(spaces.map((space) => ledger.head(space.id)));
    const event = ledger.stamp({ action: "erase", dropped: heads.flatMap((head) => head?.id ?? []) });
    await ledger.transact({
      spaces: [SYSTEM_SPACE],
      run: (transaction) => transaction.journal(SYSTEM_SPACE, undefined, [event]),
    });
    await Promise.all(spaces.map((space) => dropSpace(ledger, space)));
  }
  const intents = await ledger.rows(keys.allIntents());
  const ownIntents = intents.filter((row) => erased.owns(parseRecord<{ context: Context }>(row.value).context));
  const runRows = await runRowsOf(ledger, erased);
  await deleteRows(ledger, SYSTEM_SPACE, [...ownIntents.map((row) => row.key), ...runRows]);
  ledger.contents.clear();
  // An item's row holds its content, if that is short.
  ledger.guesses?.clear();
  ledger.catalogs.clear();
  clearDerived(ledger);
  await ledger.engine.scrub?.();
}
