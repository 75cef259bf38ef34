// The Store beside LangGraph's PostgresStore, both through LangGraph's interface where it has the operation.
// PostgresStore keeps no history, gives no total, and sorts by creation time only, so that is the order compared.
import assert from "node:assert/strict";
import type { BaseStore } from "@langchain/langgraph";
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import { type Filter, openStore, type Store } from "cairnfs";
import { langGraphStore } from "cairnfs/langgraph";
import pg from "pg";
import { startServer } from "../../scripts/servers/index.ts";
import { scattered } from "../corpus.ts";
import { inScratchFolder, printTable, ratio, type Timed, timeSides } from "../measure.ts";

const ITEMS = 100_000;
const PAGE = 20;
const EPOCH = Date.UTC(2026, 0, 1);
const STATUSES = ["open", "waiting", "closed", "archived"];

const valueAt = (index: number) => ({
  status: STATUSES[index % STATUSES.length],
  priority: scattered(index, 101),
  title: `Ticket ${index} about the printer on floor ${index % 9}`,
});

type Row = (string | number)[];

const rowOf = (name: string, [peer = 0, ...ours]: number[]): Row => [
  name,
  peer,
  ...ours.flatMap((time) => [time, ratio(peer, time)]),
];

/** Items are created a thousand to a second, and both sides are told so, so that their orders can be compared. */
async function load(url: string, stores: Store[], namespaceAt: (index: number) => string[], clock: { now: number }) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query("TRUNCATE store");
  for (let first = 0; first < ITEMS; first += 1000) {
    clock.now = EPOCH + first;
    const items = Array.from({ length: 1000 }, (_, offset) => first + offset).map((index) => ({
      type: "put" as const,
      namespace: namespaceAt(index),
      key: `k${index}`,
      value: valueAt(index),
    }));
    const insert = client.query(
      `INSERT INTO store (namespace_path, key, value, created_at, updated_at)
       SELECT *, $4::timestamptz, $4::timestamptz FROM unnest($1::text[], $2::text[], $3::jsonb[])`,
      [
        items.map((item) => item.namespace.join(":")),
        items.map((item) => item.key),
        items.map((item) => item.value),
        new Date(clock.now),
      ],
    );
    await Promise.all([insert, ...stores.map((store) => store.batch(items))]);
  }
  await client.query("VACUUM ANALYZE");
  await client.end();
}

async function searchRows(peer: BaseStore, stores: Store[], namespace: string[], label: string): Promise<Row[]> {
  const filterAt = (step: number): Filter => ({ status: STATUSES[step % 4], priority: { $gte: 50 + (step % 40) } });
  const theirs = (step: number) => peer.search(namespace, { filter: filterAt(step), limit: PAGE });
  const ours = (store: Store, step: number) =>
    store.search({ namespace, filter: filterAt(step), sortFields: ["createdAt"], ascending: false, limit: PAGE });
  const sides = (before?: (store: BaseStore, step: number) => Promise<void>): Timed[] => [
    { call: async (step) => [await before?.(peer, step), await theirs(step)] },
    ...stores.map(
      (store): Timed => ({
        call: async (step) => [await before?.(langGraphStore(store), step), await ours(store, step)],
      }),
    ),
  ];
  const rows = [rowOf(`${label}: first search in a process`, await timeSides(sides(), 1))];
  // PostgresStore leaves the order of ties open, so the times are compared, and the whole set of a narrow filter.
  const narrow = { status: "open", priority: 7 };
  const wanted = await peer.search(namespace, { filter: narrow, limit: ITEMS });
  for (const store of stores) {
    const { items } = await store.search({ namespace, filter: narrow, limit: ITEMS });
    assert.deepEqual(new Set(items.map((item) => item.key)), new Set(wanted.map((item) => item.key)));
    assert.deepEqual(
      (await ours(store, 1)).items.map((item) => item.createdAt),
      (await theirs(1)).map((item) => item.createdAt.toISOString()),
    );
  }
  rows.push(rowOf(`${label}: search`, await timeSides(sides(), 40)));
  const { namespace: written } = wanted[0] as (typeof wanted)[number];
  const put = (store: BaseStore, step: number) => store.put(written, `new${step}`, valueAt(step));
  return [...rows, rowOf(`${label}: put, then search`, await timeSides(sides(put), 20))];
}

async function itemRows(sides: BaseStore[]): Promise<Row[]> {
  const rows = [];
  for (const [label, extra] of [
    ["small", {}],
    ["4 KB", { body: "lorem ipsum ".repeat(340) }],
  ] as const) {
    const timed = (call: (store: BaseStore, step: number) => Promise<unknown>) =>
      timeSides(
        sides.map((store) => ({ call: (step) => call(store, step) })),
        500,
      );
    const valueFor = (step: number) => ({ ...valueAt(step), ...extra });
    rows.push(
      rowOf(`put, ${label}`, await timed((store, step) => store.put(["single"], label + step, valueFor(step)))),
    );
    rows.push(rowOf(`get, ${label}`, await timed((store, step) => store.get(["single"], label + step))));
    for (const store of sides) assert.deepEqual((await store.get(["single"], `${label}7`))?.value, valueFor(7));
  }
  return rows;
}

const server = await startServer("postgres");
await inScratchFolder(async (folder) => {
  const clock = { now: EPOCH };
  const peer = PostgresStore.fromConnString(server.url);
  await peer.setup();
  const stores = await Promise.all(
    [server.url, `sqlite:${folder}/store.db`].map((url) => openStore(url, { now: () => clock.now })),
  );
  const rows = await itemRows([peer, ...stores.map((store) => langGraphStore(store))]);
  await load(server.url, stores, () => ["one"], clock);
  rows.push(...(await searchRows(peer, stores, ["one"], "one namespace")));
  await load(server.url, stores, (index) => ["many", `user${Math.floor(index / 50)}`], clock);
  rows.push(...(await searchRows(peer, stores, ["many"], "2,000 namespaces")));
  printTable(
    `Store, with filtered and sorted searches over ${ITEMS} items, ms per call`,
    ["", "PostgresStore", "cairnfs, PostgreSQL", "ratio", "cairnfs, SQLite", "ratio"],
    rows,
  );
  await Promise.all([peer.stop(), ...stores.map((store) => store.close())]);
}).finally(() => server.stop());
