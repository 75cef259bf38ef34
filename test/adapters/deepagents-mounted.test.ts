import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { InMemoryStore } from "@langchain/langgraph";
import { CompositeBackend, openStore, Workspace } from "cairnfs";
import { MountedBackend } from "cairnfs/deepagents";
import { execute } from "cairnfs/shell";
import { testBackend } from "cairnfs/testing";
import { FilesystemBackend, LocalShellBackend, StoreBackend } from "deepagents";
import { expect, onTestFinished, test, vi } from "vitest";
import { failure, pathsOf, textOf } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { ALICE } from "../support/workspaces.ts";

const onDisk = (rootDir) => ({ backend: new FilesystemBackend({ rootDir }), rootDir });

testBackend("deepagents' FilesystemBackend", () => new MountedBackend({ id: "disk", ...onDisk(scratchFolder()) }));

async function mount(options, rules) {
  const store = await openStore("memory:");
  onTestFinished(() => store.close());
  const routes = { "/m/": new MountedBackend({ id: "test", ...options }) };
  return new Workspace({ store, backend: new CompositeBackend({ routes }), rules });
}

test("over deepagents' StoreBackend, no byte is lost, histories stay apart and an outage is an error", async () => {
  const store = new InMemoryStore();
  const workspace = await mount({ backend: ({ userId }) => new StoreBackend({ store, namespace: [userId] }) });
  const files = workspace.as(ALICE);
  await files.write("/m/a.txt", "\uFEFFé");
  await failure(files.write("/m/a.txt", Buffer.from([0xfe, 0x80])), "not_text");
  expect((await store.search(["alice"])).map(({ key, value }) => [key, value.content])).toEqual([
    ["/a.txt", "\uFEFFé"],
  ]);
  await failure(workspace.as({ userId: "bob" }).history("/m/a.txt"), "not_found");
  vi.spyOn(store, "batch").mockRejectedValue(new Error("down"));
  await failure(files.read("/m/a.txt"), "unavailable");
});

test("erasing a user leaves the files of a backend that they may share, and says so", async () => {
  const [staff, guests] = [scratchFolder(), scratchFolder()];
  const workspace = await mount({
    backend: ({ userId }) => new FilesystemBackend({ rootDir: userId === "guest" ? guests : staff, virtualMode: true }),
  });
  await workspace.as({ userId: "bob" }).write("/m/bobs", "kept");
  await workspace.as(ALICE).read("/m/bobs");
  expect(await workspace.erase({ userId: "alice" })).toMatchObject({ routesLeft: ["/m"] });
  expect(readFileSync(join(staff, "bobs"), "utf8")).toBe("kept");
});

test("a link does not lead past the rules, and a name in another Unicode form is one file", async () => {
  const root = scratchFolder();
  mkdirSync(join(root, "vault"));
  writeFileSync(join(root, "vault/key"), "secret");
  symlinkSync("vault", join(root, "link"));
  writeFileSync(join(root, "e\u0301"), "old");
  const files = (await mount(onDisk(root), [{ path: "/m/vault", access: "deny" }])).as(ALICE);
  expect(await pathsOf(files.glob("/m/**"))).toEqual(["/m/é"]);
  await failure(files.read("/m/link/key"), "not_found");
  await failure(files.write("/m/link/key", "x"), "denied");
  await failure(files.ls("/m/link"), "not_found");
  await files.edit("/m/é", "old", "new");
  expect(readFileSync(join(root, "e\u0301"), "utf8")).toBe("new");
});

test("a sandbox runs commands in its root, unless a rule covers its files", async () => {
  const rootDir = join(scratchFolder(), "it's here");
  mkdirSync(rootDir);
  const options = { backend: await LocalShellBackend.create({ rootDir: scratchFolder() }), rootDir, shell: "sandbox" };
  const files = (await mount(options, [{ path: "/elsewhere", access: "read-only" }])).as(ALICE);
  await files.write("/m/a", "one\n");
  expect((await execute(files, "cat a; echo two > b", { native: true })).stdout).toContain("one");
  expect(await textOf(files, "/m/b")).toBe("two\n");
  const rules = [{ path: "/m/a", access: "read-only" }];
  await expect(mount(options, rules)).rejects.toThrow(/could get past/);
  await failure(execute(files.restrict(rules), "rm a", { native: true }), "denied");
  const filesOnly = (await mount({ ...options, shell: undefined }, rules)).as(ALICE);
  await failure(execute(filesOnly, "rm a", { native: true }), "invalid_argument");
});
