// Approvals for frameworks that ask whether a call needs one before they make it, pause, and come back later,
// perhaps in another process. Tickets in the store tie the call to the request that the person was shown.
// Some providers number their calls afresh in every reply, so an id alone never names a call.

import { randomUUID } from "node:crypto";
import { hasCode } from "../core/errors.ts";
import { approvalsOf, mayAsk, ticketFor } from "../workspace/about-files.ts";
import type { ApprovalRequest, Approvals } from "../workspace/approvals/approvals.ts";
import { type Files, filesWith } from "../workspace/files.ts";
import { settleRequest } from "./approval.ts";
import { appliedResult, callTool, failure, type Tool, type ToolResult } from "./tool.ts";

export interface Call {
  toolName: string;
  /** The framework's id for it. */
  id: string;
  input: unknown;
  /** The framework's id for its question to the person, if it has one. Unlike the call's id, it is never used twice. */
  questionId?: string | undefined;
  /** Set once the framework has a person's approval of this call. */
  approval?: { reason?: string | undefined } | undefined;
  /** The framework is known not to have asked about this call before. */
  isNew?: boolean | undefined;
}

/** A database that keeps the conversation may hand the arguments back in another order. */
function inKeyOrder(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export class PausedCalls {
  readonly #files: Files;
  readonly #approvals: Approvals;

  constructor(files: Files) {
    this.#files = files;
    this.#approvals = approvalsOf(files);
  }

  /** Without an `ask` rule no call ever pauses. */
  get possible(): boolean {
    return mayAsk(this.#files);
  }

  /** Changes no file. If the answer is yes, the request has been filed. */
  async needsApproval(tool: Tool, call: Call): Promise<boolean> {
    if (tool.effect === "read" || !tool.filesOnly || !this.possible) return false;
    // An approval that answers no request of this caller's must not come to cover one.
    if (call.approval) return (await this.#requestIdOf(call)) !== undefined;
    if (await this.#stillWaits(call)) return true;
    // Two calls that make the same change get a request each, since they may get different answers.
    // What a rehearsal reads reaches no model, and the real call journals its own refusals.
    const rehearsal = filesWith(this.#files, { call: randomUUID(), plansOnly: true, journals: () => false });
    const { approvalId } = await callTool(tool, rehearsal, call.input);
    if (approvalId) await this.#file(approvalId, call);
    return approvalId !== undefined;
  }

  /** An approved call applies its request. It is never planned again, because the file may have changed. */
  async run(tool: Tool, call: Call, signal: AbortSignal | undefined): Promise<ToolResult> {
    const requestId = call.approval && tool.effect !== "read" && (await this.#requestIdOf(call));
    if (!requestId) return callTool(tool, this.#files, call.input, { signal });
    const answer = { approved: true, by: this.#person, reason: call.approval?.reason };
    const result = await settleRequest(this.#files, requestId, () => answer).then(appliedResult, failure);
    await this.#take(requestId);
    return result;
  }

  async requestFor(call: Call): Promise<ApprovalRequest | undefined> {
    const requestId = await this.#requestIdOf(call);
    return requestId === undefined ? undefined : this.#approvals.get(requestId);
  }

  /** Does nothing for another tool's call, or if the request has been decided. */
  async reject(call: Call, reason: string | undefined): Promise<void> {
    const request = await this.requestFor(call);
    if (request) await this.#reject(request, reason);
  }

  /**
   * For a framework that tells no arguments with a rejection. If several runs of the thread wait under the id,
   * and the run's own id does not tell which is meant, their requests are left as they are.
   */
  async rejectById(toolName: string, callId: string, reason: string | undefined): Promise<void> {
    const { runId } = this.#files.context;
    const isOwnRun = runId !== undefined && (await this.#holderOf("run", toolName, callId, runId)) !== undefined;
    const waiting = await this.#waitingFrom(await this.#holderOf("id", toolName, callId));
    const [meant, rival] = isOwnRun ? waiting.filter(({ context }) => context.runId === runId) : waiting;
    if (meant && !rival) await this.#reject(meant, reason);
  }

  get #person(): string {
    return this.#files.context.userId ?? "whoever resumed the run";
  }

  /** It leaves out the run, because a resumed run may have a new id. */
  #ticket(details: unknown[]): string {
    return ticketFor(this.#files, [this.#files.context.threadId, JSON.stringify(details, inKeyOrder)]);
  }

  #attach(requestId: string, ...details: unknown[]): Promise<string | undefined> {
    return this.#approvals.attachTicket(requestId, this.#ticket(details));
  }

  #holderOf(...details: unknown[]): Promise<string | undefined> {
    return this.#approvals.idForTicket(this.#ticket(details));
  }

  /** A request is taken once it has an answer, or belongs to a question. No later call can then be given it. */
  async #take(requestId: string): Promise<void> {
    if (!(await this.#isTaken(requestId))) await this.#attach(requestId, "taken", requestId);
  }

  async #isTaken(requestId: string): Promise<boolean> {
    return (await this.#holderOf("taken", requestId)) !== undefined;
  }

  async #file(requestId: string, { toolName, id, input }: Call): Promise<void> {
    await this.#attach(requestId, "call", toolName, id, input);
    // The requests that wait under one call id form a chain, from the latest back.
    const [earlier] = await this.#waitingFrom(await this.#attach(requestId, "id", toolName, id));
    if (earlier) await this.#attach(earlier.id, "before", requestId);
    const { runId } = this.#files.context;
    if (runId !== undefined) await this.#attach(requestId, "run", toolName, id, runId);
  }

  async #waitingFrom(latestId: string | undefined): Promise<ApprovalRequest[]> {
    const waiting: ApprovalRequest[] = [];
    for (let id = latestId; id !== undefined; id = await this.#holderOf("before", id))
      if (!(await this.#isTaken(id))) waiting.push(await this.#approvals.get(id));
    return waiting;
  }

  /** A request that someone may be looking at is never swapped for a newer one, which their answer would then apply. */
  async #stillWaits({ toolName, id, input, isNew }: Call): Promise<boolean> {
    const requestId = await this.#holderOf("call", toolName, id, input);
    if (requestId === undefined || (await this.#isTaken(requestId))) return false;
    return !isNew || (await this.#approvals.get(requestId)).status === "pending";
  }

  /** A question keeps the request that it first led to, and no other question gets that request. */
  async #requestIdOf({ toolName, id, input, questionId }: Call): Promise<string | undefined> {
    const latestId = await this.#holderOf("call", toolName, id, input);
    if (questionId === undefined) return latestId;
    // These are read in the opposite order to their writes, so a question never finds its own request taken by another.
    const isFree = latestId !== undefined && !(await this.#isTaken(latestId));
    const question = ["question", toolName, id, input, questionId];
    const ownId = await this.#holderOf(...question);
    if (ownId !== undefined || !isFree) return ownId;
    await this.#attach(latestId, ...question);
    await this.#take(latestId);
    return latestId;
  }

  async #reject({ id, status }: ApprovalRequest, reason: string | undefined): Promise<void> {
    try {
      if (status === "pending") await this.#approvals.reject(id, { by: this.#person, reason });
    } catch (error) {
      if (!hasCode(error, "conflict")) throw error;
    }
    await this.#take(id);
  }
}
