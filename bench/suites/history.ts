// What history takes on disk, and what it costs to read. All on SQLite, with text from node_modules.
import { mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Files, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { editsOf, realText } from "../../test/support/real-text.ts";
import { inScratchFolder, printTable, ratio, time, timeAndPause, timeSides } from "../measure.ts";

const FILE_BYTES = 4096;
const text = realText(10_000 * FILE_BYTES);
const CALLER = { userId: "ann", threadId: "thread-1", runId: "run-1" };
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

type Way = "edit" | "write" | "write, a new store each time" | "edit on disk";
type Use<T> = (files: Files, workspace: Workspace) => Promise<T>;

await inScratchFolder(async (scratch) => {
  let folders = 0;

  /** A database of its own. Each `use` opens it afresh. */
  function database({ onDisk = false, maxVersions = undefined as number | undefined } = {}) {
    const folder = join(scratch, String(folders++));
    for (const path of [folder, `${folder}-files`]) mkdirSync(path);
    const backend = onDisk
      ? new FilesystemBackend({ rootDir: `${folder}-files` })
      : new StoreBackend({ namespace: ["users", "{userId}"] });
    return {
      megabytes: () => readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0) / 1e6,
      async use<T>(task: Use<T>): Promise<T> {
        const workspace = new Workspace({
          store: await openStore(`sqlite:${folder}/store.db`),
          backend,
          retention: { maxVersions },
        });
        return task(workspace.as(CALLER), workspace).finally(() => workspace.close());
      },
    };
  }
  type Database = ReturnType<typeof database>;

  async function edited(bytes: number, count: number, way: Way): Promise<Database> {
    const db = database({ onDisk: way === "edit on disk" });
    const start = text.slice(0, bytes);
    const edits = editsOf(start, text.slice(-1e6), count);
    await db.use(async (files) => {
      await files.write("/file.md", start);
      if (way === "write, a new store each time") return;
      for (const edit of edits)
        await (way === "write"
          ? files.write("/file.md", edit.text)
          : files.edit("/file.md", edit.oldText, edit.newText));
    });
    for (const edit of edits) await db.use((files) => files.write("/file.md", edit.text));
    return db;
  }

  async function manyFiles(count: number, versions = 1, maxVersions?: number): Promise<Database> {
    const db = database({ maxVersions });
    await db.use(async (files) => {
      for (let index = 0; index < count * versions; index++)
        await files.write(
          `/docs/${index % 100}/${index % count}.md`,
          text.slice(index * FILE_BYTES, (index + 1) * FILE_BYTES),
        );
    });
    return db;
  }

  const sizes: (string | number)[][] = [];
  async function weigh(name: string, db: Database, goal: number): Promise<Database> {
    const before = db.megabytes();
    await db.use((_, workspace) => workspace.gc());
    sizes.push([name, before, db.megabytes(), String(goal)]);
    return db;
  }
  const large = await weigh("1 MB, 500 times: edit", await edited(1e6, 500, "edit"), 5);
  for (const way of ["write", "edit on disk", "write, a new store each time"] as const)
    await weigh(`1 MB, 500 times: ${way}`, await edited(1e6, 500, way), 5);
  for (const way of ["edit", "write", "edit on disk", "write, a new store each time"] as const)
    await weigh(`20 KB, 2,000 times: ${way}`, await edited(20_000, 2000, way), 3);
  await weigh("10,000 files of 4 KB", await manyFiles(10_000), 30);
  printTable("Megabytes on disk, all versions kept", ["", "without gc", "after gc", "goal after gc"], sizes);

  const versions = Array.from({ length: 72 }, (_, index) => index * 7 + 1);
  const readOnce = (version?: number) => (files: Files) => time(() => files.read("/file.md", { version }), 1);
  const [newest, old, newestFresh, oldFresh] = [[], [], [], []] as [number[], number[], number[], number[]];
  // Each version counts with the best of three rounds, so that the slowest is not just a slow spell of the machine.
  const note = (times: number[], index: number, ms: number): number =>
    (times[index] = Math.min(times[index] ?? ms, ms));
  for (let round = 0; round < 3; round++) {
    await large.use(async (files) => {
      for (const [index, version] of versions.entries()) {
        note(newest, index, await readOnce()(files));
        note(old, index, await readOnce(version)(files));
      }
    });
    for (const [index, version] of versions.entries()) {
      note(newestFresh, index, await large.use(readOnce()));
      note(oldFresh, index, await large.use(readOnce(version)));
    }
  }
  const versionRow = (name: string, newestTimes: number[], oldTimes: number[]) => {
    const [usual, slowest] = [median(newestTimes), Math.max(...oldTimes)];
    return [name, usual, median(oldTimes), slowest, ratio(slowest, usual)];
  };
  printTable(
    "Reading a version of the 1 MB file, ms",
    ["", "newest", "old, median", "old, slowest", "slowest over newest"],
    [versionRow("warm", newest, old), versionRow("in a fresh store", newestFresh, oldFresh)],
  );

  const lines = text.slice(0, 2e6).split("\n").filter(Boolean);
  const logs = [100, 10_000].map((count) => ({ count, db: database() }));
  const tenLines = (files: Files, count: number, step: number) =>
    files.read("/log", { offset: (step * 7919) % (count - 10), limit: 10 });
  const appendRows: Record<string, number[]> = {
    "one append": [],
    warm: [],
    "in a fresh store": [],
    "right after an append": [],
  };
  for (const { count, db } of logs) {
    const fresh: number[] = [];
    const afterAppend: number[] = [];
    await db.use(async (files) => {
      appendRows["one append"]?.push(await time((step) => files.append("/log", `${lines[step]}\n`), count));
      await time((step) => tenLines(files, count, step), 2000);
      appendRows.warm?.push(...(await timeSides([{ call: (step) => tenLines(files, count, step) }], 2000)));
    });
    for (let step = 0; step < 50; step++)
      fresh.push(await db.use((files) => time(() => tenLines(files, count, step), 1)));
    await db.use(async (files) => {
      for (let step = 0; step < 64; step++) {
        await files.append("/log", `${lines[step]}\n`);
        afterAppend.push(await time(() => tenLines(files, count, step), 1));
      }
    });
    appendRows["in a fresh store"]?.push(median(fresh));
    appendRows["right after an append"]?.push(median(afterAppend));
  }
  printTable(
    "Appending a line, and reading ten lines, ms",
    ["", "100 appends", "10,000 appends", "ratio"],
    Object.entries(appendRows).map(([name, [few = 0, many = 0]]) => [name, few, many, ratio(many, few)]),
  );

  const cleanups: [number, number][] = [];
  for (const hasWriter of [false, true]) {
    const db = await manyFiles(5000, 2, 1);
    let isDone = false;
    const writing = db.use(async (files) => {
      for (let step = 0; hasWriter && !isDone; step++)
        await Promise.all([files.write(`/busy/${step}`, text.slice(step, step + FILE_BYTES)), sleep(20)]);
    });
    cleanups.push(await db.use((_, workspace) => timeAndPause(() => workspace.gc())));
    isDone = true;
    await writing;
  }
  const [alone, beside] = cleanups as [[number, number], [number, number]];
  printTable(
    "gc that prunes 5,000 versions and compresses 5,000 files, ms",
    ["", "time", "longest pause", "over alone"],
    [
      ["alone", ...alone, ""],
      ["beside a writer every 20 ms", ...beside, ratio(beside[0], alone[0])],
    ],
  );
});
