import { FilesystemBackend, StateBackend } from "cairnfs";
import { testBackend } from "cairnfs/testing";
import { GraphFiles, startStep } from "../../src/adapters/deepagents/graph-files.ts";
import { scratchFolder } from "../support/scratch.ts";

testBackend("disk", () => new FilesystemBackend({ rootDir: scratchFolder() }));

testBackend("thread, in the store", () => new StateBackend());

// One graph step that lasts for the whole test. test/adapters/deepagents.test.ts runs real graphs.
testBackend("thread, in a graph's state", () => {
  const backend = new StateBackend();
  const graphFiles = new GraphFiles(startStep({}), () => {});
  const context = { tenantId: "acme", userId: "alice", threadId: "thread" };
  return { description: undefined, open: (scope) => backend.open({ ...scope, context, graphFiles }) };
});
