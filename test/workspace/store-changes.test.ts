import { createFileData, openStore, StoreBackend, Workspace } from "cairnfs";
import { expect, onTestFinished, test } from "vitest";
import { textOf } from "../../src/testing/fixtures.ts";
import { ALICE, threePlaces } from "../support/workspaces.ts";

const SETTINGS = ["settings", "alice"];
const inRun = { context: { ...ALICE, runId: "run" } };
const named = (key) => `item "${key}" in ["settings","alice"]`;

test("a run's puts and deletes are explained and reverted, where no route leads to them", async () => {
  const { workspace } = await threePlaces();
  const { store } = workspace;
  for (const key of ["replaced", "deleted", "overtaken"]) await store.put(SETTINGS, key, { was: key });
  for (const key of ["replaced", "created", "overtaken"]) await store.put(SETTINGS, key, { by: "run" }, inRun);
  await store.delete(SETTINGS, "deleted", inRun);
  await store.put(SETTINGS, "overtaken", { by: "someone else" });
  const values = async () => (await store.search({ namespace: SETTINGS })).items.map(({ key, value }) => [key, value]);

  expect((await workspace.explain("run")).changedItems).toEqual(
    Object.entries({ replaced: 2, created: 1, overtaken: 2, deleted: 2 }).map(([key, version]) => ({
      namespace: SETTINGS,
      key,
      version,
    })),
  );
  const outcome = { reverted: ["created", "deleted", "replaced"].map(named), conflicts: [named("overtaken")] };
  const left = await values();
  expect(await workspace.revert("run", { dryRun: true })).toEqual(outcome);
  expect(await values()).toEqual(left);
  expect(await workspace.revert("run")).toEqual(outcome);
  expect(Object.fromEntries(await values())).toEqual({
    replaced: { was: "replaced" },
    deleted: { was: "deleted" },
    overtaken: { by: "someone else" },
  });
  expect((await workspace.revert("run")).reverted).toEqual([]);
  expect((await workspace.verify()).problems).toEqual([]);
});

test("a put that changed only a file value's other fields is reverted", async () => {
  const { workspace } = await threePlaces();
  const value = createFileData("text");
  await workspace.store.put(SETTINGS, "/a", value);
  await workspace.store.put(SETTINGS, "/a", { ...value, pinned: true }, inRun);
  expect((await workspace.revert("run")).reverted).toEqual([named("/a")]);
  expect((await workspace.store.get(SETTINGS, "/a"))?.value).toEqual(value);
});

test("a file that a run both put and edited goes back to before the put", async () => {
  const { workspace, files } = await threePlaces();
  await workspace.admin(ALICE).write("/memories/a", "first");
  await workspace.store.put(["users", "alice"], "/a", createFileData("put"), inRun);
  await files.edit("/memories/a", "put", "edited");
  expect(await workspace.revert("run")).toEqual({ reverted: ["/memories/a"], conflicts: [] });
  expect(await textOf(files, "/memories/a")).toBe("first");
});

test("a file is reverted in the context that reached its path, whatever the put's was", async () => {
  const { workspace, files } = await threePlaces();
  await workspace.store.put(["users", "alice"], "/a", createFileData("put"), { context: { runId: "run" } });
  await files.edit("/memories/a", "put", "edited");
  expect(await workspace.revert("run")).toEqual({ reverted: ["/memories/a"], conflicts: [] });
});

test.each([
  ["after a put", ["put", "pin"]],
  ["between two puts", ["put", "pin", "put"]],
  ["after an edit", ["edit", "pin"]],
  ["between two edits", ["edit", "pin", "edit"]],
])("someone else's change to a file value's other fields, %s, is a conflict", async (_, steps) => {
  const { workspace, files } = await threePlaces();
  const { store } = workspace;
  const value = async () => (await store.get(["users", "alice"], "/a"))?.value;
  const put = async (fields, options) =>
    store.put(["users", "alice"], "/a", { ...(await value()), ...fields }, options);
  await put(createFileData("text"));
  for (const step of steps) {
    if (step === "pin") await put({ pinned: true });
    else if (step === "put") await put({ content: "run's text" }, inRun);
    else await files.edit("/memories/a", "text", "run's text");
  }
  expect(await workspace.revert("run")).toMatchObject({ reverted: [], conflicts: [expect.any(String)] });
  expect(await value()).toMatchObject({ pinned: true });
});

test("a put is reverted after a later run's edit has been", async () => {
  const { workspace } = await threePlaces();
  const value = { ...createFileData("put"), modified_at: "2020-01-01T00:00:00.000Z" };
  await workspace.store.put(["users", "alice"], "/a", value, inRun);
  await workspace.as({ ...ALICE, runId: "later" }).edit("/memories/a", "put", "edited");
  for (const runId of ["later", "run"]) expect((await workspace.revert(runId)).reverted).toHaveLength(1);
});

test("the files of a thread that was deleted in a run's name are not its items", async () => {
  const { workspace, files } = await threePlaces();
  await workspace.as(ALICE).write("/earlier", "text");
  await files.write("/own", "text");
  await workspace.deleteThread(inRun.context);
  expect((await workspace.explain("run")).changedItems).toEqual([]);
  expect(await workspace.revert("run")).toEqual({ reverted: [], conflicts: [] });
});

test("a revert gives items back the expiry that they had", async () => {
  let now = Date.UTC(2030, 0);
  const store = await openStore("memory:", { now: () => now });
  const workspace = new Workspace({ store, backend: new StoreBackend({ namespace: SETTINGS }) });
  onTestFinished(() => workspace.close());
  for (const [key, ttlSeconds] of Object.entries({ changed: 100, prolonged: 100, lapsed: 10 })) {
    await store.put(SETTINGS, key, { was: key }, { ttlSeconds });
    await store.put(SETTINGS, key, key === "prolonged" ? { was: key } : {}, inRun);
  }
  await store.put(SETTINGS, "/file", createFileData("kept for a while"), { ttlSeconds: 100 });
  await workspace.as(inRun.context).delete("/file");
  now += 50_000;

  const reverted = ["/file", ...["changed", "lapsed", "prolonged"].map(named)];
  expect(await workspace.revert("run")).toEqual({ reverted, conflicts: [] });
  expect(await workspace.revert("run")).toEqual({ reverted: [], conflicts: [] });
  expect(await store.count(SETTINGS)).toBe(3);
  now += 50_000;
  expect(await store.count(SETTINGS)).toBe(0);
});
