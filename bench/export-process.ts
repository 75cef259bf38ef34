// The other process of the suite "parties": one export in a small heap.

import { getHeapStatistics } from "node:v8";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { timeAndPause } from "./measure.ts";

const [task, file] = process.argv.slice(2) as [string, string];
const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
const workspace = new Workspace({ store: await openStore(`sqlite:${file}`), backend });
const party = { userId: "alice" };

async function* partyLines(): AsyncGenerator<string> {
  const { files, journal } = await workspace.exportStream(party);
  for await (const { history } of files) for await (const version of history) JSON.stringify(version);
  for await (const entry of journal) yield JSON.stringify(entry);
}

let [entries, heapBytes] = [0, 0];
const timer = setInterval(() => {
  heapBytes = Math.max(heapBytes, getHeapStatistics().used_heap_size);
}, 20);
const [ms, pauseMs] = await timeAndPause(async () => {
  const lines = task === "party" ? partyLines() : workspace.journal.export(task === "user" ? party : {});
  for await (const _ of lines) entries++;
});
clearInterval(timer);
console.log(JSON.stringify({ entries, ms, pauseMs, heapBytes }));
await workspace.close();
