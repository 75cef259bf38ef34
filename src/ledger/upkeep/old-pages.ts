// Which pages of a space's journal retention may remove. An old page stays for as long as something rests on it:
// a kept version that it made, or `verify`, which needs to be told why a version is missing or a page is rewritten.
import { keys, type Lane } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { type JournalEvent, makesVersion, nameOfPage, type SpaceRecord } from "../format/records.ts";
import { type PlacedPage, pagesOfSpace } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";

/** A row of the journal as the survey found it. */
export interface Surveyed {
  seq: number;
  hash: string;
  fate: "stays" | "goes" | "gap";
}

const EVENTS_AT_ONCE = 500;

const isHousekeeping = ({ action }: JournalEvent): boolean => action === "prune" || action === "erase";

class Survey {
  /** In order. Of several pages in a row that stay, only the first is listed. */
  readonly lanes = new Map<Lane, Surveyed[]>();
  readonly #ledger: Ledger;
  readonly #space: SpaceId;
  readonly #cutoff: number;
  /** By key, the newest version that is gone although its page stays. */
  readonly #unexplained = new Map<string, number>();
  /** The names of the rewritten pages that stay. */
  readonly #rewritten = new Set<string>();
  /** Old pages that may be what explains one of those. */
  readonly #undecided: { row: Surveyed; events: JournalEvent[] }[] = [];

  constructor(ledger: Ledger, space: SpaceId, cutoff: number) {
    this.#ledger = ledger;
    this.#space = space;
    this.#cutoff = cutoff;
  }

  async add(pages: readonly PlacedPage[]): Promise<void> {
    const changes = pages.flatMap(({ record }) => record.page.events.filter(makesVersion));
    const rowKeys = changes.map(({ key = "", version = 0 }) => keys.version(this.#space, key, version));
    const rows = await this.#ledger.engine.get(rowKeys);
    const kept = new Set(changes.filter((_, index) => rows[index]));
    for (const page of pages) this.#judge(page, kept);
  }

  #judge(page: PlacedPage, kept: ReadonlySet<JournalEvent>): void {
    const { hash, gap, digest } = page.record;
    const { events } = page.record.page;
    const stays = events.some((event) => event.at > this.#cutoff || kept.has(event));
    const row: Surveyed = { seq: page.seq, hash, fate: gap ? "gap" : stays ? "stays" : "goes" };
    const rows = this.lanes.getOrInsert(page.lane, []);
    if (!stays || rows.at(-1)?.fate !== "stays") rows.push(row);
    if (!stays && events.some(isHousekeeping)) this.#undecided.push({ row, events });
    if (!stays) return;
    if (digest) this.#rewritten.add(nameOfPage(page));
    for (const { key = "", version = 0 } of events.filter((event) => makesVersion(event) && !kept.has(event)))
      this.#unexplained.set(key, Math.max(version, this.#unexplained.get(key) ?? 0));
  }

  /** Keeps the old pages that `verify` still needs. `gaps` is the space's sum of them. */
  finish(gaps: string | undefined): void {
    const explains = ({ key = "", version = 0, redacted = {}, gaps: vouched }: JournalEvent): boolean =>
      (vouched !== undefined && vouched === gaps) ||
      Object.keys(redacted).some((name) => this.#rewritten.has(name)) ||
      (version >= (this.#unexplained.get(key) ?? Infinity) && this.#unexplained.delete(key));
    for (const { row, events } of this.#undecided)
      if (events.filter(isHousekeeping).filter(explains).length > 0) row.fate = "stays";
  }
}

/** By lane, the rows of the journal in order, each with what is to become of it. Pages are old up to `cutoff`. */
export async function surveyJournal(ledger: Ledger, space: SpaceId, cutoff: number): Promise<Map<Lane, Surveyed[]>> {
  const survey = new Survey(ledger, space, cutoff);
  const waiting: PlacedPage[] = [];
  let events = 0;
  for await (const page of pagesOfSpace(ledger, space)) {
    waiting.push(page);
    events += page.record.page.events.length;
    if (events < EVENTS_AT_ONCE) continue;
    await survey.add(waiting.splice(0));
    events = 0;
  }
  await survey.add(waiting);
  survey.finish((await ledger.record<SpaceRecord>(keys.space(space)))?.gaps);
  return survey.lanes;
}
