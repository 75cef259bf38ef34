import { CairnError } from "../../core/errors.ts";
import type { Run, RunQuery } from "../../store/journal.ts";
import type { FileVersion, Reversion } from "../../workspace/runs.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { EXIT } from "../failure.ts";
import { counted, detailsOf, namespaceText, someOf, table, timeOf, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import type { Line, Span } from "../terminal.ts";

/** The library gives an empty answer for an unknown run, which a typing error must not pass for. */
export async function findRun(workspace: Workspace, runId: string): Promise<Run> {
  const [run] = await workspace.journal.runs({ runId });
  if (run) return run;
  throw new CairnError("not_found", { path: `Run ${JSON.stringify(runId)}`, hint: '"cairnfs runs" lists the runs.' });
}

export async function runs(
  call: Invocation,
  _args: [],
  { agents, ...options }: RunQuery & { agents?: boolean },
): Promise<void> {
  const { workspace } = await call.open();
  const wanted = options.limit ?? Infinity;
  let found: Run[] = [];
  for (let limit = wanted, isAll = false; !isAll && found.length < wanted; limit *= 4) {
    const newest = await workspace.journal.runs({ ...options, ...call.party, threadId: call.options.thread, limit });
    found = newest.filter(({ context }) => !agents || context.operator === undefined).slice(0, wanted);
    isAll = newest.length < limit;
  }
  await call.show(found, () =>
    table(
      found.map(({ runId, startedAt, context }) => [[runId, "yellow"], timeOf(startedAt), whoOf(context)]),
      ["RUN", "STARTED", "WHO"],
    ),
  );
  if (found.length === 0) await call.remark("No runs.");
}

function* section(title: string, rows: Span[][]): Generator<Line> {
  yield "";
  yield [[`${title}:`, "bold"], rows.length === 0 ? " nothing" : ""];
  for (const line of table(rows)) yield ["  ", ...(line as Span[])];
}

export async function explain(call: Invocation, [runId]: [string]): Promise<void> {
  const { workspace } = await call.open();
  // First, because it journals what a run that crashed had begun.
  const explanation = await workspace.explain(runId);
  const run = await findRun(workspace, runId);
  const { read, changed, changedItems, denied, approvals } = explanation;
  const versionRow = ({ path, version }: FileVersion): Span[] => [[`v${version}`, "yellow"], path];
  const items = changedItems.map(({ namespace, key, version }) => ({
    path: `${key} in ${namespaceText(namespace)}`,
    version,
  }));
  await call.show(explanation, () => [
    ["Run ", [runId, "yellow"], " started ", timeOf(run.startedAt), `  ${whoOf(run.context)}`],
    ...section("Read", read.map(versionRow)),
    ...section("Changed", [...changed, ...items].map(versionRow)),
    ...section(
      "Refused",
      denied.map(({ operation, path }) => [[operation, "red"], path]),
    ),
    ...section(
      "Asked for",
      approvals.map((request) => [request.id, request.status, request.path, detailsOf(request)]),
    ),
  ]);
}

function outcomeLines({ reverted, conflicts }: Reversion, verb: string): Line[] {
  return [
    reverted.length > 0 ? `${verb} ${counted(reverted.length, "file")}:` : "There is nothing to revert.",
    ...someOf(reverted),
    ...(conflicts.length > 0 ? ["Left alone, as changed since, no longer in history or outside these routes:"] : []),
    ...someOf(conflicts),
  ];
}

export async function revert(call: Invocation, [runId]: [string], { dryRun }: { dryRun?: boolean }): Promise<void> {
  const { workspace } = await call.open();
  const { terminal, options } = call;
  const attempt = (dry: boolean): Promise<Reversion> =>
    terminal.progress(dry ? "Checking" : "Reverting", () =>
      workspace.revert(runId, { dryRun: dry, by: call.actor.operator }),
    );
  const previewed = dryRun || !options.yes;
  let outcome = await attempt(previewed);
  await findRun(workspace, runId);
  if (previewed && !dryRun && outcome.reverted.length > 0) {
    await call.confirm(() => outcomeLines(outcome, "This reverts"));
    outcome = await attempt(false);
  }
  if (outcome.conflicts.length > 0) call.exitCode = EXIT.conflict;
  await call.show(outcome, () => outcomeLines(outcome, dryRun ? "This reverts" : "Reverted"));
}
