import { CairnError, invalidArgument } from "../../core/errors.ts";
import { PRIVATE_MODES } from "../../core/modes.ts";
import type { Party } from "../../ledger/space.ts";
import type { Retention } from "../../ledger/upkeep/retention.ts";
import type { ErasedPlace, ErasureReceipt } from "../../workspace/privacy/erase.ts";
import type { LeftPlace, RoutedPlace } from "../../workspace/privacy/holdings.ts";
import type { Place } from "../../workspace/privacy/subject.ts";
import { type ExportCounts, ExportJson } from "../export-json.ts";
import { counted, namespaceText, parseNamespace, someOf, whoOf } from "../format.ts";
import { checkVacant, writeHostFile } from "../host-files.ts";
import type { Invocation } from "../invocation.ts";
import type { Line } from "../terminal.ts";

function namedParty({ party, options }: Invocation): Party {
  if (party.userId === undefined && party.tenantId === undefined)
    throw invalidArgument("Say whom it is about, with --user or --tenant.");
  if (options.thread !== undefined) throw invalidArgument("It covers every thread, so it does not take --thread.");
  return party;
}

/** As `--also` takes it: `store:users/alice`. */
const placeText = ({ kind, namespace, route }: RoutedPlace): string =>
  `${kind}:${namespaceText(namespace)}${route ? ` at ${route}` : ""}`;

function contentsOf({ kind, namespace: [tenantId, userId, threadId], route, files }: ErasedPlace): string {
  const ids = { tenantId: tenantId || undefined, userId: userId || undefined };
  if (kind === "actor") return `the journal of ${whoOf(ids)}`;
  if (kind === "thread") return `${counted(files, "file")} of ${whoOf({ ...ids, threadId })}`;
  return (
    counted(files, "file") + (kind === "mirror" && !route ? " in a folder or bucket that no route leads them to" : "")
  );
}

function parsePlace(text: string): Place {
  const [, kind, namespace] = /^(store|thread|mirror|actor):(.+)$/s.exec(text) ?? [];
  if (!kind) throw invalidArgument("--also takes a place as the preview names it, such as store:users/alice.");
  return { kind: kind as Place["kind"], namespace: parseNamespace(namespace) };
}

/** Every one is named, because each may need a person to finish the job. */
function leftLines(left: readonly LeftPlace[] = []): string[] {
  if (left.length === 0) return [];
  const heading = "Left out, though they may be theirs. If you know that one is, give --also PLACE:";
  return [heading, ...left.map((place) => `  ${placeText(place)}  ${contentsOf(place)}. ${place.cause}`)];
}

const summaryOf = ({ files, journalEntries, requests }: ExportCounts): string =>
  `${counted(files, "file")} with history, ${counted(journalEntries, "journal record")} and ${counted(requests, "request")}`;

const nothingHeld = (party: Party): string => `Nothing is held about ${whoOf({ ...party })}. Check the spelling.`;

export async function exportParty(
  call: Invocation,
  _args: [],
  { output, overwrite, also }: { output?: string; overwrite?: boolean; also?: string[] },
): Promise<void> {
  const party = namedParty(call);
  if (output) checkVacant(output, overwrite);
  const { workspace } = await call.open();
  const held = await call.terminal.progress("Looking", () =>
    workspace.exportStream(party, { also: also?.map(parsePlace) }),
  );
  const json = new ExportJson(held);
  const { counts } = json;
  const isEmpty = (): boolean => Object.values(counts).every((count) => count === 0);
  for (const line of leftLines(held.left)) await call.remark(line);
  try {
    if (!output) await call.terminal.printJson(json);
    else await call.terminal.progress("Exporting", () => writeHostFile(output, json, PRIVATE_MODES.file));
  } finally {
    // An entry under a name that the store does not know would be something held about them.
    await call.record("export", isEmpty() ? {} : { ...party });
  }
  if (isEmpty() && !held.left) await call.remark(nothingHeld(party));
  if (output)
    await call.show({ output, ...counts, left: held.left }, () => [`Wrote ${summaryOf(counts)} to ${output}.`]);
}

function receiptLines(party: Party, receipt: ErasureReceipt): Line[] {
  const { dryRun, files, places, requests, redactedPages, threads, left, routesLeft = [] } = receipt;
  if (places.length + requests + redactedPages === 0 && !left) return [nothingHeld(party)];
  const amount = `${counted(files, "file")} with history, ${counted(requests, "request")}, and their name on ${counted(redactedPages, "shared journal page")}`;
  return [
    dryRun ? `This erases ${whoOf({ ...party })} for good: ${amount}.` : `Erased ${amount}.`,
    ...someOf(places.map((place) => `${placeText(place)}  ${contentsOf(place)}`)),
    ...leftLines(left),
    ...(threads.length > 0
      ? ["If a checkpointer holds these threads, delete them there too:", ...threads.map((thread) => `  ${thread}`)]
      : []),
    ...routesLeft.map((route) => `The files mounted at ${route} stay there. Delete their own there too.`),
  ];
}

export async function erase(
  call: Invocation,
  _args: [],
  options: { dryRun?: boolean; also?: string[] },
): Promise<void> {
  const party = namedParty(call);
  const also = options.also?.map(parsePlace);
  const { workspace } = await call.open();
  const attempt = (dryRun: boolean): Promise<ErasureReceipt> =>
    call.terminal.progress(dryRun ? "Looking" : "Erasing", () => workspace.erase(party, { dryRun, also }));
  const preview = also || options.dryRun || !call.options.yes ? await attempt(true) : undefined;
  const named = ({ kind, namespace }: Place): string => placeText({ kind, namespace });
  const unknown = also?.find((place) => !preview?.places.some((found) => named(found) === named(place)));
  if (unknown) throw new CairnError("not_found", { path: `The place ${named(unknown)}`, hint: "Nothing was erased." });
  if (preview && !options.dryRun) await call.confirm(() => receiptLines(party, preview));
  const receipt = preview && options.dryRun ? preview : await attempt(false);
  if (!receipt.dryRun) await call.record("erase");
  await call.show(receipt, () => receiptLines(party, receipt));
}

function retentionLines({ maxVersions, maxAgeSeconds, maxJournalAgeSeconds }: Retention): string[] {
  return [
    ...(maxVersions === undefined ? [] : [`all but the newest ${counted(maxVersions, "version")} of each file`]),
    ...(maxAgeSeconds === undefined
      ? []
      : [`versions that were replaced over ${counted(maxAgeSeconds, "second")} ago`]),
    ...(maxJournalAgeSeconds === undefined
      ? []
      : [`journal entries from over ${counted(maxJournalAgeSeconds, "second")} ago, except those of kept versions`]),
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
    ...(removed.prunedEntries === undefined ? [] : [`Journal entries removed: ${removed.prunedEntries}.`]),
  ]);
}
