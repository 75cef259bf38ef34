import { once } from "node:events";
import { appendFileSync, cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { FilesystemBackend, openStore, Workspace } from "cairnfs";
import { jsonFilesEngine } from "cairnfs/engines";
import { testEngine } from "cairnfs/testing";
import { expect, test } from "vitest";
import { failure, pathsOf, textOf } from "../../src/testing/fixtures.ts";
import { populate } from "../../src/testing/privacy-cases.ts";
import { startScript } from "../support/processes.ts";
import { scratchFolder } from "../support/scratch.ts";
import { openWorkspace } from "./support.ts";

testEngine("JSON files", () => jsonFilesEngine({ folder: scratchFolder() }));

const entriesIn = (folder) => readdirSync(folder, { recursive: true }).map((entry) => entry.replaceAll("\\", "/"));
const filesIn = (folder) => entriesIn(folder).filter((entry) => statSync(join(folder, entry)).isFile());
const puts = (...keys) => ({ checks: [], puts: keys.map((key) => ({ key, value: key })), deletes: [] });
const keysOf = async (engine) =>
  (await engine.scan({ from: "\x01", to: "\u{10FFFF}", limit: 99 })).map((row) => row.key);

/** A closed store with one file, and where that file's row is. */
async function storeWithNote() {
  const folder = scratchFolder();
  const { files, workspace } = await openWorkspace(`file:${folder}`);
  await files.write("/notes/Plan.md", "Café 计划\n");
  await workspace.close();
  return {
    folder,
    file: join(
      folder,
      filesIn(folder).find((file) => file.startsWith("f/sfiles/notes/plan_md.")),
    ),
  };
}

test("an item is a file that people can find and read", async () => {
  const { file } = await storeWithNote();
  expect(JSON.parse(readFileSync(file, "utf8")).value).toMatchObject({ version: 1, text: "Café 计划\n" });
});

test("a closed store is complete without its log, and survives an editor's BOM and CRLF", async () => {
  const { folder, file } = await storeWithNote();
  rmSync(join(folder, ".cairnfs-log"));
  writeFileSync(file, `\uFEFF${readFileSync(file, "utf8").trim().replaceAll("\n", "\r\n")}`);
  writeFileSync(join(file, "../.DS_Store"), "\0");
  const { files } = await openWorkspace(`file:${folder}`);
  expect(await pathsOf(files.ls("/notes"))).toEqual(["/notes/Plan.md"]);
  expect(await textOf(files, "/notes/Plan.md")).toBe("Café 计划\n");
});

test("a file URL and a plain path name the same folder", async () => {
  const folder = join(scratchFolder(), "my störe");
  await (await openWorkspace(pathToFileURL(folder).href)).files.write("/a", "x");
  expect(await textOf((await openWorkspace(`file:${folder}`)).files, "/a")).toBe("x");
});

test("a damaged file is `corrupt`, and a folder that has gone is `unavailable`", async () => {
  const { folder, file } = await storeWithNote();
  writeFileSync(file, "{");
  const store = await openStore(`file:${folder}`);
  const error = await failure(store.get(["files"], "/notes/Plan.md"), "corrupt");
  expect(error.cause.message).toMatch(/plan_md/);
  await failure(store.search({ namespace: ["files"] }), "corrupt");
  rmSync(folder, { recursive: true });
  await failure(store.get(["files"], "/other"), "unavailable");
});

test("every key gives a short name inside the folder that no disk confuses with another", async () => {
  const parent = scratchFolder();
  const keys = [
    "../../x",
    "/../../x",
    "a/../../../x",
    "a\\..\\x",
    "Ann",
    "ann",
    "aé",
    "ae\u0301",
    "a/con/nul",
    "a:b. ",
  ];
  keys.push("a/".repeat(1000), `a${"长".repeat(800)}`, ".cairnfs-log");
  const engine = await jsonFilesEngine({ folder: join(parent, "a/b/store") });
  await engine.commit(puts(...keys));
  const rows = filesIn(parent).filter((file) => file !== "a/b/store/.cairnfs-log");
  expect(rows).toHaveLength(keys.length);
  for (const file of rows)
    expect(file).toMatch(/^a\/b\/store(\/(?!con\b|nul\b)[a-z0-9_长-]{1,32}){2,6}\.\w{24}\.json$/);
  expect((await keysOf(engine)).sort()).toEqual(keys.sort());
});

test("a commit counts once it is in the log, and not while it is half there", async () => {
  const [folder, crashed] = [scratchFolder(), scratchFolder()];
  await (await jsonFilesEngine({ folder })).commit(puts("a", "b"));
  cpSync(join(folder, ".cairnfs-log"), join(crashed, ".cairnfs-log"));
  appendFileSync(join(crashed, ".cairnfs-log"), '{"key":"c","value":1}\n{"key":"d","val');
  const engine = await jsonFilesEngine({ folder: crashed });
  expect(await keysOf(engine)).toEqual(["a", "b"]);
  await engine.commit(puts("e"));
  expect(await keysOf(await jsonFilesEngine({ folder: crashed }))).toEqual(["a", "b", "e"]);
  expect(filesIn(crashed).filter((file) => file.endsWith(".json"))).toHaveLength(3);
});

test.each([1, 2])("a scan sees what %i other engines wrote and closed in the meantime", async (count) => {
  const folder = scratchFolder();
  const reader = await jsonFilesEngine({ folder });
  expect(await keysOf(reader)).toEqual([]);
  const keys = ["a", "b"].slice(0, count);
  for (const key of keys) {
    const writer = await jsonFilesEngine({ folder });
    await writer.commit(puts(key));
    await writer.close();
  }
  expect(await keysOf(reader)).toEqual(keys);
});

test("kill -9 in mid-batch, 5 times, never tears or loses a commit", async () => {
  const url = `file:${scratchFolder()}`;
  for (let kill = 0; kill < 5; kill++) {
    const child = startScript("test/engines/writer.ts", ["batch", url, `k${kill}`]);
    let printed = "";
    child.stdout.on("data", (chunk) => {
      printed += chunk;
    });
    await once(child.stdout, "data");
    await sleep(kill * 13);
    child.kill("SIGKILL");
    await once(child, "close");
    const { store, workspace } = await openWorkspace(url);
    const { items } = await store.search({ namespace: ["batch"] });
    const last = Number(printed.trim().split("\n").at(-1));
    expect([`k${kill}-${last}`, `k${kill}-${last + 1}`]).toContain(items[0].value.round);
    expect(items.map((item) => item.value.round)).toEqual(Array(8).fill(items[0].value.round));
    expect((await workspace.verify()).problems).toEqual([]);
  }
});

test("an erasure leaves the user in no file and no name", async () => {
  const folder = scratchFolder();
  const workspace = await populate(await openStore(`file:${folder}`));
  const onDisk = () =>
    [...entriesIn(folder), ...filesIn(folder).map((file) => readFileSync(join(folder, file)))].join();
  expect(onDisk()).toMatch(/zelda/);
  await workspace.erase({ userId: "zelda" });
  expect(/zelda|secret-0/.test(onDisk())).toBe(false);
  await workspace.close();
});

test("a store inside a disk backend's root is hidden from agents", async () => {
  const rootDir = scratchFolder();
  const store = await openStore(`file:${rootDir}/store`);
  const files = new Workspace({ store, backend: new FilesystemBackend({ rootDir }) }).as({ userId: "alice" });
  await files.write("/a", "x");
  expect(await pathsOf(files.glob("**"))).toEqual(["/a"]);
  await failure(files.write("/store/b", "x"), "denied");
  await store.close();
});
