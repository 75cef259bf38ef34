import { checkOptions } from "../../core/arguments.ts";
import { type Context, parseContext } from "../../core/context.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isActorSpace, parseSpaceId, type SpaceId, type SpaceKind, spaceId } from "../../ledger/format/names.ts";
import { Actor, belongsTo, differ, type Owner, PARTY_FIELDS, type Party } from "../../ledger/space.ts";
import { checkNamespace } from "../../store/item.ts";

/** A namespace, a thread, someone's journal, or the history of files outside the store. */
export interface Place {
  kind: SpaceKind;
  namespace: string[];
}

export interface PartyOptions {
  /** Places that you know to be the party's, such as entries of an earlier answer's `left`. */
  also?: readonly Place[] | undefined;
}

/** Whom an export, an erasure or the deletion of a thread is about. */
export interface Subject {
  /** A party's ids, or a thread's. */
  ids: Owner;
  /** The id that makes a place theirs. */
  field: "tenantId" | "userId" | "threadId";
  /** What the caller said is theirs. */
  stated: ReadonlySet<SpaceId>;
  owns(context: Context | undefined): boolean;
  /** Whether the context is plainly someone else's. One that lacks an id is neither that nor the subject's own. */
  excludes(context: Context): boolean;
}

const STATED_KINDS: readonly SpaceKind[] = ["store", "thread", "mirror", "actor"];

function checkParty(who: Party): Party {
  checkOptions(who, PARTY_FIELDS);
  const { userId, tenantId } = parseContext(who);
  const blank = Object.values(who).some((id) => id === "" || id === null);
  if (blank || (userId === undefined && tenantId === undefined) || ("userId" in who && userId === undefined)) {
    throw invalidArgument('Name a user or a tenant, as in { userId: "alice" }.');
  }
  return { userId, tenantId };
}

function checkPlaces(places: unknown = []): Set<SpaceId> {
  if (!Array.isArray(places) || !places.every((place) => STATED_KINDS.includes(place?.kind)))
    throw invalidArgument('also is a list of places, such as [{ kind: "store", namespace: ["users", "alice"] }].');
  return new Set(places.map(({ kind, namespace }: Place) => spaceId(kind, checkNamespace(namespace))));
}

export function partySubject(who: Party, { also }: PartyOptions): Subject {
  const ids = checkParty(who);
  const stated = checkPlaces(also);
  return {
    ids,
    field: ids.userId === undefined ? "tenantId" : "userId",
    stated,
    // Whoever's journal is stated to be the party's is the party.
    owns: (context) =>
      context !== undefined &&
      (belongsTo(context, ids) || (stated.size > 0 && stated.has(new Actor(context).space.id))),
    excludes: (context) => differ(context, ids),
  };
}

/** The journals that were stated to be the party's, and that its ids do not cover anyway. */
export function statedJournals({ stated, ids }: Subject): SpaceId[] {
  return [...stated].filter((id) => {
    const [tenantId, userId] = parseSpaceId(id).namespace;
    return isActorSpace(id) && !belongsTo({ tenantId, userId }, ids);
  });
}

export function threadSubject({ tenantId, userId, threadId }: Context): Subject {
  const ids = { tenantId, userId, threadId };
  const owns = (context: Context | undefined): boolean =>
    context !== undefined &&
    context.tenantId === tenantId &&
    context.userId === userId &&
    context.threadId === threadId;
  return {
    ids,
    field: "threadId",
    stated: new Set(),
    owns,
    excludes: (context) => !owns(context) && !belongsTo(ids, context),
  };
}
