// Whether a place is a subject's own. It is only if a route, its record or the caller says so, and nothing says
// otherwise. One that merely looks like theirs is left, with the reason.

import { choicesOf, chosenOf } from "../../backends/choice.ts";
import { type Context, fillTemplate, type IdField, identityOf, isIdField, parseContext } from "../../core/context.ts";
import { parseSpaceId, type SpaceId, spaceId } from "../../ledger/format/names.ts";
import type { SpaceSummary } from "../../ledger/rows/spaces.ts";
import { belongsTo, differ, type Owner } from "../../ledger/space.ts";
import type { Setup } from "../gate/view.ts";
import { authorsOf } from "./authors.ts";
import { ANY, isUnder, type Lead, type Leads, patternOf } from "./leads.ts";
import type { Subject } from "./subject.ts";

export type LeftReason = "shared" | "unsure" | "outside";

/** What the store has on record about a space. */
export interface Known {
  id: SpaceId;
  head: SpaceSummary | undefined;
}

/** It is `undefined` if the place is plainly not theirs. */
type Verdict = "own" | LeftReason | undefined;

/**
 * `ifSoleAuthor` holds only if the subject made every change there. A weak claim only gets the place named,
 * and a faint one only if nobody else uses it.
 */
type Claim = "firm" | "ifSoleAuthor" | "weak" | "faint";

/** A namespace that a route gives to the subject. Those beneath it go with it. */
interface Base {
  labels: string[];
  claim: Claim;
  /** A fixed label says what kind of id the others are. Beneath a bare "7" may lie tenant 7's or order 7's items. */
  hasFixedLabel: boolean;
}

/** The namespaces that a backend can give to anyone, and those among them that it gives to the subject. */
interface Reach {
  anyone: string[];
  subject: string[] | undefined;
}

const NARROWER: Record<Subject["field"], IdField[]> = {
  tenantId: ["userId", "threadId", "runId"],
  userId: ["threadId", "runId"],
  threadId: [],
};

/** What it means for the subject that they were led to a place with this owner. */
export function claimOf(owner: Owner | undefined = {}, { field }: Subject): Claim | undefined {
  if (owner[field] !== undefined) return "firm";
  // A thread's id may be anyone's. A user may be in several tenants, and so outlasts one.
  if (NARROWER[field].some((name) => owner[name] !== undefined))
    return owner.userId === undefined ? "ifSoleAuthor" : "weak";
  const { lookedUpBy = [] } = owner;
  if ([field, ...NARROWER[field]].some((name) => lookedUpBy.includes(name))) return "weak";
  // A field of the application's own, such as a project, may stand for something that is the party's.
  return field !== "threadId" && lookedUpBy.some((name) => !isIdField(name)) ? "faint" : undefined;
}

/** The names that lead to a folder or a prefix. They are in lower case, because a disk may ignore case. */
function namesOf(place: string, context: Context): string[] {
  const identity = identityOf(parseContext(context), undefined, ANY);
  return fillTemplate(place, identity).toLowerCase().split(/[/\\]/).filter(Boolean);
}

export class Ownership {
  readonly #setup: Setup;
  readonly #subject: Subject;
  readonly #leads: Leads;
  readonly #bases: Base[] = [];
  readonly #reaches: Reach[] = [];
  readonly #left = new Set<SpaceId>();

  constructor(setup: Setup, subject: Subject, leads: Leads) {
    this.#setup = setup;
    this.#subject = subject;
    this.#leads = leads;
    const { ids, field } = subject;
    for (const route of setup.routes) {
      const pattern = patternOf(setup, route, route.backend, ids);
      if (pattern?.owner[field] !== undefined)
        this.#addBase(pattern.labels, belongsTo(pattern.owner, ids) ? "firm" : "ifSoleAuthor", ids);
      for (const backend of choicesOf(route.backend)) {
        const [anyone, own] = [{}, ids].map((known) => patternOf(setup, route, backend, known));
        if (anyone) this.#reaches.push({ anyone: anyone.labels, subject: own?.owner[field] ? own.labels : undefined });
      }
    }
    for (const { volume, context } of [...leads.own.values()].flat()) {
      const { kind, namespace } = parseSpaceId(volume.space.id);
      const claim = claimOf(volume.space.owner, subject);
      if (kind === "store" && claim && claim !== "faint") this.#addBase(namespace, claim, context);
    }
  }

  #addBase(labels: string[], claim: Claim, ids: object): void {
    const variable = [ANY, ...Object.values(ids)];
    this.#bases.push({ labels, claim, hasFixedLabel: labels.some((label) => !variable.includes(label)) });
  }

  /** The namespaces that routes give to the subject, where an absent label stands for any. Each comes once. */
  get basePatterns(): (string | undefined)[][] {
    const patterns = this.#bases.map(({ labels }) => labels.map((label) => (label.includes(ANY) ? undefined : label)));
    return [...new Map(patterns.map((pattern) => [JSON.stringify(pattern), pattern])).values()];
  }

  /** Ask about a namespace before those beneath it. */
  async verdictOn(known: Known): Promise<Verdict> {
    const { kind, namespace } = parseSpaceId(known.id);
    if (this.#subject.stated.has(known.id)) return "own";
    if (kind === "thread" || kind === "actor") return this.#verdictByLabels(namespace);
    const verdict = kind === "system" ? undefined : await this.#verdictByClaims(known);
    if (verdict && verdict !== "own") this.#left.add(known.id);
    return verdict;
  }

  /** A thread's and an actor's labels start with the tenant and the user. */
  #verdictByLabels([tenantId, userId]: string[]): Verdict {
    if (this.#subject.field === "threadId") return undefined;
    if (this.#subject.owns({ tenantId: tenantId || undefined, userId: userId || undefined })) return "own";
    // The user of that id who has no tenant may or may not be the same person.
    return !tenantId && userId === this.#subject.ids.userId ? "unsure" : undefined;
  }

  async #verdictByClaims(known: Known): Promise<Verdict> {
    const { kind, namespace } = parseSpaceId(known.id);
    const leads = this.#leads.own.get(known.id) ?? [];
    const isOthersByRecord = differ(known.head?.owner ?? {}, this.#subject.ids);
    const base = kind === "store" ? this.#baseOf(namespace) : undefined;
    const byRoutes = leads.map(({ volume }) => claimOf(volume.space.owner, this.#subject));
    const claims = [...byRoutes, isOthersByRecord ? undefined : this.#claimByRecord(known)];
    if (base && leads.length === 0 && !isOthersByRecord) claims.push(await this.#claimByBase(known, namespace, base));
    if (!claims.some(Boolean)) return undefined;

    const isShared = isOthersByRecord || byRoutes.includes(undefined) || (await this.#leads.isAnotherLedTo(known.id));
    const { other: author = "other", hasGaps } = isShared
      ? {}
      : await authorsOf(this.#setup.ledger, known.id, this.#subject);
    // Whoever was led to a place that is under all of the subject's ids had those ids too.
    const owners = [known.head?.owner, ...leads.map(({ volume }) => volume.space.owner)];
    const hasAllIds =
      owners.some((owner) => owner && belongsTo(owner, this.#subject.ids)) || owners.every((owner) => !owner);
    if (author === "other" || (author === "erased" && !hasAllIds) || (author === "putByOther" && !base?.hasFixedLabel))
      return claims.some((claim) => claim && claim !== "faint") ? "shared" : undefined;
    const isFirm = claims.includes("firm");
    const isOwn =
      author === "none"
        ? isFirm || claims.includes("ifSoleAuthor")
        : isFirm && author !== "namesake" && !this.#hasRival(namespace, base);
    // Lines of someone whom the journal has forgotten may still be there, unless nobody else could have been led to it.
    const mayHideAuthor = hasGaps && !(isFirm && hasAllIds && !this.#hasRival(namespace, base));
    if (!isOwn || mayHideAuthor || leads.some((lead) => this.#mayHoldOtherRoute(lead))) return "unsure";
    return kind === "mirror" && leads.length === 0 ? "outside" : "own";
  }

  /** The claim that the space's own record supports, even if the route that made it is not in this workspace. */
  #claimByRecord({ id, head }: Known): Claim | undefined {
    const { field, ids } = this.#subject;
    const isNamedBy = (owner: Owner = {}): boolean => owner[field] === ids[field] && !differ(owner, ids);
    if (isNamedBy(head?.owner) && belongsTo(head?.owner, ids)) return "firm";
    const hasWritten = this.#leads.used.has(id);
    const byUse = hasWritten ? claimOf(head?.owner, this.#subject) : undefined;
    // What a party put there, or wrote there under earlier routes, must not stay unmentioned.
    const isStray = hasWritten && field !== "threadId" && !this.#leads.own.has(id);
    return byUse ?? (isStray || isNamedBy(head?.owner) || isNamedBy(head?.guessedOwner) ? "weak" : undefined);
  }

  /** The nearest base that the namespace lies under. Among equally near ones, a firm one wins. */
  #baseOf(namespace: string[]): Base | undefined {
    const rank = ({ labels, claim }: Base): number => labels.length * 2 + Number(claim === "firm");
    return this.#bases.filter(({ labels }) => isUnder(namespace, labels)).sort((a, b) => rank(b) - rank(a))[0];
  }

  async #claimByBase(
    { head }: Known,
    namespace: string[],
    { labels, claim, hasFixedLabel }: Base,
  ): Promise<Claim | undefined> {
    if (labels.length === namespace.length) return claim;
    // Some route has led there, so the space's own record speaks for it.
    if (head?.owner) return undefined;
    const between = namespace.map((_, length) => spaceId("store", namespace.slice(0, length))).slice(labels.length);
    if (!hasFixedLabel) return "weak";
    for (const id of between) if (this.#left.has(id) || (await this.#leads.isAnotherLedTo(id))) return "weak";
    return claim;
  }

  /** Whether a route could give this namespace, or one between it and its base, to someone else. */
  #hasRival(namespace: string[], base: Base | undefined): boolean {
    return this.#reaches.some(
      ({ anyone, subject }) =>
        base &&
        anyone.length >= base.labels.length &&
        isUnder(namespace, anyone) &&
        !(subject && isUnder(namespace, subject)),
    );
  }

  /** Whether another route's folder can lie in this one, as `data/{tenantId}/team` can in `data/{userId}`. */
  #mayHoldOtherRoute({ route, context, volume }: Lead): boolean {
    const own = chosenOf(route.backend, context);
    if (volume.traits.inStore || !own.place) return false;
    const folder = namesOf(own.place, context);
    return this.#setup.routes
      .flatMap(({ backend }) => choicesOf(backend))
      .map((other) => (other === own || !other.place ? [] : namesOf(other.place, {})))
      .some((names) => names.length >= folder.length && isUnder(folder, names.slice(0, folder.length)));
  }
}
