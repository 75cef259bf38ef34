// Whole commands, each in a new process, beside a script that only opens SQLite.
import { equal } from "node:assert";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { corpus, WORDS } from "../corpus.ts";
import { inScratchFolder, printTable, ratio, timeSides } from "../measure.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const SIZES = [100, 10_000];
const FILES_PER_RUN = 20;
const FILE = "/memories/g0/d0/f0.md";

// Extra certificates slow every start of Node alike, which would flatter the ratio.
const { NODE_EXTRA_CA_CERTS: _certificates, NODE_OPTIONS: _options, ...env } = process.env;

const node = (cwd: string, args: string[]): string =>
  execFileSync(process.execPath, args, { cwd, env, input: "A note\n", encoding: "utf8", maxBuffer: 2 ** 30 });
const cairnfs = (cwd: string, line: string): string => node(cwd, [MAIN, "--user", "alice", ...line.split(" ")]);

async function fill(folder: string, count: number): Promise<void> {
  const store = await openStore(`sqlite:${join(folder, ".cairnfs/store.db")}`);
  const routes = { "/memories/": new StoreBackend({ namespace: ["users", "alice"] }) };
  const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }) });
  await Promise.all(
    corpus(count).map(({ path, text }, index) =>
      workspace
        .as({ userId: "alice", runId: `run-${Math.floor(index / FILES_PER_RUN)}` })
        .write(`/memories${path}`, text),
    ),
  );
  await workspace.close();
}

await inScratchFolder(async (root) => {
  const driver = pathToFileURL(createRequire(import.meta.url).resolve("better-sqlite3"));
  const bare = `import Database from "${driver}";
    const db = new Database("bare.db");
    console.log(db.prepare("SELECT count(*) FROM sqlite_master").pluck().get());
    db.close();`;
  writeFileSync(join(root, "bare.mjs"), bare);
  const setups: Record<string, (folder: string) => unknown> = {
    "ls, no config": () => {},
    "ls, the config from init": (folder) => cairnfs(folder, "init"),
    "ls, a TypeScript config": (folder) =>
      writeFileSync(
        join(folder, "cairnfs.config.ts"),
        'import { defineConfig } from "cairnfs"; export default defineConfig({ rules: [] });',
      ),
  };
  const sides = Object.values(setups).map((setUp, index) => {
    const folder = join(root, String(index));
    mkdirSync(folder);
    setUp(folder);
    for (const line of ["write /memories/a.md", "ls"]) cairnfs(folder, line);
    return { call: () => equal(cairnfs(folder, "ls /memories"), "/memories/a.md\n") };
  });
  const [floor = 0, ...times] = await timeSides(
    [{ call: () => equal(node(root, ["bare.mjs"]), "0\n") }, { call: () => cairnfs(root, "--help") }, ...sides],
    20,
  );
  printTable(
    "Start-up, ms per process",
    ["", "ms", "over the bare script (goal: under 2x)"],
    [
      ["a bare script that opens SQLite", floor, ""],
      ...["--help", ...Object.keys(setups)].map((name, index) => [
        name,
        times[index] ?? 0,
        ratio(times[index] ?? 0, floor),
      ]),
    ],
  );
});

await inScratchFolder(async (root) => {
  const folders = SIZES.map((size) => join(root, String(size)));
  for (const [index, folder] of folders.entries()) await fill(folder, SIZES[index] as number);
  const lines = (output: string): number => output.split("\n").length - 1;
  /** Each command, and how many lines it must print for a store of that many files. */
  const commands: [string, ((files: number) => number)?][] = [
    ["ls /memories/g0/d0", () => 20],
    [`cat ${FILE}`],
    ["write /note.md", () => 1],
    [`log ${FILE}`, () => 2],
    ["runs -n 5", () => 6],
    ["explain run-0", () => FILES_PER_RUN + 9],
    ["revert run-0 --dry-run", () => FILES_PER_RUN + 1],
    [`grep ${WORDS.rare} /memories`, () => 5],
  ];
  const overAll: typeof commands = [
    // The first search builds the word index, and the second finds it saved.
    [`search ${WORDS.rare} /memories`, () => 5],
    [`search ${WORDS.rare} /memories/`, () => 5],
    ["tree /memories", (files) => files + files / 20 + Math.ceil(files / 1000) + 2],
    ["verify", () => 1],
    ["backup copy.db", () => 1],
  ];
  const rows = [];
  for (const command of [...commands, ...overAll]) {
    const [line, expected] = command;
    const sides = folders.map((folder, index) => ({
      call() {
        const output = cairnfs(folder, line);
        if (expected) equal(lines(output), expected(SIZES[index] as number), line);
      },
    }));
    rows.push([line, ...(await timeSides(sides, overAll.includes(command) ? 1 : 3))]);
  }
  printTable("Commands, ms per process", ["", ...SIZES.map((size) => `${size} files of 4 KB`)], rows);
});
