// Changes of many files: a delete beside another process's writes, and a move in a small heap.
import { execFileSync, spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { CompositeBackend, type Files, openStore, StoreBackend, Workspace } from "cairnfs";
import { startServer } from "../../scripts/servers/index.ts";
import { corpusFiles } from "../corpus.ts";
import { inScratchFolder, printTable, ratio } from "../measure.ts";

const otherProcess = fileURLToPath(new URL("../large-process.ts", import.meta.url));
const ROUNDS = 3;
const WRITERS = { "in another namespace": "/b/notes", "in the same namespace": "/a/notes" };
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

async function inWorkspace<T>(url: string, task: (files: Files) => Promise<T>): Promise<T> {
  const routes = { "/a/": new StoreBackend({ namespace: ["a"] }), "/b/": new StoreBackend({ namespace: ["b"] }) };
  const workspace = new Workspace({ store: await openStore(url), backend: new CompositeBackend({ routes }) });
  return task(workspace.as()).finally(() => workspace.close());
}

async function fill(files: Files, directory: string, count: number): Promise<void> {
  const writes: Promise<unknown>[] = [];
  for (const { path, text } of corpusFiles(count))
    if (writes.push(files.write(directory + path, text)) === 200) await Promise.all(writes.splice(0));
  await Promise.all(writes);
}

/** Gives a function that stops the writer, and gives its slowest write in ms. */
async function startWriter(url: string, directory: string): Promise<() => Promise<number>> {
  const writer = spawn(process.execPath, [otherProcess, "write", url, directory], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface({ input: writer.stdout })[Symbol.asyncIterator]();
  await lines.next();
  return async () => {
    writer.stdin.end();
    return Number((await lines.next()).value);
  };
}

async function deleteRows(name: string, url: string): Promise<(string | number)[][]> {
  const cases = [undefined, ...Object.values(WRITERS)].map((directory) => ({
    directory,
    ms: [] as number[],
    slowestMs: 0,
  }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, one] of cases.entries()) {
      const doomed = `/a/doomed-${round}-${index}`;
      await inWorkspace(url, (files) => fill(files, doomed, 10_000));
      const stop = one.directory === undefined ? undefined : await startWriter(url, one.directory);
      await inWorkspace(url, async (files) => {
        const start = performance.now();
        await files.delete(doomed);
        one.ms.push(performance.now() - start);
      });
      one.slowestMs = Math.max(one.slowestMs, (await stop?.()) ?? 0);
    }
  }
  const alone = median(cases[0]?.ms ?? []);
  return cases
    .slice(1)
    .map(({ ms, slowestMs }, index) => [
      name,
      Object.keys(WRITERS)[index] as string,
      alone,
      median(ms),
      ratio(median(ms), alone),
      slowestMs,
    ]);
}

await inScratchFolder(async (folder) => {
  const rows = await deleteRows("SQLite", `sqlite:${join(folder, "deletes.db")}`);
  const server = await startServer("postgres");
  rows.push(...(await deleteRows("PostgreSQL", server.url).finally(() => server.stop())));
  printTable(
    "Deleting 10,000 files beside a process that writes every 20 ms, ms",
    ["", "the writer is", "alone", "beside it", "over alone", "its slowest write"],
    rows,
  );

  const file = join(folder, "moves.db");
  await inWorkspace(`sqlite:${file}`, (files) => fill(files, "/a/old", 100_000));
  const move = (label: string, from: string, to: string): (string | number)[] => {
    const args = ["--max-old-space-size=256", otherProcess, "move", file, from, to];
    const { ms, pauseMs, pauseOutsideMs, heapBytes } = JSON.parse(
      execFileSync(process.execPath, args, { encoding: "utf8" }),
    );
    return [label, ms / 1000, pauseMs, pauseOutsideMs, heapBytes / 2 ** 20];
  };
  printTable(
    "Moving 100,000 files on SQLite in a heap of 256 MB",
    ["", "seconds", "longest pause, ms", "outside the engine's commits", "most heap, MB"],
    [move("within a namespace", "/a/old", "/a/new"), move("to another", "/a/new", "/b/new")],
  );
});
