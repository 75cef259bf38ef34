// The indexes of the journal, of runs and of requests give what reading everything gives, and never outlive an erasure.
import { CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { copyStore } from "cairnfs/import";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";
import { unindexPage } from "../../src/ledger/commit/page-index.ts";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { readsOfVersion } from "../../src/ledger/journal/journal.ts";
import { pagesOfSpace } from "../../src/ledger/journal/pages.ts";
import { dropRunsWithoutPages, runsUnder } from "../../src/ledger/rows/runs.ts";
import { failure, times } from "../../src/testing/fixtures.ts";
import { watched } from "../../src/testing/watched-engine.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";
import { expectSearchesAgree, expectSoundPointers } from "../support/pointers.ts";
import { scratchFolder } from "../support/scratch.ts";

const SHARED = spaceId("store", ["shared"]);
const ANN = { tenantId: "acme", userId: "ann" };
const START = Date.UTC(2026, 0, 1);

/** Workspaces that stand for processes on one database. Each writes in a lane of its own. */
async function processes(count) {
  const inner = memoryEngine();
  const clock = { at: START };
  const backend = new CompositeBackend({
    routes: {
      "/shared/": new StoreBackend({ namespace: ["shared"] }),
      "/me/": new StoreBackend({ namespace: ["users", "{tenantId}", "{userId}"] }),
    },
  });
  const rules = [
    { path: "/shared/ask*", access: "ask" },
    { path: "/shared/secret", access: "deny" },
  ];
  const open = async (engine, lane = 0) => {
    const store = await openStore(engine, { now: () => clock.at - 700 * lane });
    onTestFinished(() => store.close());
    store.ledger.lanes.numberIn = () => lane;
    return new Workspace({ store, backend, rules });
  };
  const watches = times(count, () => watched(inner));
  const all = await Promise.all(watches.map(({ engine }, lane) => open(engine, lane)));
  return { all, clock, open, watches };
}

const everyRow = async ({ store }) => JSON.stringify(await store.ledger.rows({ from: "!", to: "~" }));

test("searches agree with the whole journal after any mix of calls, erasures and backups", ALL_THE_TIME, async () => {
  const step = fc.record({
    kind: fc.constantFrom(
      ..."write write append append read ls glob many ask approve denied put erase backup".split(" "),
    ),
    process: fc.nat(2),
    path: fc.constantFrom("/shared/a", "/shared/a.md", "/shared/d/a", "/me/a", "/draft"),
    waitMs: fc.constantFrom(0, 0, 0, 400, 70_000, -900),
    context: fc.record(
      {
        tenantId: fc.constantFrom("acme", "globex"),
        userId: fc.constantFrom("ann", "anna"),
        threadId: fc.constantFrom("t", "u"),
        runId: fc.constantFrom("r", "r", "s"),
      },
      { requiredKeys: ["runId"] },
    ),
    repeats: fc.integer({ min: 1, max: 4 }),
  });
  const property = fc.property(fc.array(step, { minLength: 15, maxLength: 40 }), async (steps) => {
    const { all, clock, open } = await processes(3);
    const backup = await open(memoryEngine());
    for (const { kind, process, path, waitMs, context, repeats } of steps) {
      const workspace = all[process];
      const files = workspace.as(context);
      const { tenantId, userId = "ann" } = context;
      const calls = {
        write: () => files.write(path, "x"),
        append: () => files.append(path, "x"),
        read: () => files.read(path),
        ls: () => files.ls("/shared"),
        glob: () => files.grep("x", { path: "/shared" }),
        many: () => Promise.all(times(24, (index) => files.write(`/shared/${index % (repeats * 6)}/${index}`, "x"))),
        ask: () => files.write(`/shared/ask${repeats}`, "x"),
        approve: async () =>
          workspace.approvals.approve((await workspace.approvals.list())[0]?.id ?? "", { by: "ann" }),
        denied: () => files.read("/shared/secret"),
        put: () => workspace.store.put(["users", "acme", "ann"], "item", {}, { context }),
        erase: () => workspace.erase({ tenantId, userId }),
        backup: () => copyStore(workspace.store, backup.store),
      };
      for (let count = ["erase", "backup"].includes(kind) ? 1 : repeats; count > 0; count--) {
        clock.at += waitMs;
        await calls[kind]().catch((error) => expect(error.code).toMatch(/not_found|denied|approval|identity|conflict/));
      }
      await workspace.journal.flush();
    }
    await copyStore(all[0].store, backup.store);
    for (const workspace of [all[0], backup]) {
      await expectSoundPointers(workspace.store);
      await expectSearchesAgree(workspace);
      const requests = await workspace.approvals.list({ status: "all" });
      for (const party of [ANN, { userId: "ann" }, { tenantId: "acme" }]) {
        const isOwn = ({ context }) => Object.entries(party).every(([field, id]) => context[field] === id);
        expect(await workspace.approvals.list({ ...party, status: "all" })).toEqual(requests.filter(isOwn));
      }
    }
    expect(await backup.journal.runs()).toEqual(await all[0].journal.runs());
  });
  await fc.assert(property, { seed: 13, numRuns: effort(20, 500) });
});

test("an export and a dry erasure agree on whose each place is", ALL_THE_TIME, async () => {
  const id = fc.constantFrom("1", "2");
  const label = fc.constantFrom(
    ..."users users 1 2 {userId} {userId} {tenantId} {threadId} u-{userId} {tenantId}{userId}".split(" "),
  );
  const context = fc.record({ tenantId: id, userId: id, threadId: id }, { requiredKeys: [] });
  const step = fc.record({
    kind: fc.constantFrom("write", "write", "ls", "seed", "operate", "eraseOperator"),
    route: fc.nat(3),
    context,
    labels: fc.array(fc.constantFrom("users", "1", "2", "u-1"), { minLength: 1, maxLength: 4 }),
  });
  const namespaces = fc.array(fc.array(label, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 });
  const folder = fc.constantFrom("{userId}", "{tenantId}/{userId}", "{tenantId}{userId}");
  const property = fc.property(
    namespaces,
    folder,
    fc.array(step, { maxLength: 12, size: "max" }),
    async (all, rootDir, steps) => {
      const distinct = [...new Map(all.map((namespace) => [String(namespace), namespace])).values()];
      const backends = distinct.map((namespace) => new StoreBackend({ namespace }));
      backends.push(new FilesystemBackend({ rootDir: `${scratchFolder()}/${rootDir}` }));
      const store = await openStore("memory:");
      const routes = Object.fromEntries(backends.map((backend, index) => [`/${index}/`, backend]));
      const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }) });
      for (const { kind, route, context, labels } of steps) {
        const path = `/${route}/a`;
        const calls = {
          write: () => workspace.as(context).write(path, "x"),
          ls: () => workspace.as(context).ls("/"),
          seed: () => store.put(labels, "seed", {}),
          operate: () => workspace.as({ ...context, operator: "dana" }).write(path, "x"),
          eraseOperator: () => workspace.erase({ userId: "dana" }),
        };
        await calls[kind]().catch((error) => expect(error.message).toMatch(/must set|lead to the same files/));
      }
      const namesOf = (places) => [...new Set(places.map(({ kind, namespace }) => `${kind} ${namespace}`))];
      for (const asked of [workspace, new Workspace({ store })]) {
        for (const party of [{ userId: "1" }, { tenantId: "1" }, { tenantId: "1", userId: "2" }]) {
          const { files, left } = await asked.export(party);
          const receipt = await asked.erase(party, { dryRun: true });
          expect(left).toEqual(receipt.left);
          expect(namesOf(files)).toEqual(namesOf(receipt.places.filter((place) => place.files > 0)));
        }
      }
      await store.close();
    },
  );
  await fc.assert(property, { seed: 13, numRuns: effort(150, 5000) });
});

test("no row names an erased user, their files or their threads, also in a backup", async () => {
  const { all, open } = await processes(2);
  const context = { tenantId: "acme", userId: "zelda", threadId: "zelda-thread" };
  for (const [index, workspace] of all.entries()) {
    const files = workspace.as(context);
    await Promise.all(times(20, (number) => files.write(`/me/zelda-${index}/${number}`, "x")));
    await files.write("/zelda-draft", "x");
    await files.grep("x");
    await files.read("/zelda-draft");
    const { approvalId } = await failure(files.write(`/shared/ask-zelda-${index}`, "x"), "approval_required");
    await workspace.approvals.attachTicket(approvalId, `zelda-ticket-${index}`);
    await workspace.as({ ...ANN, operator: "zelda" }).ls("/");
    await workspace.journal.flush();
  }
  const backup = await open(memoryEngine());
  await copyStore(all[0].store, backup.store);
  expect(await everyRow(backup)).toContain("zelda");
  await all[1].erase({ userId: "zelda" });
  await copyStore(all[0].store, backup.store);
  for (const workspace of [all[0], backup]) {
    expect((await everyRow(workspace)).match(/[^"]*zelda[^"]*/g)).toBeNull();
    await expectSoundPointers(workspace.store);
  }
});

test("the readers of a version are found under any path, also among many reads", async () => {
  const { all } = await processes(2);
  const elsewhere = new Workspace({ store: all[1].store, backend: new StoreBackend({ namespace: ["shared"] }) });
  const writer = all[0].as(ANN);
  await Promise.all(times(50, (index) => writer.write(`/shared/d/${index}`, "first")));
  await elsewhere.as({ ...ANN, runId: "by-alias" }).read("/d/7");
  await all[0].as({ ...ANN, runId: "by-grep" }).grep("first", { path: "/shared" });
  await writer.write("/shared/d/7", "second");
  await all[1].as({ ...ANN, runId: "later" }).read("/shared/d/7");
  for (const { journal } of all) await journal.flush();
  const readers = async (version) =>
    (await readsOfVersion(all[0].store.ledger, SHARED, "/d/7", version)).map(({ page }) => page.context.runId).sort();
  expect([await readers(1), await readers(2), await readers(3)]).toEqual([["by-alias", "by-grep"], ["later"], []]);
});

test("a run that two processes start at once has one record", async () => {
  const { all } = await processes(2);
  const context = { ...ANN, runId: "both" };
  await Promise.all(all.map((workspace) => workspace.as(ANN).write("/shared/a", "x")));
  await Promise.all(all.map((workspace, index) => workspace.as(context).write(`/shared/${index}`, "x")));
  const records = await all[0].store.ledger.rows(keys.runs(""));
  expect(records.filter(({ value }) => value.includes("both"))).toHaveLength(1);
});

/** As retention would, but without forgetting the run yet. */
async function dropOnlyPage({ store: { ledger } }) {
  const [{ record, ...place }] = await Array.fromAsync(pagesOfSpace(ledger, SHARED));
  const space = { id: SHARED };
  await ledger.transact({
    spaces: [space],
    run(transaction) {
      transaction.delete(space, keys.page(SHARED, place.lane, place.seq));
      unindexPage(transaction, space, { space: SHARED, ...place, ...record });
    },
  });
}

test("a run that goes on while it is being forgotten keeps its record", async () => {
  const { all, clock, watches } = await processes(2);
  const [mine, others] = all.map((workspace) => workspace.as({ ...ANN, runId: "dormant" }));
  await mine.write("/shared/a", "x");
  await dropOnlyPage(all[0]);
  const runs = await Array.fromAsync(runsUnder(all[0].store.ledger));
  clock.at += 86_400_000;
  watches[0].watch.once(keys.heads("y"), () => others.write("/shared/b", "x"));
  await dropRunsWithoutPages(all[0].store.ledger, runs);
  expect([watches[0].watch.isWaiting, (await all[0].journal.search(ANN)).map(({ path }) => path)]).toEqual([
    false,
    ["/shared/b"],
  ]);
});

test("a run of more entries than are held at once is streamed in order", async () => {
  const { all, clock } = await processes(1);
  const [workspace] = all;
  const files = workspace.as({ ...ANN, runId: "long" });
  for (let index = 0; index < 600; index++) {
    const path = index % 2 ? "/shared/log" : "/me/log";
    await files.append(path, "x");
    clock.at += 3;
    for (let read = 0; read < 20; read++) await files.read(path);
  }
  const entries = await workspace.journal.search({ runId: "long" });
  expect(entries).toHaveLength(12_600);
  const expected = entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
  for (const query of [{ runId: "long" }, ANN])
    expect((await Array.fromAsync(workspace.journal.export(query))).join("") === expected).toBe(true);

  const stream = await workspace.exportStream(ANN);
  const whole = await workspace.export(ANN);
  expect(JSON.stringify(await Array.fromAsync(stream.journal)) === JSON.stringify(whole.journal)).toBe(true);
  const [file] = await Array.fromAsync(stream.files);
  expect(Array.isArray(file.history)).toBe(false);
  expect((await Array.fromAsync(file.history)).map(({ version }) => version)).toEqual(
    times(300, (index) => 300 - index),
  );
});
