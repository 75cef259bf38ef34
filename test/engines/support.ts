import { randomUUID } from "node:crypto";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { mongodbEngine, mysqlEngine, postgresEngine, redisEngine } from "cairnfs/engines";
import { Cluster, Redis } from "ioredis";
import { MongoClient } from "mongodb";
import mysql from "mysql2/promise";
import pg from "pg";
import { onTestFinished } from "vitest";

const withClient = (client, close, open) => ({ client, close: () => client[close](), open });

function redisWith(client) {
  // The engine never connects this client itself.
  return withClient(client, "disconnect", (prefix, options) => redisEngine({ client, prefix, ...options }));
}

/** For each server: the URL parameter that names a store on it, and a caller's own client on default settings. */
export const ENGINE_SERVERS = {
  postgres: {
    parameter: "table",
    connect(url) {
      const pool = new pg.Pool({ connectionString: url });
      return withClient(pool, "end", (table, options) => postgresEngine({ pool, table, ...options }));
    },
  },
  mysql: {
    parameter: "table",
    connect(url) {
      const pool = mysql.createPool(url);
      return withClient(pool, "end", (table, options) => mysqlEngine({ pool, table, ...options }));
    },
  },
  redis: { parameter: "prefix", connect: (url) => redisWith(new Redis(url, { lazyConnect: true })) },
  "redis-cluster": {
    parameter: "prefix",
    connect: (url) =>
      redisWith(new Cluster([url], { lazyConnect: true, redisOptions: { password: new URL(url).password } })),
  },
  mongodb: {
    parameter: "collection",
    connect(url) {
      const client = new MongoClient(url);
      return withClient(client, "close", (collection, options) => mongodbEngine({ client, collection, ...options }));
    },
  },
};

export const freshName = () => `t${randomUUID().slice(0, 13).replace("-", "")}`;

/** The URL of a store on the server, by default an empty one. */
export function storeUrl(server, url, { name = freshName(), ...parameters } = {}) {
  const query = new URLSearchParams({ [ENGINE_SERVERS[server].parameter]: name, ...parameters });
  return `${url}${url.includes("?") ? "&" : "?"}${query}`;
}

/** Closed after the test. */
export async function openWorkspace(source) {
  const store = await openStore(source);
  const workspace = new Workspace({ store, backend: new StoreBackend({ namespace: ["files"] }) });
  onTestFinished(() => workspace.close());
  return { store, workspace, files: workspace.as({ userId: "alice" }) };
}
