import { join } from "node:path";
import { onTestFinished } from "vitest";
import { scratchFolder } from "./scratch.ts";
import { openThreePlaces } from "./three-places.ts";

export const ALICE = { userId: "alice", threadId: "t1" };

export async function threePlaces(options = {}) {
  const folder = scratchFolder();
  const workspace = await openThreePlaces(folder, options);
  onTestFinished(() => workspace.close());
  const files = workspace.as({ ...ALICE, runId: "run" });
  await files.stat("/workspace");
  return { workspace, files, folder, root: join(folder, "workspace") };
}
