// The connections of the MySQL engine. Whatever the server's or the caller's settings, each one that is lent out
// has autocommit on, so that reads are fresh, and has no limit on the rows of an answer.
import type { Pool, PoolConnection, TypeCast } from "mysql2";
import { CairnError } from "../../core/errors.ts";
import { codeOf, surviveErrors } from "../server/failures.ts";
import type { Deadline } from "../server/server-engine.ts";
import type { Lease } from "./sql-driver.ts";

/** Members of mysql2's connection that its types leave out. */
interface Insides {
  stream: { destroy(): void };
  /** Only in newer versions: the flags of the server's last answer. */
  serverStatus?: number;
}
interface PoolConfig {
  resetOnRelease?: boolean;
  connectionConfig: object;
}

const [IN_TRANSACTION, AUTOCOMMIT] = [1, 2];
const NO_LIMIT = "18446744073709551615";

/** Session variables that can make an answer stale or short, or make a query fail. Each has its bad values and a good one. */
const HARMFUL: Record<string, [RegExp, string]> = {
  autocommit: [/OFF|0/, "1"],
  completion_type: [/^CHAIN|RELEASE/, "0"],
  sql_select_limit: [new RegExp(`^(?!${NO_LIMIT})`), NO_LIMIT],
  sql_safe_updates: [/ON|1/, "0"],
  sql_big_selects: [/OFF|0/, "1"],
  sql_mode: [/ORACLE|EMPTY_STRING_IS_NULL/, "'STRICT_ALL_TABLES'"],
};
/** MariaDB 10 knows only this name. */
const OLD_ISOLATION_VARIABLE = "tx_isolation";
const DIRTY_READS: [RegExp, string] = [/UNCOMMITTED/, "'READ-COMMITTED'"];

/** A pool's own `typeCast` function would convert every cell, unless the query has a function to replace it. */
const AS_BYTES: TypeCast = (field) => field.buffer();

export function run<T = Buffer[][]>(connection: PoolConnection, sql: string): Promise<T> {
  const typeCast = typeof connection.config.typeCast === "function" ? AS_BYTES : true;
  return new Promise((resolve, reject) => {
    connection.query({ sql, rowsAsArray: true, nestTables: false, typeCast }, (error, result) =>
      error ? reject(error) : resolve(result as T),
    );
  });
}

function borrow(pool: Pool): Promise<Lease<PoolConnection>> {
  return new Promise((resolve, reject) => {
    pool.getConnection((error, connection) => {
      if (error) return reject(error);
      surviveErrors(connection);
      const destroy = (): void => {
        connection.destroy();
        // `destroy` only half-closes the socket, which a hung server would then keep open.
        (connection as unknown as Insides).stream.destroy();
      };
      resolve({ connection, release: () => connection.release(), destroy });
    });
  });
}

const copyOf = <T extends object>(original: T, changes: object): T =>
  Object.assign(Object.create(Object.getPrototypeOf(original)), original, changes);

/** A new pool with the address, login and size of the caller's. */
function twinOf(pool: Pool, database: string | undefined): Pool {
  const original = pool.config as unknown as PoolConfig | undefined;
  if (!original?.connectionConfig) {
    throw new CairnError("unavailable", {
      hint: "The pool's sessions need autocommit on. Give a plain pool or a URL.",
    });
  }
  const config = copyOf(original, { connectionConfig: copyOf(original.connectionConfig, { database }) });
  return new (pool.constructor as new (options: object) => Pool)({ config });
}

/**
 * The engine corrects the sessions of its own pool, and never changes those of a caller's. If one of these does not
 * suit it, it opens a pool of its own with the same configuration, and uses that from then on.
 */
export class Sessions {
  /** The database that the first connection was in. */
  database: string | undefined;
  /** The size of the longest statement that the server takes. */
  maxPacketBytes = Number.POSITIVE_INFINITY;
  readonly #given: Pool;
  #own: Pool | undefined;
  #isolationVariable = "transaction_isolation";
  readonly #checked = new WeakSet<PoolConnection>();
  readonly #owned = new WeakSet<PoolConnection>();

  constructor(pool: Pool, { isOwn }: { isOwn: boolean }) {
    this.#given = pool;
    if (isOwn) this.#adopt(pool);
  }

  #adopt(pool: Pool): void {
    // A reset would undo the corrections.
    (pool.config as unknown as PoolConfig).resetOnRelease = false;
    this.#own = pool;
  }

  owns(connection: PoolConnection): boolean {
    return this.#owned.has(connection);
  }

  async lease(deadline: Deadline): Promise<Lease<PoolConnection>> {
    const own = this.#own;
    const lease = await borrow(own ?? this.#given);
    if (own) this.#owned.add(lease.connection);
    deadline.onExpiry = lease.destroy;
    try {
      if (await this.#prepare(lease.connection)) return lease;
    } catch (error) {
      lease.destroy();
      throw error;
    } finally {
      deadline.onExpiry = undefined;
    }
    lease.release();
    if (!this.#own) this.#adopt(twinOf(this.#given, this.database));
    return this.lease(deadline);
  }

  /** False if the session is the caller's and does not suit the engine. */
  async #prepare(connection: PoolConnection): Promise<boolean> {
    if (!this.#checked.has(connection)) {
      const corrections = await this.#inspect(connection);
      if (corrections.length > 0 && !this.owns(connection)) return false;
      if (corrections.length > 0) await run(connection, `SET SESSION ${corrections}`);
      this.#checked.add(connection);
    }
    // The caller may have turned autocommit off since, or left a transaction open.
    const status = (connection as unknown as Insides).serverStatus ?? AUTOCOMMIT;
    return this.owns(connection) || (status & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT;
  }

  /** Gives the assignments that the session needs. */
  async #inspect(connection: PoolConnection): Promise<string[]> {
    const isolation = this.#isolationVariable;
    const variables = Object.entries({ ...HARMFUL, [isolation]: DIRTY_READS });
    const wanted = ["DATABASE()", "@@max_allowed_packet", ...variables.map(([name]) => `@@${name}`)];
    let cells: (Buffer | null)[];
    try {
      [cells = []] = await run(connection, `SELECT ${wanted.map((cell) => `CAST(${cell} AS BINARY)`)} LIMIT 1`);
    } catch (error) {
      if (codeOf(error) !== "ER_UNKNOWN_SYSTEM_VARIABLE" || isolation === OLD_ISOLATION_VARIABLE) throw error;
      this.#isolationVariable = OLD_ISOLATION_VARIABLE;
      return this.#inspect(connection);
    }
    const [database, maxPacketBytes, ...values] = cells.map((cell) => cell?.toString());
    this.database ??= database;
    this.maxPacketBytes = Number(maxPacketBytes);
    return variables.flatMap(([name, [harmful, good]], at) =>
      harmful.test(values[at] ?? "") ? `${name} = ${good}` : [],
    );
  }

  close(): Promise<void> {
    return new Promise((resolve) => (this.#own ? this.#own.end(() => resolve()) : resolve()));
  }
}
