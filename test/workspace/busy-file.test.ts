import { setImmediate as nextTurn } from "node:timers/promises";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { expect, onTestFinished, test } from "vitest";
import { hookedStore } from "../support/failing-engine.ts";

test("a slow edit lands beside another process that appends to the same file without pause", async () => {
  const { store, hooks, inner } = await hookedStore();
  const otherStore = await openStore({ ...inner, close: async () => {} });
  onTestFinished(() => otherStore.close());
  const backend = new StoreBackend({ namespace: ["shared"] });
  const [editor, appender] = [store, otherStore].map((store) => new Workspace({ store, backend }).as());
  await editor.write("/log", "title\n");

  let [appends, isEdited] = [0, false];
  const appending = (async () => {
    // The bound only ends the test if the edit starves.
    for (; !isEdited && appends < 2000; appends++) {
      await appender.append("/log", "line\n");
      await nextTurn();
    }
  })();
  // The editor's reads take long enough for an append to land before they are answered.
  hooks.after = async (method) => {
    for (let turn = 0; turn < 5 && method === "get"; turn++) await nextTurn();
  };
  await editor.edit("/log", "title", "TITLE");
  isEdited = true;
  await appending;

  expect(appends).toBeLessThan(2000);
  expect((await appender.read("/log")).text).toBe(`TITLE\n${"line\n".repeat(appends)}`);
});
