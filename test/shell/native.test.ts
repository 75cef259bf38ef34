import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { deepAgentsBackend } from "cairnfs/deepagents";
import { execute } from "cairnfs/shell";
import { expect, onTestFinished, test, vi } from "vitest";
import { LocalShellBackend } from "../../src/backends/disk/local-shell-backend.ts";
import { failure, textOf } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { ALICE } from "../support/workspaces.ts";

async function open({ rules, inFile = false, ...options } = {}) {
  const folder = scratchFolder();
  const store = await openStore(inFile ? `sqlite:${folder}/store.db` : "memory:");
  onTestFinished(() => store.close());
  const routes = {
    "/work/": new LocalShellBackend({ rootDir: join(folder, "{userId}"), ...options }),
    "/work/notes/": new StoreBackend({ namespace: ["notes"] }),
    "/policies/": new StoreBackend({ namespace: ["policies"] }),
    "/docs/": new FilesystemBackend({ rootDir: join(folder, "docs") }),
  };
  const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }), rules });
  const files = workspace.as({ ...ALICE, runId: "run" });
  const run = (command, more = {}) => execute(files, command, { native: true, ...more });
  return { workspace, files, run, root: join(folder, "alice") };
}

test("commands run in the root and are journalled, and history sees their effects on the next read", async () => {
  const { workspace, files, run, root } = await open();
  await files.write("/work/a", "old");
  const command = "pwd; echo 新 > a; echo oops >&2; exit 3";
  expect(await run(command)).toMatchObject({ stdout: `${root}\n`, stderr: "oops\n", exitCode: 3, truncated: false });
  expect(await textOf(files, "/work/a")).toBe("新\n");
  expect((await files.history("/work/a")).map(({ action }) => action)).toEqual(["external", "write"]);
  expect(await workspace.journal.search({ runId: "run" })).toContainEqual(
    expect.objectContaining({ action: "execute", command }),
  );
  await failure(execute(workspace.as({}), "pwd", { native: true }), "missing_identity");
});

test("the environment is only what was given", async () => {
  vi.stubEnv("HOST_VALUE", "host");
  onTestFinished(() => void vi.unstubAllEnvs());
  const seen = async (options) => (await (await open(options)).run('echo "$HOST_VALUE/$OWN"')).stdout.trim();
  const env = { OWN: "own" };
  expect(await Promise.all([{}, { env }, { env, inheritEnv: true }].map(seen))).toEqual(["/", "/own", "host/own"]);
});

test.each([
  ["; wait", null],
  ["", 0],
])("no process outlives its command%s", async (ending, exitCode) => {
  const { run, root } = await open();
  const command = `echo begun; touch beat; (while :; do echo x >> beat; sleep 0.01; done) & true${ending}`;
  expect(await run(command, { timeoutMs: 500 })).toMatchObject({ stdout: "begun\n", exitCode });
  const beats = readFileSync(join(root, "beat"), "utf8");
  await sleep(100);
  expect(readFileSync(join(root, "beat"), "utf8")).toBe(beats);
});

test("output is capped, and the command still finishes", async () => {
  const { run } = await open();
  const result = await run("yes 中 | head -n 1000000; echo done >&2", { maxOutputChars: 11 });
  expect(result).toMatchObject({ stdout: "中\n中\n中\n", stderr: "done\n", exitCode: 0, truncated: true });
});

test.each(["/work/a", "/work/{userId}/", "/", "**/.env", "/w*/a", "/docs/"])(
  "a rule for %s is refused at the start, or at use if it is known only then",
  async (path) => {
    const rules = [{ path, access: "read-only" }];
    await expect(open({ rules })).rejects.toThrow(`could get past the read-only rule for ${path}`);
    const [byFunction, byAccess] = [
      await open({ rules: () => rules }),
      await open({ rules: [{ path, access: () => "ask" }] }),
    ];
    for (const { run, root } of [byFunction, byAccess]) {
      await failure(run("touch ran"), "denied");
      expect(existsSync(join(root, "ran"))).toBe(false);
    }
    await failure(execute((await open()).files.restrict(rules), "pwd", { native: true }), "denied");
  },
);

test.each(["/policies/", "/work/notes/*.md"])("a rule for %s holds unless the store is on this disk", async (path) => {
  const rules = [{ path, access: "read-only" }];
  expect((await (await open({ rules })).run("echo ran")).stdout).toBe("ran\n");
  await expect(open({ rules, inFile: true })).rejects.toThrow(/could get past/);
});

test("a deep agent gets the real shell by default, and the plain function never does", async () => {
  const { files, root } = await open();
  expect(await deepAgentsBackend(files).execute("pwd")).toEqual({ output: root, exitCode: 0, truncated: false });
  expect(deepAgentsBackend(files, { shell: false }).execute).toBeUndefined();
  expect((await execute(files, "pwd")).stdout).toBe("/\n");
});
