import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { checkSignal } from "./arguments.ts";
import { hasCode } from "./errors.ts";

const RETRY_DEADLINE_MS = 30_000;
const MIN_ATTEMPTS = 1000;
const MAX_BACKOFF_MS = 16;
const TIME_SLICE_MS = 10;

/** Paces the tries of one operation. Use `retry`, unless a try can end without either a result or an error. */
export class Backoff {
  readonly #deadline: number;
  readonly #minAttempts: number;
  #attempts = 0;

  /** Without a timeout of its own it also insists on many attempts, so that a slow server does not starve a writer. */
  constructor(timeoutMs?: number) {
    this.#deadline = performance.now() + (timeoutMs ?? RETRY_DEADLINE_MS);
    this.#minAttempts = timeoutMs === undefined ? MIN_ATTEMPTS : 0;
  }

  /** Waits a short, random time. False once it is time to give up. */
  async wait(): Promise<boolean> {
    if (performance.now() >= this.#deadline && this.#attempts >= this.#minAttempts) return false;
    const attempt = this.#attempts++;
    await (attempt < 2 ? nextTurn() : sleep(Math.random() * Math.min(attempt, MAX_BACKOFF_MS)));
    return true;
  }
}

export interface RetryOptions {
  /** Whether a failure is worth another try. Default: it is a `conflict`. */
  when?: ((error: unknown) => boolean) | undefined;
  /** Default: 30 seconds, and at least 1,000 tries. */
  timeoutMs?: number | undefined;
  /** Replaces the wait between tries, and the timeout. It gives false once it is time to give up. */
  wait?: (() => Promise<boolean>) | undefined;
}

const isConflict = (error: unknown): boolean => hasCode(error, "conflict");

/**
 * Runs `attempt` until it succeeds, with a short random wait between tries. It is told how many tries have failed, and
 * must be safe to repeat. When the time is up, the last failure is thrown.
 */
export async function retry<T>(
  attempt: (failures: number) => T | Promise<T>,
  { when = isConflict, timeoutMs, wait }: RetryOptions = {},
): Promise<T> {
  let backoff: Backoff | undefined;
  for (let failures = 0; ; failures++) {
    try {
      return await attempt(failures);
    } catch (error) {
      backoff ??= new Backoff(timeoutMs);
      if (!when(error) || !(await (wait?.() ?? backoff.wait()))) throw error;
    }
  }
}

/** Runs tasks that share a key one after another, in the order they came. */
export class KeyedQueue {
  readonly #tails = new Map<string, Promise<unknown>>();

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = this.#tails.get(key)?.then(task) ?? task();
    const release = (): void => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    };
    const tail = result.then(release, release);
    this.#tails.set(key, tail);
    return result;
  }
}

/** Keeps a long loop over synchronous storage from holding the event loop: `if (pacer.due) await pacer.rest()`. */
export class Pacer {
  readonly #signal: AbortSignal | undefined;
  #restAt = performance.now() + TIME_SLICE_MS;
  #turn: Promise<void> | undefined;
  #hasRested = false;

  constructor(signal?: AbortSignal) {
    checkSignal(signal);
    this.#signal = signal;
  }

  get due(): boolean {
    return performance.now() >= this.#restAt;
  }

  /** Tasks that share a pacer rest together, or each would take a time slice of its own in every turn. */
  async rest(): Promise<void> {
    // The first rest takes two turns, because work that a request started would otherwise resume before any timer has
    // run.
    this.#turn ??= this.#hasRested ? nextTurn() : nextTurn().then(() => nextTurn());
    this.#hasRested = true;
    await this.#turn;
    this.#turn = undefined;
    this.#signal?.throwIfAborted();
    this.#restAt = performance.now() + TIME_SLICE_MS;
  }
}

export function* chunksOf<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/** Splits items, in order, into batches that stay within both limits. An item that is too large for any is a batch of its own. */
export function* batchesOf<T>(
  items: Iterable<T>,
  { maxItems = Infinity, maxBytes }: { maxItems?: number; maxBytes: number },
  bytesOf: (item: T) => number,
): Generator<T[]> {
  let batch: T[] = [];
  let bytes = 0;
  for (const item of items) {
    const size = bytesOf(item);
    if (batch.length >= maxItems || (batch.length > 0 && bytes + size > maxBytes)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}

/** Asks for each element before the caller has finished with the one before, so that a server works meanwhile. */
export async function* readAhead<T>(source: AsyncIterator<T>): AsyncGenerator<T> {
  for (let result = await source.next(); !result.done;) {
    const ahead = source.next();
    // Handled now, so that a failure waits for its await instead of counting as unhandled.
    ahead.catch(() => {});
    // A driver sends nothing until the event loop has turned.
    await nextTurn();
    yield result.value;
    result = await ahead;
  }
}
