import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { rgPath } from "@vscode/ripgrep";
import { type Files, openStore, StoreBackend, Workspace } from "cairnfs";
import { buildSync } from "esbuild";
import { corpus, corpusFiles, scattered, WORDS } from "../corpus.ts";
import { inScratchFolder, printTable, ratio, time, timeSides } from "../measure.ts";
import { deepagentsOnDisk } from "../peers.ts";

// Under one folder, so that the root lists the same at every size.
const sample = corpus(10_000).map(({ path, text }) => ({ path: `/docs${path}`, text }));
const fileAt = (step: number) => sample[scattered(step, sample.length)] as { path: string; text: string };

async function open(file: string): Promise<Workspace> {
  return new Workspace({
    store: await openStore(`sqlite:${file}`),
    backend: new StoreBackend({ namespace: ["tenants", "{tenantId}"] }),
  });
}

/** Tenant 0 gets the first `own` files. The rest go to other tenants in turn. Gives the bytes written. */
async function fill(file: string, count: number, own: number, otherTenants: number): Promise<number> {
  const workspace = await open(file);
  const tenants = Array.from({ length: otherTenants + 1 }, (_, tenant) => workspace.as({ tenantId: String(tenant) }));
  const writes: Promise<unknown>[] = [];
  let [index, bytes] = [0, 0];
  for (const { path, text } of corpusFiles(count)) {
    const tenant = tenants[index < own ? 0 : 1 + (index % otherTenants)] as Files;
    [index, bytes] = [index + 1, bytes + Buffer.byteLength(text)];
    if (writes.push(tenant.write(`/docs${path}`, text)) === 200) await Promise.all(writes.splice(0));
  }
  await Promise.all(writes);
  await workspace.close();
  return bytes;
}

const node = (...args: string[]): string => execFileSync(process.execPath, args, { encoding: "utf8" });
// Compiled beforehand, because a TypeScript loader in the process would count toward its memory.
const freshProcess = buildSync({
  entryPoints: [fileURLToPath(new URL("../fresh-process.ts", import.meta.url))],
  bundle: true,
  external: ["cairnfs"],
  platform: "node",
  format: "esm",
  write: false,
}).outputFiles[0]?.text as string;
const inFreshProcess = (...args: string[]) => JSON.parse(node("--input-type=module", "-e", freshProcess, ...args));
const median = (values: number[]): number => values.sort((a, b) => a - b)[values.length >> 1] as number;
const fiveTimes = (measure: () => number): number => median(Array.from({ length: 5 }, measure));

await inScratchFolder(async (folder) => {
  const [small, large, crowded] = ["small", "large", "crowded"].map((name) => join(folder, name)) as [
    string,
    string,
    string,
  ];
  const written = [await fill(small, 10_000, 10_000, 0), await fill(large, 100_000, 100_000, 0)];
  await fill(crowded, 100_000, 10_000, 999);
  const sizes = [small, large].map((file, index) => ratio(statSync(file).size, written[index] as number));
  printTable("Database size over content written", ["10,000 files", "100,000 files"], [sizes]);

  const onDisk = deepagentsOnDisk(join(folder, "disk"));
  for (const { path, text } of sample) await onDisk.backend.write(path, text);
  const ripgrep = await time(() => execFileSync(rgPath, ["--fixed-strings", WORDS.rare, join(folder, "disk")]), 10);
  const runs = Array.from({ length: 5 }, () => inFreshProcess(small));
  printTable(
    "grep in a new process, 10,000 files, ms",
    ["", "ripgrep", "cairnfs", "ratio"],
    ["first", "second"].map((which) => {
      const ours = median(runs.map((run) => run[which][0]));
      return [which, ripgrep, ours, ratio(ripgrep, ours)];
    }),
  );

  const { first, second, broad, verify, residentMb } = inFreshProcess(large, "in depth");
  const tasks = Object.entries({ "first grep": first, "second grep": second, "grep with 10,000 hits": broad, verify });
  printTable(
    `A new process on 100,000 files, ${residentMb.toFixed(0)} MB resident after the greps`,
    ["", "ms", "longest pause of the event loop, ms"],
    tasks.map(([name, [ms, longestPauseMs]]) => [name, ms, longestPauseMs]),
  );

  const workspaces = await Promise.all([small, large, crowded].map(open));
  const operations: [string, number, (files: Files, step: number) => Promise<unknown>][] = [
    ["read", 10_000, (files, step) => files.read(fileAt(step).path)],
    ["ls of 20", 2000, (files, step) => files.ls(fileAt(step).path.replace(/\/[^/]+$/, ""))],
    ["ls /", 2000, (files) => files.ls("/")],
    ["grep, rare word", 100, (files) => files.grep(WORDS.rare)],
    ["write", 3000, (files, step) => files.write(`${fileAt(step).path}.new`, `${step}${fileAt(step).text}`)],
  ];
  const rows = [];
  for (const [name, calls, call] of operations) {
    const sides = workspaces.map((workspace) => {
      const files = workspace.as({ tenantId: "0" });
      return { call: (step: number) => call(files, step), settle: () => workspace.journal.flush() };
    });
    for (const side of sides) for (const step of [calls, calls + 1]) await side.call(step);
    const [base = 0, ...grown] = await timeSides(sides, calls);
    rows.push([name, base, ...grown.flatMap((milliseconds) => [milliseconds, ratio(milliseconds, base)])]);
  }
  printTable(
    "Growth, ms per call",
    ["", "10,000 files", "100,000 files", "growth", "10,000 files among 1,000 tenants", "growth"],
    rows,
  );
  for (const workspace of workspaces) await workspace.close();
});

const importMs = (name: string): number =>
  fiveTimes(() =>
    Number(
      node(
        "--input-type=module",
        "-e",
        `const start = performance.now(); await import("${name}"); console.log(String(performance.now() - start))`,
      ),
    ),
  );
const [peer, ours] = [importMs("deepagents"), importMs("cairnfs")];
printTable("Import, ms", ["deepagents", "cairnfs", "ratio"], [[peer, ours, ratio(peer, ours)]]);
