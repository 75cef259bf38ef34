import type { Volume } from "../../backends/backend.ts";
import { Pacer } from "../../core/concurrency.ts";
import { parseSpaceId, type SpaceId } from "../../ledger/format/names.ts";
import { describeSpaces, type SpaceSummary } from "../../ledger/rows/spaces.ts";
import type { Setup } from "../gate/view.ts";
import { leadsOf } from "./leads.ts";
import { type Known, type LeftReason, Ownership } from "./ownership.ts";
import type { Place, Subject } from "./subject.ts";

const CAUSES: Record<LeftReason, string> = {
  shared: "Someone else uses it too.",
  unsure: "Nothing records or states that it is theirs alone.",
  outside: "Its files are outside the store, where this call does not go.",
};

export interface RoutedPlace extends Place {
  /** The route that leads there, if one of this workspace's does. */
  route?: string;
}

/** A place that may be theirs, and was not touched. */
export interface LeftPlace extends RoutedPlace {
  /** How many current files the store knows of there. */
  files: number;
  reason: LeftReason;
  /** For people. */
  cause: string;
}

export interface Holding {
  id: SpaceId;
  place: RoutedPlace;
  /** Absent for a folder that cairnfs has never looked into. */
  head: SpaceSummary | undefined;
  /** Set if the files are outside the store. */
  volume: Volume | undefined;
}

export interface Holdings {
  own: Holding[];
  left: LeftPlace[];
  threads: string[];
}

export function leftPlace({ place, head }: Pick<Holding, "place" | "head">, reason: LeftReason): LeftPlace {
  return { ...place, files: head?.items ?? 0, reason, cause: CAUSES[reason] };
}

/** The places that are the subject's, and those that may be. */
export async function holdingsOf(setup: Setup, subject: Subject): Promise<Holdings> {
  await setup.ledger.flush();
  const leads = await leadsOf(setup, subject);
  const ownership = new Ownership(setup, subject, leads);
  const holdings: Holdings = { own: [], left: [], threads: [...leads.threads].sort() };
  const unseen = new Set([...leads.own.keys()].filter((id) => parseSpaceId(id).kind === "mirror"));
  const pacer = new Pacer();
  const consider = async (known: Known): Promise<void> => {
    const { id, head } = known;
    const verdict = await ownership.verdictOn(known);
    const [{ route, volume } = {}] = leads.own.get(id) ?? [];
    const place = { ...parseSpaceId(id), ...(route && { route: route.template }) };
    if (verdict === "own")
      holdings.own.push({ id, place, head, volume: volume && !volume.traits.inStore ? volume : undefined });
    else if (verdict) holdings.left.push(leftPlace({ place, head }, verdict));
    if (pacer.due) await pacer.rest();
  };
  for await (const head of describeSpaces(setup.ledger)) {
    unseen.delete(head.id);
    await consider({ id: head.id, head });
  }
  for (const id of unseen) await consider({ id, head: undefined });
  return holdings;
}
