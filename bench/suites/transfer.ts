// Imports beside the loop that one would write instead, copies, and S3 beside the bare SDK, which keeps no history.
import assert from "node:assert/strict";
import { S3 } from "@aws-sdk/client-s3";
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import Database from "better-sqlite3";
import { openStore, type Store, StoreBackend, Workspace } from "cairnfs";
import { copyStore, importLangGraph } from "cairnfs/import";
import { S3Backend } from "cairnfs/s3";
import pg from "pg";
import { S3_CREDENTIALS, startServer } from "../../scripts/servers/index.ts";
import { type CorpusFile, corpus, marker, WORDS } from "../corpus.ts";
import { inScratchFolder, printTable, ratio, type Timed, time, timeAndPause, timeSides } from "../measure.ts";

type Row = (string | number)[];

const PAGE = 500;
const S3_FILES = 200;

async function beside(name: string, calls: number, theirs: Timed["call"], ours: Timed["call"]): Promise<Row> {
  const [peer = 0, own = 0] = await timeSides([{ call: theirs }, { call: ours }], calls);
  return [name, peer, own, ratio(peer, own)];
}

async function importBeside(name: string, byHand: () => Promise<void>, ours: () => Promise<unknown>): Promise<Row> {
  const peer = await time(byHand, 1);
  const [own, pause] = await timeAndPause(ours);
  return [name, peer, own, ratio(peer, own), pause];
}

function* chunks<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

async function importRows(folder: string, url: string, count: number): Promise<Row[]> {
  const items = Array.from({ length: count }, (_, n) => [
    `user${n % 50}`,
    `k${n}`,
    JSON.stringify({ n, note: marker(n) }),
  ]);
  const db = new Database(`${folder}/python-${count}.db`);
  db.exec("CREATE TABLE store (prefix text, key text, value text, PRIMARY KEY (prefix, key))");
  const insert = db.prepare("INSERT INTO store VALUES ('users.' || ?, ?, ?)");
  db.transaction(() => items.map((item) => insert.run(item)))();
  const peer = PostgresStore.fromConnString(url);
  await peer.setup();
  const client = new pg.Client(url);
  await client.connect();
  await client.query("TRUNCATE store");
  // Distinct times, because its search pages by time alone, and loses items that share one.
  await client.query(
    `INSERT INTO store (namespace_path, key, value, created_at, updated_at)
     SELECT 'users:' || label, key, value, now() + n * interval '1 ms', now() + n * interval '1 ms'
     FROM unnest($1::text[], $2::text[], $3::jsonb[]) WITH ORDINALITY t(label, key, value, n)`,
    [0, 1, 2].map((column) => items.map((item) => item[column])),
  );
  await client.end();

  const stores = await Promise.all([0, 1, 2, 3].map((n) => openStore(`sqlite:${folder}/${count}-${n}.db`)));
  const [looped, imported, paged, importedFromServer] = stores as [Store, Store, Store, Store];
  const loopOverSqlite = async (): Promise<void> => {
    for (const row of db.prepare<[], Record<"prefix" | "key" | "value", string>>("SELECT * FROM store").all()) {
      await looped.put(row.prefix.split("."), row.key, JSON.parse(row.value));
    }
  };
  const loopOverPostgres = async (): Promise<void> => {
    for (let offset = 0; offset < count; offset += PAGE) {
      const page = await peer.search(["users"], { limit: PAGE, offset });
      await paged.batch(page.map(({ namespace, key, value }) => ({ type: "put", namespace, key, value })));
    }
  };
  const fromServer = () => importLangGraph(url, importedFromServer);
  const rows = [
    await importBeside(`${count} items from SQLite; put in a loop`, loopOverSqlite, () =>
      importLangGraph(db.name, imported),
    ),
    await importBeside(`${count} items from PostgreSQL; search and batch in a loop`, loopOverPostgres, fromServer),
  ];
  const [again, pause] = await timeAndPause(fromServer);
  rows.push(["the same again, nothing new", "", again, "", pause]);
  db.close();
  await peer.stop();
  for (const store of stores) {
    assert.deepEqual([await store.count(), (await store.get(["users", "user7"], "k7"))?.value.n], [count, 7]);
    await store.close();
  }
  return rows;
}

async function copyRows(folder: string, url: string, files: CorpusFile[], threads: number): Promise<Row[]> {
  const name = `${folder}/copy-${files.length}-${threads}`;
  const store = await openStore(`sqlite:${name}.db`);
  const workspace = new Workspace({ store, backend: threads ? undefined : new StoreBackend({ namespace: ["bench"] }) });
  const write = ({ path, text }: CorpusFile, n: number) =>
    workspace.as({ threadId: `t${n % (threads || 1)}`, runId: "run" }).write(path, text);
  for (const batch of chunks(files, 1000)) await Promise.all(batch.map(write));
  const rows: Row[] = [];
  const targets = { SQLite: `sqlite:${name}-backup.db`, PostgreSQL: `${url}?table=copy_${files.length}_${threads}` };
  for (const [engine, targetUrl] of Object.entries(targets)) {
    const target = new Workspace({ store: await openStore(targetUrl) });
    const copy = (): Promise<[number, number]> =>
      timeAndPause(async () => assert.deepEqual((await copyStore(store, target.store)).skipped, []));
    const runs = [await copy(), await copy()];
    await write({ path: "/new.md", text: engine }, 0);
    runs.push(await copy());
    rows.push([
      `${files.length} files in ${threads ? `${threads} threads` : "one namespace"}, to ${engine}`,
      ...runs.map(([milliseconds]) => milliseconds),
      Math.max(...runs.map(([, pause]) => pause)),
    ]);
    assert.ok((await target.verify({ head: await workspace.head() })).ok);
    await target.close();
  }
  await workspace.close();
  return rows;
}

async function s3Rows(folder: string, endpoint: string): Promise<Row[]> {
  const options = { region: "us-east-1", forcePathStyle: true, defaultsMode: "standard" } as const;
  const [client, Bucket] = [new S3({ ...options, endpoint, credentials: S3_CREDENTIALS }), "bench"];
  await client.createBucket({ Bucket });
  const backend = new S3Backend({ bucket: Bucket, prefix: "ours", client });
  const workspace = new Workspace({ store: await openStore(`sqlite:${folder}/s3.db`), backend });
  const [files, texts] = [workspace.as(), corpus(S3_FILES)];
  const at = (index: number): CorpusFile => texts[index] as CorpusFile;
  const put = (path: string, Body: string) => client.putObject({ Bucket, Key: `bare${path}`, Body });
  const get = async (path: string) =>
    (await (await client.getObject({ Bucket, Key: `bare${path}` })).Body?.transformToString()) ?? "";
  const list = async (path: string, Delimiter?: string) =>
    ((await client.listObjectsV2({ Bucket, Prefix: `bare${path}`, Delimiter })).Contents ?? []).map(({ Key = "" }) =>
      Key.slice("bare".length),
    );
  const scan = async (): Promise<string[]> => {
    const found: string[] = [];
    for (const paths of chunks(await list("/"), 16)) {
      const contents = await Promise.all(paths.map(get));
      found.push(...paths.filter((_, index) => contents[index]?.includes(WORDS.rare)));
    }
    return found;
  };
  await Promise.all([put("/warm", "up"), files.write("/warm", "up")]);
  const rows = [
    await beside(
      "create",
      S3_FILES,
      (n) => put(at(n).path, at(n).text),
      (n) => files.write(at(n).path, at(n).text),
    ),
    await beside(
      "read",
      S3_FILES,
      (n) => get(at(n).path),
      (n) => files.read(at(n).path),
    ),
    await beside(
      "edit",
      S3_FILES,
      async (n) => put(at(n).path, (await get(at(n).path)).replace(marker(n), "done")),
      (n) => files.edit(at(n).path, marker(n), "done"),
    ),
    await beside(
      "ls of 20",
      50,
      () => list("/g0/d1/", "/"),
      () => files.ls("/g0/d1"),
    ),
    await beside("grep, rare word, files seen before", 5, scan, () => files.grep(WORDS.rare)),
  ];
  assert.deepEqual((await files.grep(WORDS.rare)).matches.map(({ path }) => path).sort(), (await scan()).sort());
  assert.equal((await files.read(at(7).path)).text, await get(at(7).path));
  await workspace.close();
  client.destroy();
  return rows;
}

await inScratchFolder(async (folder) => {
  const postgres = await startServer("postgres");
  try {
    const imports = [
      ...(await importRows(folder, postgres.url, 100)),
      ...(await importRows(folder, postgres.url, 10_000)),
    ];
    printTable("Import into SQLite, ms", ["", "by hand", "cairnfs", "ratio", "longest pause"], imports);
    const files = corpus(10_000);
    const copies = [
      ...(await copyRows(folder, postgres.url, files.slice(0, 100), 0)),
      ...(await copyRows(folder, postgres.url, files, 0)),
      ...(await copyRows(folder, postgres.url, files.slice(0, 1000), 1000)),
    ];
    printTable("Copy from SQLite, ms", ["", "first", "nothing new", "one new file", "longest pause"], copies);
  } finally {
    await postgres.stop();
  }
  const s3 = await startServer("s3");
  try {
    printTable(
      `S3 on loopback, ${S3_FILES} files, ms per call`,
      ["", "bare SDK", "cairnfs", "ratio"],
      await s3Rows(folder, s3.url),
    );
  } finally {
    await s3.stop();
  }
});
