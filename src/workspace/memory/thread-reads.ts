// What the agent has read comes from the journal, so it is the same in every adapter and every process.
import type { Path } from "../../core/path.ts";
import { keys } from "../../ledger/format/keys.ts";
import { type Head, type JournalEvent, type PageRecord, parseRecord } from "../../ledger/format/records.ts";
import { pagesOfChain } from "../../ledger/journal/journal.ts";
import { bookmarkKey } from "../../ledger/space.ts";
import type { View } from "../gate/view.ts";

/** A thread's reads up to one page of its caller's chain, so that a turn reads only the pages after it. */
interface Bookmark {
  seq: number;
  /** The most recently read is last. */
  paths: Path[];
}

/** How far back a thread's first load looks for reads that came before it. */
const FIRST_LOOK_PAGES = 256;
/** The bookmark moves up once this much lies after it. */
const MOST_BEHIND = { pages: 16, entries: 400 };
const MAX_PATHS = 1000;

const isFileRead = ({ action, operation }: JournalEvent): boolean => action === "read" && operation === "read";

/** The files that were read in this thread, or without one in this run. Searches and memory loads do not count. */
export async function readsOfThread({ ledger, actor }: View): Promise<Path[]> {
  const { space, context, admin } = actor;
  const field = context.threadId === undefined ? "runId" : "threadId";
  const key = bookmarkKey(actor);
  await ledger.flushIfAny(space.id, isFileRead);
  const [headRow, bookmarkRow] = await ledger.engine.get([keys.head(space.id), key]);
  const head = parseRecord<Head>(headRow?.value);
  const bookmark = parseRecord<Bookmark>(bookmarkRow?.value);
  const from = bookmark?.seq ?? Math.max((head?.seq ?? 0) - FIRST_LOOK_PAGES, 0);

  const read = new Set(bookmark?.paths);
  let [last, entries] = [from, 0];
  let lastHash = head?.hash;
  for await (const { seq, record } of pagesOfChain(ledger, space.id, from + 1)) {
    [last, lastHash] = [seq, record.hash];
    for (const { paths } of record.page.events) entries += 1 + (paths?.length ?? 0);
    const reader = record.page.context;
    // What an operator looks at in a thread must not change the agent's prompt.
    if (!reader || reader[field] !== context[field] || record.page.admin !== admin || reader.operator !== undefined)
      continue;
    for (const { path } of record.page.events.filter(isFileRead)) {
      read.delete(path as Path);
      read.add(path as Path);
    }
  }
  const paths = [...read].slice(-MAX_PATHS);
  if (ledger.readOnly) return paths;
  if (!bookmark || last - from >= MOST_BEHIND.pages || entries >= MOST_BEHIND.entries) {
    await ledger.transact({
      spaces: [space],
      reads: [keys.page(space.id, last)],
      run(transaction) {
        // The caller may have been erased meanwhile, or the database may have gone back in time.
        if (head && transaction.peekHead(space)?.id !== head.id) return;
        if (last > 0 && transaction.record<PageRecord>(keys.page(space.id, last))?.hash !== lastHash) return;
        transaction.head(space);
        transaction.putRecord(key, { seq: last, paths } satisfies Bookmark);
      },
    });
  }
  return paths;
}
