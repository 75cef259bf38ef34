// How a change that waits for a person's decision is stored.
import type { Context } from "../../core/context.ts";
import type { Path } from "../../core/path.ts";
import { Actor, actorSpaceOf } from "../space.ts";
import { keys } from "./keys.ts";
import type { SpaceId } from "./names.ts";
import type { Attributes, ChangeAction, Details, ItemRecord, Piece } from "./records.ts";

/** `approved` has been decided and not yet applied. `stale` was overtaken by another change. */
export type RequestStatus = "pending" | "approved" | "applied" | "rejected" | "stale";

/** One file's part in a request. Apart from `space` and `piece`, the fields are those of a backend's `Step`. */
export interface StoredStep {
  space: SpaceId;
  /** The new content, which is among the request's blobs. `null` deletes. */
  piece: Piece | null;
  path: Path;
  action: ChangeAction;
  append?: boolean | undefined;
  ifVersion?: number | null | undefined;
  ifHash?: string | undefined;
  inherits?: Pick<ItemRecord, "shape" | "expiresAt"> | undefined;
  attributes?: Attributes | undefined;
  like?: Path | undefined;
  other?: boolean | undefined;
  namedFolders?: number | undefined;
  details?: Details | undefined;
}

export interface RequestRecord {
  id: string;
  status: RequestStatus;
  /** Names the asker and the exact change, so that asking twice finds the first request. */
  change: string;
  context: Context;
  at: number;
  /** As in the journal. Absent from what 0.1.0 stored. */
  tick?: number | undefined;
  operation: string;
  path: Path;
  steps: StoredStep[];
  occurrences?: number | undefined;
  diff: Piece;
  /** It changes a graph's state, so only the resumed run can apply it. */
  inGraph?: boolean | undefined;
  /** Calls that wait for it across an interrupt. */
  tickets: string[];
  /** Attempts to apply it that have begun and were not refused. Any of them may still land. */
  attempts?: number | undefined;
  decision?: { by: string; reason?: string | undefined; at: number } | undefined;
}

/** Whether the request still needs a decision, or has yet to be applied. */
export const isOpen = ({ status }: Pick<RequestRecord, "status">): boolean =>
  status === "pending" || status === "approved";

export const askerOf = ({ context }: Pick<RequestRecord, "context">): Actor => new Actor(context);

export const keyOfRequest = ({ id, context }: RequestRecord): string => keys.request(actorSpaceOf(context), id);

/** The prefix of the blobs that hold a request's contents and its diff. */
export const blobsOfRequest = (request: Pick<RequestRecord, "id" | "context">): string =>
  keys.requestBlobs(actorSpaceOf(request.context), request.id);
