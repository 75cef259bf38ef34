import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CairnError, CompositeBackend, FilesystemBackend, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, test } from "vitest";
import { hookedStore } from "../support/failing-engine.ts";
import { runScript } from "../support/processes.ts";
import { scratchFolder } from "../support/scratch.ts";

const SLOW = { timeout: 240_000 };
const nameAt = (index) => `d${index % 7}/${String(index).padStart(5, "0")}.md`;
/** Some are too long to be kept in their item's row. */
const textOf = (name) => name.repeat(name.endsWith("7.md") ? 100 : 1);

async function worldOf(count, { rules, quota, from = "/a/old" } = {}) {
  const { store, hooks } = await hookedStore();
  const disk = scratchFolder();
  const routes = {
    "/a/": new StoreBackend({ namespace: ["a", "{tenantId}"] }),
    "/b/": new StoreBackend({ namespace: ["b", "{tenantId}"], quota }),
    "/disk/": new FilesystemBackend({ rootDir: disk }),
  };
  const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }), rules });
  const admin = workspace.admin({ tenantId: "acme" });
  const names = Array.from({ length: count }, (_, index) => nameAt(index)).sort();
  await Promise.all(names.map((name) => admin.write(`${from}/${name}`, textOf(name))));
  const namesIn = async (directory) =>
    (await admin.glob(`${directory}/**`, { limit: 20_000 })).entries.map(({ path }) =>
      path.slice(directory.length + 1),
    );
  const expectWhole = async (directory) => {
    expect(await namesIn(directory)).toEqual(names);
    for (const name of names) expect((await admin.read(`${directory}/${name}`)).text).toBe(textOf(name));
  };
  const files = workspace.as({ tenantId: "acme", runId: "run" });
  return { workspace, hooks, admin, files, names, namesIn, expectWhole, disk };
}

/** Whether a commit writes or deletes many files, as against journalling reads. */
const isBatch = (method, commit) => method === "commit" && commit.puts.length > 200;

/** Repeats the call, with an outage at its second batch each time, until it gets through. Gives the number of outages. */
async function interruptedAtEachCommit({ hooks }, call, duringOutage = () => {}) {
  for (let outages = 0; ; outages++) {
    let batches = 0;
    // Every other time the commit lands, and only its reply is lost.
    hooks[outages % 2 ? "after" : "before"] = (...args) => {
      if (isBatch(...args) && ++batches === 2) throw new CairnError("unavailable");
    };
    const error = await call().then(
      () => undefined,
      (thrown) => thrown,
    );
    hooks.before = hooks.after = undefined;
    if (!error) return outages;
    expect(error.code).toBe("unavailable");
    await duringOutage();
  }
}

async function batchesOf({ hooks }, call) {
  let batches = 0;
  hooks.after = (...args) => void (isBatch(...args) && batches++);
  await call();
  hooks.after = undefined;
  return batches;
}

/** Runs `meanwhile` once, when the first batch has landed. */
function afterFirstBatch({ hooks }, meanwhile) {
  hooks.after = (...args) => {
    if (!isBatch(...args)) return;
    hooks.after = undefined;
    void meanwhile();
  };
}

describe("a move within the store", SLOW, () => {
  test("is one commit up to 10,000 files, and takes many beyond that", async () => {
    const world = await worldOf(10_000);
    expect(await batchesOf(world, () => world.files.move("/a/old", "/a/new"))).toBe(1);
    await world.admin.write("/a/new/one-more.md", "");
    expect(await batchesOf(world, () => world.files.move("/a/new", "/a/newer"))).toBe(40);
  });

  test.each(["/a/new", "/b/new"])("to %s has each file in one place at every interruption, and goes on", async (to) => {
    const world = await worldOf(10_100);
    const { files, names, namesIn, workspace } = world;
    const outages = await interruptedAtEachCommit(
      world,
      () => files.move("/a/old", to),
      async () => expect([...(await namesIn(to)), ...(await namesIn("/a/old"))]).toEqual(names),
    );
    expect(outages).toBeGreaterThan(20);
    await world.expectWhole(to);
    expect(await namesIn("/a/old")).toEqual([]);
    expect((await workspace.verify()).problems).toEqual([]);

    // It is finished, so a new directory of the old name is not more of it.
    await files.write("/a/old/later.md", "");
    await expect(files.move("/a/old", to)).rejects.toMatchObject({ code: "exists" });
  });

  test("takes a file as it is by its turn, leaves out one that has gone, and can be reverted", async () => {
    const world = await worldOf(10_100);
    const { files, admin, names, workspace } = world;
    const [edited, deleted] = [names[5000], names[9000]];
    afterFirstBatch(world, () =>
      Promise.all([admin.append(`/a/old/${edited}`, "!"), admin.delete(`/a/old/${deleted}`)]),
    );
    expect((await files.move("/a/old", "/a/new")).files).toBe(10_099);
    const left = names.filter((name) => name !== deleted);
    expect(await world.namesIn("/a/new")).toEqual(left);
    expect((await admin.read(`/a/new/${edited}`)).text).toBe(`${textOf(edited)}!`);

    expect((await workspace.revert("run")).conflicts).toEqual([]);
    expect([await world.namesIn("/a/old"), await world.namesIn("/a/new")]).toEqual([left, []]);
    expect((await admin.read(`/a/old/${edited}`)).text).toBe(`${textOf(edited)}!`);
  });

  test("does not replace a file that appears at its destination meanwhile", async () => {
    const world = await worldOf(10_100);
    const { files, admin, names } = world;
    afterFirstBatch(world, () => admin.write(`/a/new/${names[5000]}`, "mine"));
    await expect(files.move("/a/old", "/a/new")).rejects.toMatchObject({ code: "exists" });
    expect((await admin.read(`/a/new/${names[5000]}`)).text).toBe("mine");
    expect(await world.namesIn("/a/old")).toEqual(names.slice(5000));
  });
});

describe("a change in batches", SLOW, () => {
  const last = `d6/01196.md`;

  test.each([
    ["a rule on its last file", { rules: [{ path: `/b/new/${last}`, access: "read-only" }] }, "denied"],
    ["the quota of files", { quota: { maxFiles: 1199 } }, "quota_exceeded"],
    ["the quota of bytes", { quota: { maxBytes: 100_000 } }, "quota_exceeded"],
    ["a directory where its last file goes", { inTheWay: `/b/new/${last}/x` }, "is_directory"],
    ["a file where its last directory goes", { inTheWay: "/b/new/d6" }, "not_directory"],
  ])("that would meet %s does not begin", async (_, { inTheWay, ...options }, code) => {
    const { files, admin, namesIn } = await worldOf(1200, options);
    if (inTheWay) await admin.write(inTheWay, "");
    await expect(files.copy("/a/old", "/b/new", { overwrite: true })).rejects.toMatchObject({ code });
    expect(await namesIn("/b/new")).toHaveLength(inTheWay ? 1 : 0);
  });

  test("counts what it replaces toward the quota only once", async () => {
    const world = await worldOf(1200, { quota: { maxFiles: 1200 } });
    for (const overwrite of [false, true]) await world.files.copy("/a/old", "/b/new", { overwrite });
    await world.expectWhole("/b/new");
  });

  test("deletes nothing if a rule protects its last file", async () => {
    const world = await worldOf(1200, { rules: [{ path: `/a/old/${last}`, access: "append-only" }] });
    await expect(world.files.delete("/a/old")).rejects.toMatchObject({ code: "denied" });
    await world.expectWhole("/a/old");
  });

  test("is one request under ask", async () => {
    const world = await worldOf(1200, { rules: [{ path: `/b/new/${last}`, access: "ask" }] });
    const { approvalId } = await world.files.copy("/a/old", "/b/new").catch((error) => error);
    expect(await world.namesIn("/b/new")).toEqual([]);
    await world.workspace.approvals.approve(approvalId, { by: "ann" });
    await world.expectWhole("/b/new");
  });

  test("finishes an interrupted delete, which a revert brings back, and leaves other tenants alone", async () => {
    const world = await worldOf(2600);
    const other = world.workspace.as({ tenantId: "other" });
    await other.write(`/a/old/${last}`, "theirs");
    expect(await interruptedAtEachCommit(world, () => world.files.delete("/a/old"))).toBeGreaterThan(3);
    expect(await world.namesIn("/a/old")).toEqual([]);
    expect((await other.read(`/a/old/${last}`)).text).toBe("theirs");
    await world.workspace.revert("run");
    await world.expectWhole("/a/old");
  });

  test("finishes an interrupted copy, writes no file twice, and refuses to repeat a finished one", async () => {
    const world = await worldOf(2350);
    const copy = () => world.files.copy("/a/old", "/a/new");
    expect(await interruptedAtEachCommit(world, copy)).toBeGreaterThan(3);
    await world.expectWhole("/a/new");
    expect(await world.admin.history(`/a/new/${world.names[0]}`)).toHaveLength(1);
    await expect(copy()).rejects.toMatchObject({ code: "exists" });
  });

  test("moves to a disk, and back through interruptions", async () => {
    const world = await worldOf(1100);
    const { files, disk, names } = world;
    await files.move("/a/old", "/disk/out");
    expect(await world.namesIn("/a/old")).toEqual([]);
    for (const name of names) expect(readFileSync(join(disk, "out", name), "utf8")).toBe(textOf(name));

    const move = () => files.move("/disk/out", "/b/new");
    let batches = 0;
    world.hooks.before = (...args) => {
      if (isBatch(...args) && ++batches === 3) throw new CairnError("unavailable");
    };
    await expect(move()).rejects.toMatchObject({ code: "unavailable" });
    expect([await world.namesIn("/b/new"), await world.namesIn("/disk/out")]).toEqual([names.slice(0, 500), names]);
    await move();
    await world.expectWhole("/b/new");
    expect(readdirSync(disk)).toEqual([]);
  });
});

test("a move or a copy within a namespace neither reads nor stores the bytes again", async () => {
  const { store } = await hookedStore({ cacheBytes: 1 });
  const workspace = new Workspace({ store, backend: new StoreBackend({ namespace: ["a"] }) });
  const files = workspace.as();
  const text = `${randomBytes(500_000).toString("hex")} needle`;
  await files.write("/old/file", text);
  const { commit, get } = store.ledger.engine;
  let largest = 0;
  const measure = (rows) => {
    for (const row of rows) largest = Math.max(largest, row?.data?.length ?? 0);
    return rows;
  };
  store.ledger.engine.commit = (change) => measure(change.puts) && commit(change);
  store.ledger.engine.get = (...args) => get(...args).then(measure);
  await files.move("/old", "/new");
  await files.copy("/new/file", "/copy");
  // Only the grep signature travels.
  expect(largest).toBeLessThan(text.length / 3);
  await files.delete("/new");
  await workspace.gc();
  expect((await files.grep("needle")).matches.map(({ path }) => path)).toEqual(["/copy"]);
  expect((await files.read("/copy")).text).toBe(text);
  expect((await workspace.verify()).problems).toEqual([]);
});

test("a move holds only a batch of its bytes at a time, in a small heap", SLOW, async () => {
  const file = join(scratchFolder(), "store.db");
  await runScript("test/support/large-mover.ts", [file, "fill"]);
  const env = { NODE_OPTIONS: "--max-old-space-size=96" };
  const { files, bytes, mostBufferBytes } = JSON.parse(await runScript("test/support/large-mover.ts", [file], { env }));
  expect(files).toBe(20_000);
  expect(mostBufferBytes).toBeLessThan(bytes / 2);
});
