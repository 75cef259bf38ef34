// Sixteen writers of different files in one namespace, with the server 5 ms away. Each has a store and a connection of
// its own, as a process would. Give server names to run only those.
import { type Context, type Engine, openStore, type Quota, StoreBackend, Workspace } from "cairnfs";
import { mongodbEngine, mysqlEngine, postgresEngine, redisEngine } from "cairnfs/engines";
import pg from "pg";
import { startServer } from "../../scripts/servers/index.ts";
import { corpus } from "../corpus.ts";
import { distant } from "../distant.ts";
import { figure, printTable } from "../measure.ts";

const WRITERS = 16;
const ROUND_TRIP_MS = 5;
const SECONDS = 4;
const ENGINES = { postgres: postgresEngine, mysql: mysqlEngine, redis: redisEngine, mongodb: mongodbEngine };
const texts = corpus(200).map(({ text }) => text);

interface Case {
  name: string;
  contextOf(writer: number): Context;
  quota?: Quota;
  /** All the writers are in one process, and share its store. */
  oneStore?: boolean;
}

const CASES: Case[] = [
  { name: "a user each", contextOf: (writer) => ({ tenantId: "acme", userId: `user${writer}` }) },
  { name: "one user", contextOf: () => ({ tenantId: "acme", userId: "ann" }) },
  { name: "no user", contextOf: () => ({}) },
  { name: "one user, under a quota", contextOf: () => ({ userId: "ann" }), quota: { maxBytes: 1e10, maxFiles: 1e6 } },
  { name: "one user, in one store", contextOf: () => ({ userId: "ann" }), oneStore: true },
];

const textFor = (writer: number, step: number): string => `${writer} ${step}\n${texts[step % texts.length]}`;

/** Every write counts, from each writer's first on. */
async function race(write: (writer: number, step: number) => Promise<unknown>) {
  const times: number[] = [];
  const start = performance.now();
  const writers = Array.from({ length: WRITERS }, async (_, writer) => {
    for (let step = 0; performance.now() - start < SECONDS * 1000; step++) {
      const before = performance.now();
      await write(writer, step);
      times.push(performance.now() - before);
    }
  });
  await Promise.all(writers);
  const perSecond = (times.length * 1000) / (performance.now() - start);
  times.sort((a, b) => a - b);
  return {
    writes: times.length,
    perSecond,
    median: times[times.length >> 1] as number,
    slowest: times.at(-1) as number,
  };
}

async function plainTable(url: string): Promise<number> {
  const clients = Array.from({ length: WRITERS }, () => new pg.Client(url));
  await Promise.all(clients.map((client) => client.connect()));
  await clients[0]?.query("CREATE TABLE IF NOT EXISTS plain (path text PRIMARY KEY, content text); TRUNCATE plain");
  const text = "INSERT INTO plain VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET content = excluded.content";
  const { perSecond } = await race((writer, step) =>
    (clients[writer] as pg.Client).query({
      name: "put",
      text,
      values: [`/notes/${writer}-${step}.md`, textFor(writer, step)],
    }),
  );
  await Promise.all(clients.map((client) => client.end()));
  return perSecond;
}

function counting(engine: Engine, count: () => void): Engine {
  return new Proxy(engine, {
    get(target, name: keyof Engine) {
      const member = target[name];
      if (typeof member !== "function") return member;
      return (...args: unknown[]) => {
        count();
        return Reflect.apply(member, target, args);
      };
    },
  });
}

async function run(open: () => Promise<Engine>, { name, contextOf, quota, oneStore }: Case) {
  let calls = 0;
  const backend = new StoreBackend({ namespace: [name], quota });
  const workspaces: Workspace[] = [];
  for (let index = 0; index < (oneStore ? 1 : WRITERS); index++)
    workspaces.push(new Workspace({ store: await openStore(counting(await open(), () => calls++)), backend }));
  const views = Array.from({ length: WRITERS }, (_, writer) =>
    (workspaces[writer % workspaces.length] as Workspace).as(contextOf(writer)),
  );
  calls = 0;
  const result = await race(async (writer, step) =>
    views[writer]?.write(`/notes/${writer}-${step}.md`, textFor(writer, step)),
  );
  const callsPerWrite = calls / result.writes;
  const stored = await workspaces[0]?.store.count([name]);
  if (stored !== result.writes) throw new Error(`${result.writes} files were written, and ${stored} are there.`);
  await Promise.all(workspaces.map((workspace) => workspace.close()));
  return { ...result, callsPerWrite };
}

const asked = process.argv.slice(2);
const rows: (string | number)[][] = [];
for (const [name, openEngine] of Object.entries(ENGINES)) {
  if (asked.length > 0 && !asked.includes(name)) continue;
  const server = await startServer(name as keyof typeof ENGINES);
  try {
    await using proxy = await distant(server.url, ROUND_TRIP_MS);
    for (const each of name === "postgres" ? CASES : CASES.slice(1, 2)) {
      const plain = name === "postgres" ? await plainTable(proxy.url) : undefined;
      const { perSecond, median, slowest, callsPerWrite } = await run(() => openEngine({ url: proxy.url }), each);
      const beside = plain ? [plain, `${figure(perSecond / plain)}x`] : ["", ""];
      rows.push([`${name}, ${each.name}`, perSecond, ...beside, callsPerWrite, median, `${figure(slowest / median)}x`]);
    }
  } finally {
    await server.stop();
  }
}
printTable(
  `${WRITERS} writers in one directory, ${ROUND_TRIP_MS} ms from the server`,
  ["", "Writes a second", "A plain table's", "Ratio", "Engine calls a write", "Median ms", "Slowest over median"],
  rows,
);
