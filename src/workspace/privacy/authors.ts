import type { SpaceId } from "../../ledger/format/names.ts";
import { makesVersion, type Page } from "../../ledger/format/records.ts";
import { pagesOfSpace } from "../../ledger/journal/pages.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Subject } from "./subject.ts";

/**
 * Who but the subject has changed a space, from what speaks least against their owning it to what speaks most:
 * - `unnamed`: a seed, an admin view without the ids, or a person on disk.
 * - `putByOther`: a put in someone else's name, which may have been made for the subject.
 * - `erased`: someone whom a route led there, and who has since been erased.
 * - `namesake`: a caller who lacks one of the subject's ids, and may or may not be them.
 * - `other`: someone else, through a route.
 */
const AUTHORS = ["none", "unnamed", "putByOther", "erased", "namesake", "other"] as const;

type OtherAuthor = (typeof AUTHORS)[number];

function authorOf({ context, admin, erased, forOthers, events }: Page, subject: Subject): OtherAuthor {
  const changes = events.filter((event) => makesVersion(event) && event.action !== "expire");
  if (changes.length === 0 || subject.owns(context)) return "none";
  if (!context) return erased && !forOthers ? "erased" : "unnamed";
  const isRouted = changes.some(({ path }) => path !== undefined);
  if (subject.excludes(context)) return isRouted ? "other" : "putByOther";
  return isRouted && !admin ? "namesake" : "unnamed";
}

export interface Authors {
  /** Of all who have changed the space, the kind that speaks most against its being the subject's. */
  other: OtherAuthor;
  /** Retention has removed pages, so someone may have changed it of whom nothing tells any more. */
  hasGaps: boolean;
}

export async function authorsOf(ledger: Ledger, space: SpaceId, subject: Subject): Promise<Authors> {
  let [rank, hasGaps] = [0, false];
  for await (const { record } of pagesOfSpace(ledger, space)) {
    rank = Math.max(rank, AUTHORS.indexOf(authorOf(record.page, subject)));
    hasGaps ||= record.gap !== undefined;
    if (AUTHORS[rank] === "other") break;
  }
  return { other: AUTHORS[rank] as OtherAuthor, hasGaps };
}
