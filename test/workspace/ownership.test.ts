import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CompositeBackend, createFileData, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, onTestFinished, test } from "vitest";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { failure, snapshot, textOf } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";

/** A route is a backend, or the namespace of one. */
function workspaceOn(store, routes, rules = []) {
  const backends = Object.entries(routes).map(([prefix, route]) => [
    prefix,
    route.open ? route : new StoreBackend({ namespace: route }),
  ]);
  return new Workspace({ store, backend: new CompositeBackend({ routes: Object.fromEntries(backends) }), rules });
}

async function open(routes, rules?) {
  const store = await openStore("memory:");
  onTestFinished(() => store.close());
  return workspaceOn(store, routes, rules);
}

const namespacesOf = async ({ store }) => (await store.listNamespaces()).map((labels) => labels.join("/"));
const leftBy = ({ left = [] }) => left.map(({ kind, namespace, reason }) => `${kind} ${namespace.join("/")} ${reason}`);
const seed = ({ store }, namespace) => store.put(namespace, "/seed", createFileData(`seed of ${namespace}`));

/** Puts a namespace's record back to what 0.1.0 wrote, as the migration leaves it. */
async function asRecordedByFirstRelease({ store }, namespace, owner) {
  const id = spaceId("store", namespace);
  const { owner: _, ...record } = await store.ledger.record(keys.space(id));
  const puts = [{ key: keys.space(id), value: JSON.stringify({ ...record, guessedOwner: owner }) }];
  await store.ledger.engine.commit({ checks: [], puts, deletes: [] });
}

describe("a team that has a member's id", () => {
  const teamOf = { 7: "7", 8: "7" };

  test.each([
    ["looks the team up", ({ userId }) => ["teams", teamOf[userId]]],
    ["falls back on the user's id", ({ userId }) => ["teams", teamOf[userId] ?? userId]],
  ])("keeps its files when that member is erased, if the route %s", async (_, namespace) => {
    const workspace = await open({ "/team/": namespace, "/mine/": ({ userId }) => ["users", userId] });
    await workspace.as({ userId: "7" }).write("/team/plan", "ours");
    await workspace.as({ userId: "7" }).write("/mine/diary", "private");
    await workspace.as({ userId: "8" }).read("/team/plan");
    expect((await workspace.export({ userId: "7" })).files.map(({ key }) => key)).toEqual(["/diary"]);
    const receipt = await workspace.erase({ userId: "7" });
    expect(await snapshot(workspace.as({ userId: "8" }))).toEqual({ "/team/plan": "ours" });
    expect([receipt.files, leftBy(receipt)]).toEqual([1, ["store teams/7 shared"]]);
    expect((await workspace.verify()).problems).toEqual([]);
  });

  test("keeps them before any other member has run, and the model is not told that they are private", async () => {
    const workspace = await open({ "/team/": ({ userId }) => ["teams", teamOf[userId]] });
    const files = workspace.as({ userId: "7" });
    await files.write("/team/plan", "ours");
    expect(files.describe()).not.toContain("this user only");
    expect(leftBy(await workspace.erase({ userId: "7" }))).toEqual(["store teams/7 unsure"]);
    expect(await namespacesOf(workspace)).toEqual(["teams/7"]);
  });

  test("keeps them in a store where 0.1.0 recorded the member as their owner, with or without the route", async () => {
    const workspace = await open({ "/team/": ({ userId }) => ["teams", teamOf[userId]] });
    await workspace.as({ userId: "7" }).write("/team/plan", "ours");
    await asRecordedByFirstRelease(workspace, ["teams", "7"], { userId: "7" });
    for (const eraser of [workspaceOn(workspace.store, {}), workspace])
      expect((await eraser.erase({ userId: "7" })).left).toMatchObject([{ namespace: ["teams", "7"], files: 1 }]);
    expect(await namespacesOf(workspace)).toEqual(["teams/7"]);
  });
});

describe("what a route states", () => {
  test("ownedBy makes a looked-up namespace a user's, or a passed-through one nobody's", async () => {
    const accountOf = { ann: "a-1" };
    const workspace = await open({
      "/account/": new StoreBackend({ namespace: ({ userId }) => [accountOf[userId]], ownedBy: ["userId"] }),
      "/team/": new StoreBackend({ namespace: ({ userId }) => ["teams", userId], ownedBy: [] }),
    });
    for (const path of ["/account/a", "/team/a"]) await workspace.as({ userId: "ann" }).write(path, "x");
    expect(await workspace.erase({ userId: "ann" })).not.toHaveProperty("left");
    expect(await namespacesOf(workspace)).toEqual(["teams/ann"]);
  });

  test.each([[["user"]], ["userId"], [["tenantId"]]])("ownedBy %j is refused where it cannot hold", (ownedBy) => {
    expect(() => new StoreBackend({ namespace: ["users", "{userId}"], ownedBy })).toThrow(/ownedBy/);
  });

  test("it is recorded, so that a workspace without the route erases the same", async () => {
    const workspace = await open({ "/m/": ["users", "{userId}"], "/t/": ["tenants", "{tenantId}"] });
    await seed(workspace, ["users", "ann"]);
    for (const path of ["/m/a", "/t/a"]) await workspace.as({ tenantId: "ann", userId: "ann" }).write(path, "x");
    await workspaceOn(workspace.store, {}).erase({ tenantId: "ann", userId: "ann" });
    expect(await namespacesOf(workspace)).toEqual(["tenants/ann"]);
  });

  test("it covers what was seeded for users who never ran, and what 0.1.0 stored", async () => {
    const workspace = await open({ "/m/": ["tenants", "{tenantId}", "users", "{userId}"] });
    for (const [tenant, user] of ["11", "12", "21"]) await seed(workspace, ["tenants", tenant, "users", user]);
    await asRecordedByFirstRelease(workspace, ["tenants", "1", "users", "1"], { tenantId: "1", userId: "1" });
    expect(await workspace.erase({ tenantId: "1" })).toMatchObject({ files: 2 });
    expect(await namespacesOf(workspace)).toEqual(["tenants/2/users/1"]);
  });
});

describe("a namespace that only looks like a user's", () => {
  const USER = { tenantId: "9", userId: "1" };

  test.each([
    ["beneath their bare id", { "/mine/": ["{userId}"], "/team/": ["{tenantId}", "team"] }, ["1", "team"], ["1"]],
    ["where no route leads", { "/mine/": ["{userId}"] }, ["1", "invoices"], ["1"]],
    ["beneath a label", { "/mine/": ["a", "{userId}"], "/t/": ["a", "{tenantId}", "t"] }, ["a", "1", "t"], ["a", "1"]],
  ])("%s is neither exported nor erased, and is named", async (_, routes, theirs, own) => {
    const workspace = await open(routes);
    await seed(workspace, theirs);
    await workspace.as(USER).write("/mine/diary", "private");
    const exported = await workspace.export(USER);
    expect(exported.files.map(({ namespace }) => namespace)).toEqual([own]);
    const receipt = await workspace.erase(USER);
    expect(await namespacesOf(workspace)).toEqual([theirs.join("/")]);
    for (const answer of [exported, receipt]) expect(leftBy(answer)).toEqual([`store ${theirs.join("/")} unsure`]);
  });

  test("goes once the caller states that it is theirs, also in a second erasure", async () => {
    const workspace = await open({ "/mine/": ["{userId}"] });
    await seed(workspace, ["1", "preferences"]);
    const { left } = await workspace.erase(USER);
    expect((await workspace.export(USER, { also: left })).files).toHaveLength(1);
    expect(await workspace.erase(USER, { also: left })).toMatchObject({ files: 1 });
    expect(await namespacesOf(workspace)).toEqual([]);
    await failure(workspace.erase(USER, { also: [["1"]] }), "invalid_argument");
  });

  test("stays if a tenant's route leads to the very same one", async () => {
    const workspace = await open({ "/mine/": ["{userId}"], "/team/": ["{tenantId}"] });
    await seed(workspace, ["1"]);
    await workspace.as(USER).write("/mine/diary", "private");
    expect(leftBy(await workspace.erase(USER))).toEqual(["store 1 unsure"]);
  });

  test("stays, with all beneath it, if another tenant's user of that id is led there", async () => {
    const workspace = await open({ "/mine/": ["users", "{userId}"] });
    await seed(workspace, ["users", "1", "preferences"]);
    for (const tenantId of ["8", "9"]) await workspace.as({ tenantId, userId: "1" }).append("/mine/a", tenantId);
    expect(leftBy(await workspace.erase(USER))).toEqual(["store users/1 shared", "store users/1/preferences unsure"]);
    // The erased user's lines are still there, and are not the other's to export.
    const exported = await workspace.export({ tenantId: "8", userId: "1" });
    expect([exported.files, leftBy(exported)[0]]).toEqual([[], "store users/1 shared"]);
  });

  test("stays if the user of that id who has no tenant wrote there, but not for a seed without the tenant", async () => {
    const workspace = await open({ "/mine/": ["users", "{userId}"] });
    await workspace.admin({ userId: "1" }).write("/mine/seed", "x");
    expect(await workspace.erase(USER, { dryRun: true })).toMatchObject({ files: 1 });
    await workspace.as({ userId: "1" }).write("/mine/diary", "x");
    expect(leftBy(await workspace.erase(USER))).toEqual(["store users/1 unsure"]);
  });

  test("stays if someone else put something under the bare id, which may be their team's", async () => {
    const workspace = await open({ "/mine/": ["{userId}"], "/labelled/": ["users", "{userId}"] });
    for (const namespace of [["1"], ["users", "1"]])
      await workspace.store.put(namespace, "a", {}, { context: { userId: "2" } });
    expect(leftBy(await workspace.erase({ userId: "1" }))).toEqual(["store 1 shared"]);
    expect(await namespacesOf(workspace)).toEqual(["1"]);
  });

  test("a folder stays if another route's can lie inside it", async () => {
    const data = scratchFolder();
    const workspace = await open({
      "/mine/": new FilesystemBackend({ rootDir: join(data, "{userId}") }),
      "/team/": new FilesystemBackend({ rootDir: join(data, "{tenantId}", "team") }),
    });
    await workspace.as({ tenantId: "1", userId: "2" }).write("/team/plan", "tenant 1's");
    expect((await workspace.export(USER)).files).toEqual([]);
    expect((await workspace.erase(USER)).left).toMatchObject([{ route: "/mine", reason: "unsure" }]);
    expect(readFileSync(join(data, "1/team/plan"), "utf8")).toBe("tenant 1's");
  });

  test("the threads and the journal of the user who has no tenant stay, until they are stated", async () => {
    const workspace = await open({ "/shared/": ["shared"] });
    const alone = workspace.as({ userId: "1", threadId: "t", runId: "alone" });
    for (const path of ["/draft", "/shared/a"]) await alone.write(path, "x");
    await alone.read("/draft");
    const receipt = await workspace.erase(USER);
    expect(await textOf(alone, "/draft")).toBe("x");
    expect(leftBy(receipt)).toEqual(["actor /1 unsure", "thread /1/t unsure"]);
    await workspace.erase(USER, { also: receipt.left });
    expect((await workspace.journal.search()).filter(({ context }) => context.userId)).toEqual([]);
  });
});

test("erasing one tenant's user leaves that name in another tenant's record", async () => {
  const rules = [
    { path: "/shared/ask", access: "ask" },
    { path: "/people/", access: "deny" },
  ];
  const workspace = await open(
    { "/shared/": ["shared"], "/homes/{userId}/": ["homes", "{tenantId}", "{userId}"] },
    rules,
  );
  for (const tenantId of ["acme", "globex"]) {
    const bob = workspace.as({ tenantId, userId: "bob" });
    const { approvalId } = await failure(bob.append("/shared/ask", tenantId), "approval_required");
    await workspace.approvals.approve(approvalId, { by: "dana" });
    for (const path of ["/homes/dana/diary", "/people/dana/notes"]) await failure(bob.read(path), "denied");
    await workspace.as({ tenantId, userId: "bob", operator: "dana" }).append("/shared/log", tenantId);
  }
  const recordOf = async (tenantId) => ({
    journal: await workspace.journal.search({ tenantId }),
    requests: await workspace.approvals.list({ tenantId, status: "all" }),
  });
  const globex = await recordOf("globex");
  await workspace.erase({ tenantId: "acme", userId: "dana" });
  expect(await recordOf("globex")).toEqual(globex);
  // Only a route says that a name in a path is a user's.
  expect(JSON.stringify(await recordOf("acme")).match(/[^"]*dana[^"]*/g)).toEqual(["/people/dana/notes"]);
  expect((await workspace.verify()).problems).toEqual([]);
});

describe("a route by thread", () => {
  const ANN = { tenantId: "acme", userId: "ann", threadId: "t" };

  async function withNotes() {
    const workspace = await open({ "/notes/": ["threads", "{threadId}"] });
    await workspace.as(ANN).write("/notes/a", "ann's");
    await workspace.as({ ...ANN, userId: "bob", threadId: "other" }).write("/notes/a", "bob's");
    return workspace;
  }

  test("is covered by deleteThread, history and all", async () => {
    const workspace = await withNotes();
    expect(await workspace.deleteThread(ANN, { dryRun: true })).toEqual({ files: 1 });
    await failure(workspace.deleteThread(ANN, { dryrun: true }), "invalid_argument");
    expect(await workspace.deleteThread({ ...ANN, runId: "tidy" })).toEqual({ files: 1 });
    await failure(workspace.as(ANN).read("/notes/a", { version: 1 }), "not_found");
    expect(await namespacesOf(workspace)).toEqual(["threads/other"]);
    expect((await workspace.verify()).problems).toEqual([]);
  });

  test.each([[{ userId: "ann" }], [{ tenantId: "acme", userId: "ann" }]])(
    "is exported and erased with %j",
    async (who) => {
      const workspace = await withNotes();
      expect((await workspace.export(who)).files.map(({ text }) => text)).toEqual(["ann's"]);
      await workspace.erase(who);
      expect(await namespacesOf(workspace)).toEqual(["threads/other"]);
    },
  );

  test("is named instead once another tenant has used the thread's id", async () => {
    const workspace = await withNotes();
    await workspace.as({ ...ANN, tenantId: "globex" }).write("/notes/b", "globex's");
    const who = { tenantId: "acme", userId: "ann" };
    for (const answer of [await workspace.deleteThread(ANN), await workspace.export(who), await workspace.erase(who)])
      expect(leftBy(answer)).toEqual(["store threads/t shared"]);
    expect(await workspace.store.count(["threads", "t"])).toBe(2);
  });

  test("is found by a field that only the thread's runs had", async () => {
    const workspace = await open({ "/notes/": ["{projectId}", "{threadId}"] });
    await workspace.as({ ...ANN, projectId: "apollo" }).write("/notes/a", "x");
    expect(await workspace.deleteThread(ANN)).toEqual({ files: 1 });
  });

  test("on disk is named by deleteThread, and erased with its user", async () => {
    const data = scratchFolder();
    const workspace = await open({ "/out/": new FilesystemBackend({ rootDir: join(data, "{threadId}") }) });
    await workspace.as(ANN).write("/out/report", "for people");
    expect((await workspace.deleteThread(ANN)).left).toMatchObject([{ route: "/out", reason: "outside" }]);
    expect(existsSync(join(data, "t/report"))).toBe(true);
    await workspace.erase({ userId: "ann" });
    expect(existsSync(join(data, "t"))).toBe(false);
  });
});

test("a place does not become one user's when retention removes the entries of its other author", async () => {
  let now = Date.now();
  const store = await openStore("memory:", { now: () => now });
  onTestFinished(() => store.close());
  const routes = {
    "/joint/": new StoreBackend({ namespace: ["users", "{userId}"] }),
    "/own/": new StoreBackend({ namespace: ["homes", "{tenantId}", "{userId}"] }),
  };
  const retention = { maxVersions: 1, maxJournalAgeSeconds: 60 };
  const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }), retention });
  const ann = { tenantId: "acme", userId: "ann" };
  await workspace.as({ ...ann, tenantId: "globex" }).write("/joint/a", "globex's line\nend");
  await workspace.as(ann).edit("/joint/a", "end", "acme's line");
  for (const text of ["old", "new"]) await workspace.as(ann).write("/own/a", text);
  now += 3_600_000;
  await workspace.gc();
  expect(await workspace.journal.runs({ tenantId: "globex" })).toEqual([]);
  const exported = await workspace.export(ann);
  expect(exported.files.map(({ text }) => text)).toEqual(["new"]);
  for (const answer of [exported, await workspace.erase(ann)])
    expect(leftBy(answer)).toEqual(["store users/ann unsure"]);
});

test("erasing a tenant names its users' namespaces that do not depend on it", async () => {
  const workspace = await open({ "/m/": ["users", "{userId}"] });
  await workspace.as({ tenantId: "acme", userId: "ann" }).write("/m/a", "x");
  await workspace.as({ tenantId: "globex", userId: "bob" }).write("/m/a", "x");
  expect(leftBy(await workspace.erase({ tenantId: "acme" }))).toEqual(["store users/ann unsure"]);
});

test("an erased operator does not make the namespace that they acted in look shared", async () => {
  const workspace = await open({ "/m/": ["users", "{userId}"] });
  await workspace.as({ userId: "ann", operator: "dana" }).write("/m/a", "x");
  await workspace.store.put(["users", "ann"], "b", {}, { context: { userId: "dana" } });
  await workspace.erase({ userId: "dana" });
  expect(await workspace.erase({ userId: "ann" })).toMatchObject({ files: 2 });
});

test("an erasure names what the party put, wrote under earlier routes, or had a project to itself in", async () => {
  const earlier = await open({ "/m/": ["users", "{userId}"], "/p/": ["projects", "{projectId}"], "/s/": ["shared"] });
  const acme = { tenantId: "acme", userId: "ann" };
  for (const path of ["/m/a", "/p/a", "/s/a"]) await earlier.as({ ...acme, projectId: "own" }).write(path, "x");
  for (const tenantId of ["acme", "globex"]) await earlier.as({ tenantId, projectId: "joint" }).write("/p/a", "x");
  await asRecordedByFirstRelease(earlier, ["users", "ann"], { userId: "ann" });
  await earlier.store.put(["billing", "acme"], "plan", {}, { context: acme });
  const workspace = workspaceOn(earlier.store, { "/p/": ["projects", "{projectId}"], "/s/": ["shared"] });
  expect(leftBy(await workspace.erase({ tenantId: "acme" }))).toEqual([
    "store billing/acme unsure",
    "store projects/own unsure",
    "store users/ann unsure",
  ]);
});

test("a tenant's folders are exported and erased even if no run was ever led to them", async () => {
  const data = scratchFolder();
  const workspace = await open({
    "/home/": new FilesystemBackend({ rootDir: join(data, "{tenantId}/users/{userId}") }),
  });
  for (const folder of ["1/users/2", "1/users/a%2Fb", "2/users/2"]) {
    mkdirSync(join(data, folder), { recursive: true });
    writeFileSync(join(data, folder, "upload"), folder);
  }
  expect((await workspace.export({ userId: "2" })).files.map(({ text }) => text).sort()).toEqual([
    "1/users/2",
    "2/users/2",
  ]);
  expect(await workspace.erase({ tenantId: "1" })).toMatchObject({ files: 2 });
  expect([readdirSync(join(data, "1/users")), readdirSync(join(data, "2/users"))]).toEqual([[], ["2"]]);
});

test("a workspace without the route names a user's folder, and keeps its history", async () => {
  const workspace = await open({ "/home/": new FilesystemBackend({ rootDir: join(scratchFolder(), "{userId}") }) });
  await workspace.as({ userId: "ann" }).write("/home/a", "x");
  const { left } = await workspaceOn(workspace.store, {}).erase({ userId: "ann" });
  expect(left).toMatchObject([{ kind: "mirror", reason: "outside" }]);
  const stated = await workspaceOn(workspace.store, {}).erase({ userId: "ann" }, { also: left, dryRun: true });
  expect(stated.left).toEqual(left);
  expect(await workspace.erase({ userId: "ann" })).toMatchObject({ files: 1 });
});

test("a dry run gives the receipt of the real erasure, and changes no row and no file", async () => {
  const data = scratchFolder();
  const home = new FilesystemBackend({ rootDir: join(data, "{userId}") });
  const workspace = await open({ "/m/": ["{userId}"], "/shared/": ["shared"], "/home/": home }, [
    { path: "/shared/ask", access: "ask" },
  ]);
  const files = workspace.as({ userId: "ann", threadId: "t" });
  for (const path of ["/m/a", "/shared/a", "/home/a", "/draft"]) await files.write(path, "x");
  await failure(files.write("/shared/ask", "x"), "approval_required");
  await seed(workspace, ["ann", "maybe"]);
  const rows = () => workspace.store.ledger.rows({ from: "!", to: "~" });
  const before = await rows();

  const { erasedAt: _, dryRun, ...preview } = await workspace.erase({ userId: "ann" }, { dryRun: true });
  await failure(workspace.erase({ userId: "ann" }, { dryRun: "yes" }), "invalid_argument");
  await failure(workspace.erase({ userId: "ann" }, { dryrun: true }), "invalid_argument");
  expect([dryRun, await rows(), existsSync(join(data, "ann/a"))]).toEqual([true, before, true]);
  expect(preview).toMatchObject({ files: 3, requests: 1, redactedPages: 1, threads: ["t"], left: { length: 1 } });
  expect(await workspace.erase({ userId: "ann" })).toEqual({ ...preview, erasedAt: expect.any(String) });
});
