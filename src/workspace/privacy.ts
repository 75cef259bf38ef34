import { isUtf8 } from "node:buffer";
import { threadSpaces } from "../backends/state.ts";
import { chunksOf, Pacer } from "../core/concurrency.ts";
import { type Context, identityOf } from "../core/context.ts";
import { ROOT } from "../core/path.ts";
import { asBuffer } from "../core/text.ts";
import { belongsTo, deleteRows, ERASED, eraseParty } from "../store/erasure.ts";
import { type HistoryEntry, historyOf, readVersion } from "../store/history.ts";
import { Journal, type JournalEntry } from "../store/journal.ts";
import { keys, parseSpaceId, type SpaceId, type SpaceKind } from "../store/keys.ts";
import type { Ledger } from "../store/ledger.ts";
import { type ItemRecord, isoTime, type Shape } from "../store/records.ts";
import { type KeyVersions, pruneHistory, versionsByKey } from "../store/retention.ts";
import { Actor, bookmarkKey, type Party, type Space } from "../store/space.ts";
import { type ApprovalRequest, Approvals } from "./approvals.ts";
import { checkParty, holdingsOf } from "./ownership.ts";
import { allRequests, forgetRequest, type RequestRecord, requesterOf } from "./requests.ts";
import { type Setup, View } from "./view.ts";

/** Text where the bytes are UTF-8, else base64. Neither for a deletion. */
export interface ExportedContent {
  text?: string;
  base64?: string;
}

export interface ExportedFile extends ExportedContent {
  kind: SpaceKind;
  namespace: string[];
  key: string;
  expiresAt?: string;
  /** Set on an item that was put as a value: how its bytes turn back into that value. */
  shape?: Shape;
  /** Newest first. An append holds only what it added. */
  history: (HistoryEntry & ExportedContent)[];
}

/** Plain JSON. */
export interface PartyExport {
  party: Party;
  exportedAt: string;
  files: ExportedFile[];
  journal: JournalEntry[];
  approvals: ApprovalRequest[];
}

export interface ErasureReceipt {
  erasedAt: string;
  files: number;
  requests: number;
  /** Journal pages in shared chains that no longer name the party. */
  redactedPages: number;
  /** cairnfs cannot reach a checkpointer. The host must delete these threads' checkpoints. */
  threads: string[];
  /** Routes to mounted backends, which cairnfs cannot tell from shared ones. The host must delete the party's files there. */
  routesLeft?: string[];
}

const FILES_PER_COMMIT = 500;
const FILES_AT_ONCE = 32;

function exported(bytes: Uint8Array | null | undefined): ExportedContent {
  if (!bytes) return {};
  return isUtf8(bytes) ? { text: asBuffer(bytes).toString() } : { base64: asBuffer(bytes).toString("base64") };
}

async function exportedFile(ledger: Ledger, space: SpaceId, { key, versions }: KeyVersions): Promise<ExportedFile> {
  const [entries, record] = await Promise.all([
    historyOf(ledger, space, key),
    ledger.record<ItemRecord>(keys.item(space, key)),
  ]);
  const appends = new Map(versions.map(({ version, appended }) => [version, appended]));
  const whole = async (version = 0) => (await readVersion(ledger, space, key, version))?.bytes;
  const history: ExportedFile["history"] = [];
  for (const entry of entries) {
    const appended = appends.get(entry.version);
    const [bytes] = appended
      ? await ledger.contents.readPieces(keys.blobs(space), [appended])
      : [await whole(entry.version)];
    history.push({ ...entry, ...exported(bytes) });
  }
  const { expiresAt, shape } = record ?? {};
  const item = { ...(expiresAt && { expiresAt: isoTime(expiresAt) }), ...(shape && { shape }) };
  return { ...parseSpaceId(space), key, ...item, ...exported(await whole(versions.at(-1)?.version)), history };
}

async function* filesIn(ledger: Ledger, { id }: Space): AsyncGenerator<ExportedFile> {
  const pacer = new Pacer();
  const waiting: KeyVersions[] = [];
  const exportWaiting = () => Promise.all(waiting.splice(0).map((file) => exportedFile(ledger, id, file)));
  for await (const file of versionsByKey(ledger, id)) {
    if (waiting.push(file) === FILES_AT_ONCE) yield* await exportWaiting();
    if (pacer.due) await pacer.rest();
  }
  yield* await exportWaiting();
}

export async function exportParty(setup: Setup, who: Party): Promise<PartyExport> {
  const { ledger } = setup;
  const party = checkParty(who);
  // Reading their plain files brings the mirrors up to date, so that the store holds everything.
  for (const volume of (await holdingsOf(setup, party)).volumes) {
    if ("commit" in volume) await volume.observeAll();
  }
  const files: ExportedFile[] = [];
  for (const space of (await holdingsOf(setup, party)).spaces)
    for await (const file of filesIn(ledger, space)) files.push(file);
  const journal = await new Journal(ledger).search(party);
  const approvals = await new Approvals(setup).list({ ...party, status: "all" });
  return { party, exportedAt: isoTime(ledger.now()), files, journal, approvals };
}

/** Someone else's request without the user as its operator or decider, or nothing if it never named them. */
function withoutUser(request: RequestRecord | undefined, { userId }: Party): RequestRecord | undefined {
  if (!request || userId === undefined) return undefined;
  const { context, decision } = request;
  if (context.operator !== userId && decision?.by !== userId) return undefined;
  return {
    ...request,
    context: context.operator === userId ? { ...context, operator: ERASED } : context,
    decision: decision?.by === userId ? { ...decision, by: ERASED } : decision,
  };
}

function redactRequest(ledger: Ledger, request: RequestRecord, party: Party): Promise<void> {
  const { space } = requesterOf(request);
  return ledger.transact({
    spaces: [space],
    reads: [keys.request(request.id)],
    run(transaction) {
      const redacted = withoutUser(transaction.record<RequestRecord>(keys.request(request.id)), party);
      transaction.head(space);
      if (redacted) transaction.putRecord(keys.request(request.id), redacted);
    },
  });
}

export async function erase(setup: Setup, who: Party): Promise<ErasureReceipt> {
  const { ledger } = setup;
  const party = checkParty(who);
  const { spaces, volumes, contexts } = await holdingsOf(setup, party);
  const heads = await Promise.all(spaces.map((space) => ledger.head(space.id)));
  let requests = 0;
  for (const request of await allRequests(ledger)) {
    if (belongsTo(request.context, party)) {
      await forgetRequest(ledger, request);
      requests++;
    } else if (withoutUser(request, party)) {
      await redactRequest(ledger, request, party);
    }
  }
  const routesLeft = new Set<string>();
  for (const volume of volumes) {
    if (!("commit" in volume)) continue;
    if (volume.sharedRoot) routesLeft.add(volume.sharedRoot);
    else await volume.destroy();
  }
  const redactedPages = await eraseParty(ledger, party, spaces);
  return {
    erasedAt: isoTime(ledger.now()),
    files: heads.reduce((sum, head) => sum + (head?.items ?? 0), 0),
    requests,
    redactedPages,
    threads: [...new Set(contexts.flatMap((context) => context.threadId ?? []))].sort(),
    ...(routesLeft.size > 0 && { routesLeft: [...routesLeft].sort() }),
  };
}

export async function deleteThread(setup: Setup, context: Context): Promise<{ files: number }> {
  const { ledger } = setup;
  const spaces = Object.values(threadSpaces(context, identityOf(context, new Set()).threadId));
  const { actor } = new View(setup, { context, admin: true });
  for (const request of await allRequests(ledger)) {
    if (request.steps.some((step) => spaces.some((space) => space.id === step.space)))
      await forgetRequest(ledger, request);
  }
  let files = 0;
  for (const space of spaces) {
    for (const batch of chunksOf(await ledger.catalogs.entries(space.id, ROOT), FILES_PER_COMMIT)) {
      // As an expiry, so that files whose time is already up go too.
      await ledger.commit(
        actor,
        batch.map(({ key }) => ({ space, key, action: "expire", content: null })),
      );
      files += batch.length;
    }
    await pruneHistory(ledger, space, { maxAgeSeconds: 0 });
  }
  await deleteRows(
    ledger,
    actor.space,
    [false, true].map((admin) => bookmarkKey(new Actor(context, admin))),
  );
  return { files };
}
