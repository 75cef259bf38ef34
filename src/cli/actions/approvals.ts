import type { ApprovalQuery, ApprovalRequest } from "../../workspace/approvals.ts";
import { detailsOf, diffLines, table, timeOf, whoOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";

interface DecisionFlags {
  by?: string;
  reason?: string;
}

export async function list(call: Invocation, _args: [], { status }: ApprovalQuery): Promise<void> {
  const { workspace } = await call.open();
  const { thread } = call.options;
  const all = await workspace.approvals.list({ ...call.party, status });
  const requests = all.filter(({ context }) => thread === undefined || context.threadId === thread);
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
  const { workspace } = await call.open();
  const request = await workspace.approvals.get(id);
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
    const request = await workspace.approvals[verdict](id, { by, reason });
    // The decision is journalled in the run that asked, under any name. This says who was at the keyboard.
    await call.record(`approvals ${verdict} ${id}`);
    await call.show(request, () => [outcomeOf(request)]);
  };
}

export const approve = decide("approve");
export const reject = decide("reject");
