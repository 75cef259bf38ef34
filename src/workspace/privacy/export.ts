import { isUtf8 } from "node:buffer";
import { checkOptions } from "../../core/arguments.ts";
import { Pacer } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { asBuffer } from "../../core/text.ts";
import { parseSpaceId, type SpaceId, type SpaceKind } from "../../ledger/format/names.ts";
import { isoTime, type Shape } from "../../ledger/format/records.ts";
import { Journal, type JournalEntry } from "../../ledger/journal/journal.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { type HistoryEntry, historyOf, readVersion } from "../../ledger/rows/history.ts";
import { storedItem } from "../../ledger/rows/items.ts";
import type { Party } from "../../ledger/space.ts";
import { type KeyVersions, versionsByKey } from "../../ledger/upkeep/retention.ts";
import { type ApprovalRequest, Approvals } from "../approvals/approvals.ts";
import type { Setup } from "../gate/view.ts";
import { holdingsOf, type LeftPlace } from "./holdings.ts";
import { type PartyOptions, partySubject } from "./subject.ts";

/** Text where the bytes are UTF-8, else base64. Neither for a deletion. */
export interface ExportedContent {
  text?: string;
  base64?: string;
}

export interface ExportedFile extends ExportedContent {
  kind: SpaceKind;
  namespace: string[];
  key: string;
  expiresAt?: string;
  /** Set on an item that was put as a value: how its bytes turn back into that value. */
  shape?: Shape;
  /** Newest first. An append holds only what it added. */
  history: (HistoryEntry & ExportedContent)[];
}

/** Plain JSON. */
export interface PartyExport {
  party: Party;
  exportedAt: string;
  files: ExportedFile[];
  journal: JournalEntry[];
  approvals: ApprovalRequest[];
  /** Places that may be the party's, and are not in `files`. */
  left?: LeftPlace[];
}

const FILES_AT_ONCE = 32;

function exported(bytes: Uint8Array | null | undefined): ExportedContent {
  if (!bytes) return {};
  return isUtf8(bytes) ? { text: asBuffer(bytes).toString() } : { base64: asBuffer(bytes).toString("base64") };
}

async function exportedFile(ledger: Ledger, space: SpaceId, { key, versions }: KeyVersions): Promise<ExportedFile> {
  const [entries, record] = await Promise.all([historyOf(ledger, space, key), storedItem(ledger, space, key)]);
  const listed = new Map(versions.map((version) => [version.version, version]));
  const history: ExportedFile["history"] = [];
  for (const entry of entries) {
    const { version } = entry;
    const { appended, content } = listed.get(version) ?? {};
    const bytes =
      appended && content
        ? await ledger.contents.readAppended(space, { key, version, content }, appended)
        : (await readVersion(ledger, space, key, version))?.bytes;
    // A version that `gc` has taken since it was listed is left out.
    if (bytes !== undefined) history.push({ ...entry, ...exported(bytes) });
  }
  const [current] = record ? await ledger.contents.readListed(space, [{ key, item: record }]) : [];
  const { expiresAt, shape } = current?.item ?? {};
  const item = { ...(expiresAt && { expiresAt: isoTime(expiresAt) }), ...(shape && { shape }) };
  return { ...parseSpaceId(space), key, ...item, ...exported(current?.bytes), history };
}

async function* filesIn(ledger: Ledger, id: SpaceId): AsyncGenerator<ExportedFile> {
  const pacer = new Pacer();
  const waiting: KeyVersions[] = [];
  const exportWaiting = () => Promise.all(waiting.splice(0).map((file) => exportedFile(ledger, id, file)));
  for await (const file of versionsByKey(ledger, id)) {
    if (waiting.push(file) === FILES_AT_ONCE) yield* await exportWaiting();
    if (pacer.due) await pacer.rest();
  }
  yield* await exportWaiting();
}

export async function exportParty(setup: Setup, who: Party, options: PartyOptions): Promise<PartyExport> {
  checkOptions(options, ["also"]);
  const { ledger } = setup;
  const subject = partySubject(who, options);
  const party = subject.ids;
  const { own, left } = await holdingsOf(setup, subject);
  const files: ExportedFile[] = [];
  for (const { id, volume } of own) {
    // Reading plain files brings their mirror up to date, so that the store holds everything.
    await volume?.observeAll();
    for await (const file of filesIn(ledger, id)) files.push(file);
  }
  // A journal that was stated to be theirs is under other ids.
  const query = subject.stated.size > 0 ? {} : party;
  const isOwn = ({ context }: { context: Context }): boolean => subject.owns(context);
  const journal = (await new Journal(ledger).search(query)).filter(isOwn);
  const approvals = (await new Approvals(setup).list({ ...query, status: "all" })).filter(isOwn);
  return { party, exportedAt: isoTime(ledger.now()), files, journal, approvals, ...(left.length > 0 && { left }) };
}
