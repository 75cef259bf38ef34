// Stores, a backup and an export that cairnfs 0.1.0 wrote. release/write-samples.ts had it write them.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { copyStore, importExport } from "cairnfs/import";
import { expect, test, vi } from "vitest";
import { failure, textOf } from "../../src/testing/fixtures.ts";
import { expectSearchesAgree, expectSoundPointers } from "../support/pointers.ts";
import { scratchFolder } from "../support/scratch.ts";
import { readSample } from "./release/dumps.ts";
import { ANN, AUDITOR, clock, embed, HOUR_MS, LARGE_TEXT, OTHER_ANN, WRITTEN_AT, ZHANG } from "./release/scenario.ts";
import { describeSamples, EVERY_ROW, expectWhole, loadSample, SOUND } from "./release/support.ts";

const partyOf = ({ tenantId, userId }) => ({ tenantId, userId });

describeSamples((_, load) => {
  test("the sample has segments, vectors, intents, tickets and content of several chunks", async () => {
    const keys = (await (await (await load()).openEngine()).scan(EVERY_ROW)).map((row) => row.key);
    const count = (pattern) => keys.filter((key) => pattern.test(key)).length;
    expect(
      [/^e.*~.+\+/s, /^e[^~]*$/, /^i/, /^k/, /^b.*a2$/s, /^x/, /^t/, /^m/].map((pattern) => count(pattern) > 0),
    ).not.toContain(false);
  });

  test("it answers as 0.1.0 did, and verifies against the heads that were saved then", async () => {
    const { open, answers } = await load();
    const workspace = await open();
    await expectWhole(workspace, answers);
    expect(await workspace.verify({ head: answers.earlierHead })).toEqual(SOUND);
  });

  test("its journal, runs and requests are indexed, and no row of their old kinds is left", async () => {
    const workspace = await (await load()).open();
    await expectSoundPointers(workspace.store);
    await expectSearchesAgree(workspace);
  });

  test("opened with readOnly, it gives the same answers and is not written to", async () => {
    const { open, openEngine, answers } = await load();
    const engine = await openEngine();
    const before = await engine.scan(EVERY_ROW);
    await expectWhole(await open({ readOnly: true }), answers);
    expect(await engine.scan(EVERY_ROW)).toEqual(before);
  });

  test("a copy of it is whole, and leaves it as it was", async () => {
    const { url, open, openEngine, answers } = await load();
    const engine = await openEngine();
    const before = await engine.scan(EVERY_ROW);
    const target = `sqlite:${join(scratchFolder(), "copy.db")}`;
    expect((await copyStore(url, target)).skipped).toEqual([]);
    expect(await copyStore(url, target)).toMatchObject({ copied: 0, skipped: [] });
    expect(await engine.scan(EVERY_ROW)).toEqual(before);
    await expectWhole(await open({}, target), answers);
  });

  test("its work goes on: requests, intents, revert, search, expiry, erasure and new writes", async () => {
    const { open, answers } = await load();
    const spy = vi.fn(embed);
    const workspace = await open({ embed: spy });
    const [ann, otherAnn, zhang] = [ANN, OTHER_ANN, ZHANG].map((caller) => workspace.as({ ...caller, runId: "later" }));

    await otherAnn.search("glacier", { path: "/shared/notes" });
    expect(spy.mock.calls.map(([, kind]) => kind)).toEqual(["query"]);

    const [request, ...others] = await workspace.approvals.list(partyOf(ANN));
    expect([await workspace.approvals.idForTicket("ticket-acme-ann"), others]).toEqual([request.id, []]);
    await workspace.approvals.approve(request.id, { by: "dana" });
    expect(await textOf(ann, "/shared/reports/acme-ann.md")).toBe("acme-ann: final\n".repeat(60));
    expect(await workspace.approvals.list(partyOf(ANN))).toEqual([]);

    expect([await textOf(ann, "/disk/unrecorded.md"), await textOf(ann, "/disk/log")]).toEqual([
      "written before the crash",
      "one\ntwo\n",
    ]);
    const { changed } = await workspace.explain("crashed");
    expect(changed.map(({ path }) => path).sort()).toEqual(["/disk/log", "/disk/unrecorded.md"]);

    await workspace.revert("regretted");
    expect(await textOf(zhang, "/draft.md")).toBe("a draft of acme-张三");
    expect(await textOf(zhang, "/memories/profile.md")).toMatch(/mood: busy\n$/);
    await failure(zhang.read("/memories/extra.md"), "not_found");

    expect((await ann.write("/memories/gone.md", "back")).version).toBe(3);
    await ann.append("/memories/diary.md", "today\n");
    expect(await textOf(ann, "/memories/diary.md")).toMatch(/^day 0\n.*day 11\ntoday\n$/s);
    await ann.edit("/memories/deep/er/large.txt", "The changed line.", "The last line.");
    expect(String(Buffer.from(await ann.readBytes("/memories/deep/er/large.txt"))) === LARGE_TEXT).toBe(true);
    await ann.write("/memories/deep/er/more.md", "more");
    for (const name of ["er/large.txt", "er/more.md", "new-name.md"]) await ann.delete(`/memories/deep/${name}`);
    await failure(ann.ls("/memories/deep"), "not_found");
    expect((await workspace.gc()).expired).toBe(1);

    await workspace.erase(partyOf(ANN));
    expect(await workspace.journal.runs(partyOf(ANN))).toEqual([]);
    expect((await workspace.as(ANN).ls("/memories")).entries).toEqual([]);
    expect(await textOf(otherAnn, "/memories/profile.md")).toMatch(/^globex-ann\n/);
    expect(await workspace.approvals.list(partyOf(OTHER_ANN))).toHaveLength(1);
    expect(await workspace.verify({ head: answers.head })).toEqual(SOUND);

    const later = await open({ now: clock(WRITTEN_AT + 25 * HOUR_MS), retention: { maxVersions: 1 } });
    expect(await later.gc()).toMatchObject({ expired: 1 });
    expect((await later.store.search({ namespace: ["sessions"] })).items.map(({ key }) => key)).toEqual(["lasting"]);
    expect(await later.verify({ head: answers.head })).toEqual(SOUND);
  });
});

const loadBackup = () => loadSample("sqlite", scratchFolder(), readSample("backup.db"));

test("an old backup is restored", async () => {
  const { url, open, answers } = await loadBackup();
  const target = `sqlite:${join(scratchFolder(), "restored.db")}`;
  expect((await copyStore(url, target)).skipped).toEqual([]);
  const restored = await open({}, target);
  expect(await restored.verify({ head: answers.earlierHead })).toEqual(SOUND);
  expect(await textOf(restored.as(ZHANG), "/draft.md")).toBe("a draft of acme-张三");
  expect(await restored.approvals.list()).toHaveLength(4);
});

test.each(["before", "after"])("an old backup is brought up to date %s its source is upgraded", async (when) => {
  const [source, backup] = [await loadSample("sqlite"), await loadBackup()];
  if (when === "after") await (await source.open()).close();
  const report = await copyStore(source.url, backup.url);
  expect(report).toMatchObject({ skipped: [], removed: 3 });
  expect(report.unchanged).toBeGreaterThan(0);
  await expectWhole(await backup.open({ readOnly: true }), source.answers);

  const live = await source.open();
  await live.as(ANN).write("/memories/new.md", "new");
  expect((await copyStore(live.store, backup.url)).skipped).toEqual([]);
  const copy = await backup.open({ readOnly: true });
  expect(await textOf(copy.as(ANN), "/memories/new.md")).toBe("new");
  expect(await copy.verify({ head: await live.head() })).toEqual(SOUND);
});

test("an old backup that was read in takes copies and erasures, and keeps the other callers' reads", async () => {
  const source = await loadSample("sqlite");
  const backup = await loadSample("sqlite", scratchFolder(), readSample("backup-that-was-read.db"));
  const live = await source.open();
  await live.as({ ...AUDITOR, runId: "auditing" }).read("/shared/log");
  expect((await copyStore(live.store, backup.url)).skipped).toEqual([]);
  expect(await copyStore(live.store, backup.url)).toMatchObject({ copied: 0, skipped: [] });

  const copy = await backup.open({ readOnly: true });
  expect(await copy.verify({ head: await live.head() })).toEqual(SOUND);
  for (const runId of ["looked-first", "looked-last"]) {
    const readers = (await copy.journal.search({ runId })).map(({ context }) => context.userId);
    expect(readers.sort()).toEqual([AUDITOR.userId, ZHANG.userId]);
  }
  const runsOf = async (workspace) =>
    (await workspace.journal.search(partyOf(ZHANG))).map(({ context }) => context.runId);
  expect((await runsOf(copy)).sort()).toEqual([...(await runsOf(live)), "looked-first", "looked-last"].sort());
  const rows = await (await backup.openEngine()).scan(EVERY_ROW);
  expect(
    rows.filter(({ key, value }) => key.includes("\x02erased\x02") || value.includes('"userId":"erased"')),
  ).toEqual([]);
});

test("an old export is imported", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "export.json"), readSample("export.json"));
  const workspace = await (await loadSample("sqlite")).open({}, "memory:");
  await importExport(join(folder, "export.json"), workspace.store);
  const files = workspace.as(ANN);
  expect(await textOf(files, "/draft.md")).toBe("a draft of acme-ann");
  expect(await textOf(files, "/memories/deep/new-name.md")).toBe("moved since");
  expect((await files.stat("/memories/deep/er/large.txt")).size).toBe(LARGE_TEXT.length + 3);
  expect(await files.readBytes("/memories/logo.png")).toHaveLength(700);
});
