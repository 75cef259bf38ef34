import { chunksOf } from "../core/concurrency.ts";
import type { Context } from "../core/context.ts";
import { sha256 } from "../core/hash.ts";
import { asSegment } from "../core/path.ts";
import { clearDerived } from "./derived-cache.ts";
import { pagesOfChain } from "./journal.ts";
import { keys, type SpaceId } from "./keys.ts";
import type { Ledger } from "./ledger.ts";
import { type JournalEvent, type Page, type PageRecord, parseRecord, type RunRecord } from "./records.ts";
import { Actor, type Party, runKey, type Space, SYSTEM_SPACE } from "./space.ts";

export const ERASED = "[erased]";

const ROWS_PER_COMMIT = 500;

/** With both ids, the user within that tenant, and what is the user's regardless of tenant. */
export function belongsTo(ids: Party | Context | undefined, party: Party): boolean {
  if (party.userId === undefined) return ids?.tenantId === party.tenantId;
  const tenantFits = party.tenantId === undefined || ids?.tenantId === undefined || ids.tenantId === party.tenantId;
  return ids?.userId === party.userId && tenantFits;
}

/** Also what the user did as an operator, in someone else's name. */
function names(context: Context | undefined, party: Party): boolean {
  return belongsTo(context, party) || belongsTo({ userId: context?.operator, tenantId: context?.tenantId }, party);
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
  for (let dropped = false; !dropped; ) {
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
function redact(page: Page, party: Party, dropped: ReadonlySet<SpaceId>): Page | undefined {
  if (names(page.context, party)) {
    // What stays is what vouches for the content of shared files.
    const events = page.events.map(({ action, at, tick, space, key, version, hash }) =>
      space ? { action, at, tick } : { action, at, tick, key, version, hash },
    );
    return { erased: true, events };
  }
  const id = asSegment(party.userId ?? party.tenantId ?? "");
  const mentions = (event: JournalEvent): JournalEvent => {
    const { action, at, tick, space, path } = event;
    if ((space && dropped.has(space)) || (action === "denied" && path?.split("/").includes(id)))
      return { action, at, tick, path: ERASED };
    return party.userId !== undefined && event.by === party.userId ? { ...event, by: ERASED } : event;
  };
  const events = page.events.map(mentions);
  return events.some((event, index) => event !== page.events[index]) ? { ...page, events } : undefined;
}

/** A rewritten page keeps its first digest, so the chain holds, and a new page vouches for what it says now. */
async function redactChain(ledger: Ledger, space: Space, party: Party, dropped: ReadonlySet<SpaceId>): Promise<number> {
  const seqs: number[] = [];
  for await (const { seq, record } of pagesOfChain(ledger, space.id))
    if (redact(record.page, party, dropped)) seqs.push(seq);
  for (const batch of chunksOf(seqs, ROWS_PER_COMMIT)) {
    await ledger.transact({
      spaces: [space],
      reads: batch.map((seq) => keys.page(space.id, seq)),
      run(transaction) {
        const redacted: Record<string, string> = {};
        for (const seq of batch) {
          const record = transaction.record<PageRecord>(keys.page(space.id, seq));
          const page = record && redact(record.page, party, dropped);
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
  return seqs.length;
}

/** The contexts of the runs that name the party, with the rows that list those runs. */
export async function runsOfParty(ledger: Ledger, party: Party): Promise<{ context: Context; rowKeys: string[] }[]> {
  const runs = [];
  for await (const rows of ledger.pages(keys.runs)) {
    for (const row of rows) {
      const { context } = parseRecord<RunRecord>(row.value);
      if (!names(context, party)) continue;
      const marks = [false, true]
        .map((admin) => new Actor(context, admin))
        .map((actor) => keys.runMark(actor.run, actor.fingerprint));
      runs.push({ context, rowKeys: [...marks, row.key] });
    }
  }
  return runs;
}

/** Removes the party's own spaces and every mention of them in other chains. Gives the number of pages rewritten. */
export async function eraseParty(ledger: Ledger, party: Party, own: readonly Space[]): Promise<number> {
  const dropped = new Set(own.map((space) => space.id));
  let rewritten = 0;
  for (const space of await ledger.spaces()) {
    if (!dropped.has(space.id)) rewritten += await redactChain(ledger, space, party, dropped);
  }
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
  const ownIntents = intents.filter((row) => belongsTo(parseRecord<{ context: Context }>(row.value).context, party));
  const runRows = (await runsOfParty(ledger, party)).flatMap((run) => run.rowKeys);
  await deleteRows(ledger, SYSTEM_SPACE, [...ownIntents.map((row) => row.key), ...runRows]);
  ledger.contents.clear();
  // An item's row holds its content, if that is short.
  ledger.guesses?.clear();
  ledger.catalogs.clear();
  clearDerived(ledger);
  await ledger.engine.scrub?.();
  return rewritten;
}
