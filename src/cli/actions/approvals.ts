import { CairnError } from "../../core/errors.ts";
import { belongsTo } from "../../ledger/space.ts";
import type { ApprovalQuery, ApprovalRequest } from "../../workspace/approvals/approvals.ts";
import { detailsOf, diffLines, table, timeOf, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";

interface DecisionFlags {
  by?: string;
  reason?: string;
}

const isNarrowedTo = ({ party, options: { thread } }: Invocation, { context }: ApprovalRequest): boolean =>
  belongsTo(context, party) && (thread === undefined || context.threadId === thread);

/** The flags are a guard here: an id that was pasted from the wrong place must not be decided. */
async function requestOf(call: Invocation, id: string): Promise<ApprovalRequest> {
  const request = await (await call.open()).workspace.approvals.get(id);
  if (isNarrowedTo(call, request)) return request;
  throw new CairnError("not_found", {
    path: `Request ${id} of ${whoOf({ ...call.party, threadId: call.options.thread })}`,
  });
}

export async function list(call: Invocation, _args: [], { status }: ApprovalQuery): Promise<void> {
  const { workspace } = await call.open();
  const all = await workspace.approvals.list({ ...call.party, status });
  const requests = all.filter((request) => isNarrowedTo(call, request));
  await call.show(requests, () =>
    table(
      requests.map((request) => [
        [request.id, "yellow"],
        request.status,
        timeOf(request.requestedAt),
        request.operation,
        request.path,
        whoOf(request.context),
      ]),
      ["ID", "STATUS", "ASKED", "OPERATION", "PATH", "WHO"],
    ),
  );
  if (requests.length === 0) await call.remark("No requests.");
}

export async function show(call: Invocation, [id]: [string]): Promise<void> {
  const request = await requestOf(call, id);
  await call.show(request, () => [
    ...table([
      ["Request", [id, "yellow"]],
      ["Status", `${request.status} ${detailsOf(request)}`.trim()],
      ["Change", `${request.operation} ${request.path}`],
      ["Asked", timeOf(request.requestedAt)],
      ["Run", request.context.runId ?? ""],
      ["Who", whoOf(request.context)],
    ]),
    "",
    ...diffLines(request.diff),
  ]);
}

function outcomeOf({ status, path }: ApprovalRequest): string {
  if (status === "rejected") return `Rejected the change to ${path}.`;
  return `Approved the change to ${path}. ${status === "applied" ? "It is applied." : "It is applied when its run resumes."}`;
}

function decide(verdict: "approve" | "reject") {
  return async (
    call: Invocation,
    [id]: [string],
    { by = call.actor.operator, reason }: DecisionFlags,
  ): Promise<void> => {
    const { workspace } = await call.open();
    await requestOf(call, id);
    const request = await workspace.approvals[verdict](id, { by, reason });
    // The decision is journalled in the run that asked, under any name. This says who was at the keyboard.
    await call.record(`approvals ${verdict} ${id}`);
    await call.show(request, () => [outcomeOf(request)]);
  };
}

export const approve = decide("approve");
export const reject = decide("reject");
