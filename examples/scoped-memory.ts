// One path, /memories/AGENTS.md, and three memories: the namespace decides whose it is.
import {
  CompositeBackend,
  createFileData,
  openStore,
  StoreBackend,
  type StoreBackendOptions,
  Workspace,
} from "cairnfs";
import { deepAgentsBackend } from "cairnfs/deepagents";
import { createDeepAgent } from "deepagents";
import { chooseModel } from "./support/model.ts";

const store = await openStore("memory:");
// A route strips its prefix, so /memories/AGENTS.md is the key /AGENTS.md.
await store.put(["agent"], "/AGENTS.md", createFileData("Preferred language: whatever the project uses.\n"));
await store.put(["users", "alice"], "/AGENTS.md", createFileData("Preferred language: Python.\n"));
await store.put(["users", "bob"], "/AGENTS.md", createFileData("Preferred language: TypeScript.\n"));

const QUESTION = "What does your memory say about the preferred language?";
const model = await chooseModel({
  [QUESTION]: [([system]) => /Preferred language:.*/.exec(system?.text ?? "")?.[0] ?? "Nothing."],
});

function agentWith(namespace: StoreBackendOptions["namespace"]) {
  const backend = new CompositeBackend({ routes: { "/memories/": new StoreBackend({ namespace }) } });
  return createDeepAgent({
    model,
    backend: deepAgentsBackend(new Workspace({ store, backend })),
    memory: ["/memories/AGENTS.md"],
  });
}

const agentWide = agentWith(["agent"]);
const perUser = agentWith(["users", "{userId}"]);

for (const [label, agent, userId] of [
  ["agent-wide", agentWide, "alice"],
  ["alice", perUser, "alice"],
  ["bob", perUser, "bob"],
] as const) {
  const { messages } = await agent.invoke({ messages: QUESTION }, { context: { userId } });
  console.log(`${label}: ${messages.at(-1)?.text}`);
}
await store.close();
