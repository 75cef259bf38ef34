import type { Pool, PoolConnection } from "mysql2";
import { chunksOf } from "../core/concurrency.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { loadPeer } from "../core/optional-peer.ts";
import { asBuffer } from "../core/text.ts";
import type { Check, Commit, Engine, Row } from "./engine.ts";
import { codeOf, NO_DATABASE, NO_RIGHTS, READ_ONLY, WRONG_LOGIN } from "./server/failures.ts";
import { isWorthRewriting, serverEngine } from "./server/server-engine.ts";
import { parseSettings, type ServerOptions } from "./server/settings.ts";
import { run as runStatement, Sessions } from "./sql/mysql-sessions.ts";
import { type Cells, type Dialect, sqlDriver } from "./sql/sql-driver.ts";

export interface MysqlOptions extends ServerOptions {
  /** A pool of mysql2 or mysql2/promise, in place of `url`. It is left open. */
  pool?: { getConnection(...args: never[]): unknown } | undefined;
  /** Created if it is missing. Default "cairnfs". */
  table?: string | undefined;
}

const MYSQL = {
  name: "MySQL",
  hints: {
    ER_ACCESS_DENIED_ERROR: WRONG_LOGIN,
    ER_BAD_DB_ERROR: NO_DATABASE,
    ER_NO_DB_ERROR: "The URL must name a database, as in mysql://user:password@host/agents.",
    ER_DBACCESS_DENIED_ERROR: NO_RIGHTS,
    ER_TABLEACCESS_DENIED_ERROR: `${NO_RIGHTS} The first start needs CREATE.`,
    ER_OPTION_PREVENTS_STATEMENT: READ_ONLY,
    ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION: READ_ONLY,
    PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED:
      "This login needs TLS or the server's public key. Give mysql2 its option ssl or serverPublicKey. " +
      "On a network that you trust, allowPublicKeyRetrieval=true, in the URL or on your pool, does too.",
    ER_SECURE_TRANSPORT_REQUIRED: "It requires TLS. Give mysql2 its option ssl.",
    ER_BINLOG_STMT_MODE_AND_ROW_ENGINE: "Set its binlog_format to ROW or MIXED.",
    ER_CON_COUNT_ERROR: "It has too many connections.",
    ER_NET_PACKET_TOO_LARGE: "Raise its max_allowed_packet to 16M or more.",
    ER_BAD_FIELD_ERROR: "A table of that name exists and is not a cairnfs store. Choose another with the option table.",
  },
};

const BYTES_PER_INSERT = 3 * 1024 * 1024;
/** From 1,000 values on, MariaDB turns IN into a join, which may scan the table and wait for other writers' rows. */
const KEYS_PER_STATEMENT = 999;
/** The user lacks the right, or the server cannot add a column at once. */
const NOT_ALTERED =
  /^ER_(?:TABLEACCESS_DENIED|LOCK_WAIT_TIMEOUT|LOCK_DEADLOCK|UNKNOWN_ALTER_ALGORITHM|ALTER_OPERATION_NOT)/;
/** Gap locks, which the default level takes, would make writers in neighbouring namespaces wait for each other. */
const NO_GAP_LOCKS = "TRANSACTION ISOLATION LEVEL READ COMMITTED";
/** The server frees the locks of a client that vanished in mid-commit only when it drops the connection. */
const DROP_WHEN_SILENT = "SET SESSION wait_timeout = 120";

const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[?::1]?)$/i;

const quoted = (name: string): string => `\`${name.replaceAll("`", "``")}\``;

/** A hex literal means the same bytes under every character set and SQL mode, and cannot end early. */
function literal(value: string | Uint8Array | undefined): string {
  if (value === undefined) return "NULL";
  return `X'${(typeof value === "string" ? Buffer.from(value) : asBuffer(value)).toString("hex")}'`;
}

const text = (value: string): string => `CONVERT(${literal(value)} USING utf8mb4)`;

/** Keeps each statement well under the server's packet limit. A row that is larger than a batch goes alone. */
function* batchesOf(rows: readonly Row[]): Generator<string[]> {
  let batch: string[] = [];
  let bytes = 0;
  for (const { key, value, data } of rows) {
    const tuple = `(${literal(key)}, ${literal(value)}, ${literal(data)})`;
    if (batch.length > 0 && bytes + tuple.length > BYTES_PER_INSERT) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(tuple);
    bytes += tuple.length;
  }
  if (batch.length > 0) yield batch;
}

function mysqlDialect(pool: Pool, name: string, ownsPool: boolean): Dialect<PoolConnection, Buffer> {
  const sessions = new Sessions(pool, { isOwn: ownsPool });
  let table = quoted(name);
  const select = (withData: boolean | undefined): string =>
    `SELECT row_key, value${withData ? ", data" : ""} FROM ${table} FORCE INDEX (PRIMARY)`;
  const prepared = new WeakSet<PoolConnection>();

  function run<T = Cells<Buffer>[]>(connection: PoolConnection, sql: string): Promise<T> {
    // The server would drop the connection, often without saying why.
    if (sql.length < sessions.maxPacketBytes - 1) return runStatement(connection, sql);
    const hint = `MySQL takes statements of ${sessions.maxPacketBytes} bytes, and this needs ${sql.length}. Raise its max_allowed_packet.`;
    return Promise.reject(new CairnError("too_large", { hint }));
  }

  /** Locks the rows, and tells whether each has its value. */
  async function areUnchanged(connection: PoolConnection, checks: readonly Check[]): Promise<boolean> {
    for (const batch of chunksOf(checks, KEYS_PER_STATEMENT)) {
      const rows = await run(
        connection,
        `${select(false)} WHERE row_key IN (${batch.map(({ key }) => literal(key))}) FOR UPDATE`,
      );
      const found = new Map(rows.map(([key, value]) => [String(key), String(value)]));
      if (batch.some(({ key, value }) => found.get(key) !== value)) return false;
    }
    return true;
  }

  async function insert(connection: PoolConnection, rows: readonly Row[], onDuplicate = ""): Promise<void> {
    for (const values of batchesOf(rows))
      await run(connection, `INSERT INTO ${table} (row_key, value, data) VALUES ${values} ${onDuplicate}`);
  }

  /** False if a check fails, and the transaction must then be rolled back. */
  async function write(connection: PoolConnection, { checks, puts, deletes }: Commit): Promise<boolean> {
    const { present = [], missing = [] } = Object.groupBy(checks, ({ value }) =>
      value === undefined ? "missing" : "present",
    );
    if (!(await areUnchanged(connection, present))) return false;
    // A missing row cannot be locked, so it is inserted, which fails if it exists. One that is to stay missing is deleted again.
    const unwritten = new Map(puts.map((row) => [row.key, row]));
    const created = missing.map(({ key }) => unwritten.get(key) ?? { key, value: "" });
    for (const { key } of missing) unwritten.delete(key);
    try {
      await insert(connection, created);
    } catch (error) {
      if (codeOf(error) === "ER_DUP_ENTRY") return false;
      throw error;
    }
    for (const keys of chunksOf(deletes, KEYS_PER_STATEMENT)) {
      // A join looks each key up. IN may scan instead, and a scan waits for other writers' rows.
      const doomed = keys.map((key) => `SELECT ${literal(key)} AS doomed_key`).join(" UNION ALL ");
      const join = `(${doomed}) AS doomed STRAIGHT_JOIN ${table} FORCE INDEX (PRIMARY) ON row_key = doomed_key`;
      await run(connection, `DELETE ${table} FROM ${join}`);
    }
    await insert(
      connection,
      [...unwritten.values()],
      "ON DUPLICATE KEY UPDATE value = VALUES(value), data = VALUES(data)",
    );
    return true;
  }

  /** While such a statement waits for an open transaction, such as a dump's, every other call waits behind it. */
  async function runImpatiently(connection: PoolConnection, sql: string): Promise<void> {
    const [[before] = []] = await run<unknown[][]>(connection, "SELECT @@lock_wait_timeout");
    await run(connection, "SET SESSION lock_wait_timeout = 1");
    try {
      await run(connection, sql);
    } finally {
      await run(connection, `SET SESSION lock_wait_timeout = ${Number(String(before))}`);
    }
  }

  /** Both need only SELECT and INSERT, and report a failure in their answer instead of throwing. */
  const maintain = (connection: PoolConnection, verb: "ANALYZE" | "OPTIMIZE"): Promise<void> =>
    runImpatiently(connection, `${verb} NO_WRITE_TO_BINLOG TABLE ${table}`);

  return {
    lostRaceCodes: ["ER_LOCK_DEADLOCK", "ER_LOCK_WAIT_TIMEOUT", "ER_CHECKREAD"],
    close: () => sessions.close(),
    textOf: (cell) => cell.toString(),
    bytesOf: (cell) => cell,

    lease: (deadline) => sessions.lease(deadline),

    async setUp(connection) {
      // The caller may switch a connection to another database later.
      if (!ownsPool && sessions.database !== undefined) table = `${quoted(sessions.database)}.${table}`;
      try {
        await run(connection, `SELECT row_key, value, data FROM ${table} LIMIT 0`);
      } catch (error) {
        if (codeOf(error) !== "ER_NO_SUCH_TABLE") throw error;
        const columns = "row_key VARBINARY(2600) PRIMARY KEY, value LONGBLOB NOT NULL, data MEDIUMBLOB";
        await run(connection, `CREATE TABLE IF NOT EXISTS ${table} (${columns}) ENGINE=InnoDB ROW_FORMAT=DYNAMIC`);
      }
    },

    get: (connection, keys, withData) => run(connection, `${select(withData)} WHERE row_key IN (${keys.map(literal)})`),

    guessLinked(connection, key, marker, { prefix, suffix }) {
      const start = `LOCATE(${literal(marker)}, item.value) + ${Buffer.byteLength(marker)}`;
      const id = `SUBSTRING_INDEX(SUBSTRING(item.value, ${start}, 2600), X'22', 1)`;
      const data = `SELECT data FROM ${table} WHERE row_key = CONCAT(${literal(prefix)}, ${id}, ${literal(suffix)})`;
      return run(connection, `SELECT ${id}, value, (${data}) FROM ${table} item WHERE row_key = ${literal(key)}`);
    },

    scan(connection, { from, to, limit, reverse, withData }) {
      const range = `row_key >= ${literal(from)} AND row_key < ${literal(to)}`;
      const order = `row_key ${reverse ? "DESC" : "ASC"}`;
      return run(connection, `${select(withData)} WHERE ${range} ORDER BY ${order} LIMIT ${Number(limit)}`);
    },

    async commit(connection, changes) {
      // The sessions of a caller's pool are left as they are.
      if (!sessions.owns(connection)) await run(connection, `SET ${NO_GAP_LOCKS}`);
      else if (!prepared.has(connection)) {
        for (const setting of [`SET SESSION ${NO_GAP_LOCKS}`, DROP_WHEN_SILENT]) await run(connection, setting);
        prepared.add(connection);
      }
      await run(connection, "START TRANSACTION");
      const passed = await write(connection, changes);
      await run(connection, passed ? "COMMIT" : "ROLLBACK");
      return passed;
    },

    async fence(connection) {
      try {
        // cairnfs 0.1.0 inserts three values without naming their columns, which a fourth column makes an error.
        await runImpatiently(
          connection,
          `ALTER TABLE ${table} ADD COLUMN upgraded_by_cairnfs TINYINT, ALGORITHM=INSTANT`,
        );
        return true;
      } catch (error) {
        if (codeOf(error) === "ER_DUP_FIELDNAME") return true;
        if (NOT_ALTERED.test(codeOf(error))) return false;
        throw error;
      }
    },

    async shrink(connection) {
      // MySQL answers with sizes that are up to a day old, until the table is analysed.
      await maintain(connection, "ANALYZE");
      const wanted = ["data_free", "data_length + data_free", "@@innodb_file_per_table + 0"];
      const where = `table_schema = ${text(sessions.database ?? "")} AND table_name = ${text(name)}`;
      const [cells = []] = await run<unknown[][]>(
        connection,
        `SELECT ${wanted} FROM information_schema.tables WHERE ${where}`,
      );
      const [freeBytes = 0, fileBytes = 0, hasOwnFile] = cells.map((cell) => Number(String(cell)));
      if (hasOwnFile && isWorthRewriting(freeBytes, fileBytes)) await maintain(connection, "OPTIMIZE");
    },
  };
}

/** One InnoDB table in MySQL or MariaDB. */
export async function mysqlEngine(options: MysqlOptions): Promise<Engine> {
  const settings = parseSettings(options, { client: "pool", place: "table" });
  const { url, place, timeoutMs } = settings;
  if (url === undefined) {
    if (typeof options.pool?.getConnection !== "function") throw invalidArgument("pool must be a pool of mysql2.");
    // A pool of mysql2/promise wraps a plain one.
    const pool = ("pool" in options.pool ? options.pool.pool : options.pool) as Pool;
    return serverEngine(MYSQL, settings, () => sqlDriver(mysqlDialect(pool, place, false)));
  }
  const { default: mysql } = await loadPeer("mysql2", () => import("mysql2"));
  return serverEngine(MYSQL, settings, () => {
    const pool = mysql.createPool({ uri: url, connectTimeout: timeoutMs });
    const { connectionConfig } = pool.config as unknown as { connectionConfig: { host: string } };
    // MySQL's default login encrypts the password with the server's key. mysql2 does not ask for that key unless it is
    // told to, since someone on the network could swap it. On loopback there is no network.
    if (LOOPBACK.test(connectionConfig.host) && !/[?&]allowPublicKeyRetrieval=/.test(url))
      Object.assign(connectionConfig, { allowPublicKeyRetrieval: true });
    return sqlDriver(mysqlDialect(pool, place, true));
  });
}
