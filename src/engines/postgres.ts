import type { Pool, PoolClient } from "pg";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { loadPeer } from "../core/optional-peer.ts";
import type { Check, Commit, Engine, Row } from "./engine.ts";
import { NO_DATABASE, NO_RIGHTS, READ_ONLY, surviveErrors, WRONG_LOGIN } from "./server/failures.ts";
import { serverEngine } from "./server/server-engine.ts";
import { parseSettings, type ServerOptions } from "./server/settings.ts";
import { schemaFor } from "./sql/postgres-schema.ts";
import { type Cells, type Dialect, sqlDriver } from "./sql/sql-driver.ts";

export interface PostgresOptions extends ServerOptions {
  /** A `Pool` of the package pg, in place of `url`. It is left open. */
  pool?: { connect(): Promise<unknown>; totalCount: number } | undefined;
  /** Created, with five functions named after it, in the first schema of the search path. Default "cairnfs". */
  table?: string | undefined;
}

const POSTGRES = {
  name: "PostgreSQL",
  hints: {
    "28P01": WRONG_LOGIN,
    "28000": WRONG_LOGIN,
    "3D000": NO_DATABASE,
    "42501": `${NO_RIGHTS} The first start needs CREATE on the schema.`,
    "25006": READ_ONLY,
    "53100": "Its disk is full.",
    "53300": "It has too many connections.",
    "57P03": "It is starting or stopping.",
    "42703": "A table of that name exists and is not a cairnfs store. Choose another with the option table.",
  },
};

const TYPE_IDS = { bytea: 17, text: 25 };
/** Whatever parsers the caller has set on the pool, cells stay text. */
const AS_TEXT = { getTypeParser: () => (cell: string) => cell };

/** An array in the wire's binary form. The driver's text form would double bytes and escape every quote of JSON. */
function binaryArray(type: keyof typeof TYPE_IDS, items: readonly (string | Uint8Array | undefined)[]): Buffer {
  const buffer = Buffer.allocUnsafe(items.reduce((sum, item) => sum + 4 + Buffer.byteLength(item ?? ""), 20));
  let at = 0;
  // Dimensions, whether there may be nulls, the type, the length and the first index.
  for (const field of [1, 1, TYPE_IDS[type], items.length, 1]) at = buffer.writeInt32BE(field, at);
  for (const item of items) {
    if (item instanceof Uint8Array) buffer.set(item, at + 4);
    const length = typeof item === "string" ? buffer.write(item, at + 4) : (item?.length ?? -1);
    at = buffer.writeInt32BE(length, at) + Math.max(length, 0);
  }
  return buffer;
}

function column<T extends Check | Row>(rows: readonly T[], field: keyof T): Buffer {
  const cells = rows.map((row) => row[field] as string | Uint8Array | undefined);
  return binaryArray(field === "data" ? "bytea" : "text", cells);
}

function columnsOf({ checks, puts, deletes }: Commit): Buffer[] {
  return [
    column(checks, "key"),
    column(checks, "value"),
    column(puts, "key"),
    column(puts, "value"),
    column(puts, "data"),
    binaryArray("text", deletes),
  ];
}

function postgresDialect(pool: Pool, table: string, close: () => Promise<void>): Dialect<PoolClient, string> {
  function statement(operation: string, parameters: number) {
    const name = `${table}_${operation}`;
    const text = `SELECT * FROM ${name}(${Array.from({ length: parameters }, (_, index) => `$${index + 1}`)})`;
    return async (client: PoolClient, values: unknown[]): Promise<Cells<string>[]> =>
      (await client.query<Cells<string>>({ name, text, values, rowMode: "array", types: AS_TEXT })).rows;
  }
  const [get, linked] = [statement("get", 2), statement("linked", 4)];
  const [scan, commit, guess] = [statement("scan", 5), statement("commit", 6), statement("guess", 8)];
  surviveErrors(pool);

  return {
    lostRaceCodes: ["40001", "40P01"],
    close,
    textOf: (cell) => cell,
    bytesOf: (cell) => Buffer.from(cell, "hex"),

    async lease() {
      const client = await pool.connect();
      surviveErrors(client);
      return { connection: client, release: () => client.release(), destroy: () => client.release(true) };
    },

    async setUp(client) {
      const text = `SELECT current_setting('server_encoding'), to_regproc('${table}_guess'), to_regclass('"${table}"')`;
      const [encoding, ...parts] = (await client.query({ text, rowMode: "array", types: AS_TEXT })).rows[0] ?? [];
      if (encoding !== "UTF8") {
        throw new CairnError("unavailable", { hint: `The database's encoding is ${encoding}. Use one with UTF8.` });
      }
      if (parts.includes(null)) await client.query(schemaFor(table));
    },

    get: (client, keys, withData) => get(client, [binaryArray("text", keys), withData]),
    guessLinked: (client, key, marker, { prefix, suffix }) => linked(client, [key, marker, prefix, suffix]),
    scan: (client, { from, to, limit, reverse = false, withData = false }) =>
      scan(client, [from, to, limit, reverse, withData]),

    commit: async (client, changes) => (await commit(client, columnsOf(changes)))[0]?.[0] === "t",

    async commitOnGuesses(client, guesses, changes) {
      const found = await guess(client, [column(guesses, "key"), column(guesses, "value"), ...columnsOf(changes)]);
      return found.length > 0 ? found.map(([value]) => value ?? undefined) : undefined;
    },
  };
}

/** One table in PostgreSQL 12 or later. Every read, scan and commit is one round trip. */
export async function postgresEngine(options: PostgresOptions): Promise<Engine> {
  const settings = parseSettings(options, { client: "pool", place: "table" });
  const { url, place, timeoutMs } = settings;
  if (url === undefined) {
    if (typeof options.pool?.totalCount !== "number") throw invalidArgument("pool must be a Pool of the package pg.");
    return serverEngine(POSTGRES, settings, () =>
      sqlDriver(postgresDialect(options.pool as Pool, place, async () => {})),
    );
  }
  const { default: pg } = await loadPeer("pg", () => import("pg"));
  return serverEngine(POSTGRES, settings, () => {
    const pool = new pg.Pool({
      connectionString: url,
      connectionTimeoutMillis: timeoutMs,
      fallback_application_name: "cairnfs",
      // An agent often thinks for longer than the default ten seconds, and a new connection costs many queries.
      idleTimeoutMillis: 120_000,
      allowExitOnIdle: true,
      keepAlive: true,
    });
    return sqlDriver(postgresDialect(pool, place, () => pool.end()));
  });
}
