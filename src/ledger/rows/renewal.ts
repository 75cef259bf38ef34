// An item that refreshes on read expires once nobody has read or changed it for its period.
import { hasCode } from "../../core/errors.ts";
import type { Transaction } from "../commit/transaction.ts";
import { keys } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { expiryAfter } from "./expiry.ts";

/** An item that is read all the time is given this share of its period on top, so that few of the reads commit. */
const SLACK = 0.01;

/** Nothing if the item lasts a whole period from now already. */
function renewedExpiry({ shape, expiresAt }: ItemRecord, now: number): number | undefined {
  const wanted = expiryAfter(now, shape?.slidingSeconds);
  if (wanted === undefined || expiresAt === undefined || expiresAt >= wanted) return undefined;
  const slack = Math.ceil((wanted - now) * SLACK);
  return wanted - expiresAt < slack ? wanted + slack : wanted;
}

async function commitRenewal(ledger: Ledger, id: SpaceId, key: string, seen: ItemRecord): Promise<ItemRecord> {
  const [space, rowKey] = [{ id }, keys.item(id, key)];
  // A row is replaced whole, so its grep signature must be written again with it.
  const [row] = await ledger.engine.get([rowKey], { withData: true });
  if (parseRecord<ItemRecord>(row?.value)?.hash !== seen.hash) return seen;
  const run = (transaction: Transaction): ItemRecord => {
    const item = transaction.record<ItemRecord>(rowKey);
    if (item?.version !== seen.version || item.hash !== seen.hash) return seen;
    const expiresAt = renewedExpiry(item, transaction.now);
    if (expiresAt === undefined) return item;
    const { version } = item;
    transaction.delete(space, keys.expiry(id, item.expiresAt as number, key));
    transaction.putRecord(space, keys.expiry(id, expiresAt, key), { key, version });
    transaction.putRecord(space, rowKey, { ...item, expiresAt }, row?.data);
    // Other processes' caches and a copy under way learn of it from the journal.
    transaction.journalChange(space, undefined, ledger.withTime({ action: "renew", key, version }));
    return { ...item, expiresAt };
  };
  return ledger.transact({ spaces: [space], reads: [rowKey], sharesPages: true, run });
}

/**
 * Moves the expiry of an item that has just been read, without a new version, and gives its record.
 * The read stands even if the store takes no writes.
 */
export function renewed(
  ledger: Ledger,
  space: SpaceId,
  key: string,
  item: ItemRecord,
): ItemRecord | Promise<ItemRecord> {
  if (item.shape?.slidingSeconds === undefined || ledger.readOnly) return item;
  if (renewedExpiry(item, ledger.now()) === undefined) return item;
  return commitRenewal(ledger, space, key, item).catch((error) => {
    if (hasCode(error, "unavailable", "conflict")) return item;
    throw error;
  });
}
