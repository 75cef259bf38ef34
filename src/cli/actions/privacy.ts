import { invalidArgument } from "../../core/errors.ts";
import type { Retention } from "../../store/retention.ts";
import type { Party } from "../../store/space.ts";
import type { PartyExport } from "../../workspace/privacy.ts";
import { counted, jsonPieces, namespaceText, someOf, whoOf } from "../format.ts";
import { checkVacant, writeHostFile } from "../host-files.ts";
import type { Invocation } from "../invocation.ts";

function namedParty({ party, options }: Invocation): Party {
  if (party.userId === undefined && party.tenantId === undefined)
    throw invalidArgument("Say whom it is about, with --user or --tenant.");
  if (options.thread !== undefined) throw invalidArgument("It covers every thread, so it does not take --thread.");
  return party;
}

function summaryOf({ files, journal, approvals }: PartyExport) {
  const counts = { files: files.length, journalEntries: journal.length, requests: approvals.length };
  const text = `${counted(files.length, "file")} with history, ${counted(journal.length, "journal record")} and ${counted(approvals.length, "request")}`;
  return { counts, text, isEmpty: Object.values(counts).every((count) => count === 0) };
}

const nothingHeld = (party: Party): string => `Nothing is held about ${whoOf({ ...party })}. Check the spelling.`;

export async function exportParty(
  call: Invocation,
  _args: [],
  { output, overwrite }: { output?: string; overwrite?: boolean },
): Promise<void> {
  const party = namedParty(call);
  if (output) checkVacant(output, overwrite);
  const { workspace } = await call.open();
  const held = await call.terminal.progress("Exporting", () => workspace.export(party));
  const { counts, text, isEmpty } = summaryOf(held);
  // An entry under a name that the store does not know would be something held about them.
  await call.record("export", isEmpty ? {} : { ...party });
  if (isEmpty) await call.remark(nothingHeld(party));
  if (!output) return call.terminal.printJson(jsonPieces(held));
  await writeHostFile(output, jsonPieces(held), 0o600);
  await call.show({ output, ...counts }, () => [`Wrote ${text} to ${output}.`]);
}

export async function erase(call: Invocation, _args: [], { dryRun }: { dryRun?: boolean }): Promise<void> {
  const party = namedParty(call);
  const { workspace } = await call.open();
  const preview = async () => {
    const held = await call.terminal.progress("Looking", () => workspace.export(party));
    const { counts, text, isEmpty } = summaryOf(held);
    const names = held.files.map(({ kind, namespace, key }) => `${kind} ${namespaceText(namespace)} ${key}`);
    const heading = `This erases ${whoOf({ ...party })} for good: ${text}.`;
    return { counts, lines: isEmpty ? [nothingHeld(party)] : [heading, ...someOf(names)] };
  };
  if (dryRun) {
    const { counts, lines } = await preview();
    return call.show(counts, () => lines);
  }
  await call.confirm(async () => (await preview()).lines);
  const receipt = await call.terminal.progress("Erasing", () => workspace.erase(party));
  await call.record("erase");
  const { files, requests, redactedPages, threads, routesLeft = [] } = receipt;
  await call.show(receipt, () => [
    `Erased ${counted(files, "file")} and ${counted(requests, "request")}, and redacted ${counted(redactedPages, "shared journal page")}.`,
    ...(threads.length > 0 ? ["If a checkpointer holds these threads, delete them there too:"] : []),
    ...threads.map((thread) => `  ${thread}`),
    ...routesLeft.map((route) => `The files mounted at ${route} are still there. Delete their own there too.`),
  ]);
}

function retentionLines({ maxVersions, maxAgeSeconds }: Retention): string[] {
  return [
    ...(maxVersions === undefined ? [] : [`all but the newest ${counted(maxVersions, "version")} of each file`]),
    ...(maxAgeSeconds === undefined
      ? []
      : [`versions that were replaced over ${counted(maxAgeSeconds, "second")} ago`]),
  ];
}

export async function gc(call: Invocation): Promise<void> {
  const { workspace, config } = await call.open();
  const history = config
    ? retentionLines(config.retention ?? {})
    : ["versions that are past the workspace's retention"];
  await call.confirm(() => ["This removes, for good:", ...someOf(["files and items that have expired", ...history])]);
  const removed = await call.terminal.progress("Collecting", () => workspace.gc());
  await call.record("gc");
  await call.show(removed, () => [
    `Removed ${counted(removed.expired, "expired item")} and ${counted(removed.prunedVersions, "old version")}.`,
  ]);
}
