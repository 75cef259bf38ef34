// One agent, one tree, three places: drafts stay with the thread, /memories/ is in SQLite, /workspace/ is a folder.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { MemorySaver } from "@langchain/langgraph";
import { CompositeBackend, FilesystemBackend, openStore, StateBackend, StoreBackend, Workspace } from "cairnfs";
import { deepAgentsBackend } from "cairnfs/deepagents";
import { createDeepAgent } from "deepagents";
import { chooseModel } from "./support/model.ts";

const folder = process.env.CAIRNFS_EXAMPLE_DIR ?? join(".cairnfs", "example");
const workspace = new Workspace({
  store: await openStore(`sqlite:${join(folder, "agent.db")}`),
  backend: new CompositeBackend({
    default: new StateBackend(),
    routes: {
      "/memories/": new StoreBackend({ namespace: (context) => ["users", context.userId] }),
      "/workspace/": new FilesystemBackend({ rootDir: join(folder, "workspace") }),
    },
  }),
});
const context = { userId: "alice" };

const WRITE =
  "Write 'Rough notes' to /draft.md, 'Prefers TypeScript' to /memories/preferences.md and 'All systems normal' to /workspace/report.md.";
const READ = "Read /draft.md, /memories/preferences.md and /workspace/report.md, and say what each holds.";
const FILES = {
  "/draft.md": "Rough notes\n",
  "/memories/preferences.md": "Prefers TypeScript\n",
  "/workspace/report.md": "All systems normal\n",
};

if (process.argv.includes("--second-process")) {
  const files = workspace.as({ ...context, threadId: "thread-c" });
  for (const { path } of (await files.glob("**")).entries)
    console.log(`  ${path}: ${(await files.read(path)).text.trim()}`);
} else {
  const agent = createDeepAgent({
    model: await chooseModel({
      [WRITE]: [Object.entries(FILES).map(([file_path, content]) => ["write_file", { file_path, content }])],
      [READ]: [Object.keys(FILES).map((file_path) => ["read_file", { file_path }])],
    }),
    backend: deepAgentsBackend(workspace),
    systemPrompt: workspace.as({ ...context, threadId: "any" }).describe(),
    checkpointer: new MemorySaver(),
  });
  const ask = async (thread_id: string, request: string) => {
    const state = await agent.invoke({ messages: request }, { configurable: { thread_id }, context });
    console.log(`${thread_id}: ${request}\n${state.messages.at(-1)?.text.replace(/^/gm, "  ")}\n`);
    return state;
  };

  const { files: inState = {} } = await ask("thread-a", WRITE);
  await ask("thread-b", READ);

  const stored = await workspace.store.get(["users", "alice"], "/preferences.md");
  console.log("Where each file landed:");
  console.log(`  thread-a's state  ${Object.keys(inState).join(", ")}`);
  console.log(
    `  SQLite            ${join(folder, "agent.db")}, namespace ${stored?.namespace.join("/")}, key ${stored?.key}`,
  );
  console.log(`  disk              ${join(folder, "workspace", "report.md")}`);

  console.log("\nA second process sees:");
  execFileSync(process.execPath, [...process.execArgv, process.argv[1] as string, "--second-process"], {
    stdio: "inherit",
  });
}
await workspace.close();
