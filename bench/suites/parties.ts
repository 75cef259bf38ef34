import { equal } from "node:assert";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { CompositeBackend, type Files, openStore, StoreBackend, Workspace } from "cairnfs";
import { inScratchFolder, printTable, ratio, timeSides } from "../measure.ts";

const START = Date.UTC(2026, 0, 1);
const RUNS_PER_USER = 5;
const ENTRIES = 1_000_000;

/** Two tenants with the same user ids. Each run writes four files, reads them, and asks for an approval. */
async function storeWith(users: number, file: string): Promise<Workspace> {
  let at = START;
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["tenants", "{tenantId}", "users", "{userId}"] }),
    "/shared/": new StoreBackend({ namespace: ["shared"] }),
  };
  const workspace = new Workspace({
    store: await openStore(`sqlite:${file}`, { now: () => at }),
    backend: new CompositeBackend({ routes }),
    rules: [{ path: "/shared/final", access: "ask" }],
  });
  for (let run = 0; run < RUNS_PER_USER; run++) {
    for (let user = 0; user < users; user++, at += 1000) {
      const userId = `user-${user >> 1}`;
      const files = workspace.as({ tenantId: user % 2 ? "globex" : "acme", userId, threadId: `thread-${run}` });
      const paths = ["/draft.md", "/memories/profile.md", `/memories/${run}.md`, `/shared/${userId}.md`];
      await Promise.all(paths.map((path) => files.write(path, `run ${run}`)));
      for (const path of paths) await files.read(path);
      await files.write("/shared/final", `run ${run}`).catch((error) => equal(error.code, "approval_required"));
    }
  }
  return workspace;
}

await inScratchFolder(async (folder) => {
  const workspaces = [await storeWith(200, join(folder, "few.db")), await storeWith(2000, join(folder, "many.db"))];
  const party = { tenantId: "acme", userId: "user-7" };
  const minute = { since: new Date(START + 60_000), until: new Date(START + 120_000) };
  const calls: Record<string, (workspace: Workspace) => Promise<unknown[]>> = {
    "`journal.runs`, one user": ({ journal }) => journal.runs(party),
    "`approvals.list`, one user": ({ approvals }) => approvals.list(party),
    "`journal.search`, one user": ({ journal }) => journal.search(party),
    "`journal.search`, one user in every tenant": ({ journal }) => journal.search({ userId: party.userId }),
    "`journal.search`, one path": ({ journal }) => journal.search({ path: "/shared/user-7.md" }),
    "`journal.search`, one minute": ({ journal }) => journal.search(minute),
    "`export`, one user": async (workspace) => (await workspace.export(party)).files,
  };
  const rows = [];
  for (const [name, call] of Object.entries(calls)) {
    const { length } = await call(workspaces[0] as Workspace);
    const sides = workspaces.map((workspace) => ({ call: async () => equal((await call(workspace)).length, length) }));
    const [few = 0, many = 0] = await timeSides(sides, 100);
    rows.push([name, String(length), few, many, ratio(many, few)]);
  }
  printTable("Calls about one party, SQLite, ms per call", ["", "results", "200 users", "2,000 users", "growth"], rows);
  for (const workspace of workspaces) await workspace.close();
});

/** Each makes a thousand entries. */
const SHAPES: Record<string, (inOneRun: Files, thousand: number, workspace: Workspace) => Promise<unknown>> = {
  async "one run of reads"(files, thousand) {
    await files.write(`/${thousand}.md`, "text");
    for (let read = 1; read < 1000; read++) await files.read(`/${thousand}.md`);
  },
  "one run, a file for each": (files, thousand) =>
    Promise.all(Array.from({ length: 1000 }, (_, index) => files.write(`/${thousand}/${index}.md`, "text"))),
  "100,000 runs, 1,000 files": (_, thousand, workspace) => {
    const runs = Array.from({ length: 100 }, () => workspace.as({ userId: "alice" }));
    const write = (index: number) => runs[Math.floor(index / 10)]?.write(`/${index}.md`, `text ${thousand}`);
    return Promise.all(Array.from({ length: 1000 }, (_, index) => write(index)));
  },
};
const TASKS = { party: "`exportStream`", user: "`journal.export`, by user", all: "`journal.export`" };

const rows: (string | number)[][] = [];
for (const [shape, fill] of Object.entries(SHAPES)) {
  await inScratchFolder(async (folder) => {
    const file = join(folder, "store.db");
    const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
    const workspace = new Workspace({ store: await openStore(`sqlite:${file}`), backend });
    const files = workspace.as({ userId: "alice" });
    for (let thousand = 0; thousand < ENTRIES / 1000; thousand++) await fill(files, thousand, workspace);
    await workspace.close();
    for (const [task, name] of Object.entries(TASKS)) {
      const child = ["--max-old-space-size=256", join(import.meta.dirname, "../export-process.ts"), task, file];
      const { entries, ms, pauseMs, heapBytes } = JSON.parse(String(execFileSync(process.execPath, child)));
      equal(entries, ENTRIES);
      rows.push([shape, name, ms / 1000, heapBytes / 2 ** 20, pauseMs]);
    }
  });
}
printTable(
  "Exporting 1,000,000 entries in a 256 MB heap, SQLite",
  ["entries", "call", "seconds", "most heap, MB", "longest pause, ms"],
  rows,
);
