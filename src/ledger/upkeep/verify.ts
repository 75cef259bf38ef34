import { isPlainObject } from "../../core/arguments.ts";
import { Pacer } from "../../core/concurrency.ts";
import { hasCode, invalidArgument } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import { compareText } from "../../core/order.ts";
import { pageHash } from "../commit/transaction.ts";
import { ContentCheck, type Versioned } from "../content/check.ts";
import { isBeingErased } from "../content/lost.ts";
import type { Lane } from "../format/keys.ts";
import { keys, prefixRange, spaceOfRow } from "../format/keys.ts";
import { parseSpaceId, type SpaceId, type SpaceKind } from "../format/names.ts";
import { type Head, type JournalEvent, makesVersion, nameOfPage, type SpaceRecord } from "../format/records.ts";
import { toggleGap } from "../journal/gaps.ts";
import { cursorAt, ErasedIds, type PlacedPage, pagesAfter, pagesOfSpace } from "../journal/pages.ts";
import type { Ledger } from "../ledger.ts";
import { statesBeneath } from "../rows/spaces.ts";
import type { SpaceState } from "../state.ts";

/** The newest hash of every journal chain, under random ids. It names nobody, so it can be kept anywhere. */
export interface JournalHead {
  chains: Record<string, { seq: number; hash: string }>;
}

export interface Problem {
  kind: "journal" | "content" | "head";
  message: string;
  space?: { kind: SpaceKind; namespace: string[] };
  key?: string;
  version?: number;
}

export interface Verification {
  ok: boolean;
  problems: Problem[];
}

const VERSIONS_PER_GET = 200;

export async function journalHead(ledger: Ledger): Promise<JournalHead> {
  await ledger.flush();
  const chains: JournalHead["chains"] = {};
  for await (const states of statesBeneath(ledger, ""))
    for (const { state } of states) for (const { id, seq, hash } of state.heads.values()) chains[id] = { seq, hash };
  return { chains };
}

/** Checks one space as of the head that it is given. Commits that land meanwhile are left for the next check. */
class SpaceCheck {
  readonly problems: Problem[] = [];
  readonly #ledger: Ledger;
  readonly #space: SpaceId;
  readonly #pacer = new Pacer();
  readonly #contents: ContentCheck;
  /** Pages that differ from their first digest, with the digest that they have now. */
  readonly #rewritten = new Map<string, string>();
  /** Each is the name of a page with a digest that an erasure gave it, or a sum of gaps that a pruning left. */
  readonly #vouched = new Set<string>();
  #gaps: string | undefined;

  constructor(ledger: Ledger, space: SpaceId) {
    this.#ledger = ledger;
    this.#space = space;
    this.#contents = new ContentCheck(ledger, space);
  }

  #problem(kind: Problem["kind"], message: string, where?: { key: string; version?: number }): Problem {
    return {
      kind,
      message,
      space: parseSpaceId(this.#space),
      ...(where && { key: where.key, version: where.version }),
    };
  }

  report(kind: Problem["kind"], message: string, where?: { key: string; version?: number }): void {
    this.problems.push(this.#problem(kind, message, where));
  }

  async run(state: SpaceState, saved: JournalHead): Promise<void> {
    await this.#checkChains(state, saved);
    await this.#contents.checkItems();
    // Later pages explain what changed, was pruned or was redacted while this check ran.
    const changedSince = new Set<string | undefined>();
    for await (const { record } of pagesAfter(this.#ledger, this.#space, cursorAt(state.heads))) {
      for (const event of record.page.events) {
        this.#noteHousekeeping(event);
        changedSince.add(event.key);
      }
    }
    for (const fault of this.#contents.faults(changedSince)) this.report("content", fault.message, fault);
    for (const [name, digest] of this.#rewritten) {
      if (!this.#vouched.has(`${name} ${digest}`))
        this.report("journal", `Page ${name} was rewritten, and no erasure accounts for it.`);
    }
    if (this.#gaps && !this.#vouched.has(this.#gaps))
      this.report("journal", "Pages were removed, and no pruning accounts for it.");
  }

  #noteHousekeeping({ action, key = "", version = 0, redacted = {}, gaps }: JournalEvent): void {
    if (gaps) this.#vouched.add(gaps);
    if (action === "prune") this.#contents.notePruned(key, version);
    for (const [name, digest] of Object.entries(redacted)) this.#vouched.add(`${name} ${digest}`);
  }

  async #checkChains({ heads }: SpaceState, saved: JournalHead): Promise<void> {
    const ends = new Map(Array.from(heads, ([lane, { id }]) => [lane, { seq: 0, hash: id }]));
    const unreached = new Set([...heads.values()].filter(({ id }) => saved.chains[id]?.seq).map(({ id }) => id));
    const passed = new Set<Lane>();
    const changes: Versioned[] = [];
    for await (const page of pagesOfSpace(this.#ledger, this.#space)) {
      const { lane, seq, record } = page;
      const [head, last] = [heads.get(lane), ends.get(lane)];
      if (!head || !last || seq > head.seq) {
        if (!passed.has(lane)) await this.#checkLaterPage(page);
        passed.add(lane);
        continue;
      }
      const digest = sha256(JSON.stringify(record.page));
      if (record.digest) this.#rewritten.set(nameOfPage(page), digest);
      const { gap } = record;
      if (gap) this.#gaps = toggleGap(this.#gaps, page);
      if ((gap?.from ?? seq) !== last.seq + 1)
        this.report("journal", `Pages ${last.seq + 1} to ${nameOfPage({ lane, seq: seq - 1 })} were removed.`);
      else if (
        gap
          ? gap.before !== last.hash || record.page.events.length > 0
          : record.hash !== pageHash(last.hash, seq, record.digest ?? digest)
      )
        this.report("journal", `Page ${nameOfPage(page)} was altered or moved.`);
      ends.set(lane, { seq, hash: record.hash });
      const { seq: savedSeq = 0, hash: savedHash } = saved.chains[head.id] ?? {};
      // Within a gap there is no hash left to compare.
      if (seq === savedSeq ? record.hash === savedHash : gap && gap.from <= savedSeq && savedSeq < seq)
        unreached.delete(head.id);
      for (const event of record.page.events) {
        this.#noteHousekeeping(event);
        if (makesVersion(event)) changes.push(event as Versioned);
      }
      if (changes.length >= VERSIONS_PER_GET) await this.#contents.checkVersions(changes.splice(0));
      if (this.#pacer.due) await this.#pacer.rest();
    }
    await this.#contents.checkVersions(changes);
    for (const [lane, { seq, hash }] of heads) {
      if (ends.get(lane)?.seq !== seq || ends.get(lane)?.hash !== hash)
        this.report("journal", `The chain does not end at its head, page ${nameOfPage({ lane, seq })}.`);
    }
    if (unreached.size > 0) this.report("head", "The chain no longer passes through the saved head.");
  }

  /** A page beyond the heads that this check began with must have been committed since. */
  async #checkLaterPage(page: PlacedPage): Promise<void> {
    const head = await this.#ledger.record<Head>(keys.head(this.#space, page.lane));
    if (page.seq > (head?.seq ?? 0)) this.report("journal", `Page ${nameOfPage(page)} lies beyond the head.`);
  }
}

/**
 * A space that the listing lacks would otherwise never be checked. This looks at one row of each space in a family.
 * It reports a space whose own row is gone, and adds any other to `known`.
 */
async function unlistedSpaces(ledger: Ledger, family: string, known: Set<SpaceId>): Promise<Problem[]> {
  const problems: Problem[] = [];
  const pacer = new Pacer();
  for (let range = prefixRange(family); ;) {
    const [row] = await ledger.engine.scan({ ...range, limit: 1 });
    if (!row) return problems;
    const space = spaceOfRow(row.key);
    if (!space || compareText(row.key, range.from) < 0)
      return [...problems, { kind: "content", message: "The key of a row was altered." }];
    // Read in this order, so that a space that is being erased meanwhile has lost the row too.
    const [listed, item] = known.has(space) ? [] : await ledger.engine.get([keys.space(space), row.key]);
    if (listed) known.add(space);
    if (item && !listed)
      problems.push({ kind: "journal", message: "It has content, but is not listed.", space: parseSpaceId(space) });
    range = { from: prefixRange(family + space).to, to: range.to };
    if (pacer.due) await pacer.rest();
  }
}

/** What has been taking the space's rows away since its own row was read, if anything has. */
async function overtakerOf(
  ledger: Ledger,
  space: SpaceId,
  before: SpaceRecord | undefined,
): Promise<"erasure" | "pruning" | undefined> {
  try {
    const now = await ledger.record<SpaceRecord>(keys.space(space));
    if (!before || !now) return "erasure";
    if ((now.id !== before.id || now.holds !== before.holds) && (await isBeingErased(ledger, before.id)))
      return "erasure";
    return now.gaps === before.gaps ? undefined : "pruning";
  } catch (error) {
    if (hasCode(error, "corrupt")) return undefined;
    throw error;
  }
}

/** It takes the ids of the space's chains out of `unseen`. */
async function checkSpace(ledger: Ledger, space: SpaceId, saved: JournalHead, unseen: Set<string>): Promise<Problem[]> {
  const check = new SpaceCheck(ledger, space);
  let record: SpaceRecord | undefined = { id: "", lanes: 1 };
  try {
    record = await ledger.record<SpaceRecord>(keys.space(space));
    const state = await ledger.state(space);
    for (const { id } of state?.heads.values() ?? []) unseen.delete(id);
    if (state) await check.run(state, saved);
    else
      check.report("journal", record?.copying ? "A copy into it has not finished." : "The chain's head was removed.");
  } catch (error) {
    // A record that is valid JSON of the wrong shape fails with a TypeError.
    if (!hasCode(error, "corrupt") && !(error instanceof TypeError)) throw error;
    check.report("journal", "A record was altered and can no longer be read.");
  }
  const overtaker = check.problems.length > 0 && (await overtakerOf(ledger, space, record));
  if (overtaker === "pruning") return checkSpace(ledger, space, saved, unseen);
  return overtaker ? [] : check.problems;
}

/** Recomputes every chain and every content hash. It reads the whole store, and may run while agents write. */
export async function verify(ledger: Ledger, saved: JournalHead = { chains: {} }): Promise<Verification> {
  if (!isPlainObject(saved?.chains)) throw invalidArgument("head must be a value that head() returned.");
  await ledger.flush();
  const known = new Set((await ledger.spaces()).map(({ id }) => id));
  const families = [keys.items, keys.allVersions, keys.blobs].map((prefixOf) => prefixOf("" as SpaceId));
  const unlisted = await Promise.all(families.map((family) => unlistedSpaces(ledger, family, known)));
  const problems = [...new Map(unlisted.flat().map((problem) => [JSON.stringify(problem), problem])).values()];
  const unseen = new Set(Object.keys(saved.chains));
  for (const space of known) {
    for (const problem of await checkSpace(ledger, space, saved, unseen)) problems.push(problem);
  }
  if (unseen.size > 0 && problems.length === 0) {
    for (const id of unseen.difference(await new ErasedIds(ledger).refresh()))
      problems.push({ kind: "head", message: `Chain ${id} is gone, and no erasure accounts for it.` });
  }
  return { ok: problems.length === 0, problems };
}
