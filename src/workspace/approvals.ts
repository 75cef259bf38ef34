import type { PlainFiles } from "../backends/plain.ts";
import { checkOptions, checkString } from "../core/arguments.ts";
import { chunksOf } from "../core/concurrency.ts";
import type { Context } from "../core/context.ts";
import { CairnError, hasCode, invalidArgument } from "../core/errors.ts";
import { asBuffer } from "../core/text.ts";
import { versionConflict } from "../store/change.ts";
import { blobKeys } from "../store/content.ts";
import { historyOf } from "../store/history.ts";
import { keys } from "../store/keys.ts";
import { isoTime, parseRecord } from "../store/records.ts";
import { applySteps, authorize, type PlannedStep } from "./plan.ts";
import {
  allRequests,
  type RequestRecord,
  type RequestStatus,
  requesterOf,
  type StoredStep,
  shelfOf,
} from "./requests.ts";
import { type Setup, View } from "./view.ts";

export interface ApprovalRequest {
  id: string;
  status: RequestStatus;
  /** The call that asked: "write", "move". */
  operation: string;
  path: string;
  /** Every file that it would change. */
  paths: string[];
  /** Of an edit. */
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

function alreadyDecided({ id, path, status }: RequestRecord): CairnError {
  return new CairnError("conflict", { path, approvalId: id, hint: `Request ${id} ${ALREADY[status]}.` });
}

function checkDecision(decision: Decision): Decision {
  if (typeof decision?.by !== "string" || decision.by.trim() === "")
    throw invalidArgument('Say who decided, as in { by: "dana" }.');
  checkOptions(decision, ["by", "reason"]);
  return {
    by: decision.by,
    reason: decision.reason === undefined ? undefined : checkString("reason", decision.reason),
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
    const records =
      status === undefined || status === "pending" ? await this.#open() : await allRequests(this.#setup.ledger);
    const wanted = records
      .filter((record) => status === undefined || status === "all" || record.status === status)
      .filter(({ context }) =>
        (["tenantId", "userId"] as const).every(
          (field) => query[field] === undefined || query[field] === context[field],
        ),
      )
      .sort((a, b) => a.at - b.at);
    const requests: ApprovalRequest[] = [];
    for (const record of wanted) requests.push(await this.#describe(record));
    return requests;
  }

  async get(id: string): Promise<ApprovalRequest> {
    return this.#describe(await this.#load(id));
  }

  /**
   * Applies the change, once, in the name of the run that asked. `conflict` if the file has changed since,
   * or the request was already decided. If an outage interrupts it, approving again finishes it.
   */
  async approve(id: string, decision: Decision): Promise<ApprovalRequest> {
    const decided = checkDecision(decision);
    let request = await this.#load(id);
    if (request.status !== "pending" && request.status !== "approved") throw alreadyDecided(request);
    const view = new View(this.#setup, { context: request.context, graphFiles: this.#graphFiles });
    const waitsForRun = request.inGraph && !this.#graphFiles;
    try {
      const steps = waitsForRun ? [] : await this.#remainingSteps(view, request);
      await authorize(view, { operation: request.operation, path: request.path, steps });
      if (request.status === "pending") request = await this.#advance(request, "pending", "approved", decided);
      if (waitsForRun) return this.#describe(request);
      const { by, reason } = request.decision ?? decided;
      await applySteps(
        view,
        steps.map((step) => ({ ...step, details: { ...step.details, approvalId: id, by, reason } })),
      );
    } catch (error) {
      if (!hasCode(error, "conflict", "is_directory", "not_directory") || error.approvalId) throw error;
      if (!(await this.#hasLanded(view, request)))
        throw alreadyDecided(await this.#advance(request, request.status, "stale"));
    }
    return this.#describe(await this.#advance(request, "approved", "applied"));
  }

  async reject(id: string, decision: Decision): Promise<ApprovalRequest> {
    const decided = checkDecision(decision);
    return this.#describe(await this.#advance(await this.#load(id), "pending", "rejected", decided));
  }

  /** @internal Lets a call that is restarted after an interrupt find the request that it made the first time. */
  async attachTicket(id: string, ticket: string): Promise<void> {
    const { space } = requesterOf(await this.#load(id));
    await this.#setup.ledger.transact({
      spaces: [space],
      reads: [keys.request(id)],
      run(transaction) {
        const current = transaction.record<RequestRecord>(keys.request(id));
        if (!current) return;
        transaction.head(space);
        transaction.putRecord(keys.request(id), { ...current, tickets: [...current.tickets, ticket] });
        transaction.putRecord(keys.ticket(ticket), id);
      },
    });
  }

  /** @internal */
  idForTicket(ticket: string): Promise<string | undefined> {
    return this.#setup.ledger.record(keys.ticket(ticket));
  }

  async #open(): Promise<RequestRecord[]> {
    const { ledger } = this.#setup;
    const records: RequestRecord[] = [];
    for (const links of chunksOf(await ledger.rows(keys.openRequests), 200)) {
      for (const row of await ledger.engine.get(links.map((link) => keys.request(link.value))))
        if (row) records.push(parseRecord(row.value));
    }
    return records;
  }

  async #load(id: string): Promise<RequestRecord> {
    const wellFormed = /^[0-9a-f]{16}$/.test(checkString("id", id));
    const request = wellFormed ? await this.#setup.ledger.record<RequestRecord>(keys.request(id)) : undefined;
    if (!request) throw new CairnError("not_found", { path: `Request ${JSON.stringify(id.slice(0, 40))}` });
    return request;
  }

  async #describe(request: RequestRecord): Promise<ApprovalRequest> {
    const { id, status, operation, path, steps, context, at, decision, occurrences } = request;
    const [diff] = await this.#setup.ledger.contents.readPieces(shelfOf(request), [request.diff]);
    return {
      id,
      status,
      operation,
      path,
      paths: steps.map((step) => step.path),
      ...(occurrences && { occurrences }),
      diff: asBuffer(diff as Uint8Array).toString(),
      context,
      requestedAt: isoTime(at),
      ...(decision && { by: decision.by, reason: decision.reason, decidedAt: isoTime(decision.at) }),
    };
  }

  /** Whether an earlier or concurrent approval has made this step. */
  async #isDone(view: View, { id }: RequestRecord, step: StoredStep): Promise<boolean> {
    const volume = view.volumeForFile(view.resolve(step.path, { keepLastLink: true }));
    if (step.other) return (await volume.typeOf(step.path)) === undefined;
    await volume.stat(step.path);
    const history = await historyOf(view.ledger, step.space, await volume.keyOf(step.path));
    return history.some((entry) => entry.approvalId === id);
  }

  async #hasLanded(view: View, request: RequestRecord): Promise<boolean> {
    for (const step of request.steps) if (!(await this.#isDone(view, request, step))) return false;
    return true;
  }

  async #remainingSteps(view: View, request: RequestRecord): Promise<PlannedStep[]> {
    const remaining: PlannedStep[] = [];
    for (const stored of request.steps) {
      const { space, piece, ...step } = stored;
      const target = view.resolve(step.path, { keepLastLink: true });
      const volume = view.volumeForFile(target);
      if (volume.space.id !== space || target.path !== step.path) {
        throw new CairnError("invalid_argument", {
          path: step.path,
          hint: "This workspace routes it elsewhere than the one that asked.",
        });
      }
      if (request.status === "approved" && (await this.#isDone(view, request, stored))) continue;
      const version = step.other ? undefined : ((await volume.stat(step.path))?.item.version ?? null);
      if (version !== step.ifVersion) throw versionConflict(step.path, step.ifVersion ?? null, version ?? null);
      const [bytes = null] = piece ? await view.ledger.contents.readPieces(shelfOf(request), [piece]) : [];
      remaining.push({ ...step, volume, bytes });
    }
    return remaining;
  }

  /** Of several callers that try the same step, one succeeds and the others get `conflict`. */
  #advance(
    request: RequestRecord,
    from: RequestStatus,
    to: Exclude<RequestStatus, "pending">,
    decision?: Decision,
  ): Promise<RequestRecord> {
    const { ledger } = this.#setup;
    const { id, path, change } = request;
    const actor = requesterOf(request);
    const event = to === "applied" ? undefined : ledger.stamp({ action: to, path, approvalId: id, ...decision });
    return ledger.transact({
      spaces: [actor.space],
      actors: [actor],
      reads: [keys.request(id)],
      run(transaction) {
        const current = transaction.record<RequestRecord>(keys.request(id));
        if (!current) throw new CairnError("not_found", { path: `Request ${id}` });
        if (current.status !== from) throw alreadyDecided(current);
        const next = {
          ...current,
          status: to,
          decision: decision ? { ...decision, at: transaction.now } : current.decision,
        };
        transaction.head(actor.space);
        transaction.putRecord(keys.request(id), next);
        if (event) transaction.journal(actor.space, actor, [event]);
        if (to === "approved") return next;
        // The diff stays, as the record of what was decided.
        transaction.delete(keys.openRequest(change));
        const contents = current.steps.flatMap(({ piece }) => (piece && piece.hash !== current.diff.hash ? piece : []));
        for (const key of contents.flatMap((piece) => blobKeys(shelfOf(current), piece))) transaction.delete(key);
        return next;
      },
    });
  }
}
