import { openStore } from "cairnfs";
import { redisEngine } from "cairnfs/engines";
import { Cluster, Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { failure, textOf } from "../../src/testing/fixtures.ts";
import { describeServer, privateServer } from "../support/servers.ts";
import { startProxy } from "./proxy.ts";
import { freshName, openWorkspace } from "./support.ts";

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
