import { openStore, StoreBackend, Workspace } from "cairnfs";
import { expect, onTestFinished, test } from "vitest";
import { Cache } from "../../src/core/cache.ts";
import { memoryEngine } from "../../src/engines/memory.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { times, writeAll } from "../../src/testing/fixtures.ts";

const POOLS = ["paths", "derived", "contents", "guesses"] as const;
const ALICE = { userId: "alice" };
const FILES = 2000;

test("all sections together stay within the bound", () => {
  const cache = new Cache(240_000);
  const sections = POOLS.flatMap((pool) => ["a", "b"].map((name) => cache.section(pool, name, () => 995)));
  const keys = times(300, (index) => `${1000 + index}`);
  for (const key of keys) for (const section of sections) section.set(key, true);
  const countKept = () => sections.flatMap((section) => keys.filter((key) => section.get(key))).length;
  expect(countKept()).toBe(240);
  cache.clear();
  expect(countKept()).toBe(0);
});

test("a value that has grown counts at its new size", () => {
  const section = new Cache(240_000).section("contents", "", ({ bytes }) => bytes);
  const [grown, other] = [{ bytes: 1 }, { bytes: 10_000 }];
  section.set("other", other);
  section.set("grown", grown);
  grown.bytes = 25_000;
  section.set("grown", grown);
  expect([section.get("grown"), section.get("other")]).toEqual([grown, undefined]);
});

/** `itemsRead` runs every kind of search once, and tells how many items' rows that took. */
async function searched(options) {
  const inner = memoryEngine();
  let count = 0;
  const counting =
    (read) =>
    async (...args) => {
      const rows = await read(...args);
      count += rows.filter((row) => row?.key.startsWith("f")).length;
      return rows;
    };
  const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
  const open = async (engine) => new Workspace({ store: await openStore(engine, options), backend });
  const reader = await open({ ...inner, get: counting(inner.get), scan: counting(inner.scan) });
  const writer = await open({ ...inner, close: async () => {} });
  onTestFinished(() => writer.close().then(() => reader.close()));
  await writeAll(writer.as(ALICE), Object.fromEntries(times(FILES, (index) => [`/${index}`, `word${index}`])));
  const itemsRead = async () => {
    const files = reader.as(ALICE);
    count = 0;
    await files.glob("17*");
    await files.grep("word17");
    await files.search("word17");
    await reader.store.search({ namespace: ["users", "alice"], query: "word17" });
    return count;
  };
  expect(await itemsRead()).toBeGreaterThan(FILES);
  await itemsRead();
  return { reader, writer, itemsRead };
}

test("reading far more content than fits leaves every index in the cache", async () => {
  const { reader, itemsRead } = await searched({ cacheBytes: 16_000_000 });
  const files = reader.as({ userId: "bob" });
  for (let index = 0; index < 40; index++) await files.write(`/${index}`, `large${index} `.repeat(80_000));
  expect((await files.grep("large")).matches).toHaveLength(40);
  expect(await itemsRead()).toBe(0);
});

test("writes in other lanes cost each index their own items, and not the namespace", async () => {
  const { writer, itemsRead } = await searched();
  for (const lane of [1, 2, 3]) {
    writer.store.ledger.lanes.moveTo(spaceId("store", ["users", "alice"]), lane);
    await writer.as(ALICE).write(`/170${lane}`, "changed");
  }
  expect(await itemsRead()).toBeLessThan(FILES / 4);
});

test("an erasure empties the cache", async () => {
  const { reader, itemsRead } = await searched();
  await reader.as({ userId: "bob" }).write("/a", "a");
  expect(await itemsRead()).toBe(0);
  await reader.erase({ userId: "bob" });
  expect(await itemsRead()).toBeGreaterThan(FILES);
});
