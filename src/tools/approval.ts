import { CairnError } from "../core/errors.ts";
import { approvalsOf } from "../workspace/about-files.ts";
import type { ApprovalRequest, Decision } from "../workspace/approvals/approvals.ts";
import { pendingError } from "../workspace/approvals/requests.ts";
import type { Files } from "../workspace/files.ts";

export interface Answer extends Decision {
  approved: boolean;
}

/** Puts a request to a person, by a way that the model cannot answer. Nothing leaves it pending. */
export type AskPerson = (request: ApprovalRequest) => Promise<Answer | undefined> | Answer | undefined;

/** Resolves once the change is applied. A decision that was made elsewhere in the meantime outranks the answer. */
export async function settleRequest(files: Files, id: string, askPerson: AskPerson): Promise<ApprovalRequest> {
  const approvals = approvalsOf(files);
  const answer = await askPerson(await approvals.get(id));
  let request = await approvals.get(id);
  if (request.status === "pending" && answer) {
    const { approved, ...decision } = answer;
    request = await (approved ? approvals.approve(id, decision) : approvals.reject(id, decision));
  } else if (request.status === "approved") {
    request = await approvals.approve(id, { by: request.by as string });
  }
  const { status, path, reason } = request;
  if (status === "applied") return request;
  if (status === "stale")
    throw new CairnError("conflict", { path, hint: "It changed while the request waited. Read it again." });
  if (status !== "rejected") throw pendingError(path, id);
  throw new CairnError("denied", { path, hint: `A person rejected this change${reason ? `: ${reason}` : "."}` });
}
