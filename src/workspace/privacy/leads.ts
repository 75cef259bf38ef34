// Where the routes lead: for the callers that the journal knows, and for any caller at all.

import type { Backend, Volume } from "../../backends/backend.ts";
import { choicesOf } from "../../backends/choice.ts";
import type { Route } from "../../backends/composite.ts";
import { type Context, identityOf, parseContext, watched } from "../../core/context.ts";
import { parseSpaceId, type SpaceId } from "../../ledger/format/names.ts";
import { runsUnder, spacesUsedBy } from "../../ledger/rows/runs.ts";
import type { Owner } from "../../ledger/space.ts";
import type { Setup } from "../gate/view.ts";
import type { Subject } from "./subject.ts";

/** A route, opened for the subject. */
export interface Lead {
  route: Route;
  context: Context;
  volume: Volume;
}

export interface Leads {
  own: Map<SpaceId, Lead[]>;
  /** Where someone else has been led. */
  others: Set<SpaceId>;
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

/** Opens a route once for all the contexts that have the same fields, and agree in those that it reads. */
function followerOf(setup: Setup, route: Route, leads: Leads): (context: Context, isOwn: boolean) => void {
  const used = new Set<string>();
  const seen = new Set<string>();
  const nameOf = (context: Context, isOwn: boolean): string =>
    JSON.stringify([isOwn, Object.keys(context), ...[...used].map((field) => context[field])]);
  return (context, isOwn) => {
    if (seen.has(nameOf(context, isOwn))) return;
    const volume = tryOpen(setup, route, context, used);
    seen.add(nameOf(context, isOwn));
    if (!volume || volume.traits.perThread) return;
    const { id } = volume.space;
    if (isOwn) leads.own.getOrInsert(id, []).push({ route, context, volume });
    else leads.others.add(id);
  };
}

/** Where the routes lead the subject, and everyone else, in the context of every run that was made. */
export async function leadsOf(setup: Setup, subject: Subject): Promise<Leads> {
  const leads: Leads = { own: new Map(), others: new Set(), used: new Set(), threads: new Set() };
  const followers = setup.routes.map((route) => followerOf(setup, route, leads));
  const ids = parseContext(subject.ids);
  for (const [index, { backend }] of setup.routes.entries()) {
    // Only a folder that has all the ids in its name is sure to be the subject's, whatever its other names are.
    const byIds = choicesOf(backend).filter(({ place = "" }) =>
      Object.keys(ids).every((field) => place.includes(`{${field}}`)),
    );
    const listed = await Promise.all(byIds.map((one) => one.callersWith?.(ids) ?? []));
    for (const context of [ids, ...listed.flat()]) followers[index]?.(context, true);
  }
  for await (const run of runsUnder(setup.ledger)) {
    const { context } = run;
    const isOwn = subject.owns(context);
    if (isOwn && context.threadId !== undefined) leads.threads.add(context.threadId);
    if (isOwn) for (const space of await spacesUsedBy(setup.ledger, [run])) leads.used.add(space);
    // That an operator looked under some id does not show that there is such a user.
    if (isOwn || (subject.excludes(context) && context.operator === undefined))
      for (const follow of followers) follow(context, isOwn);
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
