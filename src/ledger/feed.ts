// What has changed in a space since its items were read. indexes/follower.ts keeps copies current with it.
import { FIRST_LANE, keys, laneRange, parsePagePlace } from "./format/keys.ts";
import type { SpaceId } from "./format/names.ts";
import { type PageRecord, parseRecord, type SpaceRecord } from "./format/records.ts";
import type { Ledger } from "./ledger.ts";
import { type SpaceState, stateOf } from "./state.ts";

/**
 * When a copy of a space's items was read. Reading takes time, so the copy shows every change up to `from`, and may
 * show later ones up to `to`. A database can go back in time, by a restore or a failover, and then grow another
 * history. The copy is of use only while the journal still passes through both places.
 */
export interface Span {
  /** The state before the first row was read. */
  from: SpaceState;
  /** The state after the last row was read. Nothing if the space was gone by then. */
  to: SpaceState | undefined;
}

/**
 * The state of a space that holds items. Every search starts here, so where commits run one at a time, and spaces
 * therefore mostly have one lane, it tries a get before the scan, which costs two to four times as much.
 */
export async function currentState(ledger: Ledger, space: SpaceId): Promise<SpaceState | undefined> {
  if (ledger.engine.singleWriter) {
    const [head, row] = await ledger.engine.get([keys.head(space, FIRST_LANE), keys.space(space)]);
    const record = parseRecord<SpaceRecord>(row?.value);
    if (head && record?.lanes === 1 && !record.copying) return stateOf([head]);
  }
  return ledger.state(space);
}

/** Whether the copy shows exactly this state. */
export function isLevel({ from, to }: Span, now: SpaceState): boolean {
  return from.hash === now.hash && to?.hash === now.hash;
}

/**
 * The keys of the items that may differ between a copy and the state `now`.
 * It gives nothing if reading the space afresh is the only way, or the cheaper one.
 */
export async function changedKeys(
  ledger: Ledger,
  space: SpaceId,
  span: Span,
  now: SpaceState,
  maxPages = Infinity,
): Promise<Set<string> | undefined> {
  const changed = new Set<string>();
  if (isLevel(span, now)) return changed;
  const { from, to } = span;
  if (!to || now.pages - from.pages > Math.min(maxPages, 16 + now.items / 4)) return undefined;
  for (const [lane, { id }] of [...from.heads, ...to.heads]) if (now.heads.get(lane)?.id !== id) return undefined;

  const follows = await Promise.all(
    Array.from(now.heads, async ([lane, head]) => {
      const [first, last] = [from.heads.get(lane), to.heads.get(lane)];
      if (first?.hash === head.hash && last?.hash === head.hash) return true;
      const firstSeq = first?.seq ?? 0;
      if (head.seq < firstSeq) return false;
      // A lane without pages has its id for a hash, and the ids have been compared already.
      const unconfirmed = new Set([first, last, head].flatMap((place) => (place?.seq ? place.hash : [])));
      const range = laneRange(space, lane, firstSeq, Math.max(head.seq, last?.seq ?? 0));
      for await (const rows of ledger.pages(range, { firstPage: 16 })) {
        for (const row of rows) {
          const { hash, page, gap } = parseRecord<PageRecord>(row.value);
          unconfirmed.delete(hash);
          if (parsePagePlace(row.key).seq === firstSeq) continue;
          // Retention has removed what was said here.
          if (gap) return false;
          for (const { key } of page.events) if (key !== undefined) changed.add(key);
        }
      }
      return unconfirmed.size === 0;
    }),
  );
  return follows.every(Boolean) ? changed : undefined;
}
