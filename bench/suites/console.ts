// The console's API over loopback HTTP, on SQLite. The peers have no console, so the sides are two sizes of store.
import { equal } from "node:assert";
import { createFileData, openStore, StoreBackend, Workspace } from "cairnfs";
import { startConsole } from "cairnfs/console";
import { inScratchFolder, printTable, ratio, timeSides } from "../measure.ts";

const SIZES = [1000, 100_000];
const FILES_PER_BATCH = 1000;
const FILES_PER_RUN = 20;
const as = { userId: "spread" };

const spreadPath = (index: number): string => `/g${Math.floor(index / 1000)}/d${Math.floor(index / 20)}/f${index}.md`;

/** `size` files in folders of 20, as many again in one folder, and a run for every 100. */
async function filledWorkspace(file: string, size: number): Promise<Workspace> {
  const store = await openStore(`sqlite:${file}`);
  const workspace = new Workspace({
    store,
    backend: new StoreBackend({ namespace: ["users", "{userId}"] }),
    rules: [{ path: "/reports/", access: "ask" }],
  });
  for (const [user, pathOf] of Object.entries({ spread: spreadPath, flat: (index: number) => `/f${index}.md` })) {
    for (let first = 0; first < size; first += FILES_PER_BATCH) {
      const puts = Array.from({ length: FILES_PER_BATCH }, (_, offset) => ({
        type: "put" as const,
        namespace: ["users", user],
        key: pathOf(first + offset),
        value: createFileData(`# Note\n\nTicket-${first + offset}-open\n`),
      }));
      await store.batch(puts);
    }
  }
  for (let run = 0; run < size / 100 + 10; run++) await workspace.as(as).read(spreadPath(run));
  const files = workspace.as({ ...as, runId: "measured" });
  for (let index = 0; index < FILES_PER_RUN; index++) await files.append(spreadPath(index), "Closed\n");
  await files.write("/reports/final.md", "Done\n").catch((error) => equal(error.code, "approval_required"));
  return workspace;
}

/** `count` is the length that `list` must have in the answer. Without `list`, it is the answer's own. */
interface Case {
  call: string;
  input: object;
  list?: string;
  count: number;
  calls?: number;
}

const rows = (call: string, input: object, count: number, calls?: number): Case => ({
  call,
  input,
  list: "rows",
  count,
  calls,
});
const items = { namespace: ["users", "spread"], query: "", filter: "", offset: 0, limit: 200 };

const CASES: Record<string, Case> = {
  "open a folder of 20": rows("ls", { as, path: "/g0/d0", limit: 1000 }, 20),
  "first 1,000 of one folder with every file": rows("ls", { as: { userId: "flat" }, path: "/", limit: 1000 }, 1000, 5),
  "open a file": { call: "content", input: { as, path: spreadPath(100) }, list: "text", count: 24 },
  "a file's history": rows("history", { as, path: spreadPath(0), limit: 200 }, 2),
  "search text": rows("search", { as, query: "ticket-777-", mode: "text" }, 1, 10),
  "search names": rows("search", { as, query: "f777.", mode: "names" }, 1, 10),
  "newest 20 runs": rows("runs", { by: "agents", filter: "", limit: 20 }, 20),
  "a run of 20 changes": { call: "run", input: { runId: "measured" }, list: "steps", count: FILES_PER_RUN + 1 },
  "preview its revert": { call: "previewRevert", input: { runId: "measured" }, list: "reverted", count: FILES_PER_RUN },
  "approvals inbox": { call: "approvals", input: { decided: false }, count: 1 },
  namespaces: rows("namespaces", { prefix: ["users"], offset: 0, limit: 1000 }, 2),
  "200 store items": rows("items", items, 200, 5),
};

await inScratchFolder(async (folder) => {
  const sides = [];
  for (const size of SIZES) {
    const workspace = await filledWorkspace(`${folder}/${size}.db`, size);
    sides.push({ workspace, server: await startConsole(workspace, { operator: "bench" }) });
  }
  const table = [];
  for (const [name, { call, input, list, count, calls = 50 }] of Object.entries(CASES)) {
    const timed = sides.map(({ workspace, server: { url, token } }) => ({
      async call() {
        const init = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(input) };
        const answer = JSON.parse(await (await fetch(`${url}/api/${call}`, init)).text());
        equal((list ? answer[list] : answer)?.length, count, `${name}: ${answer.message ?? "wrong count"}`);
      },
      settle: () => workspace.journal.flush(),
    }));
    const [, first = 0] = await timeSides(timed, 1);
    const [small = 0, large = 0] = await timeSides(timed, calls);
    table.push([name, small, large, ratio(large, small), first]);
  }
  printTable(
    "The console's API, ms per request",
    ["", "1,000 files", "100,000 files", "growth", "100,000 files, first request"],
    table,
  );
  for (const { workspace, server } of sides) {
    await server.close();
    await workspace.close();
  }
});
