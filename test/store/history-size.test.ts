// What history takes: bytes on disk, and rows for a read.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, onTestFinished, test } from "vitest";
import { sizeOf } from "../../src/engines/engine.ts";
import { memoryEngine } from "../../src/engines/memory.ts";
import { editsOf, realText } from "../support/real-text.ts";
import { scratchFolder } from "../support/scratch.ts";
import { rowsUnder } from "../support/stored-text.ts";

const TEXT = realText(4_200_000);
const CALLER = { userId: "ann", threadId: "thread-1", runId: "run-1" };
const inStore = new StoreBackend({ namespace: ["users", "{userId}"] });
const SLOW = { timeout: 120_000 };

function database(backend = inStore) {
  const folder = scratchFolder();
  return {
    megabytes: () => readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0) / 1e6,
    async use(task, options) {
      const workspace = new Workspace({ store: await openStore(`sqlite:${folder}/store.db`, options), backend });
      return task(workspace.as(CALLER), workspace).finally(() => workspace.close());
    },
  };
}

describe("on SQLite", () => {
  test.each([
    [1e6, 500, "edit", 5],
    [20_000, 2000, "write", 3],
    [20_000, 2000, "disk", 3],
    [1e6, 100, "write with no cache", 1.5],
  ])("%i bytes, changed %i times by %s, take %d MB after gc", SLOW, async (bytes, count, way, megabytes) => {
    const db = database(way === "disk" ? new FilesystemBackend({ rootDir: scratchFolder() }) : inStore);
    const samples = new Map([[1, TEXT.slice(0, bytes)]]);
    const change = async (files) => {
      await files.write("/a", samples.get(1));
      for (const { oldText, newText, text } of editsOf(samples.get(1), TEXT.slice(-1e6), count)) {
        const { version } = await (way.startsWith("write")
          ? files.write("/a", text)
          : files.edit("/a", oldText, newText));
        if (version % 50 === 1) samples.set(version, text);
      }
    };
    await db.use(change, { cacheBytes: way === "write with no cache" ? 1 : undefined });
    if (way !== "write with no cache") expect(db.megabytes()).toBeLessThan(2 * megabytes);
    await db.use((_, workspace) => workspace.gc());
    expect(db.megabytes()).toBeLessThan(megabytes);
    await db.use(async (files, workspace) => {
      for (const [version, text] of samples) expect((await files.read("/a", { version })).text === text).toBe(true);
      expect((await workspace.verify()).problems).toEqual([]);
    });
  });

  test("1,000 files of 4 KB take less after gc than their bytes", SLOW, async () => {
    const db = database();
    await db.use(async (files) => {
      for (let index = 0; index < 1000; index++)
        await files.write(`/${index}.md`, TEXT.slice(index * 4096, (index + 1) * 4096));
    });
    await db.use((_, workspace) => workspace.gc());
    expect(db.megabytes()).toBeLessThan(4.096);
  });
});

/** A fresh store on the engine, which counts what it reads and writes. */
async function counted(inner) {
  const counts = { calls: 0, rows: 0, bytes: 0, written: 0 };
  const counting =
    (method) =>
    async (...args) => {
      const rows = await inner[method](...args);
      counts.calls++;
      for (const row of rows.filter(Boolean))
        [counts.rows, counts.bytes] = [counts.rows + 1, counts.bytes + sizeOf(row)];
      return rows;
    };
  const commit = (changes) => {
    for (const row of changes.puts) counts.written += sizeOf(row);
    return inner.commit(changes);
  };
  const engine = { ...inner, get: counting("get"), scan: counting("scan"), commit, close: async () => {} };
  const workspace = new Workspace({ store: await openStore(engine), backend: inStore });
  onTestFinished(() => workspace.close());
  Object.assign(counts, { calls: 0, rows: 0, bytes: 0 });
  return { workspace, files: workspace.as(CALLER), counts };
}

const LINES = TEXT.split("\n")
  .filter((line) => line.length > 20 && line.length < 120)
  .map((line) => `${line}\n`);

async function logOf(count) {
  const engine = memoryEngine();
  const { files, counts } = await counted(engine);
  for (const line of LINES.slice(0, count)) await files.append("/log", line);
  return { engine, writtenPerAppend: counts.written / count };
}

test("ten lines of 10,000 appends, and one more append, cost what they do at 100", SLOW, async () => {
  const costs = [];
  for (const count of [100, 10_000]) {
    const { engine, writtenPerAppend } = await logOf(count);
    const { files, counts } = await counted(engine);
    const offset = count / 2;
    expect(await files.read("/log", { offset, limit: 10 })).toMatchObject({
      text: LINES.slice(offset, offset + 10).join(""),
      totalLines: count,
    });
    costs.push({ ...counts, written: writtenPerAppend });
  }
  const [few, many] = costs;
  for (const cost of ["calls", "rows", "bytes", "written"]) expect(many[cost], cost).toBeLessThan(1.3 * few[cost]);
});

test("grep rules a long log out by its signatures, and finds every line that it has", SLOW, async () => {
  const { engine } = await logOf(3000);
  const { files, counts } = await counted(engine);
  expect((await files.grep("zebra quagga okapi")).matches).toEqual([]);
  expect(counts.bytes).toBeLessThan(0.75 * LINES.slice(0, 3000).join("").length);
  // The first of these appends ends a pack, in the middle of the line.
  for (let version = 3001; version < 3008; version++) await files.append("/log", "\n");
  for (const part of ["zebra qua", "gga okapi"]) await files.append("/log", part);
  expect((await files.grep("zebra quagga okapi")).matches).toHaveLength(1);
  for (let more = 0; more < 70; more++) await files.append("/log", "\n");
  expect((await files.grep("zebra quagga okapi")).matches).toHaveLength(1);
});

test("gc packs appends that have no packs, and a second gc writes nothing", async () => {
  const { engine } = await logOf(700);
  const packs = (await rowsUnder(engine, "c")).map(({ key }) => key);
  await engine.commit({ checks: [], puts: [], deletes: packs });
  const { workspace, files, counts } = await counted(engine);
  expect((await files.read("/log", { offset: 5, limit: 1 })).text).toBe(LINES[5]);
  for (let index = 0; index < 4; index++) await files.write("/unlike", TEXT.slice(index * 9000, (index + 1) * 9000));
  await workspace.gc();
  expect((await rowsUnder(engine, "c")).map(({ key }) => key)).toEqual(packs);
  await workspace.store.ledger.flush();
  Object.assign(counts, { written: 0, bytes: 0 });
  await workspace.gc();
  expect(counts.written).toBe(0);
});

describe("a large overwrite by a process that has not seen the old text", () => {
  const OLD = TEXT.slice(0, 100_000);
  const NEW = `${OLD.slice(0, 50_000)}changed${OLD.slice(50_000)}`;
  const put = (text) => ({ type: "put", namespace: ["notes"], key: "a", value: { text } });

  test.each([
    ["write", ({ files }, text) => files.write("/a", text), async ({ files }) => (await files.read("/a")).text],
    ...[
      ["put", ({ workspace }, text) => workspace.store.put(["notes"], "a", { text })],
      ["batch", ({ workspace }, text) => workspace.store.batch([put(text)])],
    ].map((way) => [...way, async ({ workspace }) => (await workspace.store.get(["notes"], "a")).value.text]),
  ])("stores only what changed: %s", async (_, write, read) => {
    const engine = memoryEngine();
    await write(await counted(engine), OLD);
    const second = await counted(engine);
    await write(second, NEW);
    // Most of what is left is the grep signature.
    expect(second.counts.written).toBeLessThan(OLD.length / 4);
    expect(await read(await counted(engine))).toBe(NEW);
  });

  test.each([
    ["a small file", 4000, 4001],
    ["a file of a very different size", 100_000, 20_000],
  ])("does not read %s", async (_, before, after) => {
    const engine = memoryEngine();
    await (await counted(engine)).files.write("/a", TEXT.slice(0, before));
    const { files, counts } = await counted(engine);
    await files.write("/a", TEXT.slice(0, after));
    expect(counts.bytes).toBeLessThan(2000);
  });

  test("replaces old content that is damaged", async () => {
    const engine = memoryEngine();
    await (await counted(engine)).files.write("/a", OLD);
    const puts = (await rowsUnder(engine, "b")).map((row) => ({ ...row, data: Buffer.alloc(OLD.length) }));
    await engine.commit({ checks: [], puts, deletes: [] });
    await (await counted(engine)).files.write("/a", NEW);
    expect((await (await counted(engine)).files.read("/a")).text).toBe(NEW);
  });

  test("is not overtaken by a later put", async () => {
    const engine = memoryEngine();
    await (await counted(engine)).workspace.store.put(["notes"], "a", { text: OLD });
    const { store } = (await counted(engine)).workspace;
    await Promise.all([store.put(["notes"], "a", { text: NEW }), store.put(["notes"], "a", { text: "last" })]);
    expect((await store.get(["notes"], "a")).value).toEqual({ text: "last" });
  });
});
