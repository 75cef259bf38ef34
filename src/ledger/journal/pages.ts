import type { Range } from "../../engines/engine.ts";
import type { Transaction } from "../commit/transaction.ts";
import { journalRange, type Lane, laneRange, type PagePlace, parsePagePlace } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type PageRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { SYSTEM_SPACE } from "../space.ts";

export interface PlacedPage extends PagePlace {
  record: PageRecord;
}

/** By lane, the number of the last page that has been seen. */
export type Cursor = Map<Lane, number>;

async function* pagesIn(ledger: Ledger, range: Range, firstPage = 64): AsyncGenerator<PlacedPage> {
  for await (const rows of ledger.pages(range, { firstPage }))
    for (const row of rows) yield { ...parsePagePlace(row.key), record: parseRecord(row.value) };
}

/** The pages of one lane from this one on. */
export function pagesFrom(
  ledger: Ledger,
  space: SpaceId,
  { lane, seq }: PagePlace,
  firstPage?: number,
): AsyncGenerator<PlacedPage> {
  return pagesIn(ledger, laneRange(space, lane, seq), firstPage);
}

/** Lane by lane. */
export function pagesOfSpace(ledger: Ledger, space: SpaceId): AsyncGenerator<PlacedPage> {
  return pagesIn(ledger, journalRange(space));
}

/** A page as it was seen, by the key of its row. */
export interface SeenPage {
  key: string;
  hash: string;
}

/** False once the pages' space has been erased, or the database has gone back to before one of them. */
export function stillHasPages(transaction: Transaction, seen: readonly SeenPage[]): boolean {
  return seen.every(({ key, hash }) => transaction.record<PageRecord>(key)?.hash === hash);
}

export function cursorAt(heads: Iterable<[Lane, { seq: number }]> = []): Cursor {
  return new Map(Array.from(heads, ([lane, { seq }]) => [lane, seq]));
}

/** The pages that the space had gained since the cursor when it was called, lane by lane. It moves the cursor past each. */
export async function* pagesAfter(ledger: Ledger, space: SpaceId, cursor: Cursor): AsyncGenerator<PlacedPage> {
  for (const [lane, head] of (await ledger.state(space))?.heads ?? []) {
    const seen = cursor.get(lane) ?? 0;
    if (head.seq <= seen) continue;
    for await (const page of pagesIn(ledger, laneRange(space, lane, seen + 1, head.seq))) {
      cursor.set(lane, page.seq);
      yield page;
    }
  }
}

/** The ids of the spaces and chains that erasures have removed, or have begun to. */
export class ErasedIds {
  readonly ids = new Set<string>();
  readonly #ledger: Ledger;
  readonly #cursor = cursorAt();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  async refresh(): Promise<ReadonlySet<string>> {
    for await (const { record } of pagesAfter(this.#ledger, SYSTEM_SPACE.id, this.#cursor))
      for (const id of record.page.events.flatMap((event) => event.dropped ?? [])) this.ids.add(id);
    return this.ids;
  }
}
