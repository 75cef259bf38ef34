// Several stores on one engine stand for several processes that write to one namespace at once.

import { setImmediate as nextTurn } from "node:timers/promises";
import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { copyStore } from "cairnfs/import";
import { describe, expect, onTestFinished, test } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";
import { deleteRows } from "../../src/ledger/commit/deleting.ts";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { readsOfThread } from "../../src/ledger/rows/thread-reads.ts";
import { Actor } from "../../src/ledger/space.ts";
import { failure, textOf, times } from "../../src/testing/fixtures.ts";
import { watched } from "../../src/testing/watched-engine.ts";
import { ENGINE_SERVERS, storeUrl } from "../engines/support.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";
import { describeServer } from "../support/servers.ts";

const SPACE = spaceId("store", ["team"]);
const CALLER = { tenantId: "acme", userId: "ann" };

function seeded(seed) {
  let state = seed * 7919 + 1;
  return (below) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % below;
  };
}

/** As over a network: every call takes some turns to arrive and to come back, and a get reads row by row. */
function remote(inner, turns, tally = { lost: 0 }) {
  const travel = async () => {
    for (let left = turns(); left > 0; left--) await nextTurn();
  };
  const call =
    (method) =>
    async (...args) => {
      await travel();
      const result = await method(...args);
      await travel();
      return result;
    };
  return {
    name: "remote",
    durable: false,
    singleWriter: false,
    get: call(async (rowKeys, options) => {
      const half = await inner.get(rowKeys.slice(0, rowKeys.length >> 1), options);
      await travel();
      return [...half, ...(await inner.get(rowKeys.slice(rowKeys.length >> 1), options))];
    }),
    scan: call(inner.scan),
    commit: call(async (commit) => {
      const written = new Set([...commit.puts.map(({ key }) => key), ...commit.deletes]);
      expect(written.size).toBe(commit.puts.length + commit.deletes.length);
      expect(commit.checks.filter(({ key }) => !written.has(key))).toEqual([]);
      const landed = await inner.commit(commit);
      if (landed) await tally.onCommit?.();
      else tally.lost++;
      return landed;
    }),
    close: async () => {},
  };
}

async function workspaceOn(source, { quota, now, retention } = {}) {
  const backend = new CompositeBackend({ default: new StoreBackend({ namespace: ["team"], quota }) });
  const workspace = new Workspace({ store: await openStore(source, { now }), backend, retention });
  onTestFinished(() => workspace.close());
  return workspace;
}

async function expectSoundTree(workspace) {
  const files = workspace.admin();
  const paths = (await Array.fromAsync(workspace.store.items(["team"]))).map(({ key }) => key).sort();
  const listed = [];
  const walk = async (directory) => {
    const { entries } = await files.ls(directory);
    if (directory !== "/") expect(entries, directory).not.toEqual([]);
    for (const { path, type } of entries) {
      if (type === "directory") await walk(path);
      else listed.push(path);
    }
  };
  await walk("/");
  expect(listed.sort()).toEqual(paths);
  expect(paths.filter((path) => paths.some((other) => other.startsWith(`${path}/`)))).toEqual([]);
  expect(await workspace.store.count(["team"])).toBe(paths.length);
  expect(await workspace.verify()).toEqual({ ok: true, problems: [] });
}

/** Writers make, delete and move files that clash as files and directories, append to one log, and clean up. */
async function storm(open, seed, steps) {
  const random = seeded(seed);
  const workspaces = await Promise.all(times(6, () => open({ retention: { maxVersions: 2 } })));
  const pathOf = () => `/${times(1 + random(3), () => "abc"[random(3)]).join("/")}`;
  const lines = [];
  const writers = workspaces.map(async (workspace, writer) => {
    const files = workspace.as(CALLER);
    const actions = [
      () => files.write(pathOf(), `content ${random(3)} `.repeat(80)),
      () => files.write(pathOf(), "short"),
      () => files.write(`/wide/${random(40)}`, "x"),
      () => files.delete(pathOf()),
      () => files.delete(random(4) ? `/wide/${random(40)}` : "/wide"),
      () => files.move(pathOf(), pathOf()),
      () => files.read(pathOf()),
      (line) => files.append("/log", line).then(() => lines.push(line)),
      () => random(4) === 0 && workspace.gc(),
    ];
    for (let step = 0; step < steps; step++) {
      try {
        await actions[random(actions.length)](`${writer} ${step}\n`);
      } catch (error) {
        if (
          !["not_found", "exists", "is_directory", "not_directory", "invalid_argument", "conflict"].includes(error.code)
        )
          throw error;
      }
    }
  });
  await Promise.all(writers);
  await Promise.all(workspaces.map((workspace) => workspace.journal.flush()));
  const [first] = workspaces;
  expect((await textOf(first.admin(), "/log")).match(/.*\n/g).sort()).toEqual(lines.sort());
  await expectSoundTree(first);
  await first.journal.flush();
  return first;
}

test("racing writers leave a sound tree, which can be backed up, emptied and erased", ALL_THE_TIME, async () => {
  for (let seed = 0; seed < effort(12, 400); seed++) {
    const [inner, random] = [memoryEngine(), seeded(seed)];
    const workspace = await storm(
      (options) =>
        workspaceOn(
          remote(inner, () => random(3)),
          options,
        ),
      seed,
      60,
    );
    expect((await workspace.store.ledger.state(SPACE)).heads.size).toBeGreaterThan(1);
    const [head, backup] = [await workspace.head(), await workspaceOn("memory:")];
    expect((await copyStore(workspace.store, backup.store)).skipped).toEqual([]);
    await expectSoundTree(backup);

    await workspace.store.clear(["team"]);
    const { ledger } = workspace.store;
    expect([await ledger.rows(keys.items(SPACE)), await ledger.rows(keys.counts(SPACE))]).toEqual([[], []]);
    await workspace.erase(CALLER, { also: [{ kind: "store", namespace: ["team"] }] });
    await copyStore(workspace.store, backup.store);
    for (const each of [workspace, backup]) {
      const rows = await each.store.ledger.rows({ from: "!", to: "~" });
      expect(rows.filter(({ key }) => key.includes("team") || key.includes("acme"))).toEqual([]);
      expect(await each.verify({ head })).toEqual({ ok: true, problems: [] });
    }
  }
});

for (const server of Object.keys(ENGINE_SERVERS)) {
  describeServer(server, (url) =>
    test("racing writers leave a sound tree", ALL_THE_TIME, async () => {
      const place = storeUrl(server, url);
      await storm((options) => workspaceOn(place, options), 1, effort(40, 1000));
    }),
  );
}

test.each([
  ["one user", CALLER],
  ["no user", {}],
  ["one run", { ...CALLER, runId: "shared" }],
])("with %s, writers of different files stop losing races once each has a lane", async (_, context) => {
  const [inner, random, tally] = [memoryEngine(), seeded(1), { lost: 0 }];
  const quota = { maxFiles: 1e6 };
  const workspaces = await Promise.all(
    times(8, () =>
      workspaceOn(
        remote(inner, () => 1 + random(2), tally),
        { quota },
      ),
    ),
  );
  const views = workspaces.map((workspace) => workspace.as(context));
  const work = (round) =>
    views.map(async (files, writer) => {
      for (let step = 0; step < 25; step++) {
        const path = `/notes/all/${writer}-${round}-${step}`;
        await files.write(path, "the same text in every file ".repeat(40));
        await files.read(path);
        await files.edit(path, "text", "words", { replaceAll: true });
        if (step % 2) await files.delete(path);
      }
    });
  await Promise.all(work(1));
  tally.lost = 0;
  await Promise.all(work(2));
  // Of 500 changes. A read's timer may be the first to meet another writer in the caller's own journal.
  expect(tally.lost).toBeLessThan(10);
  await expectSoundTree(workspaces[0]);
});

test("a quota is exact, however the writers race", async () => {
  for (let seed = 0; seed < 10; seed++) {
    const [inner, random] = [memoryEngine(), seeded(seed)];
    const quota = { maxFiles: 150, maxBytes: 3000 + seed * 1000 };
    const observer = await workspaceOn(remote(inner, () => 0));
    const onCommit = async () => {
      const rows = await inner.scan({ from: keys.items(SPACE), to: "g", limit: 1000 });
      const sizes = rows.flatMap(({ value }) => JSON.parse(value).size ?? []);
      expect(sizes.length).toBeLessThanOrEqual(quota.maxFiles);
      expect(sizes.reduce((sum, size) => sum + size, 0)).toBeLessThanOrEqual(quota.maxBytes);
    };
    const writers = times(6, async (writer) => {
      const files = (
        await workspaceOn(
          remote(inner, () => random(3), { lost: 0, onCommit }),
          { quota },
        )
      ).as(CALLER);
      for (let step = 0; ; step++) {
        const error = await files.write(`/d/${writer}-${step}`, "x".repeat(50)).then(
          () => {},
          (error) => error,
        );
        if (error) return expect(error.code).toBe("quota_exceeded");
      }
    });
    await Promise.all(writers);
    expect(await observer.store.count(["team"])).toBe(Math.min(quota.maxFiles, quota.maxBytes / 50));
  }
});

test("what a put adds past a quota counts against the next write", async () => {
  const workspace = await workspaceOn("memory:", { quota: { maxFiles: 3 } });
  await workspace.as(CALLER).write("/a", "a");
  workspace.store.ledger.lanes.moveTo(SPACE, 5);
  await workspace.as(CALLER).write("/b", "b");
  await workspace.store.put(["team"], "c", {});
  workspace.store.ledger.lanes.moveTo(SPACE, 0);
  await failure(workspace.as(CALLER).write("/d", "d"), "quota_exceeded");
});

describe("a slow writer beside one that never pauses", () => {
  async function beside(busy, slow) {
    const [inner, tally] = [memoryEngine(), { lost: 0 }];
    const quick = await workspaceOn(remote(inner, () => 1));
    const distant = await workspaceOn(
      remote(inner, () => 25, tally),
      { retention: { maxVersions: 1 } },
    );
    const files = quick.as(CALLER);
    await Promise.all(times(200, (index) => files.write(`/d/old/${index}`, `${index} `.repeat(400))));
    await files.write("/log", "start\n");
    let [isDone, step] = [false, 0];
    const writing = (async () => {
      while (!isDone) await busy(files, step++, quick);
    })();
    await slow(distant).finally(() => (isDone = true));
    await writing;
    expect(step).toBeGreaterThan(10);
    expect(tally.lost).toBeLessThan(30);
    expect(await quick.store.ledger.record(keys.rightOfWay(SPACE))).toBeUndefined();
    await expectSoundTree(quick);
    return files;
  }

  test("gets to change the same item", async () => {
    const files = await beside(
      (files) => files.write("/log", "quick"),
      (workspace) => workspace.as({ userId: "slow" }).write("/log", "slow"),
    );
    expect((await files.history("/log")).filter(({ context }) => context.userId === "slow")).toHaveLength(1);
  });

  test("gets past batches that hold the whole namespace", async () => {
    const files = await beside(
      (_, step, { store }) =>
        store.batch([
          { type: "get", namespace: ["team"], key: "/log" },
          { type: "put", namespace: ["team"], key: "/step", value: { step } },
        ]),
      (workspace) => workspace.as(CALLER).write("/slow", "landed"),
    );
    expect(await textOf(files, "/slow")).toBe("landed");
  });

  test("gets to delete from the directory that the other fills", () =>
    beside(
      (files, step) => files.write(`/d/old/new${step}`, "x"),
      async (workspace) => expect((await workspace.as(CALLER).delete("/d/old")).files).toBeGreaterThanOrEqual(200),
    ));

  test("gets to clean up", () =>
    beside(
      (files, step) => files.write(`/d/old/${step % 20}`, `${step % 7} other `.repeat(200)),
      async (workspace) => expect((await workspace.gc()).prunedVersions).toBeGreaterThan(0),
    ));
});

test("the right of way of a writer that died lapses, and holds up no other namespace meanwhile", async () => {
  const { store } = await workspaceOn("memory:");
  const namespaces = times(70, (index) => [`n${index}`]);
  await Promise.all(namespaces.map((namespace) => store.put(namespace, "k", {})));
  const noteKeys = namespaces.map((namespace) => keys.rightOfWay(spaceId("store", namespace)));
  const puts = noteKeys.map((key) => ({ key, value: JSON.stringify({ id: "dead", ms: 1500 }) }));
  await store.ledger.engine.commit({ checks: [], puts, deletes: [] });
  const finished = [];
  await Promise.all(
    [...namespaces, ["other"]].map((namespace) =>
      store.put(namespace, "k", {}).then(() => finished.push(...namespace)),
    ),
  );
  expect(finished[0]).toBe("other");
  expect((await store.ledger.engine.get(noteKeys)).filter(Boolean)).toEqual([]);
});

describe("beside a writer in the same process that never pauses", () => {
  async function beside(task) {
    const workspace = await workspaceOn(
      remote(memoryEngine(), () => 2),
      { retention: { maxVersions: 1 } },
    );
    const files = workspace.as(CALLER);
    for (const round of "ab")
      await Promise.all(times(20, (index) => files.write(`/${index}`, `${round} ${index} `.repeat(400))));
    let isDone = false;
    const writing = (async () => {
      while (!isDone) await files.write("/busy", "x");
    })();
    await task(workspace).finally(() => (isDone = true));
    await writing;
    expect(await workspace.verify()).toEqual({ ok: true, problems: [] });
    return workspace.store;
  }

  test("gc finishes", async () => {
    const { ledger } = await beside((workspace) => workspace.gc());
    expect(await ledger.rows(keys.blobs(SPACE))).toHaveLength(20);
  });

  test("an erasure finishes", async () => {
    const store = await beside((workspace) =>
      workspace.erase(CALLER, { also: [{ kind: "store", namespace: ["team"] }] }),
    );
    expect(await store.get(["team"], "/1")).toBeUndefined();
  });
});

describe("an erasure leaves no row that names its user", () => {
  async function raced(prefix, race) {
    const inner = memoryEngine();
    const { engine, watch } = watched(inner);
    const [eraser, other] = [await workspaceOn(engine), await workspaceOn(watched(inner).engine)];
    const context = { ...CALLER, threadId: "t", runId: "run" };
    await eraser.as(context).write("/plan.md", "x");
    await eraser.as(context).read("/plan.md");
    await eraser.journal.flush();
    watch.once(prefix, () => race(other, context));
    await eraser.erase(CALLER);
    expect(watch.isWaiting).toBe(false);
    return { inner, other };
  }
  const named = async (inner) =>
    (await inner.scan({ from: "!", to: "~", limit: 1000 })).filter(({ key, value }) =>
      `${key}${value}`.includes("acme"),
    );

  test("when a bookmark is saved while it runs", async () => {
    const { inner } = await raced("ba", (other, context) => readsOfThread(other.store.ledger, new Actor(context)));
    expect(await named(inner)).toEqual([]);
  });

  test("when a clean-up that began before it deletes rows after it", async () => {
    const { inner, other } = await raced("ba", async () => {});
    const { space } = new Actor(CALLER);
    await deleteRows(other.store.ledger, space, [keys.bookmark(space.id, "old")]);
    expect(await named(inner)).toEqual([]);
  });
});

describe("in several lanes", () => {
  async function twoLanes() {
    const inner = memoryEngine();
    const open = (offset) =>
      workspaceOn(
        remote(inner, () => 0),
        { now: () => Date.now() + offset },
      );
    const [ahead, behind] = [await open(60_000), await open(-60_000)];
    behind.store.ledger.lanes.moveTo(SPACE, 7);
    for (let turn = 0; turn < 30; turn++)
      await [ahead, behind][turn % 2].as({ userId: "ann", runId: `run${turn}` }).append("/log", `${turn}\n`);
    return { inner, workspace: ahead };
  }

  test("the journal keeps a file's order, whatever the clocks say", async () => {
    const { workspace } = await twoLanes();
    const entries = await workspace.journal.search({ path: "/log" });
    expect(entries.map(({ version }) => version)).toEqual(times(30, (index) => index + 1));
  });

  test.each([
    ["a page", [keys.page(SPACE, "7", 3)]],
    ["a head", [keys.head(SPACE, "7")]],
    ["a whole lane", [keys.head(SPACE, "7"), ...times(15, (index) => keys.page(SPACE, "7", index + 1))]],
  ])("verify finds the removal of %s", async (_, deletes) => {
    const { inner, workspace } = await twoLanes();
    expect((await workspace.verify()).ok).toBe(true);
    await inner.commit({ checks: [], puts: [], deletes });
    expect((await workspace.verify()).ok).toBe(false);
  });
});
