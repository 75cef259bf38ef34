// Retention can take pages out of the middle of a chain. One row then stands for each gap, with the hashes on both
// sides of it, and a journal entry vouches for all of a space's gaps at once.
import { sha256 } from "../../core/hash.ts";
import { laneRange, type PagePlace, parsePagePlace } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type PageRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import type { PlacedPage } from "./pages.ts";

/**
 * Takes a gap into the sum of a space's gaps, or out of it again. The sum is the exclusive or of their hashes, so it
 * can be kept up without reading the others.
 */
export function toggleGap(sum: string | undefined, { lane, seq, record: { hash, gap } }: PlacedPage): string {
  const before = Buffer.from(sum ?? "", "base64url");
  const own = Buffer.from(sha256(JSON.stringify([lane, gap?.from, gap?.before, seq, hash])), "base64url");
  return Buffer.from(own.map((byte, index) => byte ^ (before[index] ?? 0))).toString("base64url");
}

/** Whether retention has removed this page, and with it the only record of its hash. */
export async function isInGap(ledger: Ledger, space: SpaceId, { lane, seq }: PagePlace): Promise<boolean> {
  const [row] = await ledger.engine.scan({ ...laneRange(space, lane, seq), limit: 1 });
  const gap = parseRecord<PageRecord>(row?.value)?.gap;
  return row !== undefined && gap !== undefined && gap.from <= seq && seq < parsePagePlace(row.key).seq;
}
