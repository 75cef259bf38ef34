// The other process of the suite "large": a writer every 20 ms, or a move in a small heap.

import { setTimeout as sleep } from "node:timers/promises";
import { getHeapStatistics } from "node:v8";
import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { sqliteEngine } from "cairnfs/engines";

const [task, location, ...paths] = process.argv.slice(2) as [string, string, string, string];
const routes = { "/a/": new StoreBackend({ namespace: ["a"] }), "/b/": new StoreBackend({ namespace: ["b"] }) };
const backend = new CompositeBackend({ routes });

/** Writes until its input ends, and then prints its slowest write. */
async function keepWriting(): Promise<void> {
  const workspace = new Workspace({ store: await openStore(location), backend });
  const files = workspace.as({ userId: "writer" });
  await files.write(`${paths[0]}/first.md`, "");
  console.log("ready");
  process.stdin.resume();
  let slowestMs = 0;
  for (let count = 0; !process.stdin.readableEnded; count++) {
    const start = performance.now();
    await files.write(`${paths[0]}/${count}.md`, `note ${count}`);
    slowestMs = Math.max(slowestMs, performance.now() - start);
    await sleep(20);
  }
  console.log(slowestMs);
  await workspace.close();
}

async function move(): Promise<void> {
  const engine = await sqliteEngine({ file: location });
  let [tickedAt, committingMs] = [0, 0];
  const worst = { pauseMs: 0, pauseOutsideMs: 0, heapBytes: 0 };
  // SQLite commits before the call returns, unless another process has the lock.
  const commit: typeof engine.commit = (change) => {
    const start = performance.now();
    const outcome = engine.commit(change);
    committingMs += performance.now() - start;
    return outcome;
  };
  const workspace = new Workspace({ store: await openStore({ ...engine, commit }), backend });
  const start = performance.now();
  tickedAt = start;
  const tick = (): void => {
    const pauseMs = performance.now() - tickedAt;
    worst.pauseMs = Math.max(worst.pauseMs, pauseMs);
    worst.pauseOutsideMs = Math.max(worst.pauseOutsideMs, pauseMs - committingMs);
    worst.heapBytes = Math.max(worst.heapBytes, getHeapStatistics().used_heap_size);
    [tickedAt, committingMs] = [performance.now(), 0];
  };
  const timer = setInterval(tick, 1);
  await workspace.as().move(...paths);
  tick();
  clearInterval(timer);
  console.log(JSON.stringify({ ms: performance.now() - start, ...worst }));
  await workspace.close();
}

await (task === "write" ? keepWriting() : move());
