import type { PlainFiles } from "../../backends/mirror/plain.ts";
import { checkNote, checkOptions, checkString } from "../../core/arguments.ts";
import { Backoff } from "../../core/concurrency.ts";
import type { Context } from "../../core/context.ts";
import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import { asBuffer } from "../../core/text.ts";
import { type Action, isoTime } from "../../ledger/format/records.ts";
import { isOpen, type RequestRecord, type RequestStatus } from "../../ledger/format/request-record.ts";
import { momentOf } from "../../ledger/journal/order.ts";
import {
  attachTicket,
  findRequest,
  readRequestPiece,
  requestIdFor,
  requestsOf,
  reviseRequest,
} from "../../ledger/rows/requests.ts";
import { belongsTo, PARTY_FIELDS } from "../../ledger/space.ts";
import { applySteps } from "../gate/apply.ts";
import type { PlannedStep } from "../gate/plan.ts";
import { type Setup, View } from "../gate/view.ts";
import { authorizedSteps, hasStep, mayTryAgain } from "./request-steps.ts";

export interface ApprovalRequest {
  id: string;
  status: RequestStatus;
  /** The call that asked: "write", "move". */
  operation: string;
  path: string;
  /** Every file that it would change. */
  paths: string[];
  /** For an edit: how many places it would replace. */
  occurrences?: number;
  /** A unified diff of the whole change. */
  diff: string;
  context: Context;
  requestedAt: string;
  by?: string;
  reason?: string;
  decidedAt?: string;
}

export interface Decision {
  /** Who decided. It goes into the journal. */
  by: string;
  reason?: string | undefined;
}

export interface ApprovalQuery {
  /** Default: those that still need someone, which are `pending` or `approved` but not yet applied. */
  status?: RequestStatus | "all" | undefined;
  tenantId?: string | undefined;
  userId?: string | undefined;
}

const ALREADY: Record<RequestStatus, string> = {
  pending: "is still pending",
  approved: "has already been approved",
  applied: "has already been approved and applied",
  rejected: "has already been rejected",
  stale: "is stale, because the file changed while it waited",
};

/** The entry that is journalled when a request reaches a status. An applied one shows in the change's own entries. */
const JOURNALLED: Partial<Record<RequestStatus, Action>> = {
  pending: "requested",
  approved: "approved",
  rejected: "rejected",
  stale: "stale",
};

function alreadyDecided({ id, path, status }: RequestRecord): CairnError {
  return new CairnError("conflict", { path, approvalId: id, hint: `Request ${id} ${ALREADY[status]}.` });
}

function checkDecision(decision: Decision): Decision {
  if (typeof decision?.by !== "string" || decision.by.trim() === "")
    throw invalidArgument('Say who decided, as in { by: "dana" }.');
  checkOptions(decision, ["by", "reason"]);
  return {
    by: checkNote("by", decision.by),
    reason: decision.reason === undefined ? undefined : checkNote("reason", decision.reason),
  };
}

/** The changes that wait for a person. They are in the store, so any process with the same routes can decide them. */
export class Approvals {
  readonly #setup: Setup;
  readonly #graphFiles: PlainFiles | undefined;

  /** @internal */
  constructor(setup: Setup, graphFiles?: PlainFiles) {
    this.#setup = setup;
    this.#graphFiles = graphFiles;
  }

  /** Oldest first. */
  async list(query: ApprovalQuery = {}): Promise<ApprovalRequest[]> {
    checkOptions(query, ["status", "tenantId", "userId"]);
    const { status } = query;
    if (status !== undefined && status !== "all" && !Object.hasOwn(ALREADY, status)) {
      throw invalidArgument(`status is "all" or one of: ${Object.keys(ALREADY).join(", ")}.`);
    }
    for (const field of PARTY_FIELDS) if (query[field] !== undefined) checkString(field, query[field]);
    const onlyOpen = status === undefined || (status !== "all" && isOpen({ status }));
    const wanted = (await Array.fromAsync(requestsOf(this.#setup.ledger, query, onlyOpen)))
      .filter((record) => status === undefined || status === "all" || record.status === status)
      .filter(({ context }) => belongsTo(context, query))
      .sort((a, b) => momentOf(a) - momentOf(b));
    return Array.fromAsync(this.describeEach(wanted));
  }

  /** @internal It leaves out the requests that have been erased since they were read. */
  async *describeEach(records: Iterable<RequestRecord>): AsyncGenerator<ApprovalRequest> {
    for (const record of records) {
      try {
        yield await this.#describe(record);
      } catch (error) {
        if (!hasCode(error, "not_found")) throw error;
      }
    }
  }

  async get(id: string): Promise<ApprovalRequest> {
    return this.#describe(await this.#load(id));
  }

  /**
   * Applies the change, once, in the name of the run that asked. `conflict` if the request was already decided,
   * or the file has changed since: for an append, by anything but other appends.
   * If an outage interrupts it, approving again finishes it.
   * If it is refused, as by a quota, it is pending again.
   */
  async approve(id: string, decision: Decision): Promise<ApprovalRequest> {
    const decided = checkDecision(decision);
    let request = await this.#load(id);
    if (!isOpen(request)) throw alreadyDecided(request);
    const view = new View(this.#setup, { context: request.context, graphFiles: this.#graphFiles });
    const waitsForRun = request.inGraph && !this.#graphFiles;
    try {
      const steps = waitsForRun ? [] : await this.#whileKept(request, authorizedSteps(view, request));
      const decision = request.status === "pending" ? decided : undefined;
      request = await this.#advance(request, request.status, decision, ({ attempts = 0 }) => ({
        status: "approved",
        attempts: waitsForRun ? attempts : attempts + 1,
      }));
      if (waitsForRun) return this.#describe(request);
      await this.#apply(view, request, steps);
    } catch (error) {
      if (!hasCode(error, "conflict", "is_directory", "not_directory") || error.approvalId) throw error;
      if (await hasStep(view, request, { done: false }))
        throw alreadyDecided(await this.#close(request, request.status, "stale"));
    }
    return this.#describe(await this.#close(request, "approved", "applied"));
  }

  async reject(id: string, decision: Decision): Promise<ApprovalRequest> {
    const decided = checkDecision(decision);
    return this.#describe(await this.#close(await this.#load(id), "pending", "rejected", decided));
  }

  /**
   * @internal Lets a call that is restarted after an interrupt find the request that it made the first time.
   * If another request held the ticket, this gives its id.
   */
  async attachTicket(id: string, ticket: string): Promise<string | undefined> {
    return attachTicket(this.#setup.ledger, await this.#load(id), ticket);
  }

  /** @internal */
  idForTicket(ticket: string): Promise<string | undefined> {
    return requestIdFor(this.#setup.ledger, ticket);
  }

  async #load(id: string): Promise<RequestRecord> {
    const wellFormed = /^[0-9a-f]{16}$/.test(checkString("id", id));
    const request = wellFormed ? await findRequest(this.#setup.ledger, id) : undefined;
    if (!request) throw new CairnError("not_found", { path: `Request ${JSON.stringify(id.slice(0, 40))}` });
    return request;
  }

  /** Content that is missing need not be damage: an erasure removes all of a request, and a decision all but its diff. */
  async #whileKept<T>(request: RequestRecord, reading: Promise<T>): Promise<T> {
    try {
      return await reading;
    } catch (error) {
      if (!hasCode(error, "corrupt")) throw error;
      const current = await this.#load(request.id);
      throw isOpen(request) && !isOpen(current) ? alreadyDecided(current) : error;
    }
  }

  async #describe(request: RequestRecord): Promise<ApprovalRequest> {
    const { id, status, operation, path, steps, context, at, decision, occurrences } = request;
    const diff = await this.#whileKept(request, readRequestPiece(this.#setup.ledger, request, request.diff));
    return {
      id,
      status,
      operation,
      path,
      paths: steps.map((step) => step.path),
      ...(occurrences && { occurrences }),
      diff: asBuffer(diff).toString(),
      context,
      requestedAt: isoTime(at),
      ...(decision && { by: decision.by, reason: decision.reason, decidedAt: isoTime(decision.at) }),
    };
  }

  /** If another append to the file lands first, an approved append is planned again to follow it. */
  async #apply(view: View, request: RequestRecord, planned: PlannedStep[]): Promise<void> {
    const { id: approvalId, decision: { by, reason } = {} } = request;
    const backoff = new Backoff();
    try {
      for (let steps = planned; ;) {
        try {
          const approved = steps.map((step) => ({ ...step, details: { ...step.details, approvalId, by, reason } }));
          return void (await applySteps(view, approved));
        } catch (error) {
          if (!(await mayTryAgain(request, error, backoff))) throw error;
        }
        steps = await this.#whileKept(request, authorizedSteps(view, request));
      }
    } catch (error) {
      if (hasCode(error, "quota_exceeded", "too_large", "denied", "not_text", "invalid_argument"))
        await this.#withdrawAttempt(view, request);
      throw error;
    }
  }

  /** A rejection promises that nothing changes, so a request is pending again only if nothing has landed or still may. */
  async #withdrawAttempt(view: View, request: RequestRecord): Promise<void> {
    if (await hasStep(view, request, { done: true })) return;
    await this.#advance(request, "approved", undefined, ({ attempts = 1 }) =>
      attempts > 1 ? { attempts: attempts - 1 } : { status: "pending", attempts: 0, decision: undefined },
    );
  }

  #close(
    request: RequestRecord,
    from: RequestStatus,
    status: "applied" | "rejected" | "stale",
    decision?: Decision,
  ): Promise<RequestRecord> {
    return this.#advance(request, from, decision, () => ({ status }));
  }

  /** Of several callers that try to take it from the same status, one succeeds and the others get `conflict`. */
  async #advance(
    request: RequestRecord,
    from: RequestStatus,
    decision: Decision | undefined,
    update: (current: RequestRecord) => Partial<RequestRecord>,
  ): Promise<RequestRecord> {
    const { id, path } = request;
    const revised = await reviseRequest(this.#setup.ledger, request, (current, at) => {
      if (current.status !== from) throw alreadyDecided(current);
      const next = { ...current, ...(decision && { decision: { ...decision, at } }), ...update(current) };
      const action = next.status === from ? undefined : JOURNALLED[next.status];
      return { next, event: action && { action, path, approvalId: id, ...decision } };
    });
    if (!revised) throw new CairnError("not_found", { path: `Request ${id}` });
    return revised;
  }
}
