// The rows of approval requests. A request lies in the space of the actor who asked, and pointers lead to it.
import { chunksOf } from "../../core/concurrency.ts";
import type { Row } from "../../engines/engine.ts";
import { deleteRows } from "../commit/deleting.ts";
import type { Transaction } from "../commit/transaction.ts";
import { blobKeys, blobRows, type NewContent } from "../content/new-content.ts";
import { keys, prefixRange, spaceOfRow } from "../format/keys.ts";
import { type SpaceId, spacePrefix } from "../format/names.ts";
import { pointersToRequest } from "../format/pointers.ts";
import { type Piece, parseRecord } from "../format/records.ts";
import { askerOf, blobsOfRequest, isOpen, keyOfRequest, type RequestRecord } from "../format/request-record.ts";
import type { Ledger, UntimedEvent } from "../ledger.ts";
import { type Actor, actorSpaceOf, type Party } from "../space.ts";

const REQUESTS_PER_GET = 200;

/** Writes the request, or with no `next` removes it, and adds and removes the pointers that differ from before. */
function replaceRequest(
  transaction: Transaction,
  before: RequestRecord | undefined,
  next: RequestRecord | undefined,
): void {
  const request = (next ?? before) as RequestRecord;
  const { space } = askerOf(request);
  const old = new Set(before && pointersToRequest(before).map(({ key }) => key));
  for (const row of next ? pointersToRequest(next) : []) if (!old.delete(row.key)) transaction.put(space, row);
  // A ticket that has been given to another request is that one's.
  const isHeld = (key: string): boolean =>
    !key.startsWith(keys.ticket("")) || transaction.record<string>(key) === request.id;
  for (const key of old) if (isHeld(key)) transaction.delete(space, key);
  if (next) transaction.putRecord(space, keyOfRequest(next), next);
  else transaction.delete(space, keyOfRequest(request));
}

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
  const openKey = keys.openRequest(actor.space.id, change);
  return ledger.transact({
    spaces: [actor.space],
    actors: [actor],
    reads: [openKey],
    run(transaction) {
      const earlier = transaction.get(openKey);
      transaction.journal(actor.space, actor, [{ ...event, approvalId: earlier ?? id }]);
      if (earlier) return earlier;
      replaceRequest(transaction, undefined, request);
      for (const content of contents)
        for (const row of blobRows(blobsOfRequest(request), content)) transaction.put(actor.space, row);
      return id;
    },
  });
}

export async function findRequest(ledger: Ledger, id: string): Promise<RequestRecord | undefined> {
  const [pointer] = await ledger.engine.get([keys.askerOfRequest(id)]);
  return pointer && ledger.record(keys.request(pointer.value as SpaceId, id));
}

/** One of the request's contents, or its diff. `corrupt` if it is gone. */
export async function readRequestPiece(ledger: Ledger, request: RequestRecord, piece: Piece): Promise<Uint8Array> {
  const [bytes] = await ledger.contents.readPieces(blobsOfRequest(request), [piece]);
  return bytes as Uint8Array;
}

async function* requestsAt(ledger: Ledger, rowKeys: readonly string[]): AsyncGenerator<RequestRecord> {
  for (const batch of chunksOf(rowKeys, REQUESTS_PER_GET))
    for (const row of await ledger.engine.get(batch)) if (row) yield parseRecord(row.value);
}

/** What the ids of the party's spaces start with, as far as they may hold a request. */
async function* askersWithin(ledger: Ledger, party: Party): AsyncGenerator<string> {
  const { tenantId, userId } = party;
  yield userId ? actorSpaceOf(party) : spacePrefix("actor", tenantId ? [tenantId] : []);
  if (tenantId || !userId) return;
  // One pointer is enough to show that the user has asked in a tenant.
  const list = keys.requestsOfUser(userId);
  for (const range = prefixRange(list); ;) {
    const [pointer] = await ledger.engine.scan({ ...range, limit: 1 });
    if (!pointer) return;
    yield pointer.value;
    range.from = prefixRange(list + pointer.value).to;
  }
}

/** The requests in the spaces whose ids start with the prefix, in no order. */
export async function* requestsUnder(
  ledger: Ledger,
  idPrefix: string,
  onlyOpen = false,
): AsyncGenerator<RequestRecord> {
  const keyOf = ({ key, value }: Row): string => keys.request(spaceOfRow(key), value);
  for await (const rows of ledger.pages((onlyOpen ? keys.openRequests : keys.requests)(idPrefix), { firstPage: 100 }))
    yield* onlyOpen ? requestsAt(ledger, rows.map(keyOf)) : rows.map(({ value }) => parseRecord<RequestRecord>(value));
}

/** The requests that the party made, in no order. It reads nobody else's. A party without ids is everyone. */
export async function* requestsOf(ledger: Ledger, party: Party, onlyOpen = false): AsyncGenerator<RequestRecord> {
  for await (const idPrefix of askersWithin(ledger, party)) yield* requestsUnder(ledger, idPrefix, onlyOpen);
}

/** The requests, open or not, that have a step in this space. */
export async function* requestsToChange(ledger: Ledger, space: SpaceId): AsyncGenerator<RequestRecord> {
  const list = keys.requestsToChange(space);
  const keyOf = ({ key, value }: Row): string => keys.request(value as SpaceId, key.slice(list.length));
  for await (const rows of ledger.pages(list)) yield* requestsAt(ledger, rows.map(keyOf));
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
  const rowKey = keyOfRequest(request);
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
      replaceRequest(transaction, current, next);
      if (event) transaction.journal(space, actor, [{ ...event, at: transaction.now, tick }]);
      if (isOpen(next) || !isOpen(current)) return next;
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
  const [rowKey, ticketKey] = [keyOfRequest(request), keys.ticket(ticket)];
  const without = ({ tickets }: RequestRecord): string[] => tickets.filter((other) => other !== ticket);
  const earlierId = await ledger.transact({
    spaces: [space],
    reads: [rowKey, ticketKey],
    run(transaction) {
      const holder = transaction.record<RequestRecord>(rowKey);
      if (!holder) return undefined;
      const holderId = transaction.record<string>(ticketKey);
      transaction.putRecord(space, rowKey, { ...holder, tickets: [...without(holder), ticket] });
      transaction.putRecord(space, ticketKey, holder.id);
      return holderId === holder.id ? undefined : holderId;
    },
  });
  // A request's tickets are removed and copied with it, so the earlier holder must let go of this one.
  const earlier = earlierId && (await findRequest(ledger, earlierId));
  if (earlier) await reviseRequest(ledger, earlier, (current) => ({ next: { ...current, tickets: without(current) } }));
  return earlierId;
}

export function requestIdFor(ledger: Ledger, ticket: string): Promise<string | undefined> {
  return ledger.record(keys.ticket(ticket));
}

/** Removes a request without a trace. Its contents and diff go first, so that a rerun finds what is left. */
export async function forgetRequest(ledger: Ledger, request: RequestRecord): Promise<void> {
  const { space } = askerOf(request);
  const rowKey = keyOfRequest(request);
  const blobs = (await ledger.rows(blobsOfRequest(request))).map(({ key }) => key);
  await deleteRows(ledger, space, blobs);
  await ledger.transact({
    spaces: [space],
    reads: [rowKey, ...request.tickets.map(keys.ticket)],
    run(transaction) {
      const current = transaction.record<RequestRecord>(rowKey);
      if (current) replaceRequest(transaction, current, undefined);
    },
  });
}
