// Each engine's store as one file, in the engine's own form, and back. `place` is a scratch folder or a server's URL.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { brotliDecompressSync } from "node:zlib";
import Database from "better-sqlite3";
import { Redis } from "ioredis";
import { BSON, MongoClient } from "mongodb";
import mysql from "mysql2/promise";
import pg from "pg";

export const SAMPLES = join(import.meta.dirname, "../v1-engines");
export const readSample = (name) => brotliDecompressSync(readFileSync(join(SAMPLES, `${name}.br`)));

const freshName = () => `s${randomUUID().slice(0, 8)}`;
const pathIn = (url) => url.slice(url.indexOf(":") + 1);
const inDatabase = (url, name) => Object.assign(new URL(url), { pathname: `/${name}` }).href;
const output = (program, args) => execFileSync(program, args, { maxBuffer: 2 ** 28 });
const REDIS_KEYS = ["values", "data", "order"];

async function using(client, close, task) {
  try {
    return await task(client);
  } finally {
    await client[close]();
  }
}

export const onPostgres = (url, sql, values) =>
  using(new pg.Pool({ connectionString: url }), "end", (pool) => pool.query(sql, values));

export async function onMysql(url, sql) {
  const options = { uri: url, multipleStatements: true, allowPublicKeyRetrieval: true };
  return using(await mysql.createConnection(options), "end", (connection) => connection.query(sql));
}

export const onMongodb = (url, task) => using(new MongoClient(url), "close", (client) => task(client.db()));

function onRedis(url, task) {
  const [address, prefix] = url.split("?prefix=");
  return using(new Redis(address), "disconnect", (client) =>
    Promise.all(REDIS_KEYS.map((part, index) => task(client, `{${prefix}}:${part}`, index))),
  );
}

/** The text of every file, by its path. */
export function packFolder(folder) {
  const files = globSync(["**/*", "**/.*"], { cwd: folder, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((file) => join(file.parentPath, file.name)).sort();
  return Object.fromEntries(paths.map((path) => [relative(folder, path), readFileSync(path, "utf8")]));
}

export function unpackFolder(folder, files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}

/** `create` gives the URL of a store that does not exist yet, and `load` puts a dump there. */
export const DUMPS = {
  sqlite: {
    file: "sqlite.db",
    create: (place) => `sqlite:${join(place, `${freshName()}.db`)}`,
    dump: (url) => using(new Database(pathIn(url)), "close", (db) => db.serialize()),
    load: (url, bytes) => writeFileSync(pathIn(url), bytes),
  },
  file: {
    file: "folder.json",
    create: (place) => `file:${join(place, freshName())}`,
    dump: (url) => JSON.stringify(packFolder(pathIn(url))),
    load: (url, bytes) => unpackFolder(pathIn(url), JSON.parse(bytes)),
  },
  postgres: {
    file: "postgres.sql",
    async create(place, name = freshName()) {
      await onPostgres(place, `CREATE DATABASE ${name}`);
      return inDatabase(place, name);
    },
    // Lines that start with a backslash are commands of psql.
    dump: (url) => String(output("pg_dump", ["--no-owner", "--inserts", url])).replace(/^\\.*$/gm, ""),
    load: (url, bytes) => onPostgres(url, String(bytes)),
  },
  mysql: {
    file: "mysql.sql",
    async create(place, name = freshName()) {
      await onMysql(place, `CREATE DATABASE ${name}`);
      return inDatabase(place, name);
    },
    dump(url) {
      const { hostname, port, username, password, pathname } = new URL(url);
      const login = ["--no-defaults", `-h${hostname}`, `-P${port}`, `-u${username}`, `-p${password}`];
      return output("mariadb-dump", [...login, "--compact", "--hex-blob", pathname.slice(1)]);
    },
    load: (url, bytes) => onMysql(url, String(bytes)),
  },
  redis: {
    file: "redis.json",
    create: (place) => `${place}?prefix=${freshName()}`,
    dump: async (url) =>
      JSON.stringify(await onRedis(url, async (client, key) => (await client.dumpBuffer(key)).toString("hex"))),
    load: (url, bytes) =>
      onRedis(url, (client, key, index) => client.restore(key, 0, Buffer.from(JSON.parse(bytes)[index], "hex"))),
  },
  mongodb: {
    file: "mongodb.bson",
    create: (place) => inDatabase(place, freshName()),
    // The documents end to end, as mongodump writes them.
    dump: (url) =>
      onMongodb(url, async (db) =>
        Buffer.concat(await db.collection("cairnfs").find({}, { raw: true }).map(Buffer.from).toArray()),
      ),
    load(url, bytes) {
      const documents = [];
      for (let at = 0; at < bytes.length;) at = BSON.deserializeStream(bytes, at, 1, documents, documents.length, {});
      return onMongodb(url, (db) => db.collection("cairnfs").insertMany(documents));
    },
  },
};

/** The URL of a new store that holds the dump. */
export async function loadDump(engine, place, bytes = readSample(DUMPS[engine].file)) {
  const url = await DUMPS[engine].create(place);
  await DUMPS[engine].load(url, bytes);
  return url;
}
