import { setImmediate as nextTurn } from "node:timers/promises";
import { GraphInterrupt, getConfig } from "@langchain/langgraph";
import { CairnError, hasCode } from "../../core/errors.ts";
import { fingerprint } from "../../core/hash.ts";
import { settleRequest } from "../../tools/approval.ts";
import { approvalsOf, mayAsk, ticketFor } from "../../workspace/about-files.ts";
import type { ApprovalRequest } from "../../workspace/approvals/approvals.ts";
import { type Files, filesWith, viewOf } from "../../workspace/files.ts";
import { GraphFiles, OutOfOrder } from "./graph-files.ts";
import { currentTask, perStep, type Task } from "./graph-run.ts";
import { markResumeSpent, type Notes, verdictOn, waitingInterrupts } from "./resumption.ts";

/** One change that a task of the running step has begun. */
interface Call {
  task: Task;
  ticket: string;
  /** The place of its task among the model's tool calls. Absent in a node that makes all of them, as `ToolNode` does. */
  index: number | undefined;
  /** Its result, if it needed no approval and succeeded. */
  made?: Promise<unknown>;
  ended?: Promise<unknown>;
  isShown?: boolean;
}

const callsInStep = perStep((): Call[] => []);

/** The namespace of the graph that a task belongs to. It is empty for the outermost one. */
const graphOf = ({ checkpoint_ns = "" }: Task): string => checkpoint_ns.split("|").slice(0, -1).join("|");

function indexOfTask(): number | undefined {
  const [kind, index] = (getConfig().metadata?.langgraph_path ?? []) as unknown[];
  return kind === "__pregel_push" && typeof index === "number" ? index : undefined;
}

/** The calls that the model made before this one, as far as they have begun by the next turn of the event loop. */
async function callsBefore(call: Call): Promise<Call[]> {
  await nextTurn();
  const inOrder = callsInStep(call.task).toSorted((a, b) => (a.index ?? 0) - (b.index ?? 0));
  return inOrder.slice(0, inOrder.indexOf(call));
}

/** LangGraph lists interrupts as their tasks end. Calls therefore pause, and land, in the order that the model made them. */
async function awaitTurn(call: Call): Promise<void> {
  await Promise.all((await callsBefore(call)).map(({ ended }) => ended));
  // A task ends a moment after its call does.
  await nextTurn();
}

/** Changes a graph's state in call order, which is the only one that outlasts a pause. */
async function changeInOrder<T>(files: Files, call: Call, change: (files: Files) => Promise<T>): Promise<T> {
  const { graphFiles } = viewOf(files).options;
  if (!(graphFiles instanceof GraphFiles) || call.index === undefined) return change(files);
  await Promise.all((await callsBefore(call)).map(({ made }) => made));
  return change(filesWith(files, { graphFiles: graphFiles.forCall(call.index) })).catch((error) => {
    if (!(error instanceof OutOfOrder)) throw error;
    throw new CairnError("conflict", { hint: "A later call of this turn changed the file first. Repeat this call." });
  });
}

async function notesOn(call: Call): Promise<Notes> {
  const { task, index } = call;
  const calls = callsInStep(task);
  if (index !== undefined) {
    const isOvertaken = calls.some((other) => other.isShown && (other.index === undefined || other.index > index));
    return isOvertaken ? {} : { position: [fingerprint(graphOf(task)), index] };
  }
  const own = calls.filter((other) => other.task.checkpoint_ns === task.checkpoint_ns);
  const results = await Promise.all(own.map(async ({ ticket, made }) => [ticket, await made] as const));
  return { made: Object.fromEntries(results.filter(([, result]) => result !== undefined)) };
}

/** The shapes are those of LangChain's human-in-the-loop middleware, so its interfaces can show and answer it. */
async function pause(call: Call, { id, operation, path, diff }: ApprovalRequest, error?: string): Promise<never> {
  // The run may have been resumed for an interrupt of another kind, whose answer must never come to this one.
  await markResumeSpent(call.task);
  const description = error ? `${error}\n\n${diff}` : diff;
  const value = {
    approvalId: id,
    path,
    diff,
    ...(error && { error }),
    actionRequests: [{ name: operation, args: { file_path: path, approvalId: id }, description }],
    reviewConfigs: [{ actionName: operation, allowedDecisions: ["approve", "reject"] }],
    ...(await notesOn(call)),
  };
  call.isShown = true;
  // LangGraph takes 32 hexadecimal digits for the id of an interrupt. This one can only ever mean this request.
  throw new GraphInterrupt([{ id: id.padStart(32, "0"), value }]);
}

/** Makes the change, unless it was made or its request was filed before the graph paused. */
async function begin<T>(files: Files, call: Call, change: () => Promise<T>): Promise<{ result: T } | { id: string }> {
  const { task, ticket, index } = call;
  const approvals = approvalsOf(files);
  const id = await approvals.idForTicket(ticket);
  if (id !== undefined) return { id };
  const waiting = index === undefined ? await waitingInterrupts(task) : [];
  const earlier = waiting.find(({ made }) => made?.[ticket] !== undefined)?.made?.[ticket] as T | undefined;
  try {
    return { result: earlier ?? (await change()) };
  } catch (error) {
    if (!hasCode(error, "approval_required")) throw error;
    await approvals.attachTicket(error.approvalId as string, ticket);
    return { id: error.approvalId as string };
  }
}

async function settle(files: Files, call: Call, id: string): Promise<ApprovalRequest> {
  const { answer, error } = await verdictOn(call.task, id);
  await awaitTurn(call);
  return settleRequest(files, id, (request) =>
    request.status === "pending" && !answer ? pause(call, request, error) : answer,
  );
}

/**
 * Makes a change, and pauses the graph if it needs approval. It then gives the applied request.
 * On resume LangGraph restarts the call. It must settle the request that the person saw and not plan a new one,
 * because the file may have changed, so the request is filed under a ticket that names the task and the call.
 */
export function withInterrupt<T>(
  files: Files,
  details: unknown[],
  change: (files: Files) => Promise<T>,
): Promise<T | ApprovalRequest> {
  const task = currentTask();
  if (!task?.__pregel_checkpointer || !mayAsk(files)) return change(files);
  const ticket = ticketFor(files, [task.thread_id, task.checkpoint_ns, details]);
  const call: Call = { task, ticket, index: indexOfTask() };
  // This leaves out the checkpoint, so that a replay of the step finds the request that is still open.
  const own = filesWith(files, { call: fingerprint([task.thread_id, graphOf(task), call.index, details]) });
  const begun = begin(files, call, () => changeInOrder(own, call, change));
  const outcome = begun.then<T | ApprovalRequest>((first) =>
    "id" in first ? settle(files, call, first.id) : first.result,
  );
  call.made = begun.then((first) => ("result" in first ? first.result : undefined)).catch(() => undefined);
  call.ended = outcome.catch(() => undefined);
  callsInStep(task).push(call);
  return outcome;
}
