// Finds journal pages through their pointers: by run, by time, by path, and by a version that they read.
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { fingerprint } from "../../core/hash.ts";
import { mergeSorted } from "../../core/streams.ts";
import type { Range, Row } from "../../engines/engine.ts";
import { keys, type Lane, parsePageTarget, prefixRange } from "../format/keys.ts";
import { directoriesAbove, mayHold } from "../format/name-tree.ts";
import type { SpaceId } from "../format/names.ts";
import { type PageInLane, secondOf, versionName } from "../format/pointers.ts";
import { type Page, type PageRecord, parseRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";
import { momentOf } from "./order.ts";
import { pagesFrom } from "./pages.ts";

/** Some pointers to read. */
export interface Lookup {
  within: string | Range;
  /** Which of them to follow. Default: all. */
  accept?(pointer: Row): boolean;
}

/** A lane, with the pages that pointers lead to. Each starts a stretch of matching pages. */
interface LaneStarts {
  space: SpaceId;
  lane: Lane;
  seqs: number[];
}

const SCANS_AT_ONCE = 32;
/** A page of reads can take 200 kB, so the first get is small, and later ones are sized by what it brought. */
const PER_GET = { firstPages: 8, pages: 64, bytes: 1024 * 1024 };
/** Each of them holds up to a megabyte of pages while it is read. */
const LANES_AT_ONCE = 32;
const LAST_SECOND = 2 ** 43;

export const pagesOfRunId = (run: string): Lookup[] => [{ within: keys.byRun(run) }];

/** The pages that have an event in one of the seconds from `since` to `until`. */
export function pagesInTime(since: number, until: number): Lookup[] {
  const [from, to] = [secondOf(since), secondOf(until) + 1].map((second) =>
    keys.bySecond(Math.min(second, LAST_SECOND)),
  );
  return [{ within: { from: from as string, to: to as string } }];
}

function pagesWithin(index: string, name: string): Lookup[] {
  return [
    { within: { from: keys.named(index, name), to: prefixRange(keys.beneath(index, name)).to } },
    { within: `${index}${name}/` },
    ...directoriesAbove(name).map((directory) => ({
      within: keys.beneath(index, directory),
      accept: ({ value }: Row) => mayHold(directory, value, name),
    })),
  ];
}

/** The pages that name this path or one beneath it. It must not be the root. */
export const pagesAbout = (path: string): Lookup[] => pagesWithin(keys.byPath, path);

export const pagesThatRead = (space: SpaceId, key: string, version: number): Lookup[] =>
  pagesWithin(keys.byVersionRead, versionName(fingerprint(space), key, version));

async function startsOf(ledger: Ledger, lookups: readonly Lookup[]): Promise<LaneStarts[]> {
  const lanes = new Map<string, LaneStarts>();
  const follow = async ({ within, accept }: Lookup): Promise<void> => {
    for await (const rows of ledger.pages(within)) {
      for (const row of accept ? rows.filter(accept) : rows) {
        const { space, lane, seq } = parsePageTarget(row.key);
        lanes.getOrInsertComputed(space + lane, () => ({ space, lane, seqs: [] })).seqs.push(seq);
      }
    }
  };
  const pacer = new Pacer();
  for (const batch of chunksOf(lookups, SCANS_AT_ONCE)) {
    await Promise.all(batch.map(follow));
    if (pacer.due) await pacer.rest();
  }
  return [...lanes.values()];
}

/** The wanted pages of each stretch, in order and each once. A stretch ends before the first page that is not wanted. */
async function* stretchesOf(
  ledger: Ledger,
  { space, lane, seqs }: LaneStarts,
  isWanted: (page: Page) => boolean,
): AsyncGenerator<PageInLane> {
  const starts = Float64Array.from(seqs).sort();
  /** The last page that has been looked at. */
  let seen = 0;
  for (let next = 0, pages = PER_GET.firstPages; next < starts.length;) {
    // Most stretches are one page long. Fetching the page after each start shows that without another round trip.
    const batch = new Set<number>();
    for (; next < starts.length && batch.size < pages; next++) {
      const start = starts[next] as number;
      if (start > seen) batch.add(start).add(start + 1);
    }
    const fetched = [...batch];
    const rows = fetched.length > 0 ? await ledger.engine.get(fetched.map((seq) => keys.page(space, lane, seq))) : [];
    const bytes = rows.reduce((sum, row) => sum + (row?.value.length ?? 0), 1);
    pages = Math.min(Math.ceil((pages * PER_GET.bytes) / bytes), PER_GET.pages);
    for (const [index, seq] of fetched.entries()) {
      if (seq <= seen) continue;
      seen = seq;
      const page = parseRecord<PageRecord>(rows[index]?.value)?.page;
      if (!page || !isWanted(page)) continue;
      yield { space, lane, seq, page };
      if (batch.has(seq + 1)) continue;
      for await (const later of pagesFrom(ledger, space, { lane, seq: seq + 1 }, 2)) {
        seen = later.seq;
        if (!isWanted(later.record.page)) break;
        yield { space, lane, seq: seen, page: later.record.page };
      }
    }
  }
}

/**
 * The wanted pages among those that the pointers lead to. Each lane's come in order, and lanes are merged by time, a few
 * dozen at once. `isWanted` must hold for every page that the pointers stand for, or the rest of its stretch is missed.
 */
export async function* findPages(
  ledger: Ledger,
  lookups: readonly Lookup[],
  isWanted: (page: Page) => boolean,
): AsyncGenerator<PageInLane> {
  for (const lanes of chunksOf(await startsOf(ledger, lookups), LANES_AT_ONCE)) {
    const streams = lanes.map((starts) => stretchesOf(ledger, starts, isWanted));
    yield* mergeSorted(streams, ({ page }) => momentOf(page.events[0] ?? { at: 0 }));
  }
}
