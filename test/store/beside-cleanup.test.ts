import { createFileData, openStore, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, onTestFinished, test } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";
import { failure, times } from "../../src/testing/fixtures.ts";
import { watched } from "../../src/testing/watched-engine.ts";
import { topicEmbedder } from "../support/embedder.ts";
import { scratchFolder } from "../support/scratch.ts";

const ALICE = { userId: "alice" };
const NAMESPACE = ["users", "alice"];
const PATH = "/AGENTS.md";
const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
const textOf = (word) => `needle ${word}\n${"padding ".repeat(100)}\n`;

async function open(source, options) {
  const workspace = new Workspace({ store: await openStore(source, options), backend, retention: { maxVersions: 1 } });
  onTestFinished(() => workspace.close());
  return { workspace, files: workspace.as(ALICE), store: workspace.store };
}

/** A reader that can be interrupted, and a writer with caches of its own. */
async function twoProcesses({ appended = false, embed = undefined } = {}) {
  const inner = memoryEngine();
  const { engine, watch } = watched(inner);
  const [reader, writer] = [await open(engine, { embed }), await open(watched(inner).engine)];
  await writer.files.write(PATH, textOf("old"));
  if (appended) await writer.files.append(PATH, "more ".repeat(200));
  return { reader, writer, watch, inner };
}

const orAbsent = (call) => call.catch((error) => (error.code === "not_found" ? "absent" : Promise.reject(error)));
const all = async (iterable) => {
  const found = [];
  for await (const each of iterable) found.push(each);
  return found;
};
const get = { type: "get", namespace: NAMESPACE, key: PATH };

const CURRENT_READS = {
  read: ({ files }) => orAbsent(files.read(PATH)),
  grep: ({ files }) => files.grep("needle"),
  search: ({ files }) => files.search("needle"),
  memory: ({ files }) => files.memory(),
  export: ({ workspace }) => workspace.export(ALICE).then(({ files }) => files.map(({ text }) => text)),
  "store.get": ({ store }) => store.get(NAMESPACE, PATH),
  "store.batch": ({ store }) => store.batch([get, { type: "put", namespace: ["n"], key: "k", value: {} }]),
  "store.items": ({ store }) => all(store.items()),
  "store.search": ({ store }) => store.search(),
  "store.search with a query": ({ store }) => store.search({ query: "needle" }),
  "store.rank": ({ store }) => store.rank({ query: "needle" }),
};
const PAST_READS = {
  "a version": ({ files }) => orAbsent(files.read(PATH, { version: 1 })),
  diff: ({ files }) => orAbsent(files.diff(PATH, { from: 0, to: 1 })),
};
const said = async (answer) => JSON.stringify((await answer) ?? null);

const rewrite = async ({ files, workspace }, word = "new") => {
  await files.write(PATH, textOf(word));
  await workspace.gc();
};

describe.each([false, true])("a file, appended to: %s", (appended) => {
  test.each(Object.keys(CURRENT_READS))(
    "%s gives the new content when gc takes the old from under it",
    async (name) => {
      const { reader, writer, watch } = await twoProcesses({ appended });
      watch.once("b", () => rewrite(writer));
      const answer = await said(CURRENT_READS[name](reader));
      expect([watch.isWaiting, answer.includes("needle new"), answer.includes("needle old")]).toEqual([
        false,
        true,
        false,
      ]);
    },
  );

  test.each(Object.keys(PAST_READS))("%s that gc takes from under its reader is not found", async (name) => {
    const { reader, writer, watch } = await twoProcesses({ appended });
    watch.once("b", () => rewrite(writer));
    expect(await PAST_READS[name](reader)).toBe("absent");
  });

  describe.each(Object.entries({ ...CURRENT_READS, ...PAST_READS }))("%s", (_, read) => {
    test("finds nothing once an erasure has taken the content from under it", async () => {
      const { reader, writer, watch } = await twoProcesses({ appended });
      watch.once("b", () => writer.workspace.erase(ALICE));
      expect(await said(read(reader))).not.toContain("needle");
      expect(watch.isWaiting).toBe(false);
    });

    test("still reports content that is really missing as corrupt", async () => {
      const { reader, inner } = await twoProcesses({ appended });
      const deletes = (await inner.scan({ from: "b", to: "c", limit: 9 })).map((row) => row.key);
      await inner.commit({ checks: [], puts: [], deletes });
      await failure(read(reader), "corrupt");
    });
  });
});

test("a write in the middle of an erasure does not make readers report damage", async () => {
  const inner = memoryEngine();
  const { engine, watch } = watched(inner);
  const [eraser, writer] = [await open(engine), await open(watched(inner).engine)];
  await writer.files.write(PATH, textOf("old"));
  const answers = [];
  // The items are gone when the versions are read, and the blobs are gone when the journal is.
  watch.once("vs", async () => {
    await writer.files.write(PATH, textOf("new"));
    watch.once("js", async () => {
      for (const read of Object.values(CURRENT_READS))
        answers.push(await said(read(await open(watched(inner).engine))));
    });
  });
  await eraser.workspace.erase(ALICE);
  expect(answers).toHaveLength(Object.keys(CURRENT_READS).length);
  expect(answers.join()).not.toContain("needle");
});

test("a request that is erased or decided from under its reader is not damage", async () => {
  const rules = [{ path: "/asked", access: "ask" }];
  const { reader, writer, watch } = await twoProcesses();
  const [reading, writing] = [reader, writer].map(({ store }) => new Workspace({ store, backend, rules }));
  const ask = async () =>
    (await failure(writing.as(ALICE).write("/asked", textOf("a")), "approval_required")).approvalId;
  const id = await ask();
  watch.once("b", () => writing.approvals.reject(id, { by: "bob" }));
  await failure(reading.approvals.approve(id, { by: "carol" }), "conflict");
  await ask();
  watch.once("b", () => writing.erase(ALICE));
  expect([await reading.approvals.list({ status: "all" }), watch.isWaiting]).toEqual([[], false]);
});

test("verify does not take an erasure that overtakes it for damage", async () => {
  const { reader, writer, watch } = await twoProcesses();
  watch.once("b", () => writer.workspace.erase(ALICE));
  expect((await reader.workspace.verify()).problems).toEqual([]);
});

test("an item that is replaced while its page is read is not given under a filter that it no longer meets", async () => {
  const { reader, writer, watch } = await twoProcesses();
  const uncached = await open(reader.store.ledger.engine);
  await uncached.store.search({ query: "old" });
  uncached.store.ledger.cache.clear();
  watch.once("b", () => rewrite(writer));
  expect(await uncached.store.search({ query: "old" })).toMatchObject({ items: [], total: 0 });
});

test("the words and vectors of a newer version are not kept as those of the one that was listed", async () => {
  for (const name of ["search", "store.rank"]) {
    const { reader, writer, watch, inner } = await twoProcesses({ embed: topicEmbedder().embed });
    await rewrite(writer, "dog");
    watch.once("b", () => rewrite(writer, "pizza"));
    await CURRENT_READS[name](reader);
    await rewrite(writer, "dog");
    const ask = ({ files, store }) => Promise.all([files.search("dog"), store.rank({ query: "dog" })]);
    expect(await ask(reader)).toEqual(await ask(await open(watched(inner).engine, { embed: topicEmbedder().embed })));
  }
});

test("appends that were erased are never mixed with those of the file that took their place", async () => {
  const { reader, writer, watch } = await twoProcesses({ appended: true });
  const fill = async (word) => {
    await writer.workspace.erase(ALICE);
    await writer.files.write(PATH, textOf(word));
    await writer.files.append(PATH, "more ".repeat(200));
  };
  watch.once("v", () => fill("new"));
  await reader.files.grep("needle");
  await fill("old");
  expect((await reader.files.grep("needle")).matches).toMatchObject([{ text: "needle old" }]);
});

test("every read goes on beside a connection that rewrites, cleans up and erases", async () => {
  const url = `sqlite:${scratchFolder()}/store.db`;
  const [reader, writer] = [await open(url, { cacheBytes: 1000 }), await open(url)];
  let isWriting = true;
  const writing = (async () => {
    for (const round of times(40, Number)) {
      await rewrite(writer, `round${round}`);
      await writer.store.put(NAMESPACE, "/other", createFileData(textOf(round)));
      if (round % 10 === 5) await writer.workspace.erase(ALICE);
    }
  })().finally(() => (isWriting = false));
  const reading = Object.values(CURRENT_READS).map(async (read) => {
    while (isWriting) await read(reader).then(() => new Promise((resolve) => setImmediate(resolve)));
  });
  await Promise.all([writing, ...reading]);
  expect((await reader.files.grep("round39")).matches).toHaveLength(1);
});
