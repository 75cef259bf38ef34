import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { onTestFinished } from "vitest";
import { runProgram } from "../../src/cli/program.ts";
import { openWorkspace } from "../../src/config/config.ts";
import { scratchFolder } from "../support/scratch.ts";

export const CONFIG = {
  routes: {
    "/memories/": { type: "store", namespace: ["users", "{userId}"] },
    "/policies/": { type: "store", namespace: ["policies"] },
    "/tenants/{tenantId}/": { type: "store", namespace: ["tenants", "{tenantId}"] },
    "/workspace/": { type: "filesystem", rootDir: "workspace" },
  },
  rules: [
    { path: "/policies/", access: "read-only" },
    { path: "/memories/vault/", access: "deny" },
    { path: "**/final*", access: "ask" },
  ],
  context: { userId: "alice" },
};

function sink(isTTY) {
  const chunks = [];
  const stream = new Writable({ write: (chunk, _encoding, done) => done(void chunks.push(chunk)) });
  return Object.assign(stream, { isTTY, bytes: () => Buffer.concat(chunks) });
}

/** Runs the command in this process. `line` is an array, or arguments with a space between them. */
export async function run(dir, line, { input = "", tty = false, env = {} } = {}) {
  const [stdout, stderr] = [sink(tty), sink(tty)];
  const stdin = Object.assign(Readable.from([Buffer.from(input)]), { isTTY: tty });
  const args = ["--dir", dir, ...(Array.isArray(line) ? line : line.split(" "))];
  const code = await runProgram(args, { streams: { stdin, stdout, stderr, env: { PATH: process.env.PATH, ...env } } });
  return { code, bytes: stdout.bytes(), out: stdout.bytes().toString(), err: stderr.bytes().toString() };
}

/** A folder with a config and its store, the command on it, and the workspace as an application has it. */
export async function project(overrides = {}) {
  const folder = scratchFolder();
  const config = { ...CONFIG, ...overrides };
  writeFileSync(join(folder, "cairnfs.config.json"), JSON.stringify(config));
  const workspace = await openWorkspace(config, folder);
  onTestFinished(() => workspace.close());
  const cli = (line, options) => run(folder, line, options);
  const json = async (line, options) =>
    JSON.parse((await cli(Array.isArray(line) ? [...line, "--json"] : `${line} --json`, options)).out);
  const agent = workspace.as({ userId: "alice", tenantId: "acme", threadId: "t1", runId: "r1" });
  const textOf = async (path) => (await workspace.admin({ userId: "alice", tenantId: "acme" }).read(path)).text;
  return { folder, workspace, cli, json, agent, textOf };
}
