import { randomBytes } from "node:crypto";
import { copyFileSync, statSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { sqliteEngine } from "cairnfs/engines";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { times } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeServer, privateServer } from "../support/servers.ts";
import { ENGINE_SERVERS, freshName } from "./support.ts";

const MIB = 1024 * 1024;
const rowsOf = (count, bytes) => times(count, (index) => ({ key: `k${index}`, value: "", data: randomBytes(bytes) }));
const put = (engine, puts) => engine.commit({ checks: [], puts, deletes: [] });
const remove = (engine, rows) => engine.commit({ checks: [], puts: [], deletes: rows.map((row) => row.key) });

async function expectKept(engine, rows) {
  const found = await engine.get(
    rows.map((row) => row.key),
    { withData: true },
  );
  expect(rows.every(({ data }, index) => data.equals(found[index].data))).toBe(true);
}

describe("SQLite", () => {
  async function open({ asReleased = false, ...options } = {}) {
    const file = join(scratchFolder(), "store.db");
    if (asReleased) copyFileSync(join(import.meta.dirname, "../format/v1/store.db"), file);
    const engine = await sqliteEngine({ file, ...options });
    onTestFinished(() => engine.close());
    const size = () => statSync(file).size + statSync(`${file}-wal`).size;
    function pragma(name) {
      const db = new Database(file);
      onTestFinished(() => db.close());
      return db.pragma(name, { simple: true });
    }
    return { engine, file, size, pragma };
  }

  test("gc gives the room of pruned versions back", async () => {
    const { engine, size } = await open();
    const backend = new StoreBackend({ namespace: ["files"] });
    const workspace = new Workspace({ store: await openStore(engine), backend, retention: { maxVersions: 1 } });
    for (const _ of times(10, String)) await workspace.as({}).write("/a", randomBytes(MIB));
    expect(size()).toBeGreaterThan(10 * MIB);
    await workspace.gc();
    expect(size()).toBeLessThan(1.5 * MIB);
    expect((await workspace.verify()).problems).toEqual([]);
  });

  test.each([
    ["a new file", false, 2],
    ["a small file of 0.1.0", true, 2],
    ["a file of 0.1.0 that is rebuilt in a thread", true, 8],
    ["a file that is too large to pack", false, 70],
  ])("%s shrinks to what is in use", async (_, asReleased, keptMib) => {
    const { engine, size, pragma } = await open({ asReleased });
    const rows = rowsOf(keptMib + 10, MIB);
    await put(engine, rows);
    await remove(engine, rows.slice(0, 10));
    await engine.shrink();
    expect(size()).toBeLessThan((keptMib + 1) * MIB);
    expect([pragma("auto_vacuum"), pragma("integrity_check")]).toEqual([2, "ok"]);
    await expectKept(engine, rows.slice(10));
  });

  test("half-empty pages are packed, and pages that cannot be fuller are not rebuilt again", async () => {
    const { engine, size, pragma } = await open();
    const rows = rowsOf(2000, 1100);
    await put(engine, rows);
    await engine.shrink();
    const before = size();
    await remove(
      engine,
      rows.filter((_, index) => index % 3 === 0),
    );
    await engine.shrink();
    expect(size()).toBeLessThan(0.72 * before);
    // Each rebuild counts as a change of the schema.
    const rebuilds = pragma("schema_version");
    await engine.shrink();
    expect(pragma("schema_version")).toBe(rebuilds);
  });

  test("the engine's own calls outlast its rebuild, and another engine's see the same rows after it", async () => {
    const { engine, file } = await open({ asReleased: true, busyTimeoutMs: 1 });
    const other = await sqliteEngine({ file });
    onTestFinished(() => other.close());
    const rows = rowsOf(30, MIB);
    await put(engine, rows);
    await remove(engine, rows.slice(0, 10));
    let isDone = false;
    const shrinking = engine.shrink().finally(() => (isDone = true));
    const written = [];
    while (!isDone) {
      written.push({ key: `w${written.length}`, value: "", data: randomBytes(9) });
      await put(engine, written.slice(-1));
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
    await shrinking;
    await expectKept(other, [...rows.slice(10), ...written]);
  });

  test("a reader that holds the write-ahead log does not make it fail", async () => {
    const { engine, file } = await open();
    const reader = new Database(file);
    onTestFinished(() => reader.close());
    reader.exec("BEGIN; SELECT count(*) FROM cairnfs_rows");
    await put(engine, rowsOf(1, MIB));
    await expect(engine.shrink()).resolves.toBeUndefined();
  });
});

/** The bytes of a table's files. */
const SIZES = {
  postgres: async (pool, name) => (await pool.query("SELECT pg_total_relation_size($1) AS n", [name])).rows[0].n,
  async mysql(pool, name) {
    const sql = "SELECT data_length + data_free AS n FROM information_schema.tables WHERE table_name = ?";
    await pool.query(`ANALYZE TABLE ${name}`);
    return (await pool.query(sql, [name]))[0][0].n;
  },
  async mongodb(client, name) {
    await client.db("admin").command({ fsync: 1 });
    const stats = client
      .db()
      .collection(name)
      .aggregate([{ $collStats: { storageStats: {} } }]);
    return (await stats.next()).storageStats.storageSize;
  },
};

async function expectShrinks(kind, url, prepare) {
  const [own, name] = [ENGINE_SERVERS[kind].connect(url), freshName()];
  onTestFinished(own.close);
  const engine = await own.open(name);
  await prepare?.(own.client);
  const size = async () => Number(await SIZES[kind](own.client, name));
  // Servers count new rows, and free deleted ones, in the background.
  const eventually = (check) => vi.waitFor(check, { timeout: 25_000, interval: 300 });
  const rows = rowsOf(40, MIB);
  await put(engine, rows);
  await eventually(async () => expect(await size()).toBeGreaterThan(35 * MIB));
  await remove(engine, rows.slice(2));
  await eventually(async () => {
    // MongoDB's clock of what may be forgotten moves only with writes.
    await put(engine, [{ key: "tick", value: `${Math.random()}` }]);
    const before = await size();
    await engine.shrink();
    expect(await size()).toBeLessThan(before - 15 * MIB);
  });
  await expectKept(engine, rows.slice(0, 2));
}

const SHRINKS = "the table's files get smaller";
const PATIENTLY = { timeout: 90_000 };

describeServer("postgres", () => {
  // Another test's open transaction would keep the deleted rows alive.
  test(SHRINKS, PATIENTLY, async ({ skip }) => expectShrinks("postgres", (await privateServer("postgres", skip)).url));
});
describeServer("mysql", (url) => test(SHRINKS, PATIENTLY, () => expectShrinks("mysql", url)));
describeServer("mysql9", (url) =>
  test(SHRINKS, PATIENTLY, () => expectShrinks("mysql", `${url}?allowPublicKeyRetrieval=true`)),
);
describeServer("mongodb", () => {
  test(SHRINKS, PATIENTLY, async ({ skip }) => {
    // By default the server keeps deleted rows for five minutes.
    const forget = (client) => client.db("admin").command({ setParameter: 1, minSnapshotHistoryWindowInSeconds: 1 });
    await expectShrinks("mongodb", (await privateServer("mongodb", skip)).url, forget);
  });
});
