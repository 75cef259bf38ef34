import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { memoryTool } from "cairnfs/anthropic";
import { deepAgentsBackend } from "cairnfs/deepagents";
import { mcpServer } from "cairnfs/mcp";
import { executeTool } from "cairnfs/shell";
import { createDeepAgent } from "deepagents";
import { expect, onTestFinished, test, vi } from "vitest";
import { ScriptedModel } from "../../examples/support/scripted-model.ts";
import { textOf } from "../../src/testing/fixtures.ts";
import { runAiSdk, runAnthropic, runLangChain, runOpenAi } from "../support/agents.ts";
import { ALICE, reopen, threePlaces } from "../support/workspaces.ts";

async function overMcp(files, name, input) {
  const [clientEnd, serverEnd] = InMemoryTransport.createLinkedPair();
  const client = new Client({ name: "test", version: "1" });
  await Promise.all([mcpServer(files).connect(serverEnd), client.connect(clientEnd)]);
  onTestFinished(() => client.close());
  return (await client.callTool({ name, arguments: input })).content[0].text;
}

async function overDeepagents(files, ...call) {
  const agent = createDeepAgent({ model: new ScriptedModel({ go: [[call]] }), backend: deepAgentsBackend(files) });
  return (await agent.invoke({ messages: "go" })).messages.at(-1).text;
}

const over =
  (run, options) =>
  async (files, ...call) =>
    (await run(files, [call], options)).results[0];
const overMemoryTool = async (files, input) =>
  (await runAnthropic([memoryTool(files)], [["memory", input]])).results[0];
const withShell = { tools: [executeTool()] };

test("one memory, with one history, through four frameworks on four connections", async () => {
  const { workspace, folder } = await threePlaces();
  const [file_path, connections] = ["/memories/AGENTS.md", []];
  const as = async (runId) => {
    connections.push(await reopen(folder));
    return connections.at(-1).as({ userId: "alice", threadId: runId, runId });
  };
  await overMcp(await as("mcp"), "write_file", { file_path, content: "喜欢 tea\n" });
  expect(await overDeepagents(await as("deepagents"), "read_file", { file_path })).toContain("喜欢 tea");
  await over(runAiSdk)(await as("ai-sdk"), "edit_file", { file_path, old_string: "tea", new_string: "coffee" });
  expect(await overMemoryTool(await as("anthropic"), { command: "view", path: file_path })).toBe("     1\t喜欢 coffee");

  for (const connection of connections) await connection.close();
  const entries = await workspace.journal.search({ path: file_path });
  expect(entries.map(({ context, action, version }) => `${context.runId} ${action} ${version}`)).toEqual([
    "mcp write 1",
    "deepagents read 1",
    "ai-sdk edit 2",
    "anthropic read 2",
  ]);
  expect(await workspace.as(ALICE).history(file_path)).toMatchObject([{ action: "edit" }, { action: "write" }]);
  expect(await workspace.verify()).toMatchObject({ ok: true });
});

test("a read-only rule holds in every framework and in the shell", async () => {
  const { workspace, files } = await threePlaces({ rules: [{ path: "/memories/policy.md", access: "read-only" }] });
  const path = "/memories/policy.md";
  await workspace.admin(ALICE).write(path, "no\n");
  const edit = ["edit_file", { file_path: path, old_string: "no", new_string: "yes" }];
  const attempts = [
    ...[overMcp, overDeepagents, ...[runAiSdk, runOpenAi, runLangChain].map((run) => over(run))].map(
      (door) => () => door(files, ...edit),
    ),
    ...[
      { command: "str_replace", path, old_str: "no", new_str: "yes" },
      { command: "insert", path, insert_line: 0, insert_text: "yes" },
      { command: "rename", old_path: path, new_path: "/memories/old.md" },
      { command: "delete", path },
    ].map((input) => () => overMemoryTool(files, input)),
    ...[`echo yes > ${path}`, `sed -i s/no/yes/ ${path}`, `rm ${path}`].map(
      (command) => () => over(runAiSdk, withShell)(files, "execute", { command }),
    ),
  ];
  for (const attempt of attempts) expect(await attempt()).toMatch(/read-only/i);
  expect([await textOf(files, path), (await files.history(path)).length]).toEqual(["no\n", 1]);
});

test.each([runAiSdk, runOpenAi, runLangChain])(
  "a shell command under ask pauses, and then applies once: case %#",
  async (run) => {
    const { files } = await threePlaces({ rules: [{ path: "/memories/", access: "ask" }] });
    const command = "echo a >> /workspace/log.md; echo b >> /memories/log.md";
    const waiting = await run(files, [["execute", { command }]], withShell);
    expect(waiting.requests).toMatchObject([{ diff: expect.stringContaining("+b") }]);
    await waiting.resume(files, { approved: true });
    expect([await textOf(files, "/workspace/log.md"), await textOf(files, "/memories/log.md")]).toEqual(["a\n", "b\n"]);
  },
);

test("a sandbox's command runs once, although an ask rule makes calls be rehearsed", async () => {
  const shell = { onHost: false, run: vi.fn(async () => ({ stdout: "", stderr: "", exitCode: 0, truncated: false })) };
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["a"] }),
    "/workspace/": Object.assign(new StoreBackend({ namespace: ["b"] }), { shell }),
  };
  const workspace = new Workspace({
    store: await openStore("memory:"),
    backend: new CompositeBackend({ routes }),
    rules: [{ path: "/memories/", access: "ask" }],
  });
  await over(runAiSdk, { tools: [executeTool({ native: true })] })(workspace.as(ALICE), "execute", {
    command: "echo a >> log",
  });
  expect(shell.run).toHaveBeenCalledOnce();
});
