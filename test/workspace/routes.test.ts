import { CompositeBackend, FilesystemBackend, openStore, StateBackend, StoreBackend, Workspace } from "cairnfs";
import { expect, test } from "vitest";
import { CALLER, failure, pathsOf, snapshot, writeAll } from "../../src/testing/fixtures.ts";

const inNamespace = (...namespace) => new StoreBackend({ namespace });
const composite = (routes) => new CompositeBackend({ routes });
const invalid = expect.objectContaining({ code: "invalid_argument" });

test("the longest route wins, on whole segments, and its parents list", async () => {
  const store = await openStore("memory:");
  const files = new Workspace({
    store,
    backend: composite({ "/mem/": inNamespace("mem"), "/mem/x/y": inNamespace("deep") }),
  }).as(CALLER);
  await writeAll(files, { "/memo/a.md": "thread", "/mem/a.md": "mem", "/mem/x/y/a.md": "deep" });
  expect([
    (await store.get(["mem"], "/a.md")).value.content,
    (await store.get(["deep"], "/a.md")).value.content,
  ]).toEqual(["mem", "deep"]);
  expect(await pathsOf(files.ls("/"))).toEqual(["/mem", "/memo"]);
  expect(await pathsOf(files.ls("/mem/x"))).toEqual(["/mem/x/y"]);
  await failure(files.write("/mem/x", "file"), "is_directory");
  expect(await files.delete("/mem")).toEqual({ path: "/mem", files: 2 });
});

test("what a route shadows is hidden everywhere, and survives", async () => {
  const store = await openStore("memory:");
  const plain = new Workspace({ store, backend: inNamespace("base") }).as(CALLER);
  const shadowed = { "/a/b/old.md": "word", "/x": "word" };
  await writeAll(plain, shadowed);
  const backend = new CompositeBackend({
    default: inNamespace("base"),
    routes: { "/a/b": inNamespace("top"), "/x/y": inNamespace("other") },
  });
  const files = new Workspace({ store, backend }).as(CALLER);
  expect([await snapshot(files), (await files.grep("word")).matches, await pathsOf(files.ls("/a/b"))]).toEqual([
    {},
    [],
    [],
  ]);
  expect((await files.ls("/")).entries.map((entry) => entry.type)).toEqual(["directory", "directory"]);
  await files.delete("/");
  expect(await snapshot(plain)).toEqual(shadowed);
});

test("a setup that cannot be honoured is refused at the start", async () => {
  const store = await openStore("memory:");
  const setups = [
    () => composite({ "/a/": composite({}) }),
    () => new CompositeBackend({ default: composite({}) }),
    () => composite({ "/a/": inNamespace("n", "{userId}"), "/b/": inNamespace("n", "{userId}") }),
    () =>
      composite({ "/a/": new FilesystemBackend({ rootDir: "x" }), "/b/": new FilesystemBackend({ rootDir: "./x/y" }) }),
    () => composite({ "/a/": inNamespace("a"), a: inNamespace("b") }),
    () => composite({ "/t-{tenantId}/": inNamespace("a") }),
    () => new StoreBackend(),
    () => new StoreBackend({ namespace: ["n"], encoding: "klingon" }),
    () => new FilesystemBackend({}),
    () => new Workspace({}),
    () => new Workspace({ store, rule: [] }),
    () => new Workspace({ store }).as({ userId: 7 }),
    ...[
      { path: "/a" },
      { path: "/a", access: "readonly" },
      { path: "*.key", access: "deny" },
      { path: "/a/../b", access: "deny" },
      { path: "/a/{b", access: "deny" },
      { paths: ["/a"], access: "deny" },
      null,
    ].map((rule) => () => new Workspace({ store, rules: [rule] })),
  ];
  for (const setup of setups) expect(setup, String(setup)).toThrow(invalid);
  await failure(openStore("postgress://user:hunter2@host"), "invalid_argument").then((error) =>
    expect(error.message).not.toContain("hunter2"),
  );
});

test("a clash or a leak that only a context reveals is refused then", async () => {
  const store = await openStore("memory:");
  const clashing = new Workspace({
    store,
    backend: composite({ "/policies/": inNamespace("policies"), "/me/": inNamespace("{userId}") }),
  });
  await failure(clashing.as({ userId: "policies" }).write("/me/a", "x"), "invalid_argument");
  const leaking = new Workspace({ store, backend: composite({ "/tenants/{tenantId}/": inNamespace("tenants") }) });
  await failure(leaking.as(CALLER).ls("/tenants/acme"), "invalid_argument");
});

test("describe says which folders last, and what the rules allow", async () => {
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["users", "{userId}"], description: "Preferences." }),
    "/scratch/": new StateBackend(),
    "/vault/": inNamespace("v"),
  };
  const rules = () => [
    { path: "/vault/", access: "deny" },
    { path: "/memories/profile.md", access: "ask" },
  ];
  const workspace = new Workspace({ store: await openStore("memory:"), backend: composite(routes), rules });
  expect(workspace.as(CALLER).describe()).toBe(`You have a working directory. Paths are absolute and start at /.

- /memories/: Preferences. Kept across conversations, for this user only, until the program ends.
- /scratch/: Scratch space for this conversation only. Other conversations cannot see it.
- Everywhere else: Scratch space for this conversation only. Other conversations cannot see it.

The system enforces these rules. The first that matches applies:
- /memories/profile.md: a change waits until a person approves it`);
});
