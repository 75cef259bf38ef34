import { existsSync, realpathSync } from "node:fs";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { asStoreUrl, localPathOf, resolveStoreUrl } from "../../engines/open.ts";
import type { CopyReport, ImportFromOptions, ImportReport } from "../../import/index.ts";
import { showUrl } from "../../store/store-url.ts";
import { EXIT } from "../failure.ts";
import { counted, namespaceText } from "../format.ts";
import type { Invocation, OperatorSession } from "../invocation.ts";

type Progress = Parameters<NonNullable<ImportFromOptions["onProgress"]>>[0];

const asUrl = (place: string): string => resolveStoreUrl(asStoreUrl(place), ".");

const statusOf = (progress: Progress): string =>
  "read" in progress
    ? `${progress.read} read`
    : `${progress.spacesDone} of ${progress.spacesTotal} spaces, ${progress.rows} rows`;

function checkIsAnother(url: string, { workspace, storeUrl }: OperatorSession): void {
  const path = localPathOf(url);
  const isOwnFile = path && existsSync(path) && workspace.store.ledger.hostPaths.includes(realpathSync.native(path));
  if (isOwnFile || url === storeUrl) throw invalidArgument(`${showUrl(url)} is the store itself.`);
}

/** Sets the exit code too. What the target already has in full is no failure. */
function reportLines(call: Invocation, report: CopyReport | ImportReport, summary: string): () => string[] {
  if (report.skipped.some(({ reason }) => reason !== "ahead")) call.exitCode = EXIT.conflict;
  return () => [
    summary,
    ...(report.skipped.length > 0 ? ["Left out:"] : []),
    ...report.skipped.map((skipped) => {
      const name = [...("kind" in skipped ? [skipped.kind] : []), namespaceText(skipped.namespace)];
      return `  ${[...name, ...("key" in skipped ? [skipped.key] : [])].join(" ")}: ${skipped.cause}`;
    }),
  ];
}

function copySummary({ items, copied, unchanged, removed }: CopyReport): string {
  return `${counted(items, "item")}, with history and journal. Spaces: ${copied} copied, ${unchanged} unchanged, ${removed} erased.`;
}

export async function backup(call: Invocation, [target]: [string]): Promise<void> {
  const url = asUrl(target);
  if (url.startsWith("memory:") || url === "sqlite::memory:")
    throw invalidArgument("A backup in memory keeps nothing.");
  const session = await call.open({ keepFormat: true });
  checkIsAnother(url, session);
  const { copyStore } = await import("../../import/index.ts");
  const report = await call.terminal.progress("Backing up", (tell) =>
    copyStore(session.workspace.store, url, { onProgress: (progress) => tell(statusOf(progress)) }),
  );
  await call.record("backup");
  await call.show(report, reportLines(call, report, `Backed up to ${showUrl(url)}: ${copySummary(report)}`));
}

export async function importSource(
  call: Invocation,
  [source]: [string],
  options: Pick<ImportFromOptions, "format" | "schema" | "refreshOnRead">,
): Promise<void> {
  const url = asUrl(source);
  const path = localPathOf(url);
  // Before the store is created, so that a typing error leaves nothing behind.
  if (path !== undefined && !existsSync(path)) throw new CairnError("not_found", { path });
  const session = await call.open({ create: true });
  // A LangGraph store may share its database with this one.
  if (options.format !== "langgraph") checkIsAnother(url, session);
  const { importFrom } = await import("../../import/index.ts");
  const report = await call.terminal.progress("Importing", (tell) =>
    importFrom(source, session.workspace.store, { ...options, onProgress: (progress) => tell(statusOf(progress)) }),
  );
  // An entry of its own would fork the copy's journal from the source's, which no later import could then bring in.
  if (report.format !== "cairnfs") await call.record("import");
  const summary =
    report.format === "cairnfs"
      ? copySummary(report)
      : `${counted(report.imported, "item")}. ${report.unchanged} were here already, and ${report.expired} had expired.`;
  await call.show(report, reportLines(call, report, `Imported ${summary}`));
}
