import type { Pool, PoolClient } from "pg";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { fingerprint } from "../core/hash.ts";
import { onFirstUse } from "../core/lazy.ts";
import { loadPeer } from "../core/optional-peer.ts";
import type { Check, Commit, Engine, Row } from "./engine.ts";
import { codeOf, NO_DATABASE, NO_RIGHTS, READ_ONLY, surviveErrors, WRONG_LOGIN } from "./server/failures.ts";
import { serverEngine } from "./server/server-engine.ts";
import { parseSettings, type ServerOptions } from "./server/settings.ts";
import { definitionsOf, qualified, RELEASE_MARK } from "./sql/postgres-schema.ts";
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
    "08P01": "A pooler says this of a wrong login, database or parameter, and when it cannot reach the server.",
    "53100": "Its disk is full.",
    "53300": "It has too many connections.",
    "57P03": "It is starting or stopping.",
    "42703": "A table of that name exists and is not a cairnfs store. Choose another with the option table.",
  },
};

const TYPE_IDS = { bytea: 17, text: 25 };
/** Every result has the type text, whose binary form is the same bytes, so no parser or mode of the pool matters. */
const AS_TEXT = { getTypeParser: () => String };
/**
 * A prepared statement is there already, or is missing: a pooler in transaction mode, such as PgBouncer, has changed
 * the session underneath. The statement has not run, so it is safe to send it again without a name.
 */
const STATEMENT_MISPLACED = ["42P05", "26000"];
const [STATEMENT_TIMEOUT, LOCK_TIMEOUT] = ["57014", "55P03"];
const MAY_NOT_DEFINE = ["42501", "25006"];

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

async function query(client: PoolClient, text: string, values: unknown[], name?: string): Promise<Cells<string>[]> {
  return (await client.query<Cells<string>>({ name, text, values, rowMode: "array", types: AS_TEXT })).rows;
}

/** Creates what is missing in the first schema of the search path, whatever the later ones hold. Gives that schema. */
async function setUpSchema(client: PoolClient, table: string): Promise<string> {
  const inSchema = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())";
  const survey = `SELECT current_setting('server_encoding'), current_schema()::text,
    (SELECT relname::text FROM pg_class WHERE relname = $1 AND relnamespace = ${inSchema}),
    (SELECT max(prosrc) FROM pg_proc WHERE proname = $2 AND pronamespace = ${inSchema})`;
  const [found] = await query(client, survey, [table, `${table}_guess`]);
  const [encoding, schema, hasTable, body] = found as (string | null)[];
  if (encoding !== "UTF8") {
    throw new CairnError("unavailable", { hint: `The database's encoding is ${encoding}. Use one with UTF8.` });
  }
  if (!schema) {
    throw new CairnError("unavailable", { hint: "No schema of the search path exists for this user. Create one." });
  }
  // The functions are defined again if they name another schema, which happens when theirs is renamed, or no schema.
  if (hasTable && body?.includes(qualified(schema, table))) return schema;
  const isFenced = body?.includes(RELEASE_MARK) === true;
  await client.query(definitionsOf(schema, table, { isFenced })).catch((error) => {
    // Functions that name no schema find the table by the search path, so they still serve a user who may not replace them.
    if (!(hasTable && body?.includes(`FROM "${table}"`) && MAY_NOT_DEFINE.includes(codeOf(error)))) throw error;
  });
  return schema;
}

function postgresDialect(pool: Pool, table: string, close: () => Promise<void>): Dialect<PoolClient, string> {
  let schema = "";
  let keepsStatements = true;

  function statement(operation: string, parameters: number, select = "SELECT * FROM") {
    const spell = onFirstUse(() => {
      const placeholders = Array.from({ length: parameters }, (_, index) => `$${index + 1}`);
      const text = `${select} ${qualified(schema, `${table}_${operation}`)}(${placeholders}) ${RELEASE_MARK}`;
      // A name stands for one text, so it does no harm if a pooler leads it to another client's statement.
      return { text, name: `cairnfs_${fingerprint([text])}` };
    });
    return async (client: PoolClient, values: unknown[]): Promise<Cells<string>[]> => {
      const { text, name } = spell();
      if (keepsStatements) {
        try {
          return await query(client, text, values, name);
        } catch (error) {
          if (!STATEMENT_MISPLACED.includes(codeOf(error))) throw error;
          keepsStatements = false;
        }
      }
      return query(client, text, values);
    };
  }
  const [get, linked, scan] = [statement("get", 2), statement("linked", 4), statement("scan", 5)];
  const [commit, guess] = [statement("commit", 6, "SELECT 'done' WHERE"), statement("guess", 8)];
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
      schema = await setUpSchema(client, table);
    },

    get: (client, keys, withData) => get(client, [binaryArray("text", keys), withData]),
    guessLinked: (client, key, marker, { prefix, suffix }) => linked(client, [key, marker, prefix, suffix]),
    scan: (client, { from, to, limit, reverse = false, withData = false }) =>
      scan(client, [from, to, limit, reverse, withData]),

    commit: async (client, changes) => (await commit(client, columnsOf(changes))).length > 0,

    async commitOnGuesses(client, guesses, changes) {
      const found = await guess(client, [column(guesses, "key"), column(guesses, "value"), ...columnsOf(changes)]);
      return found.length > 0 ? found.map(([value]) => value ?? undefined) : undefined;
    },

    async fence(client) {
      try {
        await client.query(definitionsOf(schema, table, { isFenced: true }));
        // This waits for the commits that entered the old functions before they were replaced.
        await client.query(`SET LOCAL lock_timeout = '2s'; LOCK TABLE ${qualified(schema, table)} IN SHARE MODE`);
        return true;
      } catch (error) {
        // The functions of 0.1.0 serve this release too, so a role that may not replace them goes on with those.
        if ([...MAY_NOT_DEFINE, LOCK_TIMEOUT].includes(codeOf(error))) return false;
        throw error;
      }
    },

    async shrink(client) {
      // For a role that does not own the table, this only warns. Whatever it leaves undone, autovacuum does later.
      await client.query(`VACUUM (SKIP_LOCKED) ${qualified(schema, table)}`).catch((error) => {
        if (codeOf(error) !== STATEMENT_TIMEOUT) throw error;
      });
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
