import { setTimeout as sleep } from "node:timers/promises";
import { openStore, Workspace } from "cairnfs";
import { ContextHubBackend } from "cairnfs/context-hub";
import { expect, test } from "vitest";
import { times } from "../../src/testing/fixtures.ts";
import { hubMock } from "../support/hub-mock.ts";

test("workspaces that share a store record equal appends once each, however late the replies", async () => {
  const hub = await hubMock();
  hub.commit("notes", { log: { type: "file", content: "" } });
  hub.intercept = async (route, answer) => {
    const reply = answer();
    if (route === "push" && reply[0] === 200) await sleep(60);
    return reply;
  };
  const store = await openStore("memory:");
  const views = times(2, () =>
    new Workspace({ store, backend: new ContextHubBackend({ repo: "notes", clientOptions: hub.clientOptions }) }).as(),
  );
  await Promise.all(views.flatMap((files) => times(5, () => files.append("/log", "x"))));
  expect([
    hub.filesOf("notes").log.content,
    (await views[0].history("/log")).map((h) => h.action + h.size).join(),
  ]).toEqual(["x".repeat(10), times(11, (n) => (n === 10 ? "external" : "append") + (10 - n)).join()]);
});
