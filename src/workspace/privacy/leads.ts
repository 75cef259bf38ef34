// Where the routes lead: for the callers that the journal knows, and for any caller at all.

import type { Backend, Volume } from "../../backends/backend.ts";
import { choicesOf, chosenOf } from "../../backends/choice.ts";
import type { Route } from "../../backends/composite.ts";
import { Pacer } from "../../core/concurrency.ts";
import { type Context, identityOf, parseContext, watched } from "../../core/context.ts";
import { inChunks } from "../../core/streams.ts";
import { parseSpaceId, type SpaceId } from "../../ledger/format/names.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { runsOf, runsUnder, type StoredRun, spacesUsedBy } from "../../ledger/rows/runs.ts";
import type { Owner } from "../../ledger/space.ts";
import type { Setup } from "../gate/view.ts";
import { ANYONE, callersLedTo } from "./callers.ts";
import { type Subject, statedJournals } from "./subject.ts";

/** A route, opened for the subject. */
export interface Lead {
  route: Route;
  context: Context;
  volume: Volume;
}

export interface Leads {
  own: Map<SpaceId, Lead[]>;
  /** Whether a route leads there in the context of a run that someone else has made. */
  isAnotherLedTo(space: SpaceId): Promise<boolean>;
  /** Where the subject's runs have journal pages, whatever the routes were then. */
  used: Set<SpaceId>;
  /** The threads that the subject has run in. */
  threads: Set<string>;
}

/** The namespaces that a route can lead to. `ANY` in a label stands for any text. */
export interface Pattern {
  labels: string[];
  owner: Owner;
}

const RUNS_AT_ONCE = 64;

export const ANY = "any-7d0c41be96a35f28";

function tryOpen(
  { ledger, indexes }: Setup,
  { backend, template }: Route,
  context: Context,
  used: Set<string>,
): Volume | undefined {
  try {
    return backend.open({
      ledger,
      indexes,
      context: watched(context, used),
      identity: identityOf(context, used),
      root: template,
    });
  } catch {
    // The context lacks an id that the route needs, or a function no longer knows the user.
    return undefined;
  }
}

/** Follows every route for a context. It opens a route once for all the contexts that agree in what the route reads. */
function follower(setup: Setup, arrive: (lead: Lead) => void): (context: Context, only?: Route) => void {
  const routes = setup.routes.map((route) => ({ route, used: new Set<string>(), seen: new Set<string>() }));
  return (context, only) => {
    for (const { route, used, seen } of routes) {
      const name = (): string => JSON.stringify([Object.keys(context), ...[...used].map((field) => context[field])]);
      if ((only && route !== only) || seen.has(name())) continue;
      const volume = tryOpen(setup, route, context, used);
      seen.add(name());
      if (volume && !volume.traits.perThread) arrive({ route, context, volume });
    }
  };
}

/** The subject's runs. Those under its own ids come first, oldest first. */
export async function* ownRuns(ledger: Ledger, subject: Subject): AsyncGenerator<StoredRun> {
  for (const runs of [runsOf(ledger, subject.ids), ...statedJournals(subject).map((id) => runsUnder(ledger, id))])
    for await (const run of runs) if (subject.owns(run.context)) yield run;
}

/** It reads the runs of those whom a route can lead to the space, and everyone's if a route does not tell who they are. */
function othersLookup(setup: Setup, subject: Subject, own: Leads["own"], exhaustive: boolean): Leads["isAnotherLedTo"] {
  const reached = new Set<SpaceId>();
  const follow = follower(setup, ({ volume }) => reached.add(volume.space.id));
  const followed = new Set<string>();
  const everyone = JSON.stringify(ANYONE);
  return async (space) => {
    const [lead] = own.get(space) ?? [];
    const arrival = lead && { backend: chosenOf(lead.route.backend, lead.context), context: lead.context };
    for (const backend of setup.routes.flatMap((route) => choicesOf(route.backend))) {
      const callers = exhaustive ? ANYONE : callersLedTo(backend, space, arrival);
      const name = JSON.stringify(callers);
      if (callers === "nobody" || reached.has(space) || followed.has(name) || followed.has(everyone)) continue;
      followed.add(name);
      for await (const { context } of name === everyone ? runsUnder(setup.ledger) : runsOf(setup.ledger, callers)) {
        // That an operator looked under some id does not show that there is such a user.
        if (subject.excludes(context) && !subject.owns(context) && context.operator === undefined) follow(context);
      }
    }
    return reached.has(space);
  };
}

/** Where the routes lead the subject, by its ids alone and in the context of every run that it has made. */
export async function leadsOf(setup: Setup, subject: Subject, exhaustive: boolean): Promise<Leads> {
  const own: Leads["own"] = new Map();
  const leads: Leads = {
    own,
    isAnotherLedTo: othersLookup(setup, subject, own, exhaustive),
    used: new Set(),
    threads: new Set(),
  };
  const follow = follower(setup, (lead) => own.getOrInsert(lead.volume.space.id, []).push(lead));
  const ids = parseContext(subject.ids);
  for (const route of setup.routes) {
    // Only a folder that has all the ids in its name is sure to be the subject's, whatever its other names are.
    const byIds = choicesOf(route.backend).filter(({ place = "" }) =>
      Object.keys(ids).every((field) => place.includes(`{${field}}`)),
    );
    const listed = await Promise.all(byIds.map((one) => one.callersWith?.(ids) ?? []));
    for (const context of [ids, ...listed.flat()]) follow(context, route);
  }
  const pacer = new Pacer();
  for await (const runs of inChunks(ownRuns(setup.ledger, subject), RUNS_AT_ONCE)) {
    for (const { context } of runs) {
      if (context.threadId !== undefined) leads.threads.add(context.threadId);
      follow(context);
    }
    for (const space of await spacesUsedBy(setup.ledger, runs)) leads.used.add(space);
    if (pacer.due) await pacer.rest();
  }
  return leads;
}

/** Where a backend leads callers who have these ids, whatever their other fields. Nothing if not into the store. */
export function patternOf({ ledger, indexes }: Setup, route: Route, backend: Backend, ids: Owner): Pattern | undefined {
  const context = { tenantId: ANY, userId: ANY, threadId: ANY, runId: ANY, ...parseContext(ids) };
  const identity = identityOf(context, undefined, ANY);
  try {
    const { space } = backend.open({ ledger, indexes, context, identity, root: route.template });
    const { kind, namespace } = parseSpaceId(space.id);
    return kind === "store" ? { labels: namespace, owner: space.owner ?? {} } : undefined;
  } catch {
    // A function that looks ids up may refuse a made-up one.
    return undefined;
  }
}

/** Whether a name can be made from a pattern's. Between its first `ANY` and its last, anything will do. */
function fitsName(name: string, pattern: string): boolean {
  const [start = "", ...rest] = pattern.split(ANY);
  return rest.length === 0 ? name === pattern : name.startsWith(start) && name.endsWith(rest.at(-1) as string);
}

/** Whether the names are the pattern's, or lie beneath them. */
export function isUnder(names: readonly string[], pattern: readonly string[]): boolean {
  return pattern.length <= names.length && pattern.every((part, index) => fitsName(names[index] as string, part));
}
