import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { langGraphStore } from "cairnfs/langgraph";
import { StoreBackend as DeepAgentsStoreBackend } from "deepagents";
import { expect, onTestFinished, test } from "vitest";
import { failure, testClock } from "../../src/testing/fixtures.ts";
import { topicEmbedder } from "../support/embedder.ts";
import { runScript } from "../support/processes.ts";
import { scratchFolder } from "../support/scratch.ts";

async function open(options, storeOptions) {
  const store = await openStore(`sqlite:${scratchFolder()}/store.db`, storeOptions);
  onTestFinished(() => store.close());
  return { store, graphStore: langGraphStore(store, options) };
}

/** What a node gives, called with its `config.store`. */
async function inNode(store, node) {
  const graph = new StateGraph(Annotation.Root({ result: Annotation() }))
    .addNode("node", async (_, config) => ({ result: await node(config.store) }))
    .addEdge(START, "node")
    .compile({ store });
  return (await graph.invoke({})).result;
}

const keysOf = (items) => items.map((item) => item.key);

test("calls that a node makes together take effect in order", async () => {
  const { graphStore } = await open();
  const results = await inNode(graphStore, (store) =>
    Promise.all([
      store.get(["n"], "k"),
      store.put(["n"], "k", { n: 1 }),
      store.put(["n"], "k", { n: 2 }),
      store.get(["n"], "k"),
      store.search(["n"], { filter: { n: { $gt: 1 } } }),
      store.delete(["n"], "k"),
      store.search([]),
    ]),
  );
  const item = {
    namespace: ["n"],
    key: "k",
    value: { n: 2 },
    createdAt: expect.any(Date),
    updatedAt: expect.any(Date),
  };
  expect(results).toEqual([null, undefined, undefined, item, [item], undefined, []]);
});

test("a bad operation fails as it would alone, and those batched with it still land", async () => {
  const { store, graphStore } = await open();
  await inNode(graphStore, (nodeStore) =>
    Promise.allSettled([
      nodeStore.put(["n"], "before", {}),
      nodeStore.put(["n"], "bad", { n: 1n }),
      nodeStore.search(["n"], { filter: { n: { $near: 1 } } }),
      nodeStore.put(["n"], "after", {}),
    ]),
  );
  expect(keysOf((await store.search()).items)).toEqual(["after", "before"]);
  const alone = await failure(store.get([1], "k"), "invalid_argument");
  await expect(graphStore.batch([{ namespace: [1], key: "k" }])).rejects.toThrow(alone.message);
  await failure(graphStore.batch([{ namespacePrefix: undefined }]), "invalid_argument");
});

test("namespaces are listed with wildcards, cut to a depth, and paged", async () => {
  const { graphStore } = await open();
  for (const labels of ["a x 1", "a x 2", "a y 1", "b x", "c"]) await graphStore.put(labels.split(" "), "k", {});
  const list = async (options) => (await graphStore.listNamespaces(options)).map((labels) => labels.join(" "));
  expect(await list({ prefix: ["*", "x"] })).toEqual(["a x 1", "a x 2", "b x"]);
  expect(await list({ prefix: ["a"], suffix: ["*", "1"] })).toEqual(["a x 1", "a y 1"]);
  expect(await list({ maxDepth: 2, offset: 1, limit: 2 })).toEqual(["a y", "b x"]);
});

test("a query ranks by words, and with an index by meaning too", async () => {
  const { embed, documents } = topicEmbedder();
  const embeddings = {
    embedDocuments: (texts) => embed(texts, "document"),
    embedQuery: async (text) => (await embed([text], "query"))[0],
  };
  const { store, graphStore } = await open({ index: { dims: 3, embeddings, fields: ["text"] } });
  await graphStore.put(["n"], "dog", { text: "Has a dog", note: "pasta" });
  await graphStore.put(["n"], "food", { text: "喜欢饺子" });
  await graphStore.put(["n"], "hidden", { text: "pizza" }, false);
  const found = await inNode(graphStore, (nodeStore) => nodeStore.search(["n"], { query: "I am hungry" }));
  expect(found).toMatchObject([
    { key: "food", score: 0.5 },
    { key: "dog", score: 0 },
  ]);
  expect(documents).toEqual(["Has a dog", "喜欢饺子"]);
  expect(keysOf(await langGraphStore(store).search(["n"], { query: "any dogs?" }))).toEqual(["dog"]);
});

test("ttlSeconds makes items expire", async () => {
  const clock = testClock();
  const { graphStore } = await open({ ttlSeconds: 60 }, { now: clock.now });
  await graphStore.put(["n"], "k", {});
  expect(await graphStore.get(["n"], "k")).not.toBeNull();
  clock.advance(60);
  expect(await graphStore.get(["n"], "k")).toBeNull();
});

test("deepagents' own StoreBackend works on it, and shares its files with a workspace", async () => {
  const { store, graphStore } = await open();
  const backend = new DeepAgentsStoreBackend({ store: graphStore, namespace: ["files"] });
  const files = new Workspace({ store, backend: new StoreBackend({ namespace: ["files"] }) }).as({});
  const bytes = Uint8Array.of(0, 0xfe, 0x80);
  await backend.uploadFiles([["/a.png", bytes]]);
  await Promise.all(Array.from({ length: 120 }, (_, index) => backend.write(`/notes/${index}.md`, `note ${index}\n`)));
  await backend.edit("/notes/7.md", "note", "深色");
  await files.write("/b.png", bytes);
  expect((await backend.downloadFiles(["/a.png", "/b.png"])).map((file) => file.content)).toEqual([bytes, bytes]);
  expect((await backend.ls("/notes")).files).toHaveLength(120);
  expect((await backend.grep("深色")).matches).toEqual([{ path: "/notes/7.md", line: 1, text: "深色 7" }]);
  expect([...(await files.readBytes("/a.png"))]).toEqual([...bytes]);
  expect((await files.read("/notes/7.md")).text).toBe("深色 7\n");
  await backend.delete("/notes");
  expect(await store.count()).toBe(2);
});

test("the preferences example keeps users apart, and a run's own store leaves no trace", async () => {
  const saved = '{"language":"中文","theme":"dark"}';
  expect((await runScript("examples/preferences.ts", [], { env: { CAIRNFS_STORE: "" } })).trim().split("\n")).toEqual([
    `alice saves: ${saved}`,
    "bob: {}",
    'alice, on a scratch store: {"theme":"light"}',
    `alice again: ${saved}`,
  ]);
});
