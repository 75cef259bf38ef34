import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { copyStore } from "cairnfs/import";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { failure, pathsOf, textOf, times } from "../../src/testing/fixtures.ts";
import { effort } from "../support/effort.ts";
import { failingAfter, hookedStore } from "../support/failing-engine.ts";
import { expectSoundPointers } from "../support/pointers.ts";

const DAY = 86_400_000;
const SOUND = { ok: true, problems: [] };
const SHARED = spaceId("store", ["shared"]);

function workspaceOn(store, retention = { maxVersions: 1, maxAgeSeconds: 86_400, maxJournalAgeSeconds: 86_400 }) {
  const routes = {
    "/me/": new StoreBackend({ namespace: ["{tenantId}", "{userId}"] }),
    "/": new StoreBackend({ namespace: ["shared"] }),
  };
  const backend = new CompositeBackend({ default: routes["/"], routes: { "/me/": routes["/me/"] } });
  return new Workspace({ store, backend, retention });
}

async function setUp() {
  const clock = { now: Date.now() };
  const hooked = await hookedStore({ now: () => clock.now });
  const workspace = workspaceOn(hooked.store);
  const as = (runId, userId = "ann", tenantId = "acme") => workspace.as({ tenantId, userId, runId });
  const rowCount = async () => (await hooked.store.ledger.rows({ from: "!", to: "~" })).length;
  return { ...hooked, clock, workspace, as, rowCount };
}

test("old entries go, those of kept versions stay, and verify passes against an older head", async () => {
  const { clock, workspace, as } = await setUp();
  await as("first").write("/kept", "kept");
  for (let index = 0; index < 300; index++) await as("busy").write("/churn", `text ${index}`);
  const earlyHead = await workspace.head();
  await as("reader").read("/kept");
  await as("busy").write("/churn", "last");
  clock.now += 2 * DAY;
  await as("recent").read("/kept");
  const head = await workspace.head();

  expect(await workspace.gc()).toEqual({ expired: 0, prunedVersions: 300, prunedEntries: 301 });
  for (const saved of [earlyHead, head]) expect(await workspace.verify({ head: saved })).toEqual(SOUND);
  expect((await workspace.journal.runs()).map(({ runId }) => runId).sort()).toEqual(["busy", "first", "recent"]);
  expect(await as("later").history("/kept")).toMatchObject([{ context: { runId: "first" } }]);
  expect(await workspace.journal.search({ path: "/churn" })).toMatchObject([{ version: 301 }]);
  expect(await workspace.explain("first")).not.toHaveProperty("truncated");
  expect(await workspace.explain("busy")).toMatchObject({ changed: [{ version: 301 }], truncated: true });
  expect(await workspace.revert("busy")).toEqual({ reverted: [], conflicts: ["/churn"], truncated: true });
  await failure(workspace.revert("reader"), "not_found");
});

test("without the option the journal keeps everything", async () => {
  const { clock, store, as } = await setUp();
  for (const text of ["1", "2"]) await as("run").write("/a", text);
  clock.now += 2 * DAY;
  const workspace = workspaceOn(store, { maxVersions: 1 });
  expect(await workspace.gc()).toEqual({ expired: 0, prunedVersions: 1 });
  expect((await workspace.explain("run")).changed).toHaveLength(2);
});

test("a store in steady use stops growing", async () => {
  const { clock, workspace, as, rowCount } = await setUp();
  await as("first").write("/kept", "kept");
  const counts = [];
  for (let day = 0; day < 12; day++) {
    for (const run of times(5, (index) => as(`run ${day} ${index}`))) {
      await run.read("/kept");
      await run.memory();
      await run.write("/me/notes", `day ${day}`);
      await run.write("/churn", `day ${day}`);
    }
    await workspace.journal.flush();
    clock.now += 2 * DAY;
    await workspace.gc();
    counts.push(await rowCount());
  }
  expect(counts.at(-1)).toBe(counts[5]);
  expect(await workspace.verify()).toEqual(SOUND);
});

test.each([
  ["a gap that was widened", (record) => ({ ...record, gap: { ...record.gap, from: 1 } })],
  ["a gap whose hashes were altered", (record) => ({ ...record, hash: "x" })],
  ["an entry that was hidden in a gap", (record) => ({ ...record, page: { events: [{ action: "read" }] } })],
])("verify finds %s", async (_, alter) => {
  const { clock, workspace, as, inner, store } = await setUp();
  await as("run").write("/kept", "kept");
  for (const text of ["1", "2", "3"]) await as("run").write("/a", text);
  clock.now += 2 * DAY;
  await workspace.gc();
  const key = keys.page(SHARED, "", 3);
  const puts = [{ key, value: JSON.stringify(alter(await store.ledger.record(key))) }];
  await inner.commit({ checks: [], puts, deletes: [] });
  expect((await workspace.verify()).ok).toBe(false);
});

test("a page cannot be passed off as a gap, and gc does not cover up one that is missing", async () => {
  const { clock, workspace, as, inner, store } = await setUp();
  for (const text of times(6, String)) await as("run").write("/a", text);
  const [first, second] = await Promise.all([1, 2].map((seq) => store.ledger.record(keys.page(SHARED, "", seq))));
  const forged = { hash: second.hash, gap: { from: 2, before: first.hash }, page: { events: [] } };
  const key = keys.page(SHARED, "", 2);
  await inner.commit({ checks: [], puts: [{ key, value: JSON.stringify(forged) }], deletes: [] });
  const isCaught = async () => (await workspace.verify()).problems.some(({ kind }) => kind === "journal");
  expect(await isCaught()).toBe(true);
  await inner.commit({ checks: [], puts: [], deletes: [key] });
  clock.now += 2 * DAY;
  await workspace.gc();
  expect(await isCaught()).toBe(true);
});

test("a gc that is cut short at any commit leaves a sound store, and the next finishes it", async () => {
  for (let commits = 0, finished = false; !finished; commits++) {
    const { clock, workspace, as, hooks } = await setUp();
    for (let index = 0; index < 140; index++) await as(`run ${index % 3}`).write("/a", `${index}`);
    await as("reader").read("/a");
    await workspace.journal.flush();
    clock.now += 2 * DAY;
    hooks.before = failingAfter(commits, "commit");
    finished = await workspace.gc().then(Boolean, () => false);
    hooks.before = undefined;
    expect(await workspace.verify()).toEqual(SOUND);
    await workspace.gc();
    expect((await workspace.journal.runs()).map(({ runId }) => runId)).toEqual(["run 1"]);
  }
});

test("a file that was moved out of reach stays so", async () => {
  const { clock, store, as } = await setUp();
  await as("run").write("/key", "secret");
  await as("run").move("/key", "/vault/key");
  clock.now += 2 * DAY;
  await workspaceOn(store, { maxJournalAgeSeconds: 1 }).gc();
  const backend = new StoreBackend({ namespace: ["shared"] });
  const guarded = new Workspace({ store, backend, rules: [{ path: "/vault/", access: "deny" }] });
  await failure(guarded.as().read("/key", { version: 1 }), "denied");
});

test("it meets lanes, moves, erasures, backups and another process's indexes", { timeout: 3_600_000 }, async () => {
  const step = fc.record({
    action: fc.constantFrom(
      "write",
      "write",
      "append",
      "delete",
      "move",
      "read",
      "wait",
      "gc",
      "lane",
      "erase",
      "copy",
    ),
    path: fc.constantFrom("/a", "/d/b", "/d/c", "/me/a"),
    user: fc.constantFrom("ann", "bob"),
    tenant: fc.constantFrom("acme", "zeta"),
    run: fc.nat(3),
  });
  const property = fc.property(fc.array(step, { minLength: 30, maxLength: 80 }), async (steps) => {
    const { clock, workspace, as, inner, store } = await setUp();
    const other = workspaceOn(await openStore({ ...inner, close: async () => {} }, { readOnly: true })).admin({
      tenantId: "acme",
      userId: "ann",
    });
    const backup = workspaceOn(await openStore("memory:"));
    onTestFinished(() => backup.close());
    const heads = [];
    const copy = async () => expect((await copyStore(store, backup.store)).skipped).toEqual([]);
    for (const [index, { action, path, user, tenant, run }] of steps.entries()) {
      const files = as(`run ${run}`, user, tenant);
      const calls = {
        write: () => Promise.all([files.write(path, `${index}`), files.write(`/d/${run}`, `${index}`)]),
        append: () => files.append(path, `${index}`),
        delete: () => files.delete(path),
        move: () => files.move(path, "/moved", { overwrite: true }),
        read: () => textOf(files, path),
        wait: async () => (clock.now += 2 * DAY),
        gc: () => workspace.gc(),
        lane: async () => store.ledger.lanes.moveTo(SHARED, run),
        erase: () => workspace.erase({ tenantId: tenant, userId: user }),
        copy,
      };
      await calls[action]().catch((error) => expect(error.code).toBe("not_found"));
      heads.push(await workspace.head());
      if (action !== "gc") continue;
      expect(await workspace.verify({ head: heads[index >> 1] })).toEqual(SOUND);
      const paths = await pathsOf(other.glob("/d/*"));
      expect(paths).toEqual(
        (await Array.fromAsync(store.items(["shared"]))).map(({ key }) => key).filter((key) => key.startsWith("/d/")),
      );
    }
    await copy();
    for (const each of [store, backup.store]) await expectSoundPointers(each);
    const all = await workspace.journal.search();
    expect(await backup.verify({ head: heads[0] })).toEqual(SOUND);
    for (const each of [workspace, backup]) {
      expect(await each.journal.search({ path: "/d" })).toEqual(all.filter(({ path }) => path?.startsWith("/d/")));
      expect(await each.journal.search({ userId: "ann" })).toEqual(
        all.filter(({ context }) => context.userId === "ann"),
      );
      expect(await each.journal.search({ since: new Date(1) })).toEqual(all);
    }
    expect(await backup.explain("run 1")).toEqual(await workspace.explain("run 1"));
  });
  await fc.assert(property, { seed: 13, numRuns: effort(60, 3000), endOnFailure: true });
});
