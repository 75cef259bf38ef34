import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import type { Run, RunQuery } from "../../ledger/journal/journal.ts";
import { differ, type Party } from "../../ledger/space.ts";
import type { FileVersion } from "../../workspace/runs/explain.ts";
import { type Reversion, SharedRun } from "../../workspace/runs/revert.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { EXIT } from "../failure.ts";
import { counted, detailsOf, namespaceText, someOf, table, timeOf, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import type { Line, Span } from "../terminal.ts";

const LISTS_RUNS = '"cairnfs runs" lists the runs.';

/**
 * One for each tenant and user who had the id.
 * The library gives an empty answer for an unknown run, which a typing error must not pass for.
 */
export async function findRuns(workspace: Workspace, runId: string, party: Party = {}): Promise<Run[]> {
  const found = (await workspace.journal.runs({ runId })).filter(({ context }) => !differ(context, party));
  if (found.length > 0) return found;
  throw new CairnError("not_found", { path: `Run ${JSON.stringify(runId)}`, hint: LISTS_RUNS });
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

const CUT_BY_RETENTION = "The run did more than this: the journal's retention has removed some of its entries.";

export async function explain(call: Invocation, [runId]: [string]): Promise<void> {
  const { workspace } = await call.open();
  // First, because it journals what a run that crashed had begun.
  const explanation = await workspace.explain(runId, call.party);
  const found = await findRuns(workspace, runId, call.party);
  const { read, changed, changedItems, denied, approvals } = explanation;
  const versionRow = ({ path, version, ...whose }: FileVersion): Span[] => [
    [`v${version}`, "yellow"],
    path,
    whoOf(whose),
  ];
  const items = changedItems.map(({ namespace, key, ...item }) => ({
    ...item,
    path: `${key} in ${namespaceText(namespace)}`,
  }));
  await call.show(explanation, () => [
    ...found.map(
      (run): Line => ["Run ", [runId, "yellow"], " started ", timeOf(run.startedAt), `  ${whoOf(run.context)}`],
    ),
    ...section("Read", read.map(versionRow)),
    ...section("Changed", [...changed, ...items].map(versionRow)),
    ...section(
      "Refused",
      denied.map(({ operation, path, ...whose }) => [[operation, "red"], path, whoOf(whose)]),
    ),
    ...section(
      "Asked for",
      approvals.map((request) => [request.id, request.status, request.path, whoOf({ ...request }), detailsOf(request)]),
    ),
    ...(explanation.truncated ? ["", CUT_BY_RETENTION] : []),
  ]);
}

const LEFT_ALONE =
  "Left alone, as changed since, no longer in history, outside these routes, or moved from a file that cannot go back:";

function outcomeLines({ reverted, conflicts, truncated }: Reversion, verb: string): Line[] {
  return [
    reverted.length > 0 ? `${verb} ${counted(reverted.length, "file")}:` : "There is nothing to revert.",
    ...someOf(reverted),
    ...(conflicts.length > 0 ? [LEFT_ALONE] : []),
    ...someOf(conflicts),
    ...(truncated ? [CUT_BY_RETENTION] : []),
  ];
}

export async function revert(
  call: Invocation,
  [runId]: [string],
  { dryRun, everyone }: { dryRun?: boolean; everyone?: boolean },
): Promise<void> {
  const { workspace } = await call.open();
  const { terminal, options } = call;
  if (options.thread !== undefined)
    throw invalidArgument("A run is reverted in all its threads, so it takes no --thread.");
  const attempt = (dry: boolean): Promise<Reversion> =>
    terminal.progress(dry ? "Checking" : "Reverting", () =>
      workspace.revert(runId, { ...call.party, everyone, dryRun: dry, by: call.actor.operator }),
    );
  const previewed = dryRun || !options.yes;
  let outcome = await attempt(previewed).catch((error) => {
    if (error instanceof SharedRun) throw invalidArgument(`${error.hint} Use --tenant, --user or --everyone.`);
    throw hasCode(error, "not_found") ? new CairnError("not_found", { path: error.path, hint: LISTS_RUNS }) : error;
  });
  for (const { context } of everyone ? await findRuns(workspace, runId, call.party) : [])
    await call.remark(`For ${whoOf(context)}.`);
  if (previewed && !dryRun && outcome.reverted.length > 0) {
    await call.confirm(() => outcomeLines(outcome, "This reverts"));
    outcome = await attempt(false);
  }
  if (outcome.conflicts.length > 0) call.exitCode = EXIT.conflict;
  await call.show(outcome, () => outcomeLines(outcome, dryRun ? "This reverts" : "Reverted"));
}
