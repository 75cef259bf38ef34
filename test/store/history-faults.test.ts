// Deltas, patches and packs, against damage and against other processes.
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { copyStore } from "cairnfs/import";
import { describe, expect, onTestFinished, test } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";
import { referencesTo } from "../../src/ledger/content/references.ts";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { failure } from "../../src/testing/fixtures.ts";
import { realText } from "../support/real-text.ts";
import { rowsUnder, storedText } from "../support/stored-text.ts";

const SPACE = spaceId("store", ["n"]);
const BODY = realText(17_000);
const textOf = (version) => `${version === 1 ? "a secret" : "public"}\n${BODY}\nversion-${version}\n`;
const lineOf = (index) => `line ${index} of the log\n`;

/** A process of its own. `interrupt` lets an action run just before one of its calls to the engine. */
async function open(inner, { cacheBytes = undefined, maxVersions = undefined } = {}) {
  let waiting = { calls: Infinity, action: async () => {} };
  const call =
    (method) =>
    async (...args) => {
      if (waiting.calls-- === 0) await waiting.action();
      return inner[method](...args);
    };
  const engine = { ...inner, get: call("get"), scan: call("scan"), commit: call("commit"), close: async () => {} };
  const backend = new StoreBackend({ namespace: ["n"] });
  const workspace = new Workspace({
    store: await openStore(engine, { cacheBytes }),
    backend,
    retention: { maxVersions },
  });
  onTestFinished(() => workspace.close());
  const interrupt = (calls, action) => {
    waiting = { calls, action };
  };
  return { workspace, files: workspace.as(), interrupt, wasInterrupted: () => waiting.calls < 0 };
}

/** Six versions of /a: deltas, or snapshots if the writer has no cache. And a log with packs. */
async function filled({ cacheBytes = undefined, appends = 0 } = {}) {
  const inner = memoryEngine();
  const { files } = await open(inner, { cacheBytes });
  for (let version = 1; version <= 6; version++) await files.write("/a", textOf(version));
  for (let index = 0; index < appends; index++) await files.append("/log", lineOf(index));
  return inner;
}

describe("verify finds, and no read passes on,", () => {
  const flipped = (data) => Buffer.from(data).map((byte, index) => (index === data.length >> 1 ? byte ^ 1 : byte));
  const inValue = (from, to) => (row) => ({ ...row, value: row.value.replace(from, to) });
  const inData = (row) => ({ ...row, data: flipped(row.data) });
  test.each([
    ["a delta's text", keys.version(SPACE, "/a", 3), inValue('"3"', '"9"')],
    ["the newest delta's text", keys.version(SPACE, "/a", 6), inValue('"6"', '"9"')],
    ["a delta's range", keys.version(SPACE, "/a", 3), inValue("[0,", "[1,")],
    ["an item's patch", keys.item(SPACE, "/a"), inValue("public", "pubLic")],
    ["an item's base", keys.item(SPACE, "/a"), inValue('"version":1', '"version":2')],
    ["a compressed snapshot", "b", inData],
    ["a snapshot's codec", "b", inValue("zstd", "zstx")],
    ["a pack's bytes", "c", inData],
    ["a pack's signature", "c", inValue(/"signature":"./, '"signature":"-')],
    ["a pack's longest line", "c", inValue('"longest":', '"longest":1')],
  ])("a change to %s", async (_, prefix, alter) => {
    const inner = await filled({ appends: 140 });
    await (await open(inner)).workspace.gc();
    const [row] = await rowsUnder(inner, prefix);
    await inner.commit({ checks: [], puts: [alter(row)], deletes: [] });
    const { workspace, files } = await open(inner);
    expect((await workspace.verify()).problems[0]).toMatchObject({ kind: "content" });
    for (const version of [undefined, 1, 3, 6]) {
      const answer = await files.read("/a", { version }).catch((error) => error);
      expect(answer.code === "corrupt" || answer.text === textOf(version ?? 6)).toBe(true);
    }
    expect((await files.read("/log", { offset: 30, limit: 1 })).text).toBe(lineOf(30));
  });
});

test("gc does not give up a sound patch for damaged deltas", async () => {
  const inner = await filled();
  const [row] = await rowsUnder(inner, keys.version(SPACE, "/a", 6));
  await inner.commit({ checks: [], puts: [{ ...row, value: row.value.replace('"6"', '"9"') }], deletes: [] });
  await (await open(inner, { maxVersions: 3 })).workspace.gc();
  expect((await (await open(inner)).files.read("/a")).text).toBe(textOf(6));
});

test("pruning takes a version's text out of the snapshot that later ones rested on", async () => {
  const inner = await filled();
  const reader = await open(inner);
  for (const _ of ["sifts", "keeps its index"]) await reader.files.grep("zebra quagga");
  expect(await storedText(inner)).toContain("a secret");
  expect(await (await open(inner, { maxVersions: 3 })).workspace.gc()).toMatchObject({ prunedVersions: 3 });
  expect(await storedText(inner)).not.toContain("a secret");
  expect((await reader.files.grep("version-6")).matches).toHaveLength(1);
  expect((await rowsUnder(inner, keys.item(SPACE, "/a")))[0].data).toBeDefined();
});

const ACTS = {
  "a read": async ({ files }) => expect([6, 7].map(textOf)).toContain((await files.read("/a")).text),
  "a read of a version": async ({ files }) => expect((await files.read("/a", { version: 5 })).text).toBe(textOf(5)),
  grep: async ({ files }) => expect((await files.grep("^version-[67]$", { regex: true })).matches).toHaveLength(1),
  verify: async ({ workspace }) => expect((await workspace.verify()).problems).toEqual([]),
  edit: ({ files }) => files.edit("/a", "version-6", "version-7"),
  copy: ({ files }) => files.copy("/a", "/b"),
  "a gc that keeps all": ({ workspace }) => new Workspace({ store: workspace.store }).gc(),
  "a gc that prunes": ({ workspace }) => workspace.gc(),
  "a backup": async ({ workspace }) => {
    const inner = memoryEngine();
    await copyStore(workspace.store, await openStore(inner));
    await expectSound(inner);
  },
};
const WRITES = ["edit", "a gc that keeps all", "a gc that prunes"];

async function expectSound(inner) {
  const { workspace, files } = await open(inner, { cacheBytes: 1 });
  expect((await workspace.verify()).problems).toEqual([]);
  for (const { version } of await files.history("/a"))
    expect((await files.read("/a", { version })).text).toBe(textOf(version));
}

describe.each([
  ["deltas", undefined],
  ["snapshots", 1],
])("a history of %s stays sound", (_, cacheBytes) => {
  const pairs = Object.keys(ACTS).flatMap((act) =>
    WRITES.filter((other) => act !== "edit" || other !== act).map((other) => [act, other]),
  );
  test.each(pairs)("wherever %s is interrupted by %s", async (act, other) => {
    for (let calls = 0; ; calls++) {
      const inner = await filled({ cacheBytes });
      const [first, second] = [await open(inner, { maxVersions: 4 }), await open(inner, { maxVersions: 3 })];
      first.interrupt(calls, () => ACTS[other](second));
      await ACTS[act](first);
      if (!first.wasInterrupted()) return expect(calls).toBeGreaterThan(0);
      await expectSound(inner);
      if ([act, other].includes("a gc that prunes")) {
        await second.workspace.gc();
        expect(await storedText(inner)).not.toContain("a secret");
      }
    }
  });
});

test("no pack outlives its versions, wherever their removal interrupts the append that makes it", async () => {
  for (let calls = 0; ; calls++) {
    const inner = await filled({ appends: 127 });
    const [appender, cleaner] = [await open(inner), await open(inner, { maxVersions: 1 })];
    appender.interrupt(calls, async () => {
      await cleaner.files.write("/log", "anew");
      await cleaner.workspace.gc();
    });
    await appender.files.append("/log", "last");
    if (!appender.wasInterrupted()) return expect(calls).toBeGreaterThan(5);
    expect(await storedText(inner)).not.toContain("of the log");
  }
});

test("a reference to content that gc has taken is a conflict", async () => {
  const { workspace, files } = await open(memoryEngine(), { maxVersions: 1 });
  const { ledger } = workspace.store;
  await files.write("/a", BODY);
  const [content] = await referencesTo(ledger, SPACE, [{ key: "/a", item: await ledger.item(SPACE, "/a") }]);
  await files.write("/a", "other");
  await workspace.gc();
  await failure(ledger.commit(undefined, [{ space: { id: SPACE }, key: "/b", action: "copy", content }]), "conflict");
  await failure(files.read("/b"), "not_found");
});
