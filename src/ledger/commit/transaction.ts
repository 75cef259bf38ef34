import { randomUUID } from "node:crypto";
import { CairnError } from "../../core/errors.ts";
import { sha256 } from "../../core/hash.ts";
import type { Commit, Row } from "../../engines/engine.ts";
import { keys, type SpaceId } from "../format/keys.ts";
import { type Head, type JournalEvent, type Page, parseRecord, type RunRecord } from "../format/records.ts";
import type { Actor, Space } from "../space.ts";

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

function firstHead(): Head {
  const id = randomUUID();
  return { id, commits: 0, seq: 0, hash: id, items: 0, bytes: 0 };
}

/**
 * The writes of one commit, gathered over rows that were fetched beforehand. Several jobs share one.
 * A job may write a row only if it names the space whose head guards that row.
 */
export class Transaction {
  readonly now: number;
  readonly #fetched: Map<string, string | undefined>;
  readonly #writer: string;
  readonly #writes = new Map<string, Row | null>();
  readonly #heads = new Map<SpaceId, Head | null>();
  readonly #storedHeads = new Map<SpaceId, Head | undefined>();
  readonly #openPages = new Map<SpaceId, OpenPage | null>();
  #undo: (() => void)[] = [];

  /** @param writer Tells this process's commits from others'. */
  constructor(fetched: Map<string, string | undefined>, now: number, writer: string) {
    this.#writer = writer;
    this.#fetched = fetched;
    this.now = now;
  }

  /** Runs one job. If it throws, its writes are taken back and those of earlier jobs stay. */
  attempt<T>(job: (transaction: Transaction) => T): T {
    this.#undo = [];
    try {
      return job(this);
    } catch (error) {
      for (const undo of this.#undo.reverse()) undo();
      throw error;
    }
  }

  #set<K, V>(map: Map<K, V>, key: K, value: V): void {
    const before = map.get(key);
    this.#undo.push(() => (before === undefined ? map.delete(key) : map.set(key, before)));
    map.set(key, value);
  }

  /** Only for keys that the job listed in `reads`. */
  get(key: string): string | undefined {
    const written = this.#writes.get(key);
    if (written !== undefined) return written?.value;
    if (!this.#fetched.has(key)) throw new Error(`The job did not list ${JSON.stringify(key)} in its reads`);
    return this.#fetched.get(key);
  }

  record<T>(key: string): T | undefined {
    return parseRecord<T>(this.get(key));
  }

  put(row: Row): void {
    this.#set(this.#writes, row.key, row);
  }

  putRecord(key: string, record: unknown, data?: Uint8Array): void {
    this.put({ key, value: JSON.stringify(record), data });
  }

  delete(key: string): void {
    this.#set(this.#writes, key, null);
  }

  /** The head as earlier jobs left it, without touching the space. */
  peekHead(space: Space): Head | undefined {
    const known = this.#heads.get(space.id);
    if (known !== undefined) return known ?? undefined;
    if (!this.#storedHeads.has(space.id)) this.#storedHeads.set(space.id, this.record(keys.head(space.id)));
    return this.#storedHeads.get(space.id);
  }

  /** Makes the commit depend on nobody else having committed to the space, and creates the space if need be. */
  head(space: Space): Head {
    const known = this.#heads.get(space.id);
    if (known) return known;
    const stored = this.peekHead(space);
    if (stored?.copying)
      throw new CairnError("unavailable", { hint: "A copy into this namespace has not finished. Run it again." });
    if (!stored) this.putRecord(keys.space(space.id), {});
    const head = { ...(stored ?? firstHead()) };
    head.owner ??= space.owner;
    head.commits++;
    this.#set(this.#heads, space.id, head);
    return head;
  }

  updateHead(space: Space, update: Partial<Head>): void {
    this.#set(this.#heads, space.id, Object.assign({ ...this.head(space) }, update));
  }

  dropSpace(space: Space): void {
    this.#set(this.#heads, space.id, null);
    this.delete(keys.space(space.id));
  }

  /**
   * Journals a change on a page that the actor's next changes may share, and gives that page's number.
   * Until `closePages`, the head does not count the page.
   */
  journalChange(space: Space, actor: Actor | undefined, event: JournalEvent): number {
    const open = this.#openPages.get(space.id);
    const shares = open && open.actor?.fingerprint === actor?.fingerprint && open.events.length < MAX_CHANGES_PER_PAGE;
    if (!shares) this.#closePage(space.id);
    this.#set(this.#openPages, space.id, { space, actor, events: shares ? [...open.events, event] : [event] });
    return this.head(space).seq + 1;
  }

  closePages(): void {
    for (const space of this.#openPages.keys()) this.#closePage(space);
  }

  #closePage(space: SpaceId): void {
    const open = this.#openPages.get(space);
    if (!open) return;
    this.#set(this.#openPages, space, null);
    this.journal(open.space, open.actor, open.events, open.actor && this.#turnOf(open.actor));
  }

  /** Counts up when a run goes on in another process, whose clock may be behind. Until then it writes nothing. */
  #turnOf(actor: Actor): number | undefined {
    const mark = keys.runMark(actor.run, actor.fingerprint);
    const run = this.record<RunRecord>(mark);
    if (!run || run.writer === this.#writer) return run?.turn;
    const turn = (run.turn ?? 0) + 1;
    this.putRecord(mark, { ...run, writer: this.#writer, turn } satisfies RunRecord);
    return turn;
  }

  /** Adds a page to the space's chain. The job must have named the actor. */
  journal(space: Space, actor: Actor | undefined, events: JournalEvent[], turn?: number): void {
    this.#closePage(space.id);
    const head = this.head(space);
    const seq = head.seq + 1;
    const page: Page = {
      salt: actor && randomUUID().slice(-12),
      context: actor?.context,
      admin: actor?.admin,
      turn,
      events,
    };
    const body = JSON.stringify(page);
    const hash = pageHash(head.hash, seq, sha256(body));
    this.put({ key: keys.page(space.id, seq), value: `{"hash":"${hash}","page":${body}}` });
    // One link serves an unbroken stretch of pages by the same actor.
    if (actor && actor.fingerprint !== head.actor) this.#linkRun(actor, space, seq, events[0]?.at ?? this.now);
    this.updateHead(space, { seq, hash, actor: actor?.fingerprint });
  }

  #linkRun(actor: Actor, space: Space, seq: number, at: number): void {
    this.put({ key: keys.runLink(actor.run, space.id, seq), value: actor.fingerprint });
    const mark = keys.runMark(actor.run, actor.fingerprint);
    if (this.get(mark) !== undefined) return;
    const run: RunRecord = { context: actor.context, at };
    this.putRecord(mark, { ...run, writer: this.#writer });
    this.putRecord(keys.run(at, actor.fingerprint), run);
  }

  /** Nothing if no job wrote anything. */
  toCommit(): Commit | undefined {
    this.closePages();
    if (this.#heads.size === 0 && this.#writes.size === 0) return undefined;
    const checks = [];
    for (const [space, head] of this.#heads) {
      const key = keys.head(space);
      checks.push({ key, value: this.#fetched.get(key) });
      this.#writes.set(key, head && { key, value: JSON.stringify(head) });
    }
    const puts: Row[] = [];
    const deletes: string[] = [];
    for (const [key, row] of this.#writes) {
      if (row) puts.push(row);
      else deletes.push(key);
    }
    return { checks, puts, deletes };
  }
}
