import { keys, numberAfter, type SpaceId } from "./format/keys.ts";
import { type Head, type PageRecord, parseRecord } from "./format/records.ts";
import type { Ledger } from "./ledger.ts";

/** A place in a space's journal. */
export type Position = Pick<Head, "id" | "seq" | "hash">;

/**
 * When a copy of a space's items was read. Reading takes time, so the copy shows every change up to `from`, and may
 * show later ones up to `to`. A database can go back in time, by a restore or a failover, and then grow another
 * history. The copy is of use only while the journal still passes through both places.
 */
export interface Span {
  /** The head before the first row was read. */
  from: Position;
  /** The head after the last row was read. Nothing if the space was gone by then. */
  to: Position | undefined;
}

/** Whether the copy shows exactly the state at this head. */
export function isLevel({ from, to }: Span, head: Position): boolean {
  return from.hash === head.hash && to?.hash === head.hash;
}

/**
 * The keys of the items that may differ between a copy and the head.
 * Nothing if reading the space afresh is the only way, or the cheaper one.
 */
export async function changedKeys(
  ledger: Ledger,
  space: SpaceId,
  span: Span,
  head: Head,
): Promise<Set<string> | undefined> {
  const changed = new Set<string>();
  if (isLevel(span, head)) return changed;
  const { from, to } = span;
  const behind = head.seq - from.seq;
  if (from.id !== head.id || to?.id !== head.id || behind < 0 || behind > 16 + head.items / 4) return undefined;
  // Before the first page stands the chain's id, which has just been compared.
  const unconfirmed = new Set([from, to, head].filter(({ seq }) => seq > 0).map(({ hash }) => hash));
  const pages = { from: keys.page(space, from.seq), to: keys.page(space, Math.max(head.seq, to.seq) + 1) };
  for await (const rows of ledger.pages(pages, { firstPage: 16 })) {
    for (const row of rows) {
      const { hash, page } = parseRecord<PageRecord>(row.value);
      unconfirmed.delete(hash);
      if (numberAfter(keys.journal(space), row.key) === from.seq) continue;
      for (const { key } of page.events) if (key !== undefined) changed.add(key);
    }
  }
  return unconfirmed.size === 0 ? changed : undefined;
}
