// Whose files a route leads to. Export and erasure rest on this, so it errs toward "nobody's alone".
import { ID_FIELDS, type Identity, type IdField, intercepted, isIdField, watched } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Owner } from "../ledger/space.ts";
import type { Scope } from "./backend.ts";

export interface OwnerOptions {
  /**
   * The ids that each get a place of their own: `["userId"]`, or `[]` if callers share it.
   * Default: the placeholders, or the ids that a function is seen to pass through.
   */
  ownedBy?: readonly IdField[] | undefined;
}

/** The names of the place that a caller is led to: a namespace's labels, or a location's id. */
export type NamesFor = (scope: Scope) => readonly string[];

/** Ids to try a function with. Their lengths differ, which tells a digest from any other way of rewriting an id. */
const MADE_UP_IDS = ["made-up-5f1c9a7e30b2", "made-up-5f1c9a7e30b2d46e8"] as const;
/**
 * A name that is made from an id counts as a digest of it from this length. A shorter one could put many ids in one
 * place.
 */
const MIN_DIGEST_CHARS = 16;

export function checkOwnedBy(ownedBy: unknown): readonly IdField[] | undefined {
  if (ownedBy === undefined || (Array.isArray(ownedBy) && ownedBy.every(isIdField))) return ownedBy;
  throw invalidArgument(`ownedBy is a list of any of: ${ID_FIELDS.join(", ")}. For a shared place it is [].`);
}

function ownerOf(fields: readonly string[], isOwn: (field: IdField) => boolean, identity: Identity): Owner {
  const own = ID_FIELDS.filter((field) => fields.includes(field) && isOwn(field));
  const lookedUpBy = [...new Set(fields)].filter((field) => !own.includes(field as IdField)).sort();
  return {
    ...Object.fromEntries(own.map((field) => [field, identity[field]])),
    ...(lookedUpBy.length > 0 && { lookedUpBy }),
  };
}

/** The owner of a place that differs for each of these fields. Fields that are not ids name nobody. */
export const statedOwner = (fields: readonly string[], identity: Identity): Owner =>
  ownerOf(fields, () => true, identity);

function namesWith(scope: Scope, namesFor: NamesFor, field: IdField, id: string): readonly string[] {
  const identity = intercepted(scope.identity, (name) => (name === field ? id : scope.identity[name]));
  try {
    return namesFor({ ...scope, context: { ...scope.context, [field]: id }, identity });
  } catch {
    // A function that looks ids up may refuse a made-up one.
    return [];
  }
}

/** Whether the names are made from the id in the way that they are made from any other. */
function followsId(names: readonly string[], id: string, [first, second]: (readonly string[])[]): boolean {
  if (first?.length !== names.length || second?.length !== names.length) return false;
  const fits = (name: string, index: number): boolean => {
    const [a = "", b = ""] = [first[index], second[index]];
    if (a === b) return name === a;
    if (!a.includes(MADE_UP_IDS[0]))
      return a.length >= MIN_DIGEST_CHARS && b.length === a.length && name.length === a.length;
    return [id, id.toLowerCase()].some((spelling) => a.split(MADE_UP_IDS[0]).join(spelling) === name);
  };
  return names.every(fits) && first.some((name, index) => name !== second[index]);
}

/**
 * Finds the owner by calling the function with made-up ids. That tells a user's namespace, even under a hashed id,
 * from that of a team which is looked up by user and may happen to have the user's id.
 */
export function probedOwner(scope: Scope, namesFor: NamesFor): Owner {
  const read = new Set<string>();
  const { identity } = scope;
  const names = namesFor({ ...scope, context: watched(scope.context, read), identity: watched(identity, read) });
  const isFollowed = (field: IdField): boolean =>
    followsId(
      names,
      identity[field],
      MADE_UP_IDS.map((id) => namesWith(scope, namesFor, field, id)),
    );
  return ownerOf(
    [...read].filter((field) => field in scope.context),
    isFollowed,
    identity,
  );
}
