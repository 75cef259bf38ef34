// A graph that saves a user's preferences in one thread and loads them in the next. It calls no model.
import { Annotation, END, type LangGraphRunnableConfig, START, StateGraph } from "@langchain/langgraph";
import { openStore } from "cairnfs";
import { langGraphStore } from "cairnfs/langgraph";

type Preferences = Record<string, string>;

const State = Annotation.Root({ changes: Annotation<Preferences>, preferences: Annotation<Preferences> });

const namespaceOf = (config: LangGraphRunnableConfig): string[] => ["users", config.context?.userId, "preferences"];

// One item per preference, so that runs which change different ones cannot undo each other.
async function save({ changes }: typeof State.State, config: LangGraphRunnableConfig) {
  for (const [name, choice] of Object.entries(changes)) await config.store?.put(namespaceOf(config), name, { choice });
  return {};
}

async function load(_: typeof State.State, config: LangGraphRunnableConfig) {
  const items = (await config.store?.search(namespaceOf(config), { limit: 100 })) ?? [];
  return { preferences: Object.fromEntries(items.map(({ key, value }) => [key, value.choice])) };
}

const store = await openStore(process.env.CAIRNFS_STORE || "memory:");
const graph = new StateGraph(State)
  .addSequence({ save, load })
  .addEdge(START, "save")
  .addEdge("load", END)
  .compile({ store: langGraphStore(store) });

async function run(label: string, changes: Preferences, config: LangGraphRunnableConfig): Promise<void> {
  console.log(`${label}: ${JSON.stringify((await graph.invoke({ changes }, config)).preferences)}`);
}

const alice = { context: { userId: "alice" } };
await run("alice saves", { theme: "dark", language: "中文" }, alice);
await run("bob", {}, { context: { userId: "bob" } });

// A store in the run's config takes the place of the compiled one, for that run only.
const scratch = await openStore("memory:");
await run("alice, on a scratch store", { theme: "light" }, { ...alice, store: langGraphStore(scratch) });
await run("alice again", {}, alice);

await Promise.all([store.close(), scratch.close()]);
