import { checkOptions } from "../../core/arguments.ts";
import { parseSpaceId } from "../../ledger/format/names.ts";
import type { RequestStatus } from "../../ledger/format/request-record.ts";
import { findRequest } from "../../ledger/rows/requests.ts";
import { PARTY_FIELDS, type Party } from "../../ledger/space.ts";
import type { Setup } from "../gate/view.ts";
import { isChange, narrowedRun, partyOf } from "./run.ts";

export interface FileVersion extends Party {
  path: string;
  version: number;
}

export interface ItemVersion extends Party {
  namespace: string[];
  key: string;
  version: number;
}

/**
 * Each list is in the order things happened. `files.read(path, { version })` gives the exact text.
 * If several tenants or users had the run's id, each row has the `tenantId` and `userId` that it was made with.
 */
export interface Explanation {
  /** Grep hits too. Each version once. */
  read: FileVersion[];
  changed: FileVersion[];
  /** Changed by `store.put` or `store.delete` in the run's name, and so under no path. */
  changedItems: ItemVersion[];
  denied: (Party & { path: string; operation: string })[];
  approvals: (Party & { id: string; path: string; status: RequestStatus; by?: string; reason?: string })[];
  /** The journal's retention has removed some of what the run did. */
  truncated?: true;
}

export async function explain(setup: Setup, runId: string, party: Party): Promise<Explanation> {
  checkOptions(party, PARTY_FIELDS);
  const { events, isShared, isCut } = await narrowedRun(setup, runId, party);
  const read = new Map<string, FileVersion>();
  const requests = new Map<string, Party>();
  const explanation: Explanation = { read: [], changed: [], changedItems: [], denied: [], approvals: [] };
  for (const located of events) {
    const { action, path, space, key = "", version = 0, operation = "", approvalId } = located.event;
    const whose = isShared ? partyOf(located) : {};
    if (isChange(located)) {
      if (path !== undefined) explanation.changed.push({ path, version, ...whose });
      else explanation.changedItems.push({ namespace: parseSpaceId(located.chain).namespace, key, version, ...whose });
    } else if (path === undefined) continue;
    else if (action === "denied") explanation.denied.push({ path, operation, ...whose });
    else if (action === "requested" && approvalId) requests.set(approvalId, whose);
    else if (action === "read") read.set(JSON.stringify([space, path, version, whose]), { path, version, ...whose });
  }
  for (const [id, whose] of requests) {
    const request = await findRequest(setup.ledger, id);
    if (!request) continue;
    const { path, status, decision: { by, reason } = {} } = request;
    explanation.approvals.push({ id, path, status, ...(by && { by }), ...(reason && { reason }), ...whose });
  }
  return { ...explanation, read: [...read.values()], ...(isCut && { truncated: true }) };
}
