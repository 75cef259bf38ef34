import { checkOptions } from "../../core/arguments.ts";
import { isoTime } from "../../ledger/format/records.ts";
import type { RequestRecord } from "../../ledger/format/request-record.ts";
import { allEntriesOfRuns, entriesOfRuns, type JournalEntry } from "../../ledger/journal/journal.ts";
import { momentOf } from "../../ledger/journal/order.ts";
import { requestsOf, requestsUnder } from "../../ledger/rows/requests.ts";
import type { Party } from "../../ledger/space.ts";
import { type ApprovalRequest, Approvals } from "../approvals/approvals.ts";
import type { Setup } from "../gate/view.ts";
import { type ExportedFile, exportedFiles, type StreamedFile } from "./export-files.ts";
import { type Holding, holdingsOf, type LeftPlace } from "./holdings.ts";
import { ownRuns } from "./leads.ts";
import { type PartyOptions, partySubject, type Subject, statedJournals } from "./subject.ts";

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

/** A `PartyExport` whose lists are fetched as they are read. Each can be read once. */
export interface StreamedExport extends Omit<PartyExport, "files" | "journal" | "approvals"> {
  files: AsyncIterable<StreamedFile>;
  /** In order within a run. Beyond a few thousand entries, runs that overlap in time may come one after the other. */
  journal: AsyncIterable<JournalEntry>;
  approvals: AsyncIterable<ApprovalRequest>;
}

async function* filesIn({ ledger }: Setup, holdings: readonly Holding[]): AsyncGenerator<StreamedFile> {
  for (const { id } of holdings) yield* exportedFiles(ledger, id);
}

async function* approvalsOf(setup: Setup, subject: Subject): AsyncGenerator<ApprovalRequest> {
  const { ledger } = setup;
  const lists = [requestsOf(ledger, subject.ids), ...statedJournals(subject).map((id) => requestsUnder(ledger, id))];
  const records: RequestRecord[] = [];
  for (const list of lists) for await (const record of list) records.push(record);
  yield* new Approvals(setup).describeEach(records.sort((a, b) => momentOf(a) - momentOf(b)));
}

export async function streamParty(setup: Setup, who: Party, options: PartyOptions): Promise<StreamedExport> {
  checkOptions(options, ["also"]);
  const subject = partySubject(who, options);
  const { ledger } = setup;
  const { own, left } = await holdingsOf(setup, subject);
  // Reading plain files brings their mirror up to date, so that the store holds everything.
  for (const { volume } of own) await volume?.observeAll();
  await ledger.flush();
  return {
    party: subject.ids,
    exportedAt: isoTime(ledger.now()),
    files: filesIn(setup, own),
    journal: entriesOfRuns(ledger, ownRuns(ledger, subject)),
    approvals: approvalsOf(setup, subject),
    ...(left.length > 0 && { left }),
  };
}

export async function exportParty(setup: Setup, who: Party, options: PartyOptions): Promise<PartyExport> {
  const stream = await streamParty(setup, who, options);
  const { ledger } = setup;
  return {
    ...stream,
    files: await Array.fromAsync(stream.files, async (file) => ({
      ...file,
      history: await Array.fromAsync(file.history),
    })),
    journal: await allEntriesOfRuns(ledger, ownRuns(ledger, partySubject(who, options))),
    approvals: await Array.fromAsync(stream.approvals),
  };
}
