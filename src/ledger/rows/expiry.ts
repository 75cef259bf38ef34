import { hasCode } from "../../core/errors.ts";
import type { Range } from "../../engines/engine.ts";
import { keys, numberAfter, prefixRange } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type ItemRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { Space } from "../space.ts";
import type { SpaceState } from "../state.ts";

export function expiryAfter(now: number, ttlSeconds: number | undefined): number | undefined {
  return ttlSeconds === undefined ? undefined : Math.ceil(now + ttlSeconds * 1000);
}

/** The expiry that belongs to the item's version. One that refreshes on read has none: put back, it starts anew. */
export function fixedExpiryOf(item: ItemRecord | undefined): number | undefined {
  return item?.shape?.slidingSeconds === undefined ? item?.expiresAt : undefined;
}

export function hasExpiredItems(state: SpaceState | undefined, now: number): boolean {
  return state !== undefined && state.nextExpiry <= now;
}

/** The expiry rows of the items whose time is up. */
export function expiriesDue(space: SpaceId, now: number): Range {
  return { from: keys.expiries(space), to: keys.expiry(space, Math.floor(now) + 1, "") };
}

async function resetNextExpiry(ledger: Ledger, space: Space, now: number): Promise<void> {
  const due = [...((await ledger.state(space.id))?.heads ?? [])].filter(
    ([, head]) => (head.nextExpiry ?? Infinity) <= now,
  );
  const prefix = keys.expiries(space.id);
  const [first] = await ledger.engine.scan({ ...prefixRange(prefix), limit: 1 });
  await ledger.transact({
    spaces: [space],
    reads: due.map(([lane]) => keys.head(space.id, lane)),
    run(transaction) {
      for (const [lane, seen] of due) {
        // After another change in the lane the old value is still safe: it is only too early.
        if (transaction.peekHead(space, lane)?.hash !== seen.hash) continue;
        transaction.updateHead(space, { nextExpiry: first && numberAfter(prefix, first.key) }, lane);
      }
    },
  });
}

/** Deletes the items whose time is up, and gives their number. Reads hide such items even before this runs. */
export async function sweepExpired(ledger: Ledger, space: Space): Promise<number> {
  const now = ledger.now();
  if (ledger.readOnly || !hasExpiredItems(await ledger.state(space.id), now)) return 0;
  let swept = 0;
  for await (const rows of ledger.pages(expiriesDue(space.id, now))) {
    const sweeps = rows.map(async (row) => {
      const { key, version } = parseRecord<{ key: string; version: number }>(row.value);
      try {
        const guards = { ifVersion: version, ifExpired: true };
        await ledger.commit(undefined, [{ space, key, action: "expire", content: null, ...guards }]);
        swept++;
      } catch (error) {
        if (!hasCode(error, "conflict")) throw error;
      }
    });
    await Promise.all(sweeps);
  }
  await resetNextExpiry(ledger, space, now);
  return swept;
}
