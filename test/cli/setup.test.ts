import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { FILE_COMMANDS } from "../../src/cli/commands/files.ts";
import { RECORD_COMMANDS } from "../../src/cli/commands/record.ts";
import { STORE_COMMANDS } from "../../src/cli/commands/store.ts";
import { EXIT } from "../../src/cli/failure.ts";
import { showUrl } from "../../src/store/store-url.ts";
import { inProject } from "../support/processes.ts";
import { scratchFolder } from "../support/scratch.ts";
import { project, run } from "./support.ts";

describe("what agents wrote", () => {
  const HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b1m\u202E\u2066\u{E0041}\x08\x7f\rZ";
  const NAME = "/memories/a\u202Etxt.exe";
  const UNSAFE = /[^\P{Cc}\n]|\p{Bidi_Control}|\u{E0041}/u;

  test("never steers the terminal, in any command, and JSON keeps its value", async () => {
    const { cli, json, workspace } = await project();
    const runId = `run${HOSTILE}\nforged`;
    const agent = workspace.as({ userId: "alice", threadId: HOSTILE, runId });
    for (const path of [NAME, "/memories/AGENTS.md"]) await agent.write(path, `needle ${HOSTILE}\n`);
    const { approvalId } = await agent.write("/memories/final\u202E", HOSTILE).catch((error) => error);
    await workspace.store.put([HOSTILE], HOSTILE, { text: HOSTILE });
    await workspace.journal.flush();
    const lines = [
      ...[
        "ls /memories -l",
        "tree",
        `cat ${NAME}`,
        "grep needle",
        "search needle",
        "memory",
        `log ${NAME}`,
        `diff ${NAME}`,
      ],
      ...["runs", "approvals", `approvals show ${approvalId}`, "journal", "journal export", "export --user alice"],
      ...["store search", "store namespaces", "rm /memories", "erase --user alice", `cat ${NAME}/x`, `--${HOSTILE}`],
    ].map((line) => line.split(" "));
    for (const args of [...lines, ["explain", runId], ["revert", runId], ["store", "get", HOSTILE, HOSTILE]]) {
      for (const format of [[], ["--json"]]) {
        const { out, err } = await cli([...format, ...args], { tty: true, env: { TERM: "dumb" } });
        expect(out + err, args[0]).toMatch(/\\u\{?202e/);
        expect(out + err, args[0]).not.toMatch(UNSAFE);
        expect(out + err, args[0]).not.toMatch(/^forged/m);
      }
    }
    expect((await cli("grep needle")).out).not.toMatch(UNSAFE);
    expect((await json(`cat ${NAME}`)).text).toBe(`needle ${HOSTILE}\n`);
    expect((await cli(`cat ${NAME}`)).out).toBe(`needle ${HOSTILE}\n`);
  });

  test("colour is for a terminal that wants it", async () => {
    const { cli } = await project();
    const results = [
      await cli("ls", { tty: true }),
      await cli("ls"),
      await cli("ls", { tty: true, env: { NO_COLOR: "1" } }),
    ];
    expect(results.map(({ out }) => out.includes("\x1b["))).toEqual([true, false, false]);
  });
});

describe("mistakes", () => {
  test.each([
    "ls",
    "cat /a",
    "grep a",
    "runs",
    "verify",
    "doctor",
    "approvals",
    "store search",
    "gc --yes",
    "backup b.db",
  ])("%s on a store that is not there says so, and creates nothing", async (line) => {
    const folder = scratchFolder();
    for (const flags of [
      "",
      " --store sqlite:data/typo.db",
      " --store file:typo",
      " --dir typo",
      " --config typo.json",
    ])
      expect(await run(folder, line + flags)).toMatchObject({
        code: 3,
        out: "",
        err: expect.stringContaining("does not exist"),
      });
    expect(readdirSync(folder)).toEqual([]);
  });

  test.each([
    ["lgo /a", /unknown command 'lgo' \(Did you mean log\?\)/],
    ["cat", /missing required argument/],
    ["ls --limit 1x", /whole number/],
    ["runs --since 01/02/2024", /2027-01-31/],
    ["runs --since 2024-02-30", /2027-01-31/],
    ["journal --action wrote", /Choose from/],
    ["approvals aprove 1", /too many arguments/],
    ["ls --field operator=dana", /command's own/],
    ["cat /a/../b", /not a valid path/],
  ])("%s gets one line and exit code 2", async (line, message) => {
    const { code, err } = await (await project()).cli(line);
    expect([code, err.split("\n")]).toEqual([2, [expect.stringMatching(message), ""]]);
  });

  test("a password is never printed", async () => {
    const folder = scratchFolder();
    const server = createServer((socket) => socket.destroy());
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    const url = `postgres://ann:s3cret@127.0.0.1:${server.address().port}/db?password=s3cret`;
    const results = [];
    for (const args of [
      ["doctor", "--store", url],
      ["ls", `--stor=${url}`],
      [url],
      ["ls", "--store", `x${url}`],
      ["ls", "-n", "redis://a:s3cret s3cret@127.0.0.1"],
    ])
      results.push(await run(folder, args));
    writeFileSync(join(folder, "cairnfs.config.json"), '{"store": "redis://:s3cret@h", x}');
    results.push(await run(folder, "ls"));
    writeFileSync(join(folder, "cairnfs.config.json"), '{"store": s3cret}');
    results.push(await run(folder, "ls"));
    server.close();
    expect(results.map(({ code }) => code)).toEqual([7, 2, 2, 2, 2, 2, 2]);
    expect(results.map(({ out, err }) => out + err).join()).not.toContain("cret");
  });

  test.each([
    ["postgres://ann:pw@db:5432/app?sslmode=require", "postgres://db:5432/app"],
    ["mongodb://ann:p@w@a:1,b:2/app", "mongodb://a:1,b:2/app"],
    ["mysql://ann:p/w@db/app", "mysql://…"],
    ["postgres://db/app?password=p@w", "postgres://…"],
    ["ann:pw@db", "…"],
  ])("%s is shown as %s", (url, shown) => expect(showUrl(url)).toBe(shown));
});

describe("configs", () => {
  test("init writes one that works as it is and with its examples switched on, and never overwrites", async () => {
    const folder = scratchFolder();
    const routes = async () => JSON.parse((await run(folder, "doctor --json --user ann")).out).routes;
    expect((await run(folder, "init")).code).toBe(0);
    expect(await routes()).toMatchObject([
      { route: "/", kind: "thread" },
      { route: "/memories", namespace: ["users", "ann"], status: "ok" },
      { route: "/workspace", place: expect.stringContaining(join(folder, "workspace")) },
    ]);
    const file = join(folder, "cairnfs.config.js");
    writeFileSync(file, readFileSync(file, "utf8").replace(/\/\/ (?=["{].*,$|retention)/gm, ""));
    expect((await run(folder, "init")).code).toBe(6);
    expect((await routes()).slice(2, 4)).toMatchObject([
      { route: "/policies", limits: ["read-only"] },
      { route: "/tenants/{tenantId}", status: "skipped", message: expect.stringContaining("--tenant") },
    ]);
  });

  test("doctor reports the store, and fails on a route that cannot be reached", async () => {
    const { cli, json, folder } = await project();
    writeFileSync(join(folder, "workspace"), "a file");
    expect(await json("doctor")).toMatchObject({ ok: false, store: { engine: "SQLite", formatVersion: 2 } });
    const { code, out } = await cli("doctor");
    expect(code).toBe(7);
    expect(out).toMatch(/\/workspace +FAILED/);
  });

  const routes = '{ "/é/": { type: "store", namespace: ["a"] } }';
  test.each([
    ["js", Buffer.from(`\uFEFFexport default {\r\n routes: ${routes} } // end`, "utf16le")],
    ["js", `module.exports = { routes: ${routes} };`],
    ["mjs", `export default async () => ({ routes: ${routes} });`],
    [
      "ts",
      'import { StoreBackend } from "cairnfs"; const n: string = "a"; export default { routes: { "/é/": new StoreBackend({ namespace: [n] }) } };',
    ],
  ])("a .%s config is followed", async (extension, text) => {
    const folder = scratchFolder();
    writeFileSync(join(folder, `cairnfs.config.${extension}`), text);
    expect((await run(folder, "ls --store memory:")).out).toBe("/é/\n");
  });

  test.each([
    ["export default { store: process.env.CAIRNFS_NOT_SET }", /store is empty/],
    ["export const config = {}", /Unknown option "config"/],
    ["export default { rules: [", /could not be loaded/],
    ["export default []", /must export a config/],
    ["", /must export a config/],
    ['import "cairnfs";', /must export a config/],
    ['import "cairnfs"; export default undefined;', /default/],
  ])("the config %j is refused, and no store is made", async (text, message) => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "cairnfs.config.js"), text);
    expect(await run(folder, "write /a")).toMatchObject({ code: 2, err: expect.stringMatching(message) });
    expect(readdirSync(folder)).toEqual(["cairnfs.config.js"]);
  });
});

test("every command has help with an example, and the manual has every command and exit code", async () => {
  const manual = readFileSync(inProject("docs/cli.md"), "utf8");
  const nameOf = ({ usage }) => usage.split(" ")[0];
  for (const spec of [...FILE_COMMANDS, ...RECORD_COMMANDS, ...STORE_COMMANDS]) {
    for (const name of [nameOf(spec), ...(spec.subcommands ?? []).map((sub) => `${nameOf(spec)} ${nameOf(sub)}`)]) {
      const help = await run(".", `${name} --help`);
      expect(help).toMatchObject({ code: 0, out: expect.stringMatching(`Examples:\n.*cairnfs ${name}`) });
      expect(manual).toContain(`\`${name}`);
    }
  }
  for (const code of Object.values(EXIT)) expect(manual).toMatch(new RegExp(`^\\| ${code} +\\|`, "m"));
});
