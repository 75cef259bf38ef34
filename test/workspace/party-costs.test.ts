// A call about one user, tenant, thread, path or time reads the same rows however many others there are.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";
import { failure, times } from "../../src/testing/fixtures.ts";

const START = Date.UTC(2026, 0, 1);
const USER = { tenantId: "acme", userId: "user-3" };
const folder = mkdtempSync(join(tmpdir(), "cairnfs-"));

/** Two tenants with the same user ids, thread ids and run ids, and a small third. Three processes take turns. */
async function storeWith(users) {
  const inner = memoryEngine();
  const tally = { rows: 0 };
  const counted =
    (method) =>
    async (...args) => {
      const rows = await inner[method](...args);
      tally.rows += Math.max(rows.length, 1);
      return rows;
    };
  const { name, durable, singleWriter } = inner;
  const commit = (change) => inner.commit(change);
  const engine = { name, durable, singleWriter, get: counted("get"), scan: counted("scan"), commit, close() {} };
  const routes = {
    "/me/": new StoreBackend({ namespace: ["tenants", "{tenantId}", "users", "{userId}"] }),
    "/notes/": new StoreBackend({ namespace: ["notes", "{tenantId}", "{userId}", "{threadId}"] }),
    "/team/": new StoreBackend({ namespace: ["teams", "{tenantId}"] }),
    "/shared/": new StoreBackend({ namespace: ["shared"] }),
    "/home/": new FilesystemBackend({ rootDir: join(folder, String(users), "{tenantId}/{userId}") }),
  };
  let at = START;
  const workspaces = [];
  for (const lane of [0, 1, 2]) {
    const store = await openStore(engine, { now: () => at });
    store.ledger.lanes.numberIn = () => lane;
    const rules = [{ path: "/notes/final", access: "ask" }];
    workspaces.push(new Workspace({ store, backend: new CompositeBackend({ routes }), rules }));
  }
  const parties = times(users, (user) => ["acme", "globex"].map((tenantId) => ({ tenantId, userId: `user-${user}` })));
  for (const party of [{ tenantId: "small", userId: "only" }, ...parties.flat()]) {
    for (const [index, workspace] of workspaces.entries()) {
      at += 1000;
      const files = workspace.as({ ...party, threadId: index ? "main" : `of-${party.userId}`, runId: `run-${index}` });
      const own = `/shared/${party.userId}.md`;
      for (const path of ["/me/a", "/notes/a", "/team/a", "/draft", own, ...(index ? [] : ["/home/a"])])
        await files.append(path, "x");
      await files.read(own);
      await failure(files.write("/notes/final", String(index)), "approval_required");
    }
  }
  return { workspace: workspaces[0], workspaces, tally };
}

const sides = [];
beforeAll(async () => {
  sides.push(await storeWith(6), await storeWith(60));
}, 120_000);
afterAll(async () => {
  for (const workspace of sides.flatMap((side) => side.workspaces)) await workspace.close();
  rmSync(folder, { recursive: true });
});

const QUERIES = {
  "a tenant's user": USER,
  "a user in every tenant": { userId: "user-3" },
  "a tenant": { tenantId: "small" },
};
const IN_JOURNAL = {
  ...QUERIES,
  "a thread": { threadId: "of-user-3" },
  "a user's thread, whose id everyone has": { userId: "user-3", threadId: "main" },
  "a time": { since: new Date(START + 10_000), until: new Date(START + 14_000) },
};
const calls = (queries, name, call) =>
  Object.entries(queries).map(([whose, query]) => [`${name} of ${whose}`, (workspace) => call(workspace, query)]);

test.each([
  ...calls(IN_JOURNAL, "the runs", ({ journal }, query) => journal.runs(query)),
  ...calls(IN_JOURNAL, "the entries", ({ journal }, query) => journal.search(query)),
  ...calls(QUERIES, "the open requests", ({ approvals }, query) => approvals.list(query)),
  ...calls(QUERIES, "all requests", ({ approvals }, query) => approvals.list({ ...query, status: "all" })),
  ...calls(QUERIES, "the export", async (workspace, party) => (await workspace.export(party)).files),
  ["a large tenant's newest runs", ({ journal }) => journal.runs({ tenantId: "acme", limit: 1 })],
  ["the entries of a path", ({ journal }) => journal.search({ path: "/shared/user-3.md" })],
  [
    "deleting a thread",
    async (workspace) => times((await workspace.deleteThread({ ...USER, threadId: "main" })).files, String),
  ],
])("%s: ten times the users cost at most a fifth more rows", async (_, call) => {
  const results = [];
  for (const { workspace, tally } of sides) {
    tally.rows = 0;
    results.push({ answer: (await call(workspace)).length, rows: tally.rows });
  }
  const [few, many] = results;
  expect([few.answer > 0, many.answer]).toEqual([true, few.answer]);
  expect(many.rows).toBeLessThanOrEqual(few.rows * 1.2);
});
