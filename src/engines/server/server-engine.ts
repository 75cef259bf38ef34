// What every engine on a server shares: deadlines, errors, batching and the following of links.
import { chunksOf } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { compareText } from "../../core/order.ts";
import {
  type Check,
  type Commit,
  type Engine,
  type Link,
  linkedIdIn,
  type Row,
  type Scan,
  sizeOf,
  type Values,
} from "../engine.ts";
import { type Hints, translate } from "./failures.ts";
import type { Settings } from "./settings.ts";

/** The time that one call may take. A driver must send nothing once it has expired. */
export interface Deadline {
  readonly ms: number;
  expired: boolean;
  /** Set by the driver, to drop the connection that is stuck. */
  onExpiry?: (() => void) | undefined;
}

/** A row with the data of the row that it links to. The server guessed the link's id, and `linkedId` is that guess. */
export interface Guess extends Row {
  linkedId: string;
}

/** One server's way to do each thing. It throws its client's own errors. */
export interface Driver {
  /** Connects, refuses a server that cannot keep the promises, and creates what is missing. */
  setUp(deadline: Deadline): Promise<void>;
  /** The rows that exist, in any order, from one snapshot. */
  get(keys: readonly string[], withData: boolean, deadline: Deadline): Promise<Row[]>;
  /**
   * Takes the link's id to be the text between the first `marker` and the next quote. Servers' JSON parsers
   * refuse some valid JSON, such as \u0000, so they only guess, and the guess is checked here.
   */
  guessLinked(key: string, marker: string, link: Link, deadline: Deadline): Promise<Guess | undefined>;
  scan(scan: Scan, deadline: Deadline): Promise<Row[]>;
  commit(commit: Commit, deadline: Deadline): Promise<boolean>;
  commitOnGuesses?(guesses: readonly Check[], commit: Commit, deadline: Deadline): Promise<Values | undefined>;
  /** Does nothing if the user lacks the right. */
  shrink?(deadline: Deadline): Promise<void>;
  fence?(deadline: Deadline): Promise<boolean>;
  close(): Promise<void>;
}

/** Whether so much of a table's file is free that it pays to have the server rewrite it. */
export function isWorthRewriting(freeBytes: number, fileBytes: number): boolean {
  return freeBytes >= Math.max(16 * 1024 * 1024, fileBytes / 4);
}

const KEYS_PER_GET = 1000;
/** Keeps a reply, at 1 MiB a row, within the deadline. */
const KEYS_PER_GET_WITH_DATA = 128;
const COMMIT_BYTES_PER_MS = 1024;
/** Finding and locking a row is allowed as much time as writing this many bytes. */
const BYTES_LIKE_A_ROW = 512;
/** The server may go through the whole table. */
const SHRINK_TIMEOUT_MS = 3_600_000;
const UNKNOWN_OUTCOME = "The change may or may not have been saved. Read before you repeat it.";

export async function serverEngine(
  { name, hints }: { name: string; hints: Hints },
  { timeoutMs, secrets }: Settings,
  createDriver: () => Driver,
): Promise<Engine> {
  let driver: Driver;
  try {
    driver = createDriver();
  } catch (error) {
    throw translate(error, name, hints, secrets);
  }
  let closing: Promise<void> | undefined;

  function call<T>(operation: (deadline: Deadline) => Promise<T>, ms = timeoutMs): Promise<T> {
    return new Promise((resolve, reject) => {
      if (closing) throw new CairnError("unavailable", { hint: "The store is closed." });
      const deadline: Deadline = { ms, expired: false };
      const expire = (): void => {
        deadline.expired = true;
        reject(new CairnError("unavailable", { hint: `${name} did not answer within ${ms} ms.` }));
        deadline.onExpiry?.();
      };
      // The timer also fires when this process was blocked and the answer has long arrived. The immediate lets that be read first.
      const timer = setTimeout(() => setImmediate(expire), ms);
      operation(deadline).then(
        (result) => {
          clearTimeout(timer);
          deadline.onExpiry = undefined;
          resolve(result);
        },
        (error) => {
          clearTimeout(timer);
          deadline.onExpiry = undefined;
          reject(translate(error, name, hints, secrets));
        },
      );
    });
  }

  async function send<T>({ puts, deletes }: Commit, operation: (deadline: Deadline) => Promise<T>): Promise<T> {
    const bytes = puts.reduce((sum, row) => sum + sizeOf(row), (puts.length + deletes.length) * BYTES_LIKE_A_ROW);
    try {
      return await call(operation, timeoutMs + Math.floor(bytes / COMMIT_BYTES_PER_MS / 1000) * 1000);
    } catch (error) {
      const { code, hint, cause } = error as CairnError;
      if (code === "too_large") throw error;
      throw new CairnError(code, { hint: `${hint} ${UNKNOWN_OUTCOME}`, cause });
    }
  }

  const { commitOnGuesses, shrink, fence } = driver;
  const engine: Engine = {
    name,
    durable: true,
    singleWriter: false,

    async get(keys, { withData = false } = {}) {
      const found: (Row | undefined)[] = [];
      for (const batch of chunksOf(keys, withData ? KEYS_PER_GET_WITH_DATA : KEYS_PER_GET)) {
        const rows = await call((deadline) => driver.get(batch, withData, deadline));
        const byKey = new Map(rows.map((row) => [row.key, row]));
        for (const key of batch) found.push(byKey.get(key));
      }
      return found;
    },

    async getLinked(key, link) {
      const guess = await call((deadline) =>
        driver.guessLinked(key, `${JSON.stringify(link.field)}:"`, link, deadline),
      );
      if (!guess) return undefined;
      const { value } = guess;
      const id = linkedIdIn(value, link);
      if (id === undefined) return { key, value };
      if (id === guess.linkedId) return { key, value, data: guess.data };
      const [linked] = await engine.get([link.prefix + id + link.suffix], { withData: true });
      return { key, value, data: linked?.data };
    },

    async scan(scan) {
      if (scan.limit === 0 || compareText(scan.from, scan.to) >= 0) return [];
      return call((deadline) => driver.scan(scan, deadline));
    },

    commit: (commit) => send(commit, (deadline) => driver.commit(commit, deadline)),
    ...(commitOnGuesses && {
      commitOnGuesses: (guesses, commit) => send(commit, (deadline) => commitOnGuesses(guesses, commit, deadline)),
    }),
    ...(shrink && { shrink: () => call(shrink, SHRINK_TIMEOUT_MS) }),
    ...(fence && { fence: () => call(fence) }),

    close() {
      // Every commit has been answered by now, so nothing is lost if closing fails or times out.
      closing ??= call(() => driver.close()).catch(() => undefined);
      return closing;
    },
  };

  try {
    await call((deadline) => driver.setUp(deadline));
    return engine;
  } catch (error) {
    void engine.close();
    throw error;
  }
}
