import { randomBytes } from "node:crypto";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { redisEngine } from "cairnfs/engines";
import { Cluster, Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { failure, textOf, times } from "../../src/testing/fixtures.ts";
import { describeServer, privateServer } from "../support/servers.ts";
import { startProxy } from "./proxy.ts";
import { expectSound, freshName, openWorkspace } from "./support.ts";

function closedAfterTest(client) {
  onTestFinished(() => client.disconnect());
  return client;
}

describeServer("redis", (sharedUrl) => {
  test("a database that does not exist is refused, not swapped for database 0", async () => {
    expect((await failure(openStore(`${sharedUrl}/99`), "unavailable")).cause.message).toMatch(/out of range/);
  });

  async function ownServer(skip) {
    const { url } = await privateServer("redis", skip);
    return { url, admin: closedAfterTest(new Redis(url)) };
  }

  test("a server that may evict the store is refused", async ({ skip }) => {
    const { url, admin } = await ownServer(skip);
    await admin.config("SET", "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru");
    expect((await failure(openStore(url), "unavailable")).message).toMatch(/allkeys-lru.*noeviction/);
  });

  test("a full server refuses a write whole, and flushed scripts are loaded again", async ({ skip }) => {
    const { url, admin } = await ownServer(skip);
    const { files, workspace } = await openWorkspace(url);
    await files.write("/a", "1");
    await admin.config("SET", "maxmemory", "1");
    expect((await failure(files.append("/a", "2"), "unavailable")).message).toMatch(/maxmemory/);
    await admin.config("SET", "maxmemory", "0");
    await admin.script("FLUSH");
    await files.append("/a", "3");
    expect(await textOf(files, "/a")).toBe("13");
    expect((await workspace.verify()).problems).toEqual([]);
  });

  test("on a full server, delete, gc and erase work and free room, and nothing new is stored", async ({ skip }) => {
    const { url, admin } = await ownServer(skip);
    const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
    const workspace = new Workspace({ store: await openStore(url), backend, retention: { maxVersions: 1 } });
    onTestFinished(() => workspace.close());
    const [ann, bob] = ["ann", "bob"].map((userId) => workspace.as({ userId }));
    for (const files of [ann, bob])
      for (const name of "ab") await files.write(`/d/${name}`, randomBytes(2_250_000).toString("base64"));

    const memory = async (name) => Number(new RegExp(`^${name}:(\\d+)`, "m").exec(await admin.info("memory"))[1]);
    async function storedBytes() {
      const sizes = await Promise.all((await admin.keys("*")).map((key) => admin.memory("USAGE", key, "SAMPLES", 0)));
      return sizes.reduce((sum, size) => sum + size, await memory("used_memory_startup"));
    }
    async function fill() {
      // Redis also counts a client's buffer, which stays as large as its last argument for a few seconds.
      const stored = await storedBytes();
      await expect.poll(() => memory("used_memory"), { timeout: 15_000 }).toBeLessThan(stored + 2_000_000);
      await admin.config("SET", "maxmemory", stored - 200_000);
      for (const text of ["", "short", "long".repeat(1000)]) await failure(ann.write("/new", text), "unavailable");
    }
    await fill();
    expect(await textOf(ann, "/d/a")).toHaveLength(3_000_000);
    await ann.delete("/d/a");
    expect(await workspace.gc()).toMatchObject({ prunedVersions: 1 });
    await ann.write("/after-gc", "room");

    await fill();
    await bob.ls("/d");
    expect(await workspace.erase({ userId: "bob" })).toMatchObject({ files: 2 });
    await ann.write("/after-erase", "room");
    expect(await textOf(ann, "/d/b")).toHaveLength(3_000_000);
    expect((await workspace.verify()).problems).toEqual([]);
  });

  test("the journal of a full server grows only so far, and what deletes is still taken", async ({ skip }) => {
    const { url, admin } = await ownServer(skip);
    const { engine } = (await openWorkspace(url)).store.ledger;
    await admin.config("SET", "maxmemory", "1");
    const note = (key, deletes = []) =>
      engine.commit({ checks: [], puts: [{ key, value: "x".repeat(3_000_000) }], deletes, housekeeping: true });
    for (const key of times(3, String)) expect(await note(key)).toBe(true);
    await failure(note("3"), "unavailable");
    expect(await note("3", ["0", "1"])).toBe(true);
  });

  test("a client's odd options change no result", async () => {
    const options = { keyPrefix: "app:", stringNumbers: true, enableAutoPipelining: true, enableOfflineQueue: false };
    const [client, prefix] = [closedAfterTest(new Redis(sharedUrl, { ...options, lazyConnect: true })), freshName()];
    await expectSound(() => redisEngine({ client, prefix }));
  });

  test("a store is in the database that the client had selected when it was opened", async () => {
    const [client, prefix] = [closedAfterTest(new Redis(sharedUrl)), freshName()];
    await client.select(3);
    const { store } = await openWorkspace(redisEngine({ client, prefix }));
    await store.put(["a"], "k", {});
    expect(await client.exists(`{${prefix}}:values`)).toBe(1);
  });
});

describeServer("redis-cluster", (url) => {
  test("an append whose answer is lost is applied once, on a client that would send it again", async () => {
    const { host, password } = new URL(url);
    const nodes = await closedAfterTest(new Redis(url)).cluster("SLOTS");
    const proxies = await Promise.all(
      nodes.map(([, , [, port]]) => startProxy(url.replace(host, `127.0.0.1:${port}`))),
    );
    const natMap = Object.fromEntries(
      nodes.map(([, , [, port]], index) => [
        `127.0.0.1:${port}`,
        { host: "127.0.0.1", port: Number(new URL(proxies[index].url).port) },
      ]),
    );
    const client = closedAfterTest(new Cluster([url], { natMap, redisOptions: { password } }));
    const { files } = await openWorkspace(redisEngine({ client, prefix: freshName() }));
    await files.write("/log", "first\n");
    for (const proxy of proxies) proxy.cutAfter(/cairnfs-marker/);
    await failure(files.append("/log", "cairnfs-marker\n"), "unavailable");
    expect(await textOf(files, "/log")).toBe("first\ncairnfs-marker\n");
  });
});
