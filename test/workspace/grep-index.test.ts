import { openStore, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, onTestFinished, test } from "vitest";
import { times } from "../../src/testing/fixtures.ts";

const filler = (index, lines) => times(lines, (line) => `filler ${(index * 7919 + line).toString(36)}\n`).join("");

async function open(options) {
  const store = await openStore("memory:", options);
  const workspace = new Workspace({ store, backend: new StoreBackend({ namespace: ["files"] }) });
  onTestFinished(() => workspace.close());
  return { store, files: workspace.as({}) };
}

const pathsWith = async (files, word, options) => (await files.grep(word, options)).matches.map(({ path }) => path);

describe.each([
  ["that fits in the cache", {}],
  ["that is too large for the cache", { cacheBytes: 20_000 }],
])("grep of a tree %s", (_, options) => {
  test("follows files of every size as they change, in the first search and in later ones", async () => {
    const { files } = await open(options);
    const holders = new Set();
    const put = (index, holds, lines) => {
      const path = `/d${index % 3}/f${index}`;
      holders[holds ? "add" : "delete"](path);
      return files.write(path, filler(index, lines) + (holds ? "a needle\n" : ""));
    };
    await Promise.all(times(900, (index) => put(index, index % 7 === 0, [0, 3, 60, 60, 400][index % 5])));

    for (let round = 0; round < 5; round++) {
      const expected = [...holders].sort();
      expect(await pathsWith(files, "needle")).toEqual(expected);
      expect(await pathsWith(files, "needle|a need", { regex: true })).toEqual(expected);
      expect(await pathsWith(files, "NEEDLE", { path: "/d1", ignoreCase: true })).toEqual(
        expected.filter((path) => path.startsWith("/d1/")),
      );
      for (let index = round; index < 900; index += 25) await put(index, index % 2 === 0, [60, 2, 400][index % 3]);
      holders.delete(expected[round]);
      await files.delete(expected[round]);
    }
  });

  test("names an item as glob does, even where a file without the word has taken its name", async () => {
    const { store, files } = await open(options);
    await files.write("/prefs.json", filler(0, 100));
    await store.put(["files"], "prefs", { note: "needle" });
    const first = await pathsWith(files, "needle");
    expect(first).toEqual((await files.glob("item-*")).entries.map(({ path }) => path));
    expect([first.length, await pathsWith(files, "needle")]).toEqual([1, first]);
  });
});

test("a repetition after flags, and a negated class that starts with a dash, match as they should", async () => {
  const { files } = await open();
  for (const path of ["/a", "/-", "/.b"]) await files.write(path, "b\n");
  expect(await pathsWith(files, "a+(?i)*b", { regex: true })).toEqual(["/-", "/.b", "/a"]);
  expect(await pathsWith(files, "b", { glob: "[!-.]*" })).toEqual(["/a"]);
});
