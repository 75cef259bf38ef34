// The migration from format 1: interrupted, raced, on a large store, and beside a process of 0.1.0.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { openStore } from "cairnfs";
import { memoryEngine } from "cairnfs/engines";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { FENCE } from "../../src/ledger/format/records.ts";
import { failure, pathsOf, textOf, times } from "../../src/testing/fixtures.ts";
import { run } from "../cli/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeServer } from "../support/servers.ts";
import { onMysql, onPostgres } from "./release/dumps.ts";
import { ANN, OTHER_ANN } from "./release/scenario.ts";
import { describeSamples, EVERY_ROW, expectWhole, loadSample, SOUND } from "./release/support.ts";

const put = (engine, puts, deletes = []) => engine.commit({ checks: [], puts, deletes });

/** The sample's rows, for an engine like a custom one: it has the three methods that are required, and no fence. */
async function sampleRows() {
  const sample = await loadSample("sqlite");
  const rows = await (await sample.openEngine()).scan({ ...EVERY_ROW, withData: true });
  return { ...sample, rows };
}

async function engineWith(rows) {
  const engine = memoryEngine();
  await put(engine, rows);
  return engine;
}

/** All but the migration's own row, which tells how the work went. */
const rowsIn = async (engine) => (await engine.scan(EVERY_ROW)).filter(({ key }) => key !== keys.migration);

/** Lets the time pass after which a lease that stands still is taken over. */
function withoutPatience() {
  const now = performance.now.bind(performance);
  let ahead = 0;
  const spy = vi.spyOn(performance, "now").mockImplementation(() => now() + ahead);
  const timer = setInterval(() => (ahead += 5000), 20);
  const stop = () => {
    clearInterval(timer);
    spy.mockRestore();
  };
  onTestFinished(stop);
  return stop;
}

describe("a migration that is cut short", () => {
  test.each(["before", "after"])("just %s any one of its commits is finished by the next start", async (when) => {
    const { rows, open, answers } = await sampleRows();
    const undisturbed = await engineWith(rows);
    await openStore(undisturbed);
    const expected = await rowsIn(undisturbed);
    withoutPatience();

    let cuts = 0;
    for (let survives = false; !survives; cuts++) {
      const engine = await engineWith(rows);
      let left = cuts;
      // Like a killed process, it does nothing more once it has died, and so cannot give the lease up.
      async function commit(changes) {
        if (left-- > 0) return engine.commit(changes);
        if (left === -1 && when === "after") await engine.commit(changes);
        throw new Error("died");
      }
      survives = await openStore({ ...engine, commit }).then(Boolean, () => false);
      const readOnly = await open({ readOnly: true }, engine);
      expect(await readOnly.verify({ head: answers.head }), `read-only after ${cuts} commits`).toEqual(SOUND);
      await openStore(engine);
      expect(await rowsIn(engine), `after ${cuts} commits`).toEqual(expected);
    }
    expect(cuts).toBeGreaterThan(5);
  });

  test("again and again still gets through a space that is too large for one start", async () => {
    const space = spaceId("actor", ["acme", "ann"]);
    const bookmarks = times(6000, (seq) => ({
      key: keys.bookmark(space, `${seq}`),
      value: `{"seq":${seq},"paths":[]}`,
    }));
    const engine = await engineWith([
      { key: keys.format, value: "1" },
      { key: keys.space(space), value: "{}" },
      ...bookmarks,
    ]);
    let read = 0;
    for (let isOpen = false; !isOpen;) {
      let pages = 0;
      async function scan(range) {
        if (range.from.startsWith(keys.bookmarks(space)) && ++pages > 3) throw new Error("outage");
        const rows = await engine.scan(range);
        read += rows.length;
        return rows;
      }
      isOpen = await openStore({ ...engine, scan }).then(Boolean, () => false);
      expect(read).toBeLessThan(5 * bookmarks.length);
    }
    const migrated = await engine.get(bookmarks.map(({ key }) => key));
    expect(migrated.map(({ value }) => JSON.parse(value).after[""])).toEqual(times(6000, Number));
  });

  test("by a failure is taken up at once, without waiting for its lease", async () => {
    const engine = await engineWith((await sampleRows()).rows);
    let commits = 0;
    const commit = (changes) => (++commits === 4 ? Promise.reject(new Error("outage")) : engine.commit(changes));
    await expect(openStore({ ...engine, commit })).rejects.toThrow("outage");
    expect(JSON.parse((await engine.get([keys.migration]))[0].value).beat).toBeUndefined();
  });

  test("by a pause writes nothing when it wakes, so what was erased meanwhile stays erased", async () => {
    const { rows, open } = await sampleRows();
    withoutPatience();
    for (let pauseAt = 3, hasPaused = true; hasPaused; pauseAt++) {
      const engine = await engineWith(rows);
      const [paused, woken] = [Promise.withResolvers(), Promise.withResolvers()];
      let commits = 0;
      async function commit(changes) {
        if (++commits === pauseAt) {
          paused.resolve(true);
          await woken.promise;
        }
        return engine.commit(changes);
      }
      const sleeper = openStore({ ...engine, commit });
      hasPaused = await Promise.race([paused.promise, sleeper.then(() => false)]);
      const workspace = await open({}, engine);
      await workspace.erase({ tenantId: "acme" });
      await workspace.close();
      const before = await rowsIn(engine);
      woken.resolve();
      await sleeper;
      expect(await rowsIn(engine)).toEqual(before);
    }
  });
});

describeSamples((name, load) => {
  test("four stores that open at once share one migration", async () => {
    const { open, answers } = await load();
    const reports = times(4, () => []);
    const opened = await Promise.all(reports.map((seen) => open({ onMigration: (progress) => seen.push(progress) })));
    await expectWhole(opened[3], answers);
    const last = reports.find((seen) => seen.length > 0).at(-1);
    expect([last.spacesDone > 10, last.spacesDone]).toEqual([true, last.spacesTotal]);
  });

  // MongoDB keeps a dead client's transaction, and the rows that it holds, for a minute.
  test.skipIf(name === "mongodb")("after kill -9 in mid-migration, the store opens whole", async () => {
    const { url, open, answers } = await load();
    const script = `import { openStore } from "cairnfs"; let reports = 0;
      await openStore(process.argv[1], { onMigration: () => ++reports === 4 && process.kill(process.pid, "SIGKILL") });`;
    const child = spawn(process.execPath, [
      "--import",
      "./scripts/from-source.ts",
      "--input-type=module",
      "-e",
      script,
      url,
    ]);
    expect(await once(child, "exit")).toEqual(process.platform === "win32" ? [1, null] : [null, "SIGKILL"]);
    await expectWhole(await open(), answers);
  });
});

const LIMITED_USERS = {
  postgres: (url, user) =>
    onPostgres(
      url,
      `CREATE ROLE ${user} LOGIN PASSWORD 'secret'; GRANT SELECT, INSERT, UPDATE, DELETE ON cairnfs TO ${user}`,
    ),
  mysql: (url, user) =>
    onMysql(
      url,
      `CREATE USER ${user} IDENTIFIED BY 'secret'; GRANT SELECT, INSERT, UPDATE, DELETE ON cairnfs TO ${user}`,
    ),
};

for (const [server, engine] of [
  ["postgres", "postgres"],
  ["mysql9", "mysql"],
]) {
  describeServer(server, (place) => {
    test("a user who may not change the schema migrates the store, and runs gc", async () => {
      const { url, open, answers } = await loadSample(engine, place);
      const username = `u${randomUUID().slice(0, 8)}`;
      await LIMITED_USERS[engine](url, username);
      const workspace = await open({}, Object.assign(new URL(url), { username, password: "secret" }).href);
      await expectWhole(workspace, answers);
      expect(await workspace.gc()).toMatchObject({ expired: 1 });
    });
  });
}

test("thousands of spaces take few commits, each of bounded size, and progress only goes up", async () => {
  const puts = times(3000, (index) => spaceId("thread", ["acme", "ann", `t${index}`])).flatMap((space) => [
    { key: keys.space(space), value: "{}" },
    {
      key: keys.fence(space),
      value: JSON.stringify({ id: space, commits: 1, seq: 0, hash: space, items: 0, bytes: 0 }),
    },
  ]);
  const engine = await engineWith([{ key: keys.format, value: "1" }, ...puts]);
  const commit = vi.fn(engine.commit);
  const done = [];
  await openStore({ ...engine, commit }, { onMigration: ({ spacesDone }) => done.push(spacesDone) });
  expect(commit.mock.calls.length).toBeLessThan(600);
  expect(Math.max(...commit.mock.calls.map(([changes]) => changes.puts.length))).toBeLessThan(3000);
  expect([done.at(-1), done]).toEqual([3000, done.toSorted((a, b) => a - b)]);
});

test.each([
  ["head", keys.fence],
  ["own row", keys.space],
  ["journal page", (space) => keys.page(space, "", 1)],
])("a space whose %s is damaged does not keep the store from opening", async (_, keyOf) => {
  const { rows, open } = await sampleRows();
  const engine = await engineWith(rows);
  await put(engine, [{ key: keyOf(spaceId("store", ["users", "acme", "ann"])), value: "{damaged" }]);
  const workspace = await open({}, engine);
  expect(await textOf(workspace.as(OTHER_ANN), "/memories/profile.md")).toMatch(/^globex-ann/);
});

describe("where the engine has no fence, and 0.1.0 goes on running", () => {
  const LATE = spaceId("store", ["users", "globex", "ann"]);

  /** Gives a store without one of its spaces, and the commit with which 0.1.0 creates that space. */
  async function withLateSpace() {
    const { rows, open, answers } = await sampleRows();
    const { late, early } = Object.groupBy(rows, ({ key }) => (key.includes(LATE) ? "late" : "early"));
    const engine = await engineWith(early);
    const create = () =>
      engine.commit({ checks: [{ key: keys.fence(LATE), value: undefined }], puts: late, deletes: [] });
    return { engine, create, answers, open: (options) => open(options, engine) };
  }

  test("it finds the fence in place of the head of every space, old or new", async () => {
    const { engine, create, open } = await withLateSpace();
    await (await open()).as(OTHER_ANN).write("/memories/new.md", "new");
    expect(await create()).toBe(false);
    const heads = (await engine.scan(EVERY_ROW)).filter(({ key }) => /^j.*~$/s.test(key));
    expect([heads.length > 10, new Set(heads.map(({ value }) => value))]).toEqual([true, new Set([FENCE])]);
  });

  const FIRST_CALLS = {
    write: (workspace) => workspace.as(OTHER_ANN).edit("/memories/profile.md", "busy", "idle"),
    glob: async (workspace) =>
      expect(await pathsOf(workspace.as(OTHER_ANN).glob("/memories/**"))).toEqual(["/memories/profile.md"]),
    count: async ({ store }) => expect(await store.count(["users", "globex"])).toBe(1),
    listNamespaces: async ({ store }) =>
      expect(await store.listNamespaces()).toContainEqual(["users", "globex", "ann"]),
    gc: (workspace) => workspace.gc(),
  };

  test.each(Object.keys(FIRST_CALLS))("a space that it creates later is adopted by %s", async (call) => {
    const { engine, create, open, answers } = await withLateSpace();
    const workspace = await open();
    expect(await create()).toBe(true);
    await FIRST_CALLS[call](workspace);
    expect((await engine.get([keys.fence(LATE)]))[0].value).toBe(FENCE);
    expect(await workspace.as(OTHER_ANN).history("/memories/profile.md")).toHaveLength(call === "write" ? 3 : 2);
    expect(await workspace.verify({ head: answers.head })).toEqual(SOUND);
  });

  test("two stores adopt such a space at once, and an erasure removes it", async () => {
    const { engine, create, open } = await withLateSpace();
    const workspaces = [await open(), await open()];
    await create();
    await Promise.all(workspaces.map((workspace, index) => workspace.as(OTHER_ANN).write(`/memories/${index}`, "")));
    expect(await workspaces[0].store.count(["users", "globex"])).toBe(3);
    await workspaces[1].erase({ tenantId: "globex" });
    expect((await engine.scan(EVERY_ROW)).filter(({ key }) => key.includes(LATE))).toEqual([]);
  });

  test("an erasure finds such a space before anything else has looked at it", async () => {
    const { engine, create, open } = await withLateSpace();
    const workspace = await open();
    await create();
    await workspace.erase({ tenantId: "globex", userId: "ann" });
    expect((await engine.scan(EVERY_ROW)).filter(({ key }) => key.includes(LATE))).toEqual([]);
  });

  test("a read-only store follows it, and then follows the migration and later writes", async () => {
    const { create, open, answers } = await withLateSpace();
    const reader = await open({ readOnly: true });
    await create();
    expect(await reader.verify({ head: answers.head })).toEqual(SOUND);
    const writer = await open();
    await writer.as(ANN).write("/memories/new.md", "new");
    expect(await pathsOf(reader.as(ANN).glob("/memories/new.*"))).toEqual(["/memories/new.md"]);
    expect(await reader.verify({ head: await writer.head() })).toEqual(SOUND);
  });
});

describe("the command", () => {
  const formatOf = async ({ openEngine }) => (await (await openEngine()).get([keys.format]))[0].value;

  test("tells of the migration on standard error, once", async () => {
    const { url } = await loadSample("sqlite");
    const first = await run(scratchFolder(), ["--store", url, "runs"]);
    expect(first.err).toMatch(/^Upgrading the store to format 2\..*\nUpgraded \d+ spaces\./s);
    expect([first.code, first.out]).toEqual([0, expect.stringContaining("regretted")]);
    expect((await run(scratchFolder(), ["--store", url, "runs"])).err).toBe("");
  });

  test("verifies and backs up an old store without upgrading it", async () => {
    const sample = await loadSample("sqlite");
    const [folder, backup] = [scratchFolder(), `sqlite:${join(scratchFolder(), "backup.db")}`];
    for (const line of [["verify"], ["backup", backup]])
      expect(await run(folder, ["--store", sample.url, ...line])).toMatchObject({ code: 0, err: "" });
    expect(await formatOf(sample)).toBe("1");
    await expectWhole(await sample.open({}, backup), sample.answers);
  });
});

test("onMigration must be a function", () => failure(openStore("memory:", { onMigration: true }), "invalid_argument"));
