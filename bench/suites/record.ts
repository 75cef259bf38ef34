import { equal } from "node:assert";
import { statSync } from "node:fs";
import { join } from "node:path";
import { openStore, type Rule, StoreBackend, Workspace } from "cairnfs";
import { corpus, scattered } from "../corpus.ts";
import { cairnfsContender } from "../file-operations.ts";
import { inScratchFolder, printTable, ratio, time, timeSides } from "../measure.ts";
import { deepagentsOnDisk } from "../peers.ts";

const backend = new StoreBackend({ namespace: ["bench"] });
const workspaceAt = async (file: string): Promise<Workspace> =>
  new Workspace({ store: await openStore(`sqlite:${file}`), backend });

await inScratchFolder(async (folder) => {
  const files = corpus(10_000);
  // None matches, so every read tries all of them.
  const rules = Array.from(
    { length: 50 },
    (_, index): Rule => ({ path: index % 2 ? `/private${index}/` : `**/*.secret${index}`, access: "deny" }),
  );
  const contenders = [
    deepagentsOnDisk(join(folder, "peer")),
    await cairnfsContender("", `sqlite:${folder}/store.db`, backend, rules),
  ];
  for (const contender of contenders) for (const { path, text } of files) await contender.backend.write(path, text);
  const reads = contenders.map((contender) => ({
    call: (step: number) => contender.backend.read(files[scattered(step, files.length)]?.path as string, 0, 2000),
    settle: contender.settle,
  }));
  const [peer = 0, ours = 0] = await timeSides(reads, files.length);
  printTable(
    "Reads under 50 rules, journalled, ms per call",
    ["deepagents, disk", "cairnfs, SQLite", "ratio"],
    [[peer, ours, ratio(peer, ours)]],
  );
  await contenders[1]?.close?.();
});

/** Other runs' entries, 100 to a run: one write for every nine reads. */
async function fillJournal(workspace: Workspace, entries: number): Promise<void> {
  for (let run = 0; run < entries / 100; run++) {
    const files = workspace.as({ userId: `user-${run % 100}` });
    const paths = Array.from({ length: 10 }, (_, index) => `/other/${run % 1000}/${index}`);
    await Promise.all(paths.map((path) => files.write(path, `run ${run}`)));
    for (let read = 0; read < 90; read++) await files.read(paths[read % 10] as string);
  }
}

await inScratchFolder(async (folder) => {
  const runs = 20;
  const files = corpus(100);
  const workspaces: Workspace[] = [];
  for (const entries of [10_000, 1_000_000]) {
    const workspace = await workspaceAt(join(folder, `${entries}.db`));
    for (let run = 0; run < runs; run++) {
      await fillJournal(workspace, entries / runs);
      const view = workspace.as({ userId: "alice", runId: `run-${run}` });
      for (const { path, text } of files) await view.write(`/run-${run}${path}`, text);
    }
    workspaces.push(workspace);
  }
  const sizes = {
    explain: async (workspace: Workspace, runId: string) => (await workspace.explain(runId)).changed.length,
    revert: async (workspace: Workspace, runId: string) => (await workspace.revert(runId)).reverted.length,
  };
  const rows = [];
  for (const [name, sizeOf] of Object.entries(sizes)) {
    const sides = workspaces.map((workspace) => ({
      call: async (run: number) => equal(await sizeOf(workspace, `run-${run}`), 100),
    }));
    const [small = 0, large = 0] = await timeSides(sides, runs);
    rows.push([name, small, large, ratio(large, small)]);
  }
  printTable(
    "A run of 100 files, ms per call",
    ["", "10,000 other entries", "1,000,000 other entries", "growth"],
    rows,
  );
  for (const workspace of workspaces) await workspace.close();
});

await inScratchFolder(async (folder) => {
  const file = join(folder, "log.db");
  const rows = [];
  let appended = 0;
  for (const middle of [100, 1000, 5000, 10_000]) {
    const workspace = await workspaceAt(file);
    const files = workspace.as({ userId: "alice" });
    const append = () => files.append("/audit.log", `${++appended} `.padEnd(99, "entry ").concat("\n"));
    while (appended < middle - 50) await append();
    const milliseconds = await time(append, 100);
    await workspace.close();
    rows.push([String(middle), milliseconds, statSync(file).size / appended]);
  }
  printTable(
    "Appending 100 bytes to one log",
    ["around append number", "ms per call", "stored bytes per append"],
    rows,
  );
});
