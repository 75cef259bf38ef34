// The rows of approval requests. Each change of a request commits in the space of the actor who asked.
import { chunksOf } from "../../core/concurrency.ts";
import { deleteRows } from "../commit/deleting.ts";
import { blobKeys, blobRows, type NewContent } from "../content/new-content.ts";
import { keys } from "../format/keys.ts";
import { type Piece, parseRecord } from "../format/records.ts";
import { askerOf, blobsOfRequest, isOpen, type RequestRecord } from "../format/request-record.ts";
import type { Ledger, UntimedEvent } from "../ledger.ts";
import type { Actor } from "../space.ts";

const REQUESTS_PER_GET = 200;

/**
 * Stores the request with its contents and its diff, journals it, and gives its id.
 * If an open request asks for the same change, it journals that one again and gives that one's id.
 */
export function addRequest(
  ledger: Ledger,
  actor: Actor,
  fields: Omit<RequestRecord, "at" | "tick" | "context">,
  contents: readonly NewContent[],
): Promise<string> {
  const { id, change, operation, path } = fields;
  const event = ledger.withTime({ action: "requested", operation, path });
  const request: RequestRecord = { ...fields, context: actor.context, at: event.at, tick: event.tick };
  return ledger.transact({
    spaces: [actor.space],
    actors: [actor],
    reads: [keys.openRequest(change)],
    run(transaction) {
      const earlier = transaction.get(keys.openRequest(change));
      transaction.journal(actor.space, actor, [{ ...event, approvalId: earlier ?? id }]);
      if (earlier) return earlier;
      transaction.put(actor.space, { key: keys.openRequest(change), value: id });
      transaction.putRecord(actor.space, keys.request(id), request);
      for (const content of contents)
        for (const row of blobRows(blobsOfRequest(request), content)) transaction.put(actor.space, row);
      return id;
    },
  });
}

export function findRequest(ledger: Ledger, id: string): Promise<RequestRecord | undefined> {
  return ledger.record(keys.request(id));
}

/** One of the request's contents, or its diff. `corrupt` if it is gone. */
export async function readRequestPiece(ledger: Ledger, request: RequestRecord, piece: Piece): Promise<Uint8Array> {
  const [bytes] = await ledger.contents.readPieces(blobsOfRequest(request), [piece]);
  return bytes as Uint8Array;
}

export async function allRequests(ledger: Ledger): Promise<RequestRecord[]> {
  return (await ledger.rows(keys.requests)).map((row) => parseRecord<RequestRecord>(row.value));
}

export async function openRequests(ledger: Ledger): Promise<RequestRecord[]> {
  const records: RequestRecord[] = [];
  for (const links of chunksOf(await ledger.rows(keys.openRequests), REQUESTS_PER_GET)) {
    for (const row of await ledger.engine.get(links.map((link) => keys.request(link.value))))
      if (row) records.push(parseRecord(row.value));
  }
  return records;
}

export interface Revision {
  next: RequestRecord;
  /** What to journal about it, in the asker's name. */
  event?: UntimedEvent | undefined;
}

/**
 * Replaces the request with what `revise` makes of it as it is at the commit, and gives the result. `revise` may run
 * several times, and may throw or give nothing to leave the request as it is. Nothing if the request is gone.
 */
export function reviseRequest(
  ledger: Ledger,
  request: RequestRecord,
  revise: (current: RequestRecord, now: number) => Revision | undefined,
): Promise<RequestRecord | undefined> {
  const actor = askerOf(request);
  const { space } = actor;
  const rowKey = keys.request(request.id);
  const tick = ledger.nextTick();
  return ledger.transact({
    spaces: [space],
    actors: [actor],
    reads: [rowKey],
    run(transaction) {
      const current = transaction.record<RequestRecord>(rowKey);
      const revision = current && revise(current, transaction.now);
      if (!current || !revision) return current;
      const { next, event } = revision;
      transaction.putRecord(space, rowKey, next);
      if (event) transaction.journal(space, actor, [{ ...event, at: transaction.now, tick }]);
      if (isOpen(next) || !isOpen(current)) return next;
      transaction.delete(space, keys.openRequest(current.change));
      // The diff stays, as the record of what was decided.
      const contents = current.steps.flatMap(({ piece }) => (piece && piece.hash !== current.diff.hash ? piece : []));
      for (const key of contents.flatMap((piece) => blobKeys(blobsOfRequest(current), piece)))
        transaction.delete(space, key);
      return next;
    },
  });
}

/** Makes the ticket lead to this request. If another request held it, this gives that one's id. */
export async function attachTicket(
  ledger: Ledger,
  request: RequestRecord,
  ticket: string,
): Promise<string | undefined> {
  const { space } = askerOf(request);
  const setTicket = (holderId: string, holds: boolean): Promise<string | undefined> =>
    ledger.transact({
      spaces: [space],
      reads: [keys.request(holderId), keys.ticket(ticket)],
      run(transaction) {
        const holder = transaction.record<RequestRecord>(keys.request(holderId));
        if (!holder) return undefined;
        const earlierId = transaction.record<string>(keys.ticket(ticket));
        const tickets = [...holder.tickets.filter((other) => other !== ticket), ...(holds ? [ticket] : [])];
        transaction.putRecord(space, keys.request(holderId), { ...holder, tickets });
        if (holds) transaction.putRecord(space, keys.ticket(ticket), holderId);
        return earlierId === holderId ? undefined : earlierId;
      },
    });
  const earlierId = await setTicket(request.id, true);
  // A request's tickets are removed and copied with it, so the earlier holder must let go of this one.
  if (earlierId) await setTicket(earlierId, false);
  return earlierId;
}

export function requestIdFor(ledger: Ledger, ticket: string): Promise<string | undefined> {
  return ledger.record(keys.ticket(ticket));
}

/** Removes a request without a trace, content and diff included. */
export async function forgetRequest(ledger: Ledger, request: RequestRecord): Promise<void> {
  const blobs = (await ledger.rows(blobsOfRequest(request))).map((row) => row.key);
  const links = [...request.tickets.map(keys.ticket), ...(isOpen(request) ? [keys.openRequest(request.change)] : [])];
  await deleteRows(ledger, askerOf(request).space, [...links, ...blobs, keys.request(request.id)]);
}
