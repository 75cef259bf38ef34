import { StoreBackend, Workspace } from "cairnfs";
import { expect, test } from "vitest";
import { failure, snapshot } from "../../src/testing/fixtures.ts";
import { hookedStore } from "../support/failing-engine.ts";

const DANA = { by: "dana" };

async function requestInFullFolder() {
  const { store, hooks } = await hookedStore();
  const backend = new StoreBackend({ namespace: ["reports"], quota: { maxFiles: 1 } });
  const workspace = new Workspace({ store, backend, rules: [{ path: "/", access: "ask" }] });
  const admin = workspace.admin();
  await admin.write("/old", "old");
  const text = "new\n".repeat(1000);
  const { approvalId: id = "" } = await failure(
    workspace.as({ runId: "run" }).write("/new", text),
    "approval_required",
  );
  return { workspace, approvals: workspace.approvals, admin, hooks, id, text };
}

test("a request that a quota refuses is pending again, and can be rejected", async () => {
  const { workspace, approvals, admin, id } = await requestInFullFolder();
  await failure(approvals.approve(id, DANA), "quota_exceeded");
  expect(await approvals.get(id)).toMatchObject({ status: "pending" });
  expect(await approvals.reject(id, { by: "eli" })).toMatchObject({ status: "rejected", by: "eli" });
  expect(await snapshot(admin)).toEqual({ "/old": "old" });
  const entries = await workspace.journal.search({ runId: "run" });
  expect(entries.map(({ action }) => action)).toEqual(["requested", "approved", "requested", "rejected"]);
});

test("it can be approved once there is room", async () => {
  const { approvals, admin, id, text } = await requestInFullFolder();
  await failure(approvals.approve(id, DANA), "quota_exceeded");
  await admin.delete("/old");
  expect(await approvals.approve(id, { by: "eli" })).toMatchObject({ status: "applied", by: "eli" });
  expect(await snapshot(admin)).toEqual({ "/new": text });
});

test("it cannot be rejected while another attempt may still land", async () => {
  const { approvals, hooks, id } = await requestInFullFolder();
  hooks.after = (method) => {
    if (method === "commit") throw new Error("The answer was lost.");
  };
  await expect(approvals.approve(id, DANA)).rejects.toThrow("lost");
  hooks.after = undefined;
  await failure(approvals.approve(id, DANA), "quota_exceeded");
  await failure(approvals.reject(id, DANA), "conflict");
  expect(await approvals.get(id)).toMatchObject({ status: "approved" });
});
