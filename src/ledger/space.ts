import type { Context } from "../core/context.ts";
import { fingerprint } from "../core/hash.ts";
import { onFirstUse } from "../core/lazy.ts";
import { type SpaceId, spaceId } from "./format/names.ts";

/** A user, a tenant, or a user within one tenant. */
export interface Party {
  userId?: string | undefined;
  tenantId?: string | undefined;
}

/** The ids that a route gives a space to. With none, callers share it. */
export interface Owner extends Party {
  threadId?: string | undefined;
  runId?: string | undefined;
  /** The route chooses the space by these fields, and may choose the same one for other callers. */
  lookedUpBy?: string[] | undefined;
}

/** Limits on a namespace's current files. History does not count. */
export interface Quota {
  maxBytes?: number | undefined;
  maxFiles?: number | undefined;
}

/** A set of items with a journal of its own. */
export interface Space {
  readonly id: SpaceId;
  /** Recorded by the first commit that gives one. A thread's or an actor's is in its id instead. */
  readonly owner?: Owner | undefined;
  readonly quota?: Quota | undefined;
}

export const SYSTEM_SPACE: Space = { id: spaceId("system", []) };

/** Finding the owner may call the application's code, so that waits until something asks. */
export function ownedSpace(id: SpaceId, findOwner: () => Owner, quota?: Quota): Space {
  const owner = onFirstUse(findOwner);
  return {
    id,
    quota,
    get owner() {
      return owner();
    },
  };
}

export const PARTY_FIELDS = ["tenantId", "userId"] as const;

/** Whether the ids include each one that the party has. */
export function belongsTo(ids: Party | undefined, party: Party): boolean {
  return PARTY_FIELDS.every((field) => party[field] === undefined || party[field] === ids?.[field]);
}

/** Whether they have different tenants or different users. An absent id is not a different one. */
export function differ(a: Party, b: Party): boolean {
  return PARTY_FIELDS.some((field) => a[field] !== undefined && b[field] !== undefined && a[field] !== b[field]);
}

export function runKey(runId: string | undefined): string {
  return fingerprint(runId ?? "");
}

/** Where the reads, refusals and requests of callers with exactly this tenant and user are journalled. */
export const actorSpaceOf = ({ tenantId, userId }: Party): SpaceId => spaceId("actor", [tenantId ?? "", userId ?? ""]);

/** Someone acting in one run, as the journal records them. */
export class Actor {
  readonly context: Context;
  readonly admin: true | undefined;
  /** Where their reads, refusals and requests are journalled. */
  readonly space: Space;
  readonly fingerprint: string;
  readonly run: string;

  constructor(context: Context, admin = false) {
    this.context = context;
    this.admin = admin || undefined;
    this.space = { id: actorSpaceOf(context) };
    this.fingerprint = fingerprint([context, admin]);
    this.run = runKey(context.runId);
  }
}
