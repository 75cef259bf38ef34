import { randomUUID } from "node:crypto";
import { CairnError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import type { Commit, Row } from "../../engines/engine.ts";
import { keys, type Lane, type PagePlace } from "../format/keys.ts";
import type { SpaceId } from "../format/names.ts";
import { pointersToSpace } from "../format/pointers.ts";
import { FENCE, type Head, type JournalEvent, type Page, parseRecord, type SpaceRecord } from "../format/records.ts";
import type { Actor, Space } from "../space.ts";
import { DraftRows, type Lookup } from "./draft-rows.ts";
import { type Lanes, WIDENED } from "./lanes.ts";
import { indexPage, noteRun } from "./page-index.ts";

export function pageHash(previousHash: string, seq: number, digest: string): string {
  return sha256(`${previousHash} ${seq} ${digest}`);
}

/** A file's history reads the whole page of each of its versions. */
const MAX_CHANGES_PER_PAGE = 64;

interface OpenPage {
  space: Space;
  actor: Actor | undefined;
  events: JournalEvent[];
}

export interface Setting {
  lookUp: Lookup;
  lanes: Lanes;
  now: number;
  /** Tells this process's commits from others'. */
  writer: string;
  /** An earlier try at this commit lost a race. */
  isContested: boolean;
  /** Whether this process has lately lost a race for this run's mark. */
  sharesRun(markKey: string): boolean;
}

function firstHead(): Head {
  const id = randomUUID();
  return { id, commits: 0, seq: 0, hash: id, items: 0, bytes: 0 };
}

/**
 * The writes of one commit. Several jobs share one. Every write names its space, and so takes this process's lane there.
 * The commit fails if another has used that lane, has held the space, or has changed a row that this one read and wrote.
 */
export class Transaction {
  readonly now: number;
  readonly isContested: boolean;
  readonly sharesRun: Setting["sharesRun"];
  /** The spaces that it writes to, with its lane in each. */
  readonly entered = new Map<SpaceId, Lane>();
  readonly held = new Map<SpaceId, true>();
  readonly #rows: DraftRows;
  readonly #lanes: Lanes;
  readonly #writer: string;
  /** By row key. They are turned into rows only at the end, since each change updates one. */
  readonly #heads = new Map<string, Head | null>();
  readonly #openPages = new Map<SpaceId, OpenPage | null>();
  /** Every commit looks at the same few heads and spaces several times. */
  readonly #parsed = new Map<string, unknown>();

  constructor({ lookUp, lanes, now, writer, isContested, sharesRun }: Setting) {
    this.sharesRun = sharesRun;
    this.#rows = new DraftRows(lookUp);
    this.#lanes = lanes;
    this.#writer = writer;
    this.now = now;
    this.isContested = isContested;
  }

  /** Runs one job. If it throws, its writes are taken back and those of earlier jobs stay. */
  attempt<T>(job: (transaction: Transaction) => T): T {
    return this.#rows.attempt(() => job(this));
  }

  /** If the row is then written, the commit depends on this value. Otherwise only a hold on the space is noticed. */
  get(key: string): string | undefined {
    return this.#rows.get(key);
  }

  /** For a row that may be overwritten whatever it has become. */
  peek(key: string): string | undefined {
    return this.#rows.peek(key);
  }

  record<T>(key: string): T | undefined {
    return parseRecord<T>(this.get(key));
  }

  put(space: Space, row: Row): void {
    this.enter(space);
    this.#rows.write(row.key, row);
  }

  putRecord(space: Space, key: string, record: unknown, data?: Uint8Array): void {
    this.put(space, { key, value: JSON.stringify(record), data });
  }

  delete(space: Space, key: string): void {
    this.enter(space);
    this.#rows.write(key, null);
  }

  writes(key: string): boolean {
    return this.#rows.isWritten(key) || this.#heads.has(key);
  }

  /** Makes the commit depend on a row that it does not change. For a row that exists, that takes the whole space. */
  relyOn(space: Space, key: string): void {
    if (this.get(key) === undefined) this.delete(space, key);
    else if (!this.writes(key)) this.holdSpace(space);
  }

  #sharedRecord<T>(key: string): T | undefined {
    const value = this.get(key);
    return value === undefined ? undefined : (this.#parsed.getOrInsertComputed(value, () => parseRecord(value)) as T);
  }

  /** Nothing if the space does not exist. Looking does not create it. */
  peekSpace(space: Space): SpaceRecord | undefined {
    return this.#sharedRecord(keys.space(space.id));
  }

  /** Gives this process's lane, and creates the space if need be. */
  enter(space: Space): Lane {
    const { id } = space;
    const known = this.entered.get(id);
    if (known !== undefined) return known;
    const number = this.#lanes.numberIn(id);
    const lane = this.#lanes.nameOf(id, number);
    const head = this.peekHead(space, lane);
    const stored = this.peekSpace(space);
    if (stored?.copying)
      throw new CairnError("unavailable", { hint: "A copy into this namespace has not finished. Run it again." });
    this.#rows.remember(this.entered, id, lane);
    this.#rows.remember(
      this.#heads,
      keys.head(id, lane),
      head ? { ...head, commits: head.commits + 1 } : { ...firstHead(), commits: 1 },
    );
    if (!stored) this.put(space, { key: keys.fence(id), value: FENCE });
    const owner = stored?.owner ?? space.owner;
    const isWidened = number >= (stored?.lanes ?? 1);
    // A new lane has no head that a hold could have changed, so its first commit depends on the space's row instead.
    if (!head || !stored || isWidened || owner !== stored.owner)
      this.updateSpace(space, { owner, ...(isWidened && WIDENED) });
    return lane;
  }

  updateSpace(space: Space, update: Partial<SpaceRecord>): void {
    this.enter(space);
    const stored = this.peekSpace(space);
    const record = { ...(stored ?? { id: randomUUID(), lanes: 1 }), ...update };
    this.putRecord(space, keys.space(space.id), record);
    if (!stored || (record.owner && !stored.owner))
      for (const row of pointersToSpace(space.id, record)) this.put(space, row);
  }

  /** The lanes that other commits may be using. */
  lanesOf(space: Space): Lane[] {
    return this.#lanes.all(space.id, this.peekSpace(space)?.lanes ?? 1);
  }

  /**
   * Makes the commit the only one to the space, from its reads to its end. Commits that are under way fail and read
   * again, so what this one deletes cannot be relied on by them. Gives the heads of the lanes that are in use.
   */
  holdSpace(space: Space): Map<Lane, Head> {
    this.enter(space);
    if (!this.held.has(space.id)) this.updateSpace(space, { holds: (this.peekSpace(space)?.holds ?? 0) + 1 });
    this.#rows.remember(this.held, space.id, true);
    const heads = new Map<Lane, Head>();
    for (const lane of this.lanesOf(space)) {
      if (this.peekHead(space, lane)) heads.set(lane, this.updateHead(space, {}, lane));
      else this.#rows.remember(this.#heads, keys.head(space.id, lane), null);
    }
    return heads;
  }

  /** A lane's head as earlier jobs left it, without touching the space. By default this process's. */
  peekHead(space: Space, lane = this.#lanes.nameOf(space.id, this.#lanes.numberIn(space.id))): Head | undefined {
    const key = keys.head(space.id, lane);
    const known = this.#heads.get(key);
    return known === undefined ? this.#sharedRecord(key) : (known ?? undefined);
  }

  /** The head of this process's lane. */
  head(space: Space): Head {
    return this.peekHead(space, this.enter(space)) as Head;
  }

  /** The lane must have a head. */
  updateHead(space: Space, update: Partial<Head>, lane = this.enter(space)): Head {
    const key = keys.head(space.id, lane);
    const head = Object.assign({ ...this.peekHead(space, lane) } as Head, update);
    if (!this.#heads.has(key)) head.commits++;
    this.#rows.remember(this.#heads, key, head);
    return head;
  }

  /** Removes the space's own row and its heads, with those of any `otherLanes` that a copy brought. */
  dropSpace(space: Space, otherLanes: Iterable<Lane>): void {
    const { id } = space;
    for (const lane of [...this.holdSpace(space).keys(), ...otherLanes])
      this.#rows.remember(this.#heads, keys.head(id, lane), null);
    for (const { key } of pointersToSpace(id, this.peekSpace(space))) this.delete(space, key);
    for (const key of [keys.space(id), keys.fence(id), keys.rightOfWay(id)]) this.delete(space, key);
    // A later job of this commit then makes the space anew.
    this.entered.delete(id);
  }

  /**
   * Journals a change on a page that the actor's next changes may share, and tells where that page will be.
   * Until `closePages`, the head does not count the page.
   */
  journalChange(space: Space, actor: Actor | undefined, event: JournalEvent): PagePlace {
    const open = this.#openPages.get(space.id);
    const shares = open && open.actor?.fingerprint === actor?.fingerprint && open.events.length < MAX_CHANGES_PER_PAGE;
    if (!shares) this.#closePage(space.id);
    this.#rows.remember(this.#openPages, space.id, {
      space,
      actor,
      events: shares ? [...open.events, event] : [event],
    });
    return { lane: this.enter(space), seq: this.head(space).seq + 1 };
  }

  closePages(): void {
    for (const space of this.#openPages.keys()) this.#closePage(space);
  }

  #closePage(space: SpaceId): void {
    const open = this.#openPages.get(space);
    if (!open) return;
    this.#rows.remember(this.#openPages, space, null);
    this.journal(open.space, open.actor, open.events, true);
  }

  /** Adds a page to this process's lane. */
  journal(space: Space, actor: Actor | undefined, events: JournalEvent[], isChange = false): PagePlace {
    this.#closePage(space.id);
    const head = this.head(space);
    const place = { lane: this.enter(space), seq: head.seq + 1 };
    const at = events[0]?.at ?? this.now;
    const turn = actor && noteRun(this, space, actor, { at, writer: this.#writer, isChange });
    const page: Page = {
      salt: actor && randomUUID().slice(-12),
      context: actor?.context,
      admin: actor?.admin,
      turn,
      events,
    };
    const body = JSON.stringify(page);
    const hash = pageHash(head.hash, place.seq, sha256(body));
    this.put(space, { key: keys.page(space.id, place.lane, place.seq), value: `{"hash":"${hash}","page":${body}}` });
    const trail = indexPage(this, space, { space: space.id, ...place, page }, actor, head);
    this.updateHead(space, { seq: place.seq, hash, ...trail });
    return place;
  }

  /** Nothing if no job wrote anything. */
  toCommit(): Commit | undefined {
    this.closePages();
    for (const [key, head] of this.#heads) this.#rows.write(key, head && { key, value: JSON.stringify(head) });
    return this.#rows.toCommit();
  }
}
