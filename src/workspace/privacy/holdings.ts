import type { Volume } from "../../backends/backend.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { parseSpaceId, type SpaceId } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { describeEach, spacesOwnedBy, spacesUnder } from "../../ledger/rows/owned-spaces.ts";
import { describeSpaces, type SpaceSummary } from "../../ledger/rows/spaces.ts";
import type { Setup } from "../gate/view.ts";
import { type Leads, leadsOf } from "./leads.ts";
import { type Known, type LeftReason, Ownership } from "./ownership.ts";
import { type Place, type Subject, statedJournals } from "./subject.ts";

const CAUSES: Record<LeftReason, string> = {
  shared: "Someone else uses it too.",
  unsure: "Nothing records or states that it is theirs alone.",
  outside: "Its files are outside the store, where this call does not go.",
};

const SCANS_AT_ONCE = 32;

export interface RoutedPlace extends Place {
  /** The route that leads there, if one of this workspace's does. */
  route?: string;
}

/** A place that may be theirs, and was not touched. */
export interface LeftPlace extends RoutedPlace {
  /** How many current files the store knows of there. */
  files: number;
  reason: LeftReason;
  /** The reason, in words for people. */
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

/** Every space that `Ownership` can have a verdict on: by a statement, a route, use, its record, or its labels. */
async function candidatesOf(
  ledger: Ledger,
  subject: Subject,
  leads: Leads,
  ownership: Ownership,
): Promise<Set<SpaceId>> {
  const { field, ids, stated } = subject;
  const found = new Set([...stated, ...leads.own.keys(), ...leads.used, ...(await spacesOwnedBy(ledger, field, ids))]);
  const { tenantId = "", userId } = ids;
  const byIds = userId === undefined ? [[tenantId]] : [...new Set([tenantId, ""])].map((tenant) => [tenant, userId]);
  const parties =
    field === "threadId" ? [] : [...byIds, ...statedJournals(subject).map((id) => parseSpaceId(id).namespace)];
  const scans = [
    ...parties.flatMap((labels) => (["thread", "actor"] as const).map((kind) => ({ kind, labels }))),
    ...ownership.basePatterns.map((labels) => ({ kind: "store" as const, labels })),
  ];
  for (const batch of chunksOf(scans, SCANS_AT_ONCE)) {
    const spaces = await Promise.all(batch.map(({ kind, labels }) => spacesUnder(ledger, kind, labels)));
    for (const id of spaces.flat()) found.add(id);
  }
  return found;
}

/**
 * The places that are the subject's, and those that may be.
 * If `exhaustive`, it looks at every space and at every run, and so depends on no index and on no route's template.
 */
export async function holdingsOf(setup: Setup, subject: Subject, { exhaustive = false } = {}): Promise<Holdings> {
  const { ledger } = setup;
  await ledger.flush();
  const leads = await leadsOf(setup, subject, exhaustive);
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
  const spaces = exhaustive
    ? describeSpaces(ledger)
    : describeEach(ledger, await candidatesOf(ledger, subject, leads, ownership));
  for await (const head of spaces) {
    unseen.delete(head.id);
    await consider({ id: head.id, head });
  }
  for (const id of unseen) await consider({ id, head: undefined });
  return holdings;
}
