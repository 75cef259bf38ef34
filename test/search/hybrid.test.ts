import { join } from "node:path";
import { CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { expect, onTestFinished, test } from "vitest";
import { failure } from "../../src/testing/fixtures.ts";
import { topicEmbedder } from "../support/embedder.ts";
import { scratchFolder } from "../support/scratch.ts";
import { ALICE } from "../support/workspaces.ts";

async function open(folder, options) {
  const store = await openStore(`sqlite:${folder}/store.db`, options);
  onTestFinished(() => store.close());
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["users", "{userId}"] }),
    "/disk/": new FilesystemBackend({ rootDir: join(folder, "disk") }),
  };
  const rules = [{ path: "/memories/secret.md", access: "deny" }];
  const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }), rules });
  return {
    store,
    workspace,
    files: workspace.as(ALICE),
    vectorRows: async () => (await store.ledger.rows("e")).length,
  };
}

test("files are found by meaning and by words, and denied ones never reach the embedder", async () => {
  const { embed, documents } = topicEmbedder();
  const { workspace, files } = await open(scratchFolder(), { embed });
  await files.write("/memories/food.md", `${"A line of filler.\n".repeat(83)}\n\n喜欢饺子和面条\n`);
  await files.write("/disk/menu.md", "Hungry for pasta");
  await files.write("/memories/pet.md", "A puppy with the tag X17");
  await workspace.admin(ALICE).write("/memories/secret.md", "secret pizza");
  expect(documents).toEqual([]);
  expect((await files.search("hungry")).hits).toMatchObject([
    { path: "/disk/menu.md" },
    { path: "/memories/food.md", line: 86, snippet: "喜欢饺子和面条" },
  ]);
  expect((await files.search("x17")).hits).toMatchObject([{ path: "/memories/pet.md" }]);
  expect(documents.join()).not.toContain("secret");
});

test("each content is embedded once, across restarts if the model has a name", async () => {
  const folder = scratchFolder();
  const embeddedBy = async (embedModel) => {
    const { embed, documents } = topicEmbedder();
    const { store } = await open(folder, { embed, embedModel });
    const searches = await Promise.all([1, 2, 3].map(() => store.rank({ query: "hungry", limit: 1 })));
    expect(searches.map(({ items }) => items[0].key)).toEqual(["food", "food", "food"]);
    return documents;
  };
  const { store } = await open(folder);
  await store.put(["n"], "food", { text: '喜欢"饺子"' });
  expect(await embeddedBy("first")).toEqual(['text: 喜欢"饺子"']);
  await store.put(["n"], "a", { text: "dog" });
  expect(await embeddedBy("first")).toEqual(["text: dog"]);
  for (const model of ["second", undefined, undefined]) expect(await embeddedBy(model)).toHaveLength(2);
});

test("only the fields that are asked for are embedded", async () => {
  const { embed, documents } = topicEmbedder();
  const { store } = await open(scratchFolder(), { embed });
  const value = { title: "t", meta: { a: "a", b: "b", c: "c" }, notes: [{ text: "n1" }, { text: "n2" }], list: [1, 2] };
  await store.put(["n"], "asked", value);
  await store.put(["n"], "own", { title: "no", body: "body" }, { index: ["body"] });
  await store.put(["n"], "private", { title: "pizza" }, { index: false });
  const { items } = await store.rank({ query: "pizza", fields: ["title", "meta.{a,b}", "notes[*].text", "list[-1]"] });
  expect(documents).toEqual(["t", "a", "b", "n1", "n2", "2", "body"]);
  expect(items[0].key).toBe("private");
});

test("vectors go with the party, with the thread, and with pruned content", async () => {
  const { embed } = topicEmbedder();
  const { workspace, files, vectorRows } = await open(scratchFolder(), { embed, embedModel: "m" });
  const bob = workspace.as({ userId: "bob", threadId: "t2" });
  await Promise.all([files.write("/memories/a", "dog"), bob.write("/memories/a", "dog"), bob.write("/draft", "rain")]);
  await Promise.all([files.search("dog"), bob.search("dog")]);
  expect(await vectorRows()).toBe(3);
  await workspace.erase({ userId: "alice" });
  expect(await vectorRows()).toBe(2);
  await workspace.deleteThread({ userId: "bob", threadId: "t2" });
  expect(await vectorRows()).toBe(1);
  expect((await workspace.verify()).ok).toBe(true);
});

test("an erasure while the embedder runs leaves no vector behind", async () => {
  const embed = async (texts, kind) => {
    if (kind === "document") await workspace.erase({ userId: "alice" });
    return texts.map(() => [1]);
  };
  const { store, workspace, files, vectorRows } = await open(scratchFolder(), { embed });
  await files.write("/memories/a", "dog");
  await store.rank({ query: "dog" });
  expect([await vectorRows(), await store.ledger.spaces("s")]).toEqual([0, []]);
});

test("a failing embedder is an error, and the next search works", async () => {
  const answers = [() => Promise.reject(new Error("key sk-123")), () => [], () => [[Number.NaN]], () => [[1, 2]]];
  const embed = (texts, kind) => (kind === "document" && answers.shift()?.()) || texts.map(() => [1]);
  const { store } = await open(scratchFolder(), { embed });
  await store.put(["n"], "k", { text: "dog" });
  expect((await failure(store.rank({ query: "puppy" }), "unavailable")).message).not.toContain("sk-123");
  while (answers.length > 0) await failure(store.rank({ query: "puppy" }), "invalid_argument");
  expect((await store.rank({ query: "puppy" })).items).toMatchObject([{ key: "k", score: 0.5 }]);
  await failure(openStore("memory:", { embed: {} }), "invalid_argument");
});
