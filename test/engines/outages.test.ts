import { inspect } from "node:util";
import { openStore } from "cairnfs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../../scripts/servers/sandbox.ts";
import { failure, textOf } from "../../src/testing/fixtures.ts";
import { describeServer, privateServer } from "../support/servers.ts";
import { startProxy } from "./proxy.ts";
import { ENGINE_SERVERS, freshName, openWorkspace, storeUrl } from "./support.ts";

// Also the time that each healthy request gets, a first start included.
const timeoutMs = 4000;
/** A call makes up to two requests before it gives up, and the machine may be busy. */
const PATIENCE_MS = 2 * timeoutMs + 1000;
/** The request after which the server has committed. */
const COMMITS = {
  postgres: /cairnfs-marker/,
  mysql: /COMMIT$/,
  redis: /cairnfs-marker/,
  mongodb: /commitTransaction/,
};

async function failsInTime(call) {
  const start = performance.now();
  await failure(call, "unavailable");
  expect(performance.now() - start).toBeLessThan(PATIENCE_MS);
}

function ownClient(server, url) {
  const own = ENGINE_SERVERS[server].connect(url);
  onTestFinished(own.close);
  return own.open(freshName(), { timeoutMs });
}
const SOURCES = [
  ["a URL", (server, url) => storeUrl(server, url, { timeoutMs })],
  ["the caller's client", ownClient],
];

for (const server of Object.keys(ENGINE_SERVERS)) {
  describeServer(server, (sharedUrl) => {
    test("a crash in mid-run is `unavailable`, loses no acknowledged write, and heals on restart", async ({ skip }) => {
      const running = await privateServer(server, skip);
      const opened = await Promise.all(SOURCES.map(([, source]) => openWorkspace(source(server, running.url))));
      const acknowledged = opened.map(() => "");
      const writers = opened.map(async ({ files }, index) => {
        for (let line = 0; ; line++) {
          await files.append("/log", `${line}\n`);
          acknowledged[index] += `${line}\n`;
        }
      });
      const failed = Promise.all(writers.map((writer) => failure(writer, "unavailable")));
      await vi.waitUntil(() => acknowledged.every((text) => text.length > 50), { timeout: 30_000 });
      await running.crash();
      await failed;
      await Promise.all(opened.flatMap(({ files }) => [failsInTime(files.ls("/")), failsInTime(files.read("/log"))]));

      await running.restart();
      for (const [index, { files, workspace }] of opened.entries()) {
        const text = await vi.waitFor(() => textOf(files, "/log"), { timeout: 30_000, interval: 200 });
        // The append that was under way may have landed.
        expect(text.replace(acknowledged[index], "")).toMatch(/^(\d+\n)?$/);
        await files.append("/log", "again");
        expect(await textOf(files, "/log")).toBe(`${text}again`);
        expect((await workspace.verify()).problems).toEqual([]);
      }
    });

    // A cluster tells its clients the nodes' own addresses, so they go past a proxy. Its case is in redis.test.ts.
    if (server === "redis-cluster") return;

    describe.each(SOURCES)("from %s", (_, source) => {
      test("a hung server is `unavailable` in time, and works again when it wakes", async () => {
        const proxy = await startProxy(sharedUrl);
        const { store } = await openWorkspace(source(server, proxy.url));
        await store.put(["a"], "k", { n: 1 });
        proxy.freeze();
        await Promise.all([failsInTime(store.get(["a"], "k")), failsInTime(store.put(["a"], "k", { n: 2 }))]);
        proxy.thaw();
        await vi.waitFor(() => store.put(["a"], "k", { n: 3 }), { timeout: 30_000 });
        expect(await store.get(["a"], "k")).toMatchObject({ value: { n: 3 }, version: 2 });
      });

      test("an append whose answer is lost is applied once", async () => {
        const proxy = await startProxy(sharedUrl);
        const { files, workspace } = await openWorkspace(source(server, proxy.url));
        await files.write("/log", "first\n");
        await workspace.journal.flush();
        proxy.cutAfter(COMMITS[server]);
        const append = files.append("/log", "cairnfs-marker\n");
        // MongoDB alone can be asked what became of a transaction.
        if (server === "mongodb") await append;
        else expect((await failure(append, "unavailable")).message).toMatch(/may or may not have been saved/);
        expect(proxy.cuts).toBe(1);
        await files.append("/log", "last\n");
        expect(await textOf(files, "/log")).toBe("first\ncairnfs-marker\nlast\n");
      });
    });

    test("a wrong password is named, and not shown", async () => {
      const url = Object.assign(new URL(sharedUrl), { username: "test", password: "hunter%402" });
      const error = await failure(openStore(url.href), "unavailable");
      expect(error.message).toMatch(/refused the user name or password/);
      expect(inspect(error, { depth: null })).not.toMatch(/hunter/);
    });
  });
}

describe.each(["postgres", "mysql", "redis", "mongodb"])("a %s URL", (scheme) => {
  test("with nothing behind it is `unavailable`, and its password is not shown", async () => {
    const url = `${scheme}://ann:hunter2@127.0.0.1:${await freePort()}/0?timeoutMs=1000`;
    const error = await failure(openStore(url), "unavailable");
    expect(error.message).toMatch(/cannot be reached|did not answer/);
    expect(inspect(error, { depth: null })).not.toMatch(/hunter/);
  });

  test.each([
    "hunter%2@127.0.0.1:1",
    "hunter?2@127.0.0.1:1",
    "hunter/2@127.0.0.1:1",
    "hunter@127.0.0.1:1/0?timeoutMs=soon",
  ])("that is malformed (%s) is refused, and its password is not shown", async (rest) => {
    const error = await failure(openStore(`${scheme}://ann:${rest}`), "invalid_argument");
    expect(inspect(error, { depth: null })).not.toMatch(/hunter/);
  });
});
