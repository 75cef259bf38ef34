import { CairnError, hasCode } from "../../core/errors.ts";
import type { SpaceId } from "../format/names.ts";
import type { JournalEvent } from "../format/records.ts";
import { linkSightings } from "../rows/sightings.ts";
import type { Actor } from "../space.ts";
import type { CommitQueue } from "./queue.ts";

const FLUSH_DELAY_MS = 100;
const RETRY_DELAY_MS = 1000;
/** In paths: a listing weighs as much as it showed. */
const PAGE_WEIGHT = 1000;
const MAX_BUFFERED_WEIGHT = 5000;
const READ_ONLY_ADVICE = "A store that is opened with readOnly reads without a record.";

interface Batch {
  actor: Actor;
  events: JournalEvent[];
}

const weightOf = (event: JournalEvent): number => 1 + (event.paths?.length ?? 0);

function* pagesOf(events: readonly JournalEvent[]): Generator<JournalEvent[]> {
  let page: JournalEvent[] = [];
  let weight = 0;
  for (const event of events) {
    page.push(event);
    weight += weightOf(event);
    if (weight < PAGE_WEIGHT) continue;
    yield page;
    [page, weight] = [[], 0];
  }
  if (page.length > 0) yield page;
}

/** Its caller has been told nothing yet, so the call can fail instead of going unrecorded. */
const isLook = ({ action }: JournalEvent): boolean => action === "read" || action === "list" || action === "denied";

/**
 * Journals reads, listings and refusals in batches. A batch that fails to commit is kept and tried again.
 * A caller goes on without waiting for the commit only while the store is known to take writes.
 */
export class ActivityLog {
  readonly #queue: CommitQueue;
  /** By run, then by actor. */
  readonly #buffered = new Map<string, Map<string, Batch>>();
  readonly #inFlight = new Map<Promise<void>, Actor>();
  /** The spaces whose last batch failed. */
  readonly #refused = new Set<SpaceId>();
  /** The events whose call fails with their commit, and which are therefore not tried again. */
  readonly #awaited = new WeakSet<JournalEvent>();
  #weight = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(queue: CommitQueue) {
    this.#queue = queue;
  }

  get idle(): boolean {
    return this.#buffered.size + this.#inFlight.size === 0;
  }

  /** The caller must wait for the promise, if there is one, so that reading cannot outrun the journal. */
  record(actor: Actor, events: readonly JournalEvent[]): Promise<void> | undefined {
    this.#add(actor, events, FLUSH_DELAY_MS);
    if (this.#weight >= MAX_BUFFERED_WEIGHT) return this.#flushOrFail(events, undefined);
    const isInDoubt = !this.#queue.isWritable || this.#refused.has(actor.space.id);
    return isInDoubt ? this.#flushOrFail(events, actor.space.id) : undefined;
  }

  async #flushOrFail(events: readonly JournalEvent[], actorSpace: SpaceId | undefined): Promise<void> {
    for (const event of events.filter(isLook)) this.#awaited.add(event);
    try {
      await this.flush(actorSpace);
    } catch (cause) {
      if (!hasCode(cause, "unavailable")) throw cause;
      const hint = `Reads are journalled, and the journal cannot be written. ${cause.hint ?? ""} ${READ_ONLY_ADVICE}`;
      throw new CairnError("unavailable", { hint, cause });
    }
  }

  #add(actor: Actor, events: readonly JournalEvent[], delayMs: number): void {
    if (events.length === 0) return;
    const batches = this.#buffered.getOrInsertComputed(actor.run, () => new Map());
    const batch: Batch = batches.getOrInsertComputed(actor.fingerprint, () => ({ actor, events: [] }));
    for (const event of events) {
      batch.events.push(event);
      this.#weight += weightOf(event);
    }
    if (this.#timer) return;
    // A failure here has put the events back, and the next caller who waits for them sees it.
    this.#timer = setTimeout(() => this.flush().catch(() => {}), delayMs);
    // The first try keeps the process alive, so that reads are recorded even without close(). Retries do not.
    if (delayMs === RETRY_DELAY_MS) this.#timer.unref();
  }

  /** Commits of this run's events that are already under way. */
  inFlight(run: string): Promise<void>[] {
    return this.#commitsOf((actor) => actor.run === run);
  }

  #commitsOf(isWanted: (actor: Actor) => boolean): Promise<void>[] {
    return [...this.#inFlight].filter(([, actor]) => isWanted(actor)).map(([commit]) => commit);
  }

  /** Queues the run's events, and tells whose they were. */
  send(run: string): Actor[] {
    const batches = [...(this.#buffered.get(run)?.values() ?? [])];
    this.#buffered.delete(run);
    for (const { actor, events } of batches) {
      for (const event of events) this.#weight -= weightOf(event);
      const commit = this.#queue.submit({
        spaces: [actor.space],
        actors: [actor],
        run(transaction) {
          for (const page of pagesOf(events)) {
            linkSightings(transaction, actor, page, transaction.journal(actor.space, actor, page));
          }
        },
      });
      this.#inFlight.set(commit, actor);
      commit.then(
        () => {
          this.#inFlight.delete(commit);
          this.#refused.delete(actor.space.id);
        },
        () => {
          this.#inFlight.delete(commit);
          this.#refused.add(actor.space.id);
          const kept = events.filter((event) => !this.#awaited.has(event));
          this.#add(actor, kept, RETRY_DELAY_MS);
        },
      );
    }
    return batches.map((batch) => batch.actor);
  }

  async flush(actorSpace?: SpaceId): Promise<void> {
    const isWanted = (actor: Actor): boolean => actorSpace === undefined || actor.space.id === actorSpace;
    for (const [run, batches] of [...this.#buffered])
      if ([...batches.values()].some(({ actor }) => isWanted(actor))) this.send(run);
    if (this.#buffered.size === 0) this.stopTimer();
    await Promise.all(this.#commitsOf(isWanted));
  }

  /** Whether such an event of this space's actors may not be in the journal yet. */
  mayHold(actorSpace: SpaceId, isWanted: (event: JournalEvent) => boolean): boolean {
    for (const batches of this.#buffered.values()) {
      for (const { actor, events } of batches.values())
        if (actor.space.id === actorSpace && events.some(isWanted)) return true;
    }
    return this.#commitsOf((actor) => actor.space.id === actorSpace).length > 0;
  }

  stopTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
