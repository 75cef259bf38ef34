import { join } from "node:path";
import { onTestFinished } from "vitest";
import { scratchFolder } from "./scratch.ts";
import { openThreePlaces } from "./three-places.ts";

export const ALICE = { userId: "alice", threadId: "t1" };

/** A workspace on a connection of its own, which is closed after the test. */
export async function reopen(folder, options = {}) {
  const workspace = await openThreePlaces(folder, options);
  onTestFinished(() => workspace.close());
  return workspace;
}

export async function threePlaces(options = {}) {
  const folder = scratchFolder();
  const workspace = await reopen(folder, options);
  const files = workspace.as({ ...ALICE, runId: "run" });
  await files.stat("/workspace");
  return { workspace, files, folder, root: join(folder, "workspace") };
}
