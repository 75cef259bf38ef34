import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { zstdDecompressSync } from "node:zlib";
import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { copyStore, importFrom } from "cairnfs/import";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { keys } from "../../src/ledger/format/keys.ts";
import { failure, textOf, times } from "../../src/testing/fixtures.ts";
import { storeUrl } from "../engines/support.ts";
import { failingAfter, hookedStore } from "../support/failing-engine.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeServer } from "../support/servers.ts";

const long = (word) => `${word} 季度报告 `.repeat(100);
const caller = (userId, runId) => ({ userId, threadId: "t", runId });

function workspaceOn(store) {
  const routes = {
    "/me/": new StoreBackend({ namespace: ["users", "{userId}"] }),
    "/shared/": new StoreBackend({ namespace: ["shared"] }),
  };
  const rules = [{ path: "/shared/final*", access: "ask" }];
  return new Workspace({ store, backend: new CompositeBackend({ routes }), rules, retention: { maxVersions: 2 } });
}

async function side() {
  const hooked = await hookedStore();
  return { ...hooked, workspace: workspaceOn(hooked.store) };
}

async function work(workspace, user, runId) {
  const files = workspace.as(caller(user, runId));
  await files.write("/me/AGENTS.md", long(runId));
  await files.append("/me/AGENTS.md", long("more"));
  await files.write(`/shared/${runId}/a.md`, "a");
  await files.write("/shared/last.md", long(runId));
  await files.write("/scratch.bin", new Uint8Array([0, 255, 1]));
  await files.read("/shared/last.md");
  await files.delete(`/shared/${runId}`);
  await workspace.store.put(["prefs"], "session", { runId }, { ttlSeconds: 1000 + runId.length });
  const { approvalId } = await failure(files.write(`/shared/final-${runId}.md`, long("final")), "approval_required");
  await workspace.approvals.attachTicket(approvalId, `ticket-${runId}`);
  return approvalId;
}

/** Every row, apart from the note in each head that it was copied. */
async function rowsOf({ ledger }) {
  await ledger.flush();
  const rows = await ledger.rows({ from: "!", to: "~" }, { withData: true });
  return rows
    .filter(({ key }) => key !== "!home")
    .map(({ key, value, data }) => [
      key,
      value.replace(/,"copied":\{.*?\}/, ""),
      data && Buffer.from(data).toString("base64"),
    ]);
}

test("a backup and its restore keep history, journal, thread files and requests", async () => {
  const { store, workspace } = await side();
  const approvalId = await work(workspace, "ann", "one");
  const large = Buffer.alloc(9 << 20, "0123456789abcdefg");
  await workspace.as(caller("ann", "two")).write("/me/large.bin", large);
  const head = await workspace.head();
  const backup = `sqlite:${join(scratchFolder(), "backup.db")}`;
  const progress = [];
  const report = await copyStore(store, backup, { onProgress: (step) => progress.push(step) });
  expect(report).toEqual({ copied: 5, unchanged: 0, removed: 0, items: 5, skipped: [] });
  expect(progress.at(-1)).toMatchObject({ spacesDone: 6, spacesTotal: 6 });

  const restored = await side();
  expect(await importFrom(backup, restored.store)).toMatchObject({ format: "cairnfs", copied: 5 });
  expect(await rowsOf(restored.store)).toEqual(await rowsOf(store));
  expect(await restored.workspace.verify({ head })).toEqual({ ok: true, problems: [] });
  expect(await restored.workspace.explain("one")).toEqual(await workspace.explain("one"));
  await restored.workspace.approvals.approve(approvalId, { by: "bob" });
  expect(await textOf(restored.workspace.as(caller("ann")), "/shared/final-one.md")).toBe(long("final"));
  expect((await restored.workspace.verify({ head })).ok).toBe(true);
});

for (const server of ["postgres", "mysql", "redis", "mongodb"]) {
  describeServer(server, (url) =>
    test("a store goes there and back", () => goThereAndBack(storeUrl(server, url), 1100)),
  );
}

test("reading inside a backup keeps no later copy out, and stays on record until the reader is erased", async () => {
  const [source, backup] = [await side(), await side()];
  const look = (user, runId) => backup.workspace.as(caller(user, runId)).read("/shared/last.md");
  const readers = async () => (await backup.workspace.journal.search({ action: "read" })).map((e) => e.context.runId);
  const update = async () => {
    const head = await source.workspace.head();
    expect((await copyStore(source.store, backup.store)).skipped).toEqual([]);
    expect(await backup.workspace.verify({ head })).toEqual({ ok: true, problems: [] });
  };
  await work(source.workspace, "ann", "one");
  await update();
  await look("ann", "peek");
  await update();
  // The source has no journal of bob's yet.
  await Promise.all([look("ann", "again"), look("bob", "guest")]);
  await work(source.workspace, "ann", "two");
  await work(source.workspace, "bob", "three");
  await update();
  expect((await readers()).sort()).toEqual(["again", "guest", "one", "peek", "three", "two"]);
  expect(await backup.workspace.explain("two")).toEqual(await source.workspace.explain("two"));
  expect((await backup.workspace.explain("peek")).read).toEqual([{ path: "/shared/last.md", version: 1 }]);

  await look("ann", "last");
  await source.workspace.erase({ userId: "ann" });
  await source.workspace.erase({ userId: "bob" });
  await update();
  expect(await rowsOf(backup.store)).toEqual(await rowsOf(source.store));
});

test("the reads of a copy that is in use stay where they are", async () => {
  const [source, target] = [await side(), await side()];
  await work(source.workspace, "ann", "one");
  await copyStore(source.store, target.store);
  await target.store.put(["own"], "k", { n: 1 });
  for (const { workspace } of [source, target]) await workspace.as(caller("ann", "two")).read("/shared/last.md");
  const head = await target.workspace.head();
  expect((await copyStore(source.store, target.store)).skipped).toEqual([]);
  expect((await target.workspace.verify({ head })).ok).toBe(true);
  expect(await target.workspace.journal.search({ runId: "two", action: "read" })).toHaveLength(2);
});

test("a store goes to JSON files and back", () => goThereAndBack(`file:${scratchFolder()}`, 20));

async function goThereAndBack(url, items) {
  const [source, back] = [await side(), await side()];
  await work(source.workspace, "ann", "one");
  await work(source.workspace, "bob", "two");
  await source.workspace.as(caller("ann")).write("/me/large.bin", Buffer.alloc(6 << 20, "0123456789abcdefg"));
  await source.store.batch(times(items, (n) => ({ type: "put", namespace: ["bulk"], key: `k${n}`, value: { n } })));
  await copyStore(source.store, url);
  await source.workspace.erase({ userId: "bob" });
  expect(await copyStore(source.store, url)).toMatchObject({ removed: 3, skipped: [] });
  expect(await importFrom(url, back.store)).toMatchObject({ format: "cairnfs", skipped: [] });
  expect(await rowsOf(back.store)).toEqual(await rowsOf(source.store));
}

test("embeddings are copied, and erased with their owner", async () => {
  const [source, target] = [await side(), await side()];
  const embedding = await openStore(source.inner, { embed: async (texts) => texts.map(() => [1, 0]) });
  const files = workspaceOn(embedding).as(caller("ann"));
  await files.write("/me/a.md", "a note");
  await files.search("note", { path: "/me" });
  await embedding.ledger.flush();
  const vectorsIn = async ({ store }) => (await rowsOf(store)).filter(([key]) => key.startsWith("e"));
  await copyStore(source.store, target.store);
  expect(await vectorsIn(target)).toHaveLength(1);
  expect(await vectorsIn(target)).toEqual(await vectorsIn(source));
  await source.workspace.erase({ userId: "ann" });
  await copyStore(source.store, target.store);
  expect(await vectorsIn(target)).toEqual([]);
});

test("a rerun writes nothing, and later follows decisions, pruning and erasure", async () => {
  const [source, target] = [await side(), await side()];
  const approvalId = await work(source.workspace, "ann", "one");
  await work(source.workspace, "erased-user", "two");
  await copyStore(source.store, target.store);
  target.hooks.before = failingAfter(0, "commit");
  expect(await copyStore(source.store, target.store)).toMatchObject({ copied: 0, unchanged: 8, skipped: [] });
  target.hooks.before = undefined;

  await source.workspace.approvals.approve(approvalId, { by: "bob" });
  await work(source.workspace, "ann", "three");
  await source.workspace.gc();
  await source.workspace.erase({ userId: "erased-user" });
  expect(await copyStore(source.store, target.store)).toMatchObject({ removed: 3, skipped: [] });
  expect(await rowsOf(target.store)).toEqual(await rowsOf(source.store));
  expect(JSON.stringify(await rowsOf(target.store))).not.toContain("erased-user");
});

test("a space with a history of its own in the target is listed and left alone", async () => {
  const [source, target] = [await side(), await side()];
  for (const name of ["both", "ahead", "behind"]) await source.store.put([name], "k", { n: 1 });
  await copyStore(source.store, target.store);
  for (const name of ["both", "behind", "apart"]) await source.store.put([name], "k", { n: "source" });
  for (const name of ["both", "ahead", "apart", "own"]) await target.store.put([name], "k", { n: "target" });

  const { skipped } = await copyStore(source.store, target.store);
  expect(skipped.map(({ namespace, reason }) => `${namespace} ${reason}`)).toEqual([
    "ahead ahead",
    "apart diverged",
    "both diverged",
  ]);
  for (const name of ["both", "ahead", "apart", "own"])
    expect((await target.store.get([name], "k")).value.n).toBe("target");
  expect((await target.store.get(["behind"], "k")).value.n).toBe("source");
  expect((await target.workspace.verify()).ok).toBe(true);
});

test("an old backup does not bring back someone who was erased since", async () => {
  const [live, backup] = [await side(), await side()];
  await work(live.workspace, "erased-user", "one");
  await copyStore(live.store, backup.store);
  await live.workspace.erase({ userId: "erased-user" });
  await work(live.workspace, "ann", "two");
  const before = await rowsOf(live.store);
  const { skipped } = await copyStore(backup.store, live.store);
  expect(skipped.filter(({ reason }) => reason === "erased")).toHaveLength(3);
  expect(await rowsOf(live.store)).toEqual(before);
});

test("a source that does not exist is refused, not created", async () => {
  const missing = `sqlite:${join(scratchFolder(), "misspelt.db")}`;
  await failure(copyStore(missing, "memory:"), "not_found");
  await failure(importFrom(missing, "memory:"), "not_found");
});

test("each space arrives as of one head, whatever is written between any two reads", async () => {
  const paths = fc.constantFrom("/shared/a", "/shared/d/b", "/shared/d/e/c", "/me/a", "/t");
  const action = fc.tuple(
    fc.constantFrom("write", "append", "delete", "ttl", "ask", "decide", "gc", "erase"),
    paths,
    fc.nat(12),
  );
  const property = fc.property(fc.array(action, { minLength: 10, maxLength: 40 }), async (actions) => {
    const [source, target] = [await side(), await side()];
    // The writer has a connection of its own, so that only the copy's reads set it off.
    const writer = workspaceOn(await openStore(source.inner));
    await work(writer, "ann", "start");
    const head = await writer.head();
    const states = new Set();
    const remember = async () => {
      for (const state of await spaceStates(writer.store)) states.add(state);
    };
    const act = async ([kind, path], index) => {
      const files = writer.as(caller("ann", `run${index}`));
      const [pending] = await writer.approvals.list();
      const calls = {
        write: () => files.write(path, long(index)),
        append: () => files.append(path, long(index)),
        delete: () => files.delete(path),
        ttl: () => writer.store.put(["prefs"], "session", { index }, { ttlSeconds: 500 + index }),
        ask: () => files.write(`/shared/final${index}`, long(index)),
        decide: () => pending && writer.approvals.reject(pending.id, { by: "bob" }),
        gc: () => writer.gc(),
        erase: () => writer.erase({ userId: "ann" }),
      };
      await calls[kind]()?.catch((error) => expect(["not_found", "approval_required"]).toContain(error.code));
      await remember();
    };
    await remember();
    const queue = [...actions.entries()];
    let [wait, turn] = [0, Promise.resolve()];
    source.hooks.before = () => {
      const [index, next] = (wait-- <= 0 && queue.shift()) || [];
      if (next) [wait, turn] = [next[2], turn.then(() => act(next, index))];
      return turn;
    };
    const { skipped } = await copyStore(source.store, target.store);
    source.hooks.before = undefined;
    await turn;
    expect(skipped).toEqual([]);
    for (const state of await spaceStates(target.store)) expect(states).toContain(state);
    expect(await target.workspace.verify({ head })).toEqual({ ok: true, problems: [] });
    await copyStore(source.store, target.store);
    expect(await rowsOf(target.store)).toEqual(await rowsOf(source.store));
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});

/** Rows whose keys start with a space, but which commit with other spaces. */
const BESIDE_A_SPACE = [keys.runs(""), keys.runsWithin(""), keys.requestsToChange("")];

/** `gc` compresses a blob without a journal entry, so a copy may have it in either form. */
function uncompressed([key, value, data]) {
  if (!key.startsWith("b")) return [key, value, data];
  return [key, "", value === "zstd" ? zstdDecompressSync(Buffer.from(data, "base64")).toString("base64") : data];
}

/** Per space, its rows as one string. */
async function spaceStates(store) {
  const rows = (await rowsOf(store)).filter(([key]) => !BESIDE_A_SPACE.includes(key[0])).map(uncompressed);
  return (await store.ledger.spaces()).map(({ id }) => JSON.stringify(rows.filter(([key]) => key.startsWith(id, 1))));
}

test("a SQLite store is copied while writers keep it busy", async () => {
  const url = `sqlite:${join(scratchFolder(), "live.db")}`;
  const live = workspaceOn(await openStore(url));
  onTestFinished(() => live.close());
  const files = live.as(caller("ann"));
  await Promise.all(times(1500, (index) => files.write(`/shared/old/${index}`, long(index))));
  let [written, copying] = [0, true];
  const writers = times(3, async (writer) => {
    for (; copying; await nextTurn()) await files.append(`/shared/new/${written++ % 2 ? writer : written}`, long("x"));
  });
  const target = await side();
  const { skipped } = await copyStore(url, target.store).finally(() => (copying = false));
  await Promise.all(writers);
  expect([skipped, written > 3]).toEqual([[], true]);
  expect(await target.workspace.verify()).toEqual({ ok: true, problems: [] });
});

test.each([
  ["source", "before"],
  ["target", "before"],
  ["target", "after"],
])("a failure of the %s %s any step loses nothing, and a rerun finishes", async (failing, when) => {
  const [source, older] = [await side(), await side()];
  await work(source.workspace, "ann", "one");
  await work(source.workspace, "bob", "two");
  await copyStore(source.store, older.store);
  await work(source.workspace, "ann", "three");
  await work(source.workspace, "cy", "four");
  for (const name of ["ann", "cy"])
    await source.store.batch(
      times(600, (n) => ({ type: "put", namespace: ["users", name], key: `k${n}`, value: { n } })),
    );
  await source.workspace.gc();
  await source.workspace.erase({ userId: "bob" });
  const expected = JSON.stringify(await rowsOf(source.store));

  for (let calls = 0, finished = false; !finished; calls += when === "after" ? 1 : 5) {
    const target = await side();
    await copyStore(older.store, target.store);
    const { hooks } = failing === "source" ? source : target;
    hooks[when] = failingAfter(calls, when === "after" ? "commit" : undefined);
    finished = await copyStore(source.store, target.store).then(
      () => true,
      (error) => void expect(error.code).toBe("unavailable"),
    );
    hooks[when] = undefined;
    expect(finished && calls < 5).toBeFalsy();
    expect((await target.store.get(["users", "ann"], "/AGENTS.md")).value.content).toContain(long("more"));
    expect((await copyStore(source.store, target.store)).skipped).toEqual([]);
    expect(JSON.stringify(await rowsOf(target.store)) === expected).toBe(true);
  }
});

test("a half-copied space fails verify and is not copied on", async () => {
  const [source, half, next] = [await side(), await side(), await side()];
  await source.store.batch(times(1500, (n) => ({ type: "put", namespace: ["big"], key: `k${n}`, value: { n } })));
  half.hooks.before = failingAfter(2, "commit");
  await failure(copyStore(source.store, half.store), "unavailable");
  half.hooks.before = undefined;
  expect((await half.workspace.verify()).ok).toBe(false);
  expect((await copyStore(half.store, next.store)).skipped).toMatchObject([{ reason: "unfinished" }]);
});
