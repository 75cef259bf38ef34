import { openStore, StoreBackend, Workspace } from "cairnfs";
import { expect, test } from "vitest";
import { Pacer } from "../../src/core/concurrency.ts";
import { sha256 } from "../../src/core/hash.ts";
import { TermIndex } from "../../src/indexes/words/term-index.ts";
import { failingAfter, hookedStore } from "../support/failing-engine.ts";
import { ALICE } from "../support/workspaces.ts";

const FILES = 600;
const QUERY = "w3 w11 file77 file599";
const backend = new StoreBackend({ namespace: ["users", "{userId}"] });

const textOf = (number, round) =>
  `file${number} round${round}\n${Array.from({ length: 300 }, (_, word) => `w${(word * number) % 23}`).join(" ")}`;

/** `restart` gives a workspace with empty caches on the same rows. */
async function filled() {
  const { store, hooks } = await hookedStore();
  const { engine } = store.ledger;
  const restart = async ({ durable = true, rules, readOnly } = {}) =>
    new Workspace({ store: await openStore({ ...engine, durable }, { readOnly }), backend, rules });
  const workspace = await restart();
  const writeAll = (round) => {
    const files = workspace.as(ALICE);
    return Promise.all(Array.from({ length: FILES }, (_, number) => files.write(`/${number}`, textOf(number, round))));
  };
  await writeAll(0);
  const search = async (options) => (await restart(options)).as(ALICE).search(QUERY);
  const stored = () => store.ledger.rows("e", { withData: true });
  return { workspace, hooks, engine, writeAll, search, stored };
}

test("a new process reads few files, and ranks as if it had read them all", async () => {
  const { workspace, hooks, search } = await filled();
  await search();
  await workspace.as(ALICE).write("/77", "nothing now");
  await workspace.as(ALICE).move("/3", "/moved");
  for (const rules of [[], [{ path: "/1*", access: "deny" }]]) {
    let filesRead = 0;
    hooks.before = (method, rowKeys) => {
      if (method === "get") filesRead += rowKeys.filter((key) => key.startsWith("b")).length;
    };
    const result = await search({ rules });
    expect(filesRead).toBeLessThan(FILES / 2);
    expect(result).toEqual(await search({ rules, durable: false }));
  }
  expect((await workspace.verify()).ok).toBe(true);
});

test("files that were appended to are in the stored index like any other", async () => {
  const { workspace, hooks, search } = await filled();
  for (const path of ["/1", "/400"]) await workspace.as(ALICE).append(path, "\nfile77 again");
  await search();
  let filesRead = 0;
  hooks.before = (method, rowKeys) => {
    if (method === "get") filesRead += rowKeys.filter((key) => key.startsWith("b")).length;
  };
  const result = await search();
  expect(filesRead).toBeLessThan(FILES / 4);
  expect(result).toEqual(await search({ durable: false }));
});

test.each(["value", "data"])("a stored index with a damaged %s is built again", async (part) => {
  const { engine, search, stored } = await filled();
  const [result, intact] = [await search(), await stored()];
  const puts = intact.map((row) =>
    part === "value" ? { ...row, value: row.value.slice(9) } : { ...row, data: row.data?.map((byte) => byte ^ 1) },
  );
  await engine.commit({ checks: [], puts, deletes: [] });
  expect(await search()).toEqual(result);
  expect(await stored()).toEqual(intact);
});

test("a search works on a store that is opened read-only", async () => {
  const { hooks, search, stored } = await filled();
  hooks.before = failingAfter(0, "commit");
  expect((await search({ readOnly: true })).hits).toHaveLength(10);
  hooks.before = undefined;
  expect(await stored()).toEqual([]);
});

test("the stored index does not grow with the files' history", async () => {
  const { writeAll, search, stored } = await filled();
  await search();
  const { length } = await stored();
  for (let round = 1; round < 8; round++) await writeAll(round).then(search);
  expect(length).toBeGreaterThan(0);
  expect((await stored()).length).toBeLessThanOrEqual(length * 3);
});

test("the stored index goes with a clean-up and with its party", async () => {
  const { workspace, search, stored } = await filled();
  for (const remove of [() => workspace.gc(), () => workspace.erase({ userId: "alice" })]) {
    await search();
    expect(await stored()).not.toEqual([]);
    await remove();
    expect(await stored()).toEqual([]);
  }
});

test("an erasure while the files are being read leaves no index behind", async () => {
  const { workspace, hooks, search, stored } = await filled();
  let filesRead = 0;
  hooks.after = async (method, rowKeys) => {
    if (method === "get") filesRead += rowKeys.filter((key) => key.startsWith("b")).length;
    if (filesRead < 256) return;
    hooks.after = undefined;
    await workspace.erase({ userId: "alice" });
  };
  await Promise.allSettled([search()]);
  expect([hooks.after, await stored()]).toEqual([undefined, []]);
});

test("a change to these bytes comes with a higher SEGMENT_FORMAT", async () => {
  const index = new TermIndex();
  for (const text of ["Café ＡＢＣ snake_case 42", "深色主题 ひらがな 한글 ไทย"]) await index.add(text, new Pacer());
  expect([index.lengths, sha256((await index.seal(new Pacer())).bytes)]).toMatchInlineSnapshot(`
    [
      [
        5,
        13,
      ],
      "4lrjSwJfbc2rmnAA0Wg4utqhvaH0bZuozFuYYZ8_hBI",
    ]
  `);
});
