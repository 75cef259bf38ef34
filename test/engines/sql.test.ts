import { createFileData, openStore, StoreBackend, Workspace } from "cairnfs";
import { mysqlEngine, postgresEngine } from "cairnfs/engines";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { spaceId } from "../../src/ledger/format/names.ts";
import { failure, times } from "../../src/testing/fixtures.ts";
import { describeServer } from "../support/servers.ts";
import { ENGINE_SERVERS, freshName, openWorkspace, storeUrl } from "./support.ts";

function connect(server, url) {
  const own = ENGINE_SERVERS[server].connect(url);
  onTestFinished(own.close);
  return own;
}

const put = (key, before, value) => ({ checks: [{ key, value: before }], puts: [{ key, value }], deletes: [] });

for (const server of ["postgres", "mysql"]) {
  describeServer(server, (url) => {
    test("a writer does not wait for a locked row that it does not touch", async () => {
      const [own, table] = [connect(server, url), freshName()];
      const engine = await own.open(table, { timeoutMs: 2000 });
      for (const key of ["b", "d"]) await engine.commit(put(key, undefined, "1"));
      const holder = await (server === "mysql" ? own.client.getConnection() : own.client.connect());
      await holder.query("BEGIN");
      await holder.query(`UPDATE ${table} SET value = '2' WHERE ${server === "mysql" ? "row_key" : "key"} = 'b'`);
      expect(await engine.commit({ ...put("c", undefined, "1"), deletes: ["a", "bb", "d"] })).toBe(true);
      await failure(engine.commit(put("b", "1", "3")), "unavailable");
      await holder.query("COMMIT");
      holder.release();
      expect((await engine.get(["b", "c", "d"])).map((row) => row?.value)).toEqual(["2", "1", undefined]);
    });

    test("the caller's pool stays open", async () => {
      const own = connect(server, url);
      await (await openStore(own.open(freshName()))).close();
      expect(JSON.stringify(await own.client.query("SELECT 'open' AS state"))).toContain('"state":"open"');
    });

    test("somebody else's table of the same name is refused and left alone", async () => {
      const [own, table] = [connect(server, url), freshName()];
      await own.client.query(`CREATE TABLE ${table} (id int)`);
      const error = await failure(openStore(own.open(table)), "unavailable");
      expect(error.message).toMatch(/is not a cairnfs store/);
    });

    test("a missing database is named", async () => {
      const missing = Object.assign(new URL(url), { pathname: "/nowhere" }).href;
      expect((await failure(openStore(missing), "unavailable")).message).toMatch(/database .* does not exist/);
    });

    test("a table may be named by a reserved word", async () => {
      const { store } = await openWorkspace(storeUrl(server, url, { name: "order" }));
      const key = freshName();
      await store.put(["a"], key, { n: 1 });
      expect(await store.get(["a"], key)).toMatchObject({ value: { n: 1 } });
    });
  });
}

describeServer("postgres", (url) => {
  async function countingEngine(table = freshName()) {
    const own = connect("postgres", url);
    let queries = 0;
    own.client.on("connect", (client) => {
      const { query } = client;
      client.query = (...args) => ++queries && query.apply(client, args);
    });
    async function queriesIn(task) {
      queries = 0;
      await task();
      return queries;
    }
    return { engine: await own.open(table), queriesIn };
  }

  test("a write is one query, and two once another process has made its guesses stale", async () => {
    const table = freshName();
    const { engine, queriesIn } = await countingEngine(table);
    const { files } = await openWorkspace(engine);
    const { files: other } = await openWorkspace(storeUrl("postgres", url, { name: table }));
    await files.write("/d/a", "one");
    expect(await queriesIn(() => files.write("/d/b", "new"))).toBe(1);
    expect(await queriesIn(() => files.write("/d/a", "two"))).toBe(1);
    await other.write("/d/a", "three");
    await other.write("/d/c", "theirs");
    expect(await queriesIn(() => files.write("/d/a", "four"))).toBe(2);
    await failure(files.write("/d/c", "mine", { ifVersion: null }), "exists");
    await other.delete("/d/b");
    expect(await files.write("/d/b", "again", { ifVersion: null })).toMatchObject({ version: 3 });
    expect(await other.read("/d/a")).toMatchObject({ text: "four", version: 4 });
  });

  test("a file that is stored as a patch on a compressed snapshot is one query for a new process", async () => {
    const table = freshName();
    const { workspace, files: writer } = await openWorkspace(storeUrl("postgres", url, { name: table }));
    await writer.write("/a", `${"filler\n".repeat(1000)}one`);
    await writer.edit("/a", "one", "two");
    await workspace.gc();
    const { engine, queriesIn } = await countingEngine(table);
    const { files } = await openWorkspace(engine);
    await files.stat("/a");
    expect(await queriesIn(async () => expect((await files.read("/a")).text).toMatch(/two$/))).toBe(1);
  });

  test("an edit of a file that was just read is one query, and is never made from what has since changed", async () => {
    const table = freshName();
    const { engine, queriesIn } = await countingEngine(table);
    const { files } = await openWorkspace(engine);
    const { files: other } = await openWorkspace(storeUrl("postgres", url, { name: table }));
    const long = (text) => `${"filler\n".repeat(100)}${text}`;
    await files.write("/a", long("one"));
    expect(await queriesIn(() => files.edit("/a", "one", "two"))).toBe(1);
    await other.write("/a", long("two, theirs"));
    await files.edit("/a", "two", "three");
    await other.write("/a", long("three, only theirs"));
    await files.edit("/a", "only", "still");
    expect((await other.read("/a")).text).toBe(long("three, still theirs"));
    await other.write("/a", long("gone"));
    await failure(files.edit("/a", "three", "four"), "no_match");
    await other.delete("/a");
    await failure(files.edit("/a", "gone", "back"), "not_found");
  });

  test("an edit is not refused for what the file used to be", async () => {
    const source = storeUrl("postgres", url);
    const [mine, theirs] = [await openWorkspace(source), await openWorkspace(source)];
    await mine.store.put(["files"], "/a", { count: "one" });
    await theirs.store.put(["files"], "/a", createFileData("one"));
    await mine.files.edit("/a", "one", 'say "two"');
    expect((await theirs.files.read("/a")).text).toBe('say "two"');

    await mine.store.put(["files"], "/b", { count: "one" });
    await failure(mine.files.edit("/b", "one", 'say "two"'), "invalid_argument");
  });

  test("an erasure leaves nothing to recall, even of a file that another process deleted", async () => {
    const source = storeUrl("postgres", url);
    const [mine, theirs] = [await openWorkspace(source), await openWorkspace(source)];
    const recall = () => mine.store.ledger.contents.recall(spaceId("store", ["files"]), "/a");
    await mine.files.write("/a", "secret");
    await theirs.files.delete("/a");
    expect(recall()).toBeDefined();
    await mine.workspace.erase({ userId: "alice" });
    expect(recall()).toBeUndefined();
  });

  test.each(["read-write", "ask"])(
    "an edit under %s does not bring back what another process erased",
    async (access) => {
      const source = storeUrl("postgres", url);
      const [mine, theirs] = await Promise.all(
        times(2, async () => {
          const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
          const workspace = new Workspace({ store: await openStore(source), backend, rules: [{ path: "/", access }] });
          onTestFinished(() => workspace.close());
          return workspace;
        }),
      );
      const alice = { userId: "alice" };
      await mine.admin(alice).write("/a", "secret: open");
      await theirs.erase(alice);
      await theirs.admin(alice).write("/a", "new: open");
      const editing = mine.as(alice).edit("/a", "open", "done");
      if (access === "ask")
        await mine.approvals.approve((await failure(editing, "approval_required")).approvalId, { by: "dana" });
      else await editing;
      expect(await theirs.as(alice).read("/a")).toMatchObject({ text: "new: done", version: 2 });
    },
  );

  test("get, getLinked, scan and commit are one query each", async () => {
    const { engine, queriesIn } = await countingEngine();
    const puts = [
      { key: "a", value: '{"id":"b"}' },
      { key: "b", value: "", data: Buffer.from("linked") },
    ];
    const queries = await queriesIn(async () => {
      await engine.commit({ checks: [{ key: "a", value: undefined }], puts, deletes: ["c"] });
      await engine.get(["a", "b"], { withData: true });
      await engine.scan({ from: "a", to: "z", limit: 9 });
      expect(String((await engine.getLinked("a", { field: "id", prefix: "", suffix: "" })).data)).toBe("linked");
    });
    expect(queries).toBe(4);
  });

  test("once the table exists, a role that may not create anything can use it", async () => {
    const [own, name] = [connect("postgres", url), freshName()];
    await own.open(name);
    await own.client.query(`CREATE ROLE ${name} LOGIN PASSWORD 'secret';
      GRANT SELECT, INSERT, UPDATE, DELETE ON ${name} TO ${name}`);
    const limited = Object.assign(new URL(url), { username: name, password: "secret" }).href;
    const { files } = await openWorkspace(storeUrl("postgres", limited, { name }));
    expect(await files.write("/a", "x")).toMatchObject({ version: 1 });
  });

  test("first starts that race all succeed, also on connections that have been used before", async () => {
    const own = connect("postgres", url);
    for (const table of times(10, freshName)) await Promise.all(times(6, () => own.open(table)));
  });

  test("a failure without a code keeps the driver's words", async () => {
    expect((await failure(openStore(`${url}?sslmode=verify-full`), "unavailable")).message).toMatch(/not support SSL/);
  });

  test("racing writers all land when transactions are serializable by default", async () => {
    const source = storeUrl("postgres", url, { options: "--default_transaction_isolation=serializable" });
    const opened = await Promise.all(times(4, () => openWorkspace(source)));
    await Promise.all(
      opened.map(async ({ files }) => {
        for (let round = 0; round < 20; round++) await files.append("/log", "x");
      }),
    );
    expect((await opened[0].files.read("/log")).text).toHaveLength(80);
  });
});

test.each([
  [postgresEngine, {}, /either url or pool/],
  [postgresEngine, { pool: new pg.Client({ host: "127.0.0.1" }) }, /must be a Pool/],
  [postgresEngine, { url: "postgres://127.0.0.1:1/a", tabel: "a" }, /Unknown option "tabel"/],
  [postgresEngine, { url: "postgres://127.0.0.1:1/a", table: 'a"; --' }, /table must be/],
  [mysqlEngine, { url: "mysql://127.0.0.1:1/a?table=a%60" }, /table must be/],
  [mysqlEngine, { pool: {} }, /must be a pool/],
])("bad options are refused before connecting (%#)", async (open, options, message) => {
  expect((await failure(open(options), "invalid_argument")).message).toMatch(message);
});
