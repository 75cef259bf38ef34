import { randomBytes } from "node:crypto";
import { join } from "node:path";
import Database from "better-sqlite3";
import { testEngine } from "cairnfs/testing";
import { expect, onTestFinished, test } from "vitest";
import { sqliteEngine } from "../../src/engines/sqlite.ts";
import { scratchFolder } from "../support/scratch.ts";

testEngine("sqlite", () => sqliteEngine({ file: join(scratchFolder(), "store.db") }));

async function open(file = join(scratchFolder(), "store.db")) {
  const engine = await sqliteEngine({ file });
  const db = new Database(file);
  onTestFinished(() => engine.close());
  onTestFinished(() => db.close());
  return { engine, file, count: (table) => db.prepare(`SELECT count(*) FROM ${table}`).pluck().get() };
}

test("data about as long as a page comes back whole, and leaves nothing behind", async () => {
  const { engine, count } = await open();
  const written = [];
  // The first small data arrives when its table holds only the end of a longer one.
  for (const length of [4096, 10, 4057, 4058, 4300, 4301, 2048, 2049]) {
    const row = { key: `k${written.length}`, value: "", data: randomBytes(length) };
    await engine.commit({ checks: [], puts: [row], deletes: [] });
    await engine.shrink();
    written.push(row);
  }
  const rowKeys = written.map(({ key }) => key);
  expect(await engine.get(rowKeys, { withData: true })).toEqual(written);
  expect(await engine.scan({ from: "k", to: "l", limit: 10, withData: true })).toEqual(written);
  await engine.commit({ checks: [], puts: [{ key: "k0", value: "" }], deletes: rowKeys.slice(1) });
  await engine.shrink();
  expect([count("cairnfs_data"), count("cairnfs_small_data")]).toEqual([0, 0]);
});

test("an engine that has only read leaves the log to those that write", async () => {
  const { engine, file, count } = await open();
  await engine.commit({ checks: [], puts: [{ key: "k", value: "v" }], deletes: [] });
  const reader = await sqliteEngine({ file });
  expect(await reader.get(["k"])).toMatchObject([{ value: "v" }]);
  await reader.close();
  expect(count("cairnfs_rows")).toBe(0);
});
