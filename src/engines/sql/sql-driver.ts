// PostgreSQL and MySQL keep the same table, (key, value, data), and differ only in a Dialect.
import { retry } from "../../core/concurrency.ts";
import type { Check, Commit, Link, Row, Scan, Values } from "../engine.ts";
import { codeOf } from "../server/failures.ts";
import type { Deadline, Driver } from "../server/server-engine.ts";

/** A connection on loan from a pool. */
export interface Lease<Connection> {
  connection: Connection;
  release(): void;
  /** Closes it, which also rolls back what it had begun. */
  destroy(): void;
}

/** Key, value and data. In the answer to `guessLinked`, the first is the guessed id. */
export type Cells<Cell> = [Cell, Cell, (Cell | null)?];

export interface Dialect<Connection, Cell> {
  /** The codes of deadlocks and the like: the server rolled the commit back, and it may be tried again. */
  lostRaceCodes: readonly string[];
  lease(deadline: Deadline): Promise<Lease<Connection>>;
  close(): Promise<void>;
  textOf(cell: Cell): string;
  bytesOf(cell: Cell): Uint8Array;

  /** Safe when many processes do it at once, and needs no right to create what is already there. */
  setUp(connection: Connection): Promise<void>;
  get(connection: Connection, keys: readonly string[], withData: boolean): Promise<Cells<Cell>[]>;
  guessLinked(connection: Connection, key: string, marker: string, link: Link): Promise<Cells<Cell>[]>;
  scan(connection: Connection, scan: Scan): Promise<Cells<Cell>[]>;
  /** Each list of the commit is sorted by key. */
  commit(connection: Connection, commit: Commit): Promise<boolean>;
  commitOnGuesses?(connection: Connection, guesses: readonly Check[], commit: Commit): Promise<Values | undefined>;
  shrink(connection: Connection): Promise<void>;
  fence(connection: Connection): Promise<boolean>;
}

const byKey = (a: Check | Row, b: Check | Row): number => (a.key < b.key ? -1 : 1);

export function sqlDriver<Connection, Cell>(dialect: Dialect<Connection, Cell>): Driver {
  async function withConnection<T>(deadline: Deadline, task: (connection: Connection) => Promise<T>): Promise<T> {
    let lease: Lease<Connection> | undefined = await dialect.lease(deadline);
    const end = (how: "release" | "destroy"): void => {
      lease?.[how]();
      lease = undefined;
    };
    try {
      if (deadline.expired) throw new Error("The connection came too late.");
      deadline.onExpiry = () => end("destroy");
      return await task(lease.connection);
    } catch (error) {
      if (!deadline.expired) end("destroy");
      throw error;
    } finally {
      end("release");
    }
  }

  const rowOf = ([key, value, data]: Cells<Cell>): Row => ({
    key: dialect.textOf(key),
    value: dialect.textOf(value),
    data: data ? dialect.bytesOf(data) : undefined,
  });
  const isLostRace = (error: unknown): boolean => dialect.lostRaceCodes.includes(codeOf(error));

  /** Where transactions are serializable, the server may cancel a mere read for the sake of two writers. */
  async function query(deadline: Deadline, task: (connection: Connection) => Promise<Cells<Cell>[]>): Promise<Row[]> {
    const when = (error: unknown): boolean => isLostRace(error) && !deadline.expired;
    return (await retry(() => withConnection(deadline, task), { when })).map(rowOf);
  }

  async function send<T>(
    commit: Commit,
    deadline: Deadline,
    lostRace: T,
    task: (connection: Connection, ordered: Commit) => Promise<T>,
  ): Promise<T> {
    // Every commit locks its rows in the same order, so that commits with rows in common wait instead of deadlocking.
    const ordered = {
      checks: commit.checks.toSorted(byKey),
      puts: commit.puts.toSorted(byKey),
      deletes: commit.deletes.toSorted(),
    };
    try {
      return await withConnection(deadline, (connection) => task(connection, ordered));
    } catch (error) {
      if (isLostRace(error)) return lostRace;
      throw error;
    }
  }

  const { commitOnGuesses } = dialect;
  return {
    setUp: (deadline) => withConnection(deadline, dialect.setUp),
    get: (keys, withData, deadline) => query(deadline, (connection) => dialect.get(connection, keys, withData)),
    scan: (scan, deadline) => query(deadline, (connection) => dialect.scan(connection, scan)),

    async guessLinked(key, marker, link, deadline) {
      const [row] = await query(deadline, (connection) => dialect.guessLinked(connection, key, marker, link));
      return row && { key, value: row.value, data: row.data, linkedId: row.key };
    },

    commit: (commit, deadline) => send(commit, deadline, false, dialect.commit),
    ...(commitOnGuesses && {
      commitOnGuesses: (guesses, commit, deadline) =>
        send<Values | undefined>(commit, deadline, [], (connection, ordered) =>
          commitOnGuesses(connection, guesses, ordered),
        ),
    }),

    shrink: (deadline) => withConnection(deadline, dialect.shrink),
    fence: (deadline) => withConnection(deadline, dialect.fence),
    close: dialect.close,
  };
}
