import type { Context } from "../core/context.ts";
import { fingerprint } from "../core/hash.ts";
import { keys, type SpaceId, spaceId } from "./keys.ts";

/** A user, a tenant, or a user within one tenant. */
export interface Party {
  userId?: string | undefined;
  tenantId?: string | undefined;
}

/** Limits on a namespace's current files. History does not count. */
export interface Quota {
  maxBytes?: number | undefined;
  maxFiles?: number | undefined;
}

/** A set of items with a journal chain of its own. Commits to different spaces never wait for each other. */
export interface Space {
  readonly id: SpaceId;
  /** Whose it is, if it is plainly someone's. Recorded with the first commit. */
  readonly owner?: Party | undefined;
  readonly quota?: Quota | undefined;
}

export const SYSTEM_SPACE: Space = { id: spaceId("system", []) };

export function partyOf({ tenantId, userId }: Context): Party {
  return { tenantId, userId };
}

export function runKey(runId: string | undefined): string {
  return fingerprint(runId ?? "");
}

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
    this.space = { id: spaceId("actor", [context.tenantId ?? "", context.userId ?? ""]), owner: partyOf(context) };
    this.fingerprint = fingerprint([context, admin]);
    this.run = runKey(context.runId);
  }
}

/** Of the row that remembers what an actor has read in their thread, or without one in their run. */
export function bookmarkKey({ space, context: { threadId, runId }, admin }: Actor): string {
  return keys.bookmark(space.id, fingerprint([threadId ?? [runId], admin]));
}
