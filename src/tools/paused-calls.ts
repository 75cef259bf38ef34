// Approvals for frameworks that ask whether a call needs one before they make it, pause, and come back later,
// perhaps in another process. Tickets in the store tie the call to the request that the person was shown.
import { hasCode } from "../core/errors.ts";
import { fingerprint } from "../core/hash.ts";
import type { ApprovalRequest, Approvals } from "../workspace/approvals.ts";
import { type Files, viewOf } from "../workspace/files.ts";
import { approvalsOf, settleRequest } from "./approval.ts";
import { rehearsalOf } from "./rehearsal.ts";
import { appliedResult, callTool, failure, type Tool, type ToolResult } from "./tool.ts";

export interface Call {
  /** The framework's id for it. */
  id: string;
  input: unknown;
  /** Set once the framework has a person's approval of this call. */
  approval?: { reason?: string | undefined } | undefined;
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
    return viewOf(this.#files).policy.asks;
  }

  get #person(): string {
    return this.#files.context.userId ?? "whoever resumed the run";
  }

  /** It leaves out the run, because a resumed run may have a new id. */
  #ticket(callId: string, ...details: unknown[]): string {
    return fingerprint([viewOf(this.#files).actor.space.id, this.#files.context.threadId, callId, ...details]);
  }

  /** Some providers number their calls afresh in every reply, so an id alone may name an earlier call. */
  async #requestIdOf(tool: Tool, { id, input, approval }: Call): Promise<string | undefined> {
    const [requestId, answeredId] = await Promise.all([
      this.#approvals.idForTicket(this.#ticket(id, tool.name, input)),
      this.#approvals.idForTicket(this.#ticket(id, "answered")),
    ]);
    return approval || requestId !== answeredId ? requestId : undefined;
  }

  /** Changes no file. If the answer is yes, the request has been filed. */
  async needsApproval(tool: Tool, call: Call): Promise<boolean> {
    if (tool.effect === "read" || !tool.filesOnly || !this.possible) return false;
    if (await this.#requestIdOf(tool, call)) return true;
    // An approval that answers no request of this caller's must not come to cover one.
    if (call.approval) return false;
    const { approvalId } = await callTool(tool, rehearsalOf(this.#files), call.input);
    if (!approvalId) return false;
    await this.#approvals.attachTicket(approvalId, this.#ticket(call.id));
    await this.#approvals.attachTicket(approvalId, this.#ticket(call.id, tool.name, call.input));
    return true;
  }

  /** An approved call applies its request. It is never planned again, because the file may have changed. */
  async run(tool: Tool, call: Call, signal: AbortSignal | undefined): Promise<ToolResult> {
    const requestId = call.approval && tool.effect !== "read" && (await this.#requestIdOf(tool, call));
    if (!requestId) return callTool(tool, this.#files, call.input, { signal });
    const answer = { approved: true, by: this.#person, reason: call.approval?.reason };
    const result = await settleRequest(this.#files, requestId, () => answer).then(appliedResult, failure);
    await this.#approvals.attachTicket(requestId, this.#ticket(call.id, "answered"));
    return result;
  }

  /** The latest request that was filed for a call with this id. */
  async requestFor(callId: string): Promise<ApprovalRequest | undefined> {
    const requestId = await this.#approvals.idForTicket(this.#ticket(callId));
    return requestId === undefined ? undefined : this.#approvals.get(requestId);
  }

  /** Does nothing for another tool's call, or if the request has been decided. */
  async reject(callId: string, reason: string | undefined): Promise<void> {
    const requestId = await this.#approvals.idForTicket(this.#ticket(callId));
    const answered = this.#ticket(callId, "answered");
    if (requestId === undefined || requestId === (await this.#approvals.idForTicket(answered))) return;
    try {
      await this.#approvals.reject(requestId, { by: this.#person, reason });
    } catch (error) {
      if (!hasCode(error, "conflict")) throw error;
    }
    await this.#approvals.attachTicket(requestId, answered);
  }
}
