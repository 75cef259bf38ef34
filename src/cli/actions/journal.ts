import type { Journal, JournalEntry, JournalQuery } from "../../ledger/journal/journal.ts";
import { detailsOf, namespaceText, table, timeOf, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import { findRuns } from "./runs.ts";

type Filters = JournalQuery & { run?: string };

async function prepare(call: Invocation, { run, ...filters }: Filters): Promise<[Journal, JournalQuery]> {
  const { workspace } = await call.open();
  if (run !== undefined) await findRuns(workspace, run);
  return [workspace.journal, { ...filters, ...call.party, threadId: call.options.thread, runId: run }];
}

function subjectOf({ path, source, version }: JournalEntry): string {
  const name = path ?? (source && `${namespaceText(source.namespace)} ${source.key}`) ?? "";
  return version === undefined ? name : `${name} v${version}`;
}

export async function search(call: Invocation, _args: [], filters: Filters): Promise<void> {
  const [journal, query] = await prepare(call, filters);
  const entries = await call.terminal.progress("Searching", () => journal.search(query));
  await call.show(entries, () =>
    table(
      entries.map((entry) => [
        timeOf(entry.at),
        entry.action === "denied" ? ["denied", "red"] : entry.action,
        entry.operation ?? "",
        subjectOf(entry),
        [entry.context.runId ?? "", "yellow"],
        `${entry.erased ? "(erased)" : whoOf(entry.context)}${entry.admin ? " (admin)" : ""}`,
        detailsOf(entry),
      ]),
      ["TIME", "ACTION", "CALL", "SUBJECT", "RUN", "WHO", "DETAILS"],
    ),
  );
  if (entries.length === 0) await call.remark("No entries.");
}

export async function exportLines(call: Invocation, _args: [], filters: Filters): Promise<void> {
  const [journal, query] = await prepare(call, filters);
  await call.terminal.printJson(journal.export(query));
}
