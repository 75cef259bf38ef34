import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { CairnError, openStore } from "cairnfs";
import { describe, expect, test, vi } from "vitest";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { failure, textOf, times } from "../../src/testing/fixtures.ts";
import { populate } from "../../src/testing/privacy-cases.ts";
import { scratchFolder } from "../support/scratch.ts";
import { ALICE, reopen, threePlaces } from "../support/workspaces.ts";

const SPACE = spaceId("store", ["users", "alice"]);
const page = (seq) => keys.page(SPACE, "", seq);

describe("verify", () => {
  const replace = (key, from, to) => (db) =>
    db.prepare("UPDATE cairnfs_rows SET value = replace(value, ?, ?) WHERE key = ?").run(from, to, key);
  const remove = (key) => (db) => db.prepare("DELETE FROM cairnfs_rows WHERE key = ?").run(key);
  const rename = (db, from, to) => db.prepare("UPDATE cairnfs_rows SET key = ? WHERE key = ?").run(to, from);

  async function afterTampering(tamper) {
    const { workspace, files, folder } = await threePlaces();
    await files.write("/memories/big", "long text\n".repeat(100));
    await files.write("/memories/small", "one");
    await files.append("/memories/small", "two");
    await files.write("/memories/small", "three");
    await files.read("/memories/big");
    const head = JSON.parse(JSON.stringify(await workspace.head()));
    expect(await workspace.verify({ head })).toEqual({ ok: true, problems: [] });
    await workspace.close();
    const db = new Database(join(folder, "store.db"));
    tamper(db);
    db.close();
    return { workspace: await reopen(folder), head };
  }

  test.each([
    ["an altered entry", replace(page(2), "alice", "mallory")],
    ["an altered read", replace(keys.page(spaceId("actor", ["", "alice"]), "", 2), "big", "other")],
    ["a removed entry", remove(page(2))],
    ["a removed last entry", remove(page(4))],
    ["a removed head", remove(keys.head(SPACE, ""))],
    ["a namespace that was taken off the list", remove(keys.space(SPACE))],
    [
      "reordered entries",
      (db) =>
        [
          [page(2), "tmp"],
          [page(3), page(2)],
          ["tmp", page(3)],
        ].map(([from, to]) => rename(db, from, to)),
    ],
    ["an entry that is no longer JSON", replace(page(1), "{", "<")],
    ["a faked erasure", replace(page(1), '"page":', '"digest":"x","page":')],
    [
      "altered content",
      (db) => db.exec("UPDATE cairnfs_small_data SET data = CAST(replace(data, 'long', 'lung') AS BLOB)"),
    ],
    ["altered current text", replace(keys.item(SPACE, "/small"), "three", "tree!")],
    ["an altered append", replace(keys.version(SPACE, "/small", 2), "two", "too")],
    ["a removed version", remove(keys.version(SPACE, "/small", 1))],
    ["a removed file", remove(keys.item(SPACE, "/big"))],
  ])("finds %s", async (_, tamper) => {
    const { workspace } = await afterTampering(tamper);
    expect(await workspace.verify()).toMatchObject({
      ok: false,
      problems: expect.arrayContaining([expect.objectContaining({ message: expect.any(String) })]),
    });
  });

  test("only a saved head shows that a whole chain was removed or rebuilt", async () => {
    const { workspace, head } = await afterTampering((db) =>
      db.prepare("DELETE FROM cairnfs_rows WHERE instr(key, ?)").run(SPACE),
    );
    await workspace.as(ALICE).write("/memories/small", "a new past");
    expect((await workspace.verify()).ok).toBe(true);
    expect((await workspace.verify({ head })).problems).toMatchObject([{ kind: "head" }]);
  });
});

test.each([
  [{ userId: "zelda" }, /zelda|secret-0|diary-0|thread-z/],
  [{ tenantId: "hyrule" }, /hyrule|thread-[zl]/],
])("after erasing %j, nothing of them is in the raw SQLite files", async (who, traces) => {
  const folder = scratchFolder();
  const workspace = await populate(await openStore(`sqlite:${folder}/store.db`));
  const raw = () =>
    readdirSync(folder)
      .map((name) => readFileSync(join(folder, name), "latin1"))
      .join();
  expect(traces.test(raw())).toBe(true);
  await workspace.erase(who);
  expect(traces.exec(raw())?.[0]).toBeUndefined();
  await workspace.close();
});

test("identical content is stored once, and an append stores only what it adds", async () => {
  const { workspace, files, folder } = await threePlaces();
  const content = times(100_000, (line) => `${line}\n`).join("");
  for (let round = 0; round < 20; round++) {
    await files.write("/memories/a", round % 2 ? content : "short");
    await files.append("/memories/a", `${round}`);
  }
  await workspace.close();
  expect(statSync(join(folder, "store.db")).size).toBeLessThan(content.length * 2);
});

test("an outage is an error, reads made before it are still journalled, and the next call works", async () => {
  const { workspace, files } = await threePlaces();
  await files.write("/memories/a", "x");
  await files.read("/memories/a");
  for (const method of ["get", "getLinked", "scan", "commit"])
    vi.spyOn(workspace.store.ledger.engine, method).mockRejectedValue(new CairnError("unavailable"));
  for (const call of [
    () => files.read("/memories/a"),
    () => files.ls("/memories"),
    () => files.glob("**"),
    () => files.grep("x"),
    () => files.write("/memories/b", "x"),
  ]) {
    await failure(call(), "unavailable");
  }
  vi.restoreAllMocks();
  expect((await workspace.explain("run")).read).toEqual([{ path: "/memories/a", version: 1 }]);
  expect(await textOf(files, "/memories/a")).toBe("x");
});

test("a run's reads are durable once its next change is", async () => {
  const { files, folder } = await threePlaces();
  await files.write("/memories/seen", "x");
  await files.read("/memories/seen");
  await files.write("/draft", "y");
  expect((await (await reopen(folder)).explain("run")).read).toHaveLength(1);
});

test("a file that is not a database is corrupt, and is left alone", async () => {
  const file = join(scratchFolder(), "notes.db");
  writeFileSync(file, "my notes\n".repeat(100));
  await failure(openStore(`sqlite:${file}`), "corrupt");
  expect(readFileSync(file, "utf8")).toBe("my notes\n".repeat(100));
});

test("changes that commit together keep their own authors, and one that fails leaves no trace", async () => {
  const { workspace } = await threePlaces();
  const [first, second] = ["first", "second"].map((runId) => workspace.as({ ...ALICE, runId }));
  const authorOf = (index) => (index % 100 < 90 ? first : second);
  const outcomes = await Promise.allSettled(
    times(200, (index) => authorOf(index).write(`/memories/${index}`, "x", index % 7 ? {} : { ifVersion: 9 })),
  );
  const landed = times(200, (index) => index).filter((index) => outcomes[index].status === "fulfilled");
  expect(landed).toHaveLength(171);
  for (const index of landed) {
    const runId = authorOf(index) === first ? "first" : "second";
    expect(await first.history(`/memories/${index}`)).toMatchObject([{ context: { runId } }]);
  }
  const changed = [...(await workspace.explain("first")).changed, ...(await workspace.explain("second")).changed];
  expect(changed.map(({ path }) => path).sort()).toEqual(landed.map((index) => `/memories/${index}`).sort());
  expect(await workspace.verify()).toEqual({ ok: true, problems: [] });
});
