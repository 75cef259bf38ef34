// Pointers are the rows that lead to another row from outside its space. Each is a function of the row that it leads to,
// and commits with it. So whoever removes or copies a row can work its pointers out, and none is ever left behind.
import type { Context } from "../../core/context.ts";
import { fingerprint } from "../../core/hash.ts";
import { ROOT } from "../../core/path.ts";
import type { Row } from "../../engines/engine.ts";
import { Actor, actorSpaceOf, type Owner, type Party, runKey } from "../space.ts";
import { keys, type PagePlace, parsePagePlace } from "./keys.ts";
import { termsFor } from "./name-tree.ts";
import { escapeText, parseSpaceId, type SpaceId } from "./names.ts";
import {
  type JournalEvent,
  makesVersion,
  type Page,
  type PageRecord,
  parseRecord,
  type RunMark,
  type RunRecord,
  type SpaceRecord,
  type Trail,
} from "./records.ts";
import { askerOf, isOpen, type RequestRecord } from "./request-record.ts";

export const secondOf = (at: number): number => Math.max(Math.floor(at / 1000), 0);

export const actorOf = ({ context, admin }: Page): Actor | undefined => context && new Actor(context, admin);

/** A version's name in the index of reads, given the fingerprint of its space. */
export const versionName = (spaceName: string, key: string, version: number): string =>
  `/${spaceName}${key.startsWith("/") ? "" : "/"}${escapeText(key)}/${version}`;

export function trailOf({ events }: Page, actor: Actor | undefined): Trail {
  const [{ path } = {} as JournalEvent, last] = [events[0], events.at(-1)];
  const isOneFile = path !== undefined && events.every((event) => event.path === path && makesVersion(event));
  return {
    actor: actor?.fingerprint,
    second: last && secondOf(last.at),
    path: isOneFile ? fingerprint(path) : undefined,
  };
}

/** What a page is found by, besides its actor. */
function namesOn({ events }: Page): { seconds: Set<number>; paths: Set<string>; versions: Set<string> } {
  const names = { seconds: new Set<number>(), paths: new Set<string>(), versions: new Set<string>() };
  const spaceNames = new Map<SpaceId, string>();
  for (const { action, at, path, paths, space, key, version } of events) {
    names.seconds.add(secondOf(at));
    if (path?.startsWith("/")) names.paths.add(path);
    if (paths) for (const shown of paths) names.paths.add(shown);
    if (action === "read" && space && key !== undefined && version !== undefined)
      names.versions.add(versionName(spaceNames.getOrInsertComputed(space, fingerprint), key, version));
  }
  // Every path lies within the root, so a search for it needs no index.
  names.paths.delete(ROOT);
  return names;
}

export interface PageInLane extends PagePlace {
  space: SpaceId;
  page: Page;
}

/**
 * The rows that lead to a page by its run, its times, its paths and the versions that it read. A reader goes on from a
 * page to the next for as long as they match, so what the page shares with the trail `before` it needs no row.
 * Without `before`, this gives every row that can lead to the page.
 */
export function pointersToPage(
  { space, page, ...place }: PageInLane,
  before: Trail = {},
  actor = actorOf(page),
  trail = trailOf(page, actor),
): Row[] {
  const { seconds, paths, versions } = namesOn(page);
  const target = keys.pageTarget(space, place);
  const rows: Row[] = [];
  const isSameActor = trail.actor === before.actor;
  if (actor && !isSameActor) rows.push({ key: keys.byRun(actor.run, actor.fingerprint) + target, value: "" });
  for (const second of seconds)
    if (second !== before.second) rows.push({ key: keys.bySecond(second) + target, value: "" });
  // An erasure takes the paths from all of an actor's pages, so no other actor's page may rely on theirs.
  if (isSameActor && trail.path !== undefined && trail.path === before.path) return rows;
  for (const [index, names] of [[keys.byPath, paths] as const, [keys.byVersionRead, versions] as const]) {
    for (const { name, filter } of termsFor(names))
      rows.push({ key: (filter ? keys.beneath(index, name) : keys.named(index, name)) + target, value: filter ?? "" });
  }
  return rows;
}

/** As `pointersToPage`, from rows. `previous` counts only if it is the page just before, in the same lane. */
export function pointersToPageRow(space: SpaceId, { key, value }: Row, previous?: Row): Row[] {
  const { lane, seq } = parsePagePlace(key);
  const pageIn = (text: string): Page => parseRecord<PageRecord>(text).page;
  const before = previous?.key === keys.page(space, lane, seq - 1) ? pageIn(previous.value) : undefined;
  return pointersToPage({ space, lane, seq, page: pageIn(value) }, before && trailOf(before, actorOf(before)));
}

/** The parties that take in this one and others too: everyone, and for a tenant's user, the tenant and the user's id. */
function widerParties({ tenantId, userId }: Context): Party[] {
  if (!tenantId && !userId) return [];
  return tenantId && userId ? [{}, { tenantId }, { userId }] : [{}];
}

/** A run's record, which lies under its actor's space, with the rows that lead to it. */
export function rowsOfRun(actor: string, record: RunRecord, turns?: Pick<RunMark, "writer" | "turn">): Row[] {
  const { context, at } = record;
  const space = actorSpaceOf(context);
  const { tenantId = "", userId = "", threadId } = context;
  const lists = widerParties(context).map((party) => keys.runsWithin(actorSpaceOf(party)));
  if (threadId !== undefined) lists.push(keys.runsOfThread(fingerprint(threadId), userId, tenantId));
  return [
    {
      key: keys.runMark(runKey(context.runId), actor),
      value: JSON.stringify({ space, at, ...turns } satisfies RunMark),
    },
    ...lists.map((list) => ({ key: keys.run(list, at, actor), value: space })),
    { key: keys.run(keys.runs(space), at, actor), value: JSON.stringify(record) },
  ];
}

/** The rows that lead to a request: by id, by user, by the spaces that it would change, by ticket, and while it is open. */
export function pointersToRequest(request: RequestRecord): Row[] {
  const { id, context, steps, tickets, change } = request;
  const asker = askerOf(request).space.id;
  const lists = [...new Set(steps.map(({ space }) => keys.requestsToChange(space)))];
  if (context.tenantId && context.userId) lists.push(keys.requestsOfUser(context.userId) + asker);
  return [
    ...[keys.askerOfRequest(id), ...lists.map((list) => list + id)].map((key) => ({ key, value: asker })),
    ...tickets.map((ticket) => ({ key: keys.ticket(ticket), value: JSON.stringify(id) })),
    ...(isOpen(request) ? [{ key: keys.openRequest(asker, change), value: id }] : []),
  ];
}

export const OWNER_FIELDS = ["tenantId", "userId", "threadId"] as const;

/** The rows that lead to a space from each id that its labels or its record give it to. Nothing without a record. */
export function pointersToSpace(space: SpaceId, record: Partial<SpaceRecord> | undefined): Row[] {
  if (!record) return [];
  const { kind, namespace: [tenantId, userId] = [] } = parseSpaceId(space);
  const rowKeys = new Set<string>();
  const add = (field: (typeof OWNER_FIELDS)[number], owner: Owner): void => {
    if (owner[field]) rowKeys.add(keys.ownedSpaces(fingerprint([field, owner[field]]), ...ownerNames(owner)) + space);
  };
  // Such a space's id starts with its tenant, so only the user of any tenant needs a way to it.
  if ((kind === "thread" || kind === "actor") && tenantId) add("userId", { tenantId, userId });
  for (const owner of [record.owner, record.guessedOwner]) for (const field of OWNER_FIELDS) add(field, owner ?? {});
  return Array.from(rowKeys, (key) => ({ key, value: "" }));
}

/** An owner's user and tenant as keys hold them: shortened, since they only narrow a search. */
export function ownerNames({ userId, tenantId }: Party): [user: string, tenant: string] {
  const short = (id: string | undefined): string => (id ? fingerprint(id).slice(0, 6) : "");
  return [short(userId), short(tenantId)];
}
