// The command as it is published: compiled, bundled, and run in processes of its own.
import { execFileSync, execSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inProject } from "../support/processes.ts";
import { scratchFolder } from "../support/scratch.ts";
import { project } from "./support.ts";

const installed = mkdtempSync(join(tmpdir(), "cairnfs-built-"));
const main = join(installed, "dist/cli/main.js");

beforeAll(() => {
  copyFileSync(inProject("package.json"), join(installed, "package.json"));
  symlinkSync(inProject("node_modules"), join(installed, "node_modules"), "junction");
  const dist = join(installed, "dist");
  execSync(`npx tsc -p tsconfig.build.json --noCheck --declaration false --outDir "${dist}"`, { cwd: inProject(".") });
  execFileSync(process.execPath, [inProject("scripts/bundle-cli.js"), dist]);
});
afterAll(() => rmSync(installed, { recursive: true }));

function start(cwd, line, env = {}) {
  return spawn(process.execPath, [main, ...line.split(" ")], { cwd, env: { ...process.env, ...env } });
}

async function cairnfs(cwd, line, { input = "", env } = {}) {
  const child = start(cwd, line, env);
  child.stdin.end(input);
  const [bytes, err, [code]] = await Promise.all([buffer(child.stdout), buffer(child.stderr), once(child, "exit")]);
  return { code, bytes, out: bytes.toString(), err: err.toString() };
}

test("bytes are exact through pipes, however many, and a reader that leaves early causes no error", async () => {
  const folder = scratchFolder();
  const input = randomBytes(5_000_000);
  await cairnfs(folder, "write /memories/blob", { input });
  expect((await cairnfs(folder, "cat /memories/blob")).bytes.equals(input)).toBe(true);
  await cairnfs(folder, "write /memories/lines", { input: "a line\n".repeat(50_000) });
  expect(JSON.parse((await cairnfs(folder, "grep line --json")).out).matches).toHaveLength(50_000);

  for (const line of ["cat /memories/blob", "grep line /memories/lines"]) {
    const child = start(folder, line);
    child.stdout.once("data", () => child.stdout.destroy());
    const [err, [code]] = await Promise.all([buffer(child.stderr), once(child, "exit")]);
    expect([code, err.toString()]).toEqual([0, ""]);
  }
  expect(JSON.parse((await cairnfs(folder, "journal --action read --path /memories/blob --json")).out)).toHaveLength(2);
});

test("the process ends with the exit code, and one line", async () => {
  const { folder } = await project();
  writeFileSync(join(folder, "junk.db"), "not a database".repeat(100));
  const codes = {
    "ls --nope": 2,
    "cat /a": 3,
    "write /policies/a": 4,
    "write /final": 5,
    "ls --store sqlite:junk.db": 8,
    gc: 10,
  };
  for (const [line, code] of Object.entries(codes))
    expect(await cairnfs(folder, line), line).toMatchObject({
      code,
      out: "",
      err: expect.stringMatching(/(?:^|\n)cairnfs: .*\n$/),
    });
  expect((await cairnfs(folder, "--version")).out.trim()).toBe(
    JSON.parse(readFileSync(inProject("package.json"))).version,
  );
});

test("what is loaded on first use is found from the bundle", async () => {
  const folder = scratchFolder();
  await cairnfs(folder, "init");
  await cairnfs(folder, "write /workspace/AGENTS.md", { input: "Be brief.\n" });
  for (const line of [
    "memory --cwd /workspace",
    "search brief",
    "grep -E br.ef",
    "grep brief",
    "diff /workspace/AGENTS.md",
    "cat /workspace/AGENTS.md --json",
  ])
    expect(await cairnfs(folder, line), line).toMatchObject({
      code: 0,
      out: expect.stringContaining("Be brief."),
      err: "",
    });
  expect(await cairnfs(folder, "mcp")).toMatchObject({ code: 0, err: "" });
});

test("a config gets the command's own classes, by any way in, and neither its noise nor its timers get out", async () => {
  const folder = scratchFolder();
  writeFileSync(
    join(folder, "cairnfs.config.ts"),
    `import { CairnError, StoreBackend } from "cairnfs";
     import { copyStore } from "cairnfs/import";
     const error: unknown = await copyStore("sqlite:absent.db", "memory:").catch((thrown) => thrown);
     if (!(error instanceof CairnError)) throw new Error("a second copy");
     console.log("noise");
     setInterval(() => {}, 1000);
     export default { store: "memory:", routes: { "/a/": new StoreBackend({ namespace: ["a"] }) } };`,
  );
  expect(await cairnfs(folder, "ls")).toMatchObject({ code: 0, out: "/a/\n", err: "noise\n" });

  // An application's own module, which Node loads from the installed package.
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(installed, join(folder, "node_modules/cairnfs"), "junction");
  writeFileSync(
    join(folder, "app.mjs"),
    `import { openStore, StoreBackend, Workspace } from "cairnfs";
     export default new Workspace({ store: await openStore("sqlite:app.db"), backend: new StoreBackend({ namespace: ["a"] }), rules: [{ path: "/x", access: "deny" }] });`,
  );
  writeFileSync(join(folder, "cairnfs.config.ts"), 'export { default } from "./app.mjs";');
  expect([(await cairnfs(folder, "ls")).code, (await cairnfs(folder, "cat /x")).code]).toEqual([0, 4]);
});

test("a stack trace of the bundled command leads to the source", async () => {
  const folder = scratchFolder();
  writeFileSync(
    join(folder, "cairnfs.config.ts"),
    `import { StoreBackend } from "cairnfs";
     try { new StoreBackend({}); } catch (error) { console.error(error.stack); }
     export default { store: "memory:" };`,
  );
  const { err } = await cairnfs(folder, "ls", { env: { NODE_OPTIONS: "--enable-source-maps" } });
  const source = readFileSync(inProject("src/backends/store/store-backend.ts"), "utf8").split("\n");
  const [, line] = /store-backend\.ts:(\d+)/.exec(err);
  expect(source[line - 1]).toContain("A StoreBackend needs a namespace");
});

test("a cached config is run afresh by each command, and follows its file", async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, ".cairnfs"));
  const configure = (route) =>
    writeFileSync(
      join(folder, "cairnfs.config.ts"),
      `import { type Config, StoreBackend } from "cairnfs";
       const routes: Config["routes"] = { [${route}]: new StoreBackend({ namespace: ["a"] }) };
       export default { store: "memory:", routes }; // The last line is a comment.`,
    );
  const listed = async (env) => (await cairnfs(folder, "ls", { env })).out;
  configure("process.env.ROUTE");
  expect([await listed({ ROUTE: "/a/" }), await listed({ ROUTE: "/b/" })]).toEqual(["/a/\n", "/b/\n"]);
  configure('require("node:path").posix.join("/", "d/")');
  expect([await listed(), await listed()]).toEqual(["/d/\n", "/d/\n"]);
  configure("(");
  expect(await cairnfs(folder, "ls")).toMatchObject({ code: 2, err: expect.stringContaining("could not be loaded") });
});

test("mcp answers what it was asked and ends with its input, though a connection stays open", async () => {
  const folder = scratchFolder();
  writeFileSync(
    join(folder, "cairnfs.config.js"),
    `setInterval(() => {}, 1000); // holds the process as a database's connection does
     export default { rules: [{ path: "/memories/final", access: "ask" }] };`,
  );
  const hello = {
    protocolVersion: "2025-06-18",
    capabilities: { elicitation: {} },
    clientInfo: { name: "t", version: "1" },
  };
  const write = (file_path) => ["tools/call", { name: "write_file", arguments: { file_path, content: "text" } }];
  const lines = [["initialize", hello], write("/memories/a"), write("/memories/final")].map(
    ([method, params], id) => `${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`,
  );
  const { code, out, err } = await cairnfs(folder, "mcp", { input: lines.join("") });
  const messages = out
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([code, err, messages.flatMap(({ id, result }) => (result ? id : [])).sort()]).toEqual([0, "", [0, 1, 2]]);
  expect((await cairnfs(folder, "cat /memories/a")).out).toBe("text");
  expect(JSON.parse((await cairnfs(folder, "approvals --json")).out)).toMatchObject([{ status: "pending" }]);
});

test.skipIf(process.platform === "win32")(
  "edit yields to another process's write, and keeps the operator's text",
  async () => {
    const { folder, agent, textOf } = await project();
    await agent.write("/memories/a", "first.");
    const EDITOR = `sh -c 'printf mine >> "$0"; printf theirs | "${process.execPath}" "${main}" write /memories/a'`;
    const { code, err } = await cairnfs(folder, "edit /memories/a", { env: { EDITOR, VISUAL: "", TMPDIR: folder } });
    const kept = readFileSync(/kept in (.*)\n$/.exec(err)[1], "utf8");
    expect([code, kept, await textOf("/memories/a")]).toEqual([6, "first.mine", "theirs"]);
  },
);

test("a backup taken while agents write restores to a store that verifies, with all that was acknowledged", async () => {
  const { folder, workspace } = await project();
  const users = ["ann", "bob", "cem"];
  const acknowledged = users.map(() => 0);
  let stopped = false;
  const writers = users.map(async (userId, index) => {
    const files = workspace.as({ userId });
    await files.write("/memories/at-0", "moves");
    for (let step = 0; !stopped; step++) {
      await files.append("/memories/log", `${step}\n`);
      await files.move(`/memories/at-${step}`, `/memories/at-${step + 1}`);
      acknowledged[index] = step + 1;
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  });
  await expect.poll(() => Math.min(...acknowledged), { timeout: 60_000 }).toBeGreaterThan(30);
  const before = [...acknowledged];
  const backup = await cairnfs(folder, "backup backups/one.db");
  const after = [...acknowledged];
  stopped = true;
  await Promise.all(writers);
  expect(backup).toMatchObject({ code: 0, err: "" });

  const restored = (line) => cairnfs(folder, `${line} --store sqlite:restored.db`);
  expect([(await restored("import backups/one.db")).code, (await restored("verify")).code]).toEqual([0, 0]);
  for (const [index, user] of users.entries()) {
    const steps = (await restored(`cat /memories/log --user ${user}`)).out.trimEnd().split("\n").map(Number);
    expect(after[index]).toBeGreaterThan(before[index]);
    expect(steps.length).toBeGreaterThanOrEqual(before[index]);
    expect(steps).toEqual([...steps.keys()]);
    // One moment: the moved file is in exactly one place, and that place agrees with the log.
    const listing = (step) => `/memories/at-${step}\n/memories/log\n`;
    expect([listing(steps.length - 1), listing(steps.length)]).toContain(
      (await restored(`ls /memories --user ${user}`)).out,
    );
  }
});
