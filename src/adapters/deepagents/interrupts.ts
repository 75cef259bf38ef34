import { interrupt } from "@langchain/langgraph";
import { hasCode } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { type AskPerson, approvalsOf, settleRequest } from "../../tools/approval.ts";
import type { ApprovalRequest } from "../../workspace/approvals.ts";
import { type Files, viewOf } from "../../workspace/files.ts";
import { currentTask } from "./graph-run.ts";

interface Resume {
  decisions?: { type?: unknown; by?: unknown; reason?: unknown; message?: unknown }[];
}

const text = (value: unknown): string | undefined => (typeof value === "string" && value !== "" ? value : undefined);

/** The shapes are those of LangChain's human-in-the-loop middleware, so its interfaces can show and answer it. */
const askByInterrupt: AskPerson = ({ id, operation, path, diff }) => {
  const resume = interrupt<unknown, Resume | undefined>({
    approvalId: id,
    path,
    diff,
    actionRequests: [{ name: operation, args: { file_path: path, approvalId: id }, description: diff }],
    reviewConfigs: [{ actionName: operation, allowedDecisions: ["approve", "reject"] }],
  });
  const { type, by, reason, message } = resume?.decisions?.[0] ?? {};
  if (type !== "approve" && type !== "reject") return undefined;
  return {
    approved: type === "approve",
    by: text(by) ?? "whoever resumed the run",
    reason: text(reason) ?? text(message),
  };
};

/**
 * Makes a change, and pauses the graph if it needs approval. It then gives the applied request.
 * On resume LangGraph restarts the call. It must settle the request that the person saw and not plan a new one,
 * because the file may have changed, so the request is filed under a ticket that names the task and the call.
 */
export async function withInterrupt<T>(
  files: Files,
  call: unknown[],
  change: () => Promise<T>,
): Promise<T | ApprovalRequest> {
  const task = currentTask();
  if (!task?.__pregel_checkpointer || !viewOf(files).policy.asks) return change();
  const approvals = approvalsOf(files);
  const ticket = fingerprint([viewOf(files).actor.space.id, task.thread_id, task.checkpoint_ns, call]);
  const shownId = await approvals.idForTicket(ticket);
  if (shownId !== undefined) return settleRequest(files, shownId, askByInterrupt);
  try {
    return await change();
  } catch (error) {
    if (!hasCode(error, "approval_required")) throw error;
    const id = error.approvalId as string;
    await approvals.attachTicket(id, ticket);
    // If the graph already holds an answer, it was given to some other request, such as another user's.
    return settleRequest(files, id, (request) => void askByInterrupt(request));
  }
}
