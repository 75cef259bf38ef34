// A quota binds the sum of all lanes, and only a commit that holds the space can know that sum. So such a commit
// shares out the room that is left, and each lane then grows within its share without looking at the others.
import { CairnError } from "../../core/errors.ts";
import type { Usage } from "../format/records.ts";
import type { Quota, Space } from "../space.ts";
import type { Transaction } from "./transaction.ts";

export const NO_USAGE: Usage = { items: 0, bytes: 0 };

const MEASURES = ["items", "bytes"] as const;

/** Whatever does not grow passes, so a full namespace can always be tidied. */
export function checkWithinQuota(
  quota: Quota | undefined,
  before: Usage,
  after: Usage,
  path: string | undefined,
): void {
  const { maxFiles = Infinity, maxBytes = Infinity } = quota ?? {};
  const tooMany = after.items > maxFiles && after.items > before.items;
  if (!tooMany && !(after.bytes > maxBytes && after.bytes > before.bytes)) return;
  const limit = tooMany ? `${maxFiles} files` : `${maxBytes} bytes`;
  throw new CairnError("quota_exceeded", {
    path,
    hint: `This folder may hold ${limit}. Delete or shorten files first.`,
  });
}

/** Call it after a job's changes to the space. `before` is the usage of this process's lane before them. */
export function keepWithinQuota(transaction: Transaction, space: Space, before: Usage, path: string | undefined): void {
  const head = transaction.peekHead(space);
  const grown = MEASURES.filter((measure) => head && head[measure] > before[measure]);
  if (!head || grown.length === 0) return;
  const { maxFiles, maxBytes } = space.quota ?? {};
  const { allowance } = transaction.peekSpace(space) ?? {};
  const from = head.allowedFrom ?? NO_USAGE;
  const isWithinShare = grown.every(
    (measure) => head[measure] - from[measure] <= (allowance?.share[measure] ?? Infinity),
  );
  if (maxFiles === undefined && maxBytes === undefined) {
    // This writer has no quota, and has just used room that was promised to others.
    if (!isWithinShare) transaction.updateSpace(space, { allowance: undefined });
    return;
  }
  if (isWithinShare && allowance?.quota.maxFiles === maxFiles && allowance?.quota.maxBytes === maxBytes) return;

  const total = { ...NO_USAGE };
  for (const [lane, { items, bytes }] of transaction.holdSpace(space)) {
    total.items += items;
    total.bytes += bytes;
    transaction.updateHead(space, { allowedFrom: { items, bytes } }, lane);
  }
  const earlier = { items: total.items - head.items + before.items, bytes: total.bytes - head.bytes + before.bytes };
  checkWithinQuota(space.quota, earlier, total, path);
  const lanes = transaction.lanesOf(space).length;
  const shareOf = (limit: number | undefined, used: number): number | undefined =>
    limit === undefined ? undefined : Math.floor((limit - used) / lanes);
  const share = { items: shareOf(maxFiles, total.items), bytes: shareOf(maxBytes, total.bytes) };
  const isOver = MEASURES.some((measure) => (share[measure] ?? 0) < 0);
  transaction.updateSpace(space, { allowance: isOver ? undefined : { quota: { maxFiles, maxBytes }, share } });
}
