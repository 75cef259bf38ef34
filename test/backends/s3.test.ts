import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { buffer } from "node:stream/consumers";
import { S3 } from "@aws-sdk/client-s3";
import { openStore, Workspace } from "cairnfs";
import { S3Backend } from "cairnfs/s3";
import { testBackend } from "cairnfs/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { chunksOf } from "../../src/core/concurrency.ts";
import { failure, pathsOf, snapshot, textOf, times } from "../../src/testing/fixtures.ts";
import { serveOnLoopback } from "../support/loopback.ts";
import { describeServer, S3_CREDENTIALS } from "../support/servers.ts";

const optionsFor = (endpoint) => ({
  endpoint,
  region: "us-east-1",
  forcePathStyle: true,
  defaultsMode: "standard",
  credentials: S3_CREDENTIALS,
});

async function workspaceOn(options) {
  const workspace = new Workspace({ store: await openStore("memory:"), backend: new S3Backend(options) });
  onTestFinished(() => workspace.close());
  return workspace;
}

test.each([
  {},
  { bucket: "s3://files" },
  { bucket: "b", prefix: "a/../b" },
  { bucket: "b", prefix: "{tenantId}-{userId}" },
])("%j is refused at the start", (options) => {
  expect(() => new S3Backend(options)).toThrow(/invalid argument/);
});

test("a server that never answers is unavailable within the timeout", async () => {
  const clientOptions = optionsFor(await serveOnLoopback(() => {}));
  const files = (await workspaceOn({ bucket: "files", clientOptions, timeoutMs: 100 })).as();
  expect((await failure(files.read("/a"), "unavailable")).message).toContain("in time");
});

test("a download that stalls is unavailable, and an oversized one is not started", async () => {
  const endpoint = await serveOnLoopback(({ url }, _, response) =>
    response.writeHead(200, { "content-length": url.includes("huge") ? 2 ** 40 : 10 }).write("half"),
  );
  const files = (await workspaceOn({ bucket: "files", clientOptions: optionsFor(endpoint), timeoutMs: 500 })).as();
  await failure(files.read("/huge"), "too_large");
  await failure(files.read("/stalled"), "unavailable");
});

describeServer("s3", (url) => {
  const Bucket = `test-${randomUUID()}`;
  const client = new S3(optionsFor(url));
  beforeAll(() => client.createBucket({ Bucket }));
  afterAll(() => client.destroy());

  testBackend("S3", () => new S3Backend({ bucket: Bucket, prefix: randomUUID(), client }));

  /** The backend reaches the server through `proxy.intercept(request, forward)`. No answer cuts the connection. */
  async function setUp(seed = {}, options = {}) {
    const prefix = `${randomUUID()}/`;
    const put = (key, Body) => client.putObject({ Bucket, Key: prefix + key, Body });
    for (const batch of chunksOf(Object.entries(seed), 32))
      await Promise.all(batch.map(([key, body]) => put(key, body)));
    const proxy = { intercept: undefined, requests: [] };
    const endpoint = await serveOnLoopback(async (request, body, response) => {
      proxy.requests.push(`${request.method} ${request.url}`);
      const forward = async () => {
        const [answer] = await once(
          httpRequest(url + request.url, { method: request.method, headers: request.headers }).end(body),
          "response",
        );
        return { status: answer.statusCode, headers: answer.headers, body: await buffer(answer) };
      };
      const answer = await (proxy.intercept ? proxy.intercept(request, forward) : forward());
      if (answer) response.writeHead(answer.status, answer.headers).end(answer.body);
      else response.destroy();
    });
    const onNext = (method, handle) => {
      proxy.intercept = (request, forward) => {
        if (request.method !== method || request.url.includes("probe")) return forward();
        proxy.intercept = undefined;
        return handle(forward);
      };
    };
    const keys = async () =>
      ((await client.listObjectsV2({ Bucket, Prefix: prefix })).Contents ?? [])
        .map(({ Key }) => Key.slice(prefix.length))
        .sort();
    const workspace = await workspaceOn({ bucket: Bucket, prefix, clientOptions: optionsFor(endpoint), ...options });
    return { workspace, files: workspace.as(), prefix, put, keys, proxy, onNext };
  }

  test("files are plain objects, and a change by someone else becomes a version", async () => {
    const { files, prefix, put, keys } = await setUp();
    await files.write("/a b/报告+%20&<.md", "ours");
    expect(await keys()).toEqual(["a b/报告+%20&<.md"]);
    const object = await client.getObject({ Bucket, Key: `${prefix}a b/报告+%20&<.md` });
    expect([await object.Body.transformToString(), object.ContentType]).toEqual([
      "ours",
      "text/markdown; charset=utf-8",
    ]);
    await put("a b/报告+%20&<.md", "them");
    expect(await snapshot(files)).toEqual({ "/a b/报告+%20&<.md": "them" });
    expect((await files.history("/a b/报告+%20&<.md")).map(({ action }) => action)).toEqual(["external", "write"]);
  });

  test("listings go past the first page", async () => {
    const { files } = await setUp(Object.fromEntries(times(1010, (n) => [`d/f${n}`, ""])));
    expect(await pathsOf(files.ls("/d"))).toHaveLength(1010);
    expect(await pathsOf(files.glob("**/f*"))).toHaveLength(1010);
  });

  test("machines that share nothing but the bucket lose no append, even of equal text", async () => {
    const { files, prefix } = await setUp();
    const machines = await Promise.all(times(3, () => workspaceOn({ bucket: Bucket, prefix, client })));
    await Promise.all(machines.flatMap((machine) => times(10, () => machine.as().append("/log", "x"))));
    expect(await textOf(files, "/log")).toBe("x".repeat(30));
  });

  test("a write or a delete that another got ahead of does not overwrite it", async () => {
    const { files, put, onNext } = await setUp({ log: "one\n" });
    onNext("PUT", (forward) => put("log", "one\ntheirs\n").then(forward));
    await files.append("/log", "ours\n");
    expect(await textOf(files, "/log")).toBe("one\ntheirs\nours\n");
    onNext("DELETE", (forward) => put("log", "newer").then(forward));
    await failure(files.delete("/log"), "conflict");
    expect(await textOf(files, "/log")).toBe("newer");
  });

  /** As MinIO does. The header is signed, so the proxy deletes with a request of its own. */
  function ignoreConditionsOnDelete({ proxy }, before = async () => {}) {
    proxy.intercept = async ({ method, url: path }, forward) => {
      if (method !== "DELETE") return forward();
      await before(path);
      const Key = decodeURIComponent(new URL(path, url).pathname).slice(Bucket.length + 2);
      await client.deleteObject({ Bucket, Key });
      return { status: 204, headers: {} };
    };
  }

  test("a server that ignores the condition on a delete is written to, but nothing is deleted or moved", async () => {
    const bucket = await setUp({ log: "one" });
    const { files, put, keys } = bucket;
    ignoreConditionsOnDelete(bucket, (path) => path.includes("/log") && put("log", "newer"));
    for (const call of [() => files.delete("/log"), () => files.move("/log", "/moved")])
      expect((await failure(call(), "unavailable")).message).toContain("ignores conditional deletes");
    await files.append("/log", " two");
    expect([await keys(), await textOf(files, "/log")]).toEqual([["log"], "one two"]);
  });

  test("where the application allows deletes on such a server, the object is compared just before", async () => {
    const bucket = await setUp({ a: "a", log: "one" }, { unconditionalDeletes: true });
    const { files, put, keys, proxy } = bucket;
    ignoreConditionsOnDelete(bucket);
    await files.move("/a", "/b");
    const { intercept } = proxy;
    proxy.intercept = async (request, forward) => {
      const answer = await intercept(request, forward);
      if (request.method === "GET" && request.url.includes("/log?")) await put("log", "newer");
      return answer;
    };
    await failure(files.delete("/log"), "conflict");
    expect([await keys(), await textOf(files, "/log")]).toEqual([["b", "log"], "newer"]);
  });

  test("a change whose reply is lost lands once and succeeds, though the SDK sends it again", async () => {
    const { files, onNext, keys } = await setUp();
    const loseReply = (method) => onNext(method, (forward) => forward().then(() => undefined));
    loseReply("PUT");
    await files.write("/log", "one\n", { ifVersion: null });
    loseReply("PUT");
    await files.append("/log", "two\n");
    expect(await files.read("/log")).toMatchObject({ text: "one\ntwo\n", version: 2 });
    loseReply("DELETE");
    await files.delete("/log");
    expect(await keys()).toEqual([]);
  });

  test("if another writes after the lost reply, the outcome is unknown and the append is not repeated", async () => {
    const { files, put, onNext } = await setUp({ log: "one\n" });
    onNext("PUT", async (forward) => void (await forward().then(() => put("log", "one\ntwo\nthree\n"))));
    await failure(files.append("/log", "two\n"), "unavailable");
    expect(await textOf(files, "/log")).toBe("one\ntwo\nthree\n");
  });

  test("a missing bucket, wrong credentials and an outage are errors, never an empty folder", async () => {
    const { files: cutOff, proxy } = await setUp({ a: "a" });
    proxy.intercept = () => undefined;
    const wrong = { ...optionsFor(url), credentials: { accessKeyId: "nobody", secretAccessKey: "wrong-secret" } };
    const others = [
      await workspaceOn({ bucket: "no-such-bucket", client }),
      await workspaceOn({ bucket: Bucket, clientOptions: wrong }),
    ];
    for (const files of [cutOff, ...others.map((workspace) => workspace.as())]) {
      const calls = [
        files.ls("/"),
        files.read("/a"),
        files.stat("/a"),
        files.write("/a", "b"),
        files.grep("a"),
        files.delete("/a"),
      ];
      for (const error of await Promise.all(calls.map((call) => failure(call, "unavailable"))))
        expect(error.message).not.toMatch(/127\.0|secret/);
    }
    proxy.intercept = undefined;
    expect(await textOf(cutOff, "/a")).toBe("a");
  });

  test("a server that ignores conditions is not written to", async () => {
    const { files, proxy, keys } = await setUp();
    proxy.intercept = ({ method }, forward) => (method === "PUT" ? { status: 200, headers: {} } : forward());
    expect((await failure(files.write("/a", "a"), "unavailable")).message).toContain("ignores conditional writes");
    expect([await keys(), proxy.requests.filter((line) => line.startsWith("PUT")).length]).toEqual([[], 1]);
  });

  test("no file is hidden for looking like a probe", async () => {
    const files = (await workspaceOn({ bucket: Bucket, prefix: randomUUID(), client })).as();
    await files.write("/.cairnfs-probe-notes", "shown");
    await failure(files.write(`/a/.cairnfs-probe-${randomUUID()}`, "hidden"), "invalid_path");
    expect(await snapshot(files)).toEqual({ "/.cairnfs-probe-notes": "shown" });
  });

  test("a folder marker is a directory, and goes with it", async () => {
    const { files, keys } = await setUp({ "": "", "empty/": "", "docs/": "", "docs/a.md": "a", "docs/sub/": "" });
    expect((await files.ls("/")).entries.map(({ path, type }) => `${path} ${type}`)).toEqual([
      "/docs directory",
      "/empty directory",
    ]);
    expect(await snapshot(files)).toEqual({ "/docs/a.md": "a" });
    await files.move("/docs", "/moved");
    await files.delete("/empty");
    expect((await keys()).filter(Boolean)).toEqual(["moved/a.md"]);
  });

  test("names from a Mac are found, and changed where they are", async () => {
    const { files, keys } = await setUp({ "re\u0301sume\u0301s/cafe\u0301.md": "one\n" });
    await files.append("/résumés/café.md", "two\n");
    await files.write("/résumés/new.md", "new");
    expect(await pathsOf(files.ls("/résumés"))).toEqual(["/résumés/café.md", "/résumés/new.md"]);
    expect((await files.grep("two")).matches).toEqual([{ path: "/résumés/café.md", line: 2, text: "two" }]);
    expect(await keys()).toEqual(["re\u0301sume\u0301s/cafe\u0301.md", "re\u0301sume\u0301s/new.md"]);
    await files.delete("/résumés");
    expect(await keys()).toEqual([]);
  });

  test("of two keys that differ only in Unicode form, both show, and the exact spelling is meant", async () => {
    const { files, keys } = await setUp({ "d/é": "composed", "d/e\u0301": "decomposed", "e/é": "", "e/e\u0301": "" });
    expect(await pathsOf(files.ls("/d"))).toEqual(["/d/e\u0301", "/d/é"]);
    expect(await snapshot(files)).toMatchObject({ "/d/é": "composed", "/d/e\u0301": "decomposed" });
    await failure(files.move("/d", "/moved"), "invalid_argument");
    await files.move("/d/e\u0301", "/d/other");
    await files.delete("/e");
    expect([await keys(), await textOf(files, "/d/other")]).toEqual([["d/other", "d/é"], "decomposed"]);
  });

  test("a search says so when a key has no path of its own", async () => {
    const { files } = await setUp({ "d/é": "composed", "d/a\u0085b": "control" });
    expect((await files.ls("/d")).entries).toMatchObject([{ path: "/d/é", size: 8 }]);
    expect(await files.grep("composed", { path: "/d" })).toMatchObject({
      matches: [{ text: "composed" }],
      skipped: ["/d"],
    });
    await failure(files.delete("/d"), "denied");
  });

  test("a second grep downloads only what may match or has changed", async () => {
    const { files, put, proxy } = await setUp(
      Object.fromEntries(times(30, (n) => [`f${n}`, `an ordinary note, number ${n}`])),
    );
    expect((await files.grep("quokkafjord")).matches).toEqual([]);
    await put("f7", "a quokkafjord at last");
    proxy.requests.length = 0;
    expect((await files.grep("quokkafjord")).matches).toMatchObject([{ path: "/f7" }]);
    expect(proxy.requests.length).toBeLessThan(6);
  });

  test("an erasure makes the process forget what it had learnt of the objects", async () => {
    const { workspace, files, proxy } = await setUp(Object.fromEntries(times(30, (n) => [`f${n}`, `note ${n}`])));
    await files.grep("quokkafjord");
    await workspace.erase({ userId: "someone else" });
    proxy.requests.length = 0;
    await files.grep("quokkafjord");
    expect(proxy.requests.length).toBeGreaterThan(30);
  });

  test("tenants with look-alike ids stay apart, and erasing one empties only its prefix", async () => {
    const { prefix, keys } = await setUp();
    const workspace = await workspaceOn({ bucket: Bucket, prefix: `/${prefix}{tenantId}`, client });
    for (const tenantId of ["acme", "acme-corp", "acme/x", "acme%2Fx", ".."]) {
      await workspace.as({ tenantId }).write("/id", tenantId);
      expect(await snapshot(workspace.as({ tenantId }))).toEqual({ "/id": tenantId });
    }
    await workspace.erase({ tenantId: "acme" });
    expect(await keys()).toEqual(["%2E./id", "acme%252Fx/id", "acme%2Fx/id", "acme-corp/id"]);
    await failure(workspace.as().read("/id"), "missing_identity");
  });
});
