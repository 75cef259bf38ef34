import { randomUUID } from "node:crypto";
import type { Volume } from "../backends/backend.ts";
import type { Route } from "../backends/composite.ts";
import { checkOptions } from "../core/arguments.ts";
import { type Context, identityOf, parseContext } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Path } from "../core/path.ts";
import { belongsTo, runsOfParty } from "../store/erasure.ts";
import { parseSpaceId, type SpaceId, spacePrefix } from "../store/keys.ts";
import type { Party, Space } from "../store/space.ts";
import type { Setup } from "./view.ts";

export interface Holdings {
  spaces: Space[];
  /** Their own folders and buckets. */
  volumes: Volume[];
  /** Of every run they made. */
  contexts: Context[];
}

export function checkParty(who: Party): Party {
  checkOptions(who, ["userId", "tenantId"]);
  const { userId, tenantId } = parseContext(who);
  const blank = Object.values(who).some((id) => id === "" || id === null);
  if (blank || (userId === undefined && tenantId === undefined) || ("userId" in who && userId === undefined)) {
    throw invalidArgument('Name a user or a tenant, as in { userId: "alice" }.');
  }
  return { userId, tenantId };
}

/** Opens a route for a context whose absent fields all read as `unknown`. */
function probe({ ledger }: Setup, { backend, template }: Route, context: Context, unknown: string): Volume | undefined {
  const identity = new Proxy(identityOf(context, new Set()), {
    get: (fields, field: string) => (field in context ? fields[field] : unknown),
  });
  try {
    return backend.open({ ledger, context, identity, root: template as Path });
  } catch {
    // A namespace function that looks ids up may refuse a made-up one.
    return undefined;
  }
}

/** The labels before the first that depends on an unknown field. */
function knownLabels(id: SpaceId, unknown: string): string[] {
  const { namespace } = parseSpaceId(id);
  const firstUnknown = namespace.findIndex((label) => label.includes(unknown));
  return firstUnknown < 0 ? namespace : namespace.slice(0, firstUnknown);
}

/**
 * A route's place is the party's own if any other id would lead somewhere else. That tells a user's namespace,
 * even under a hashed id, from a team's that is only looked up by user.
 */
function ownPlace(
  setup: Setup,
  route: Route,
  context: Context,
  party: Party,
): { volume: Volume; idPrefix: string } | undefined {
  const field = party.userId === undefined ? "tenantId" : "userId";
  const unknown = randomUUID();
  const volumes = [context[field], randomUUID(), randomUUID()].map((id) =>
    probe(setup, route, { ...context, [field]: id }, unknown),
  );
  const prefixes = volumes.map(
    (volume) => volume && spacePrefix(parseSpaceId(volume.space.id).kind, knownLabels(volume.space.id, unknown)),
  );
  const [volume] = volumes;
  const [idPrefix] = prefixes;
  if (!volume || !idPrefix || volume.kind === "thread" || prefixes.includes(undefined) || new Set(prefixes).size < 3)
    return undefined;
  const dependsOnUnknown = probe(setup, route, context, randomUUID())?.space.id !== volume.space.id;
  // Where the tenant is part of the place, an unknown one must not widen it to every tenant's user of that name.
  const tooWide = dependsOnUnknown && ("commit" in volume || (party.tenantId !== undefined && field === "userId"));
  return tooWide ? undefined : { volume, idPrefix };
}

/** What is a party's own: their threads, their journal, the places that routes give them, and namespaces beneath those. */
export async function holdingsOf(setup: Setup, party: Party): Promise<Holdings> {
  const { ledger, routes } = setup;
  await ledger.flush();
  const contexts = (await runsOfParty(ledger, party))
    .map((run) => run.context)
    .filter((context) => belongsTo(context, party));
  const distinct = new Map(
    [parseContext(party), ...contexts].map((context) => [JSON.stringify({ ...context, runId: "" }), context]),
  );
  const places = new Map<string, Volume>();
  for (const context of distinct.values()) {
    for (const route of routes) {
      const place = ownPlace(setup, route, context, party);
      if (place) places.set(place.idPrefix, place.volume);
    }
  }
  const prefixes = [...places.keys()];
  const routed = new Set([...places.values()].map((volume) => volume.space.id));
  const shared = new Set(routes.map((route) => probe(setup, route, {}, randomUUID())?.space.id));
  const isOwn = ({ id, owner }: Space): boolean => {
    if (belongsTo(owner, party)) return true;
    // Beneath user 1's namespace may lie tenant 1's, their own in another tenant, or one that everyone uses.
    const isOthers = shared.has(id) || (!routed.has(id) && (owner?.userId ?? owner?.tenantId) !== undefined);
    return !isOthers && prefixes.some((prefix) => id.startsWith(prefix));
  };
  const spaces = (await ledger.spaces()).filter(isOwn);
  return { spaces, volumes: [...places.values()], contexts };
}
