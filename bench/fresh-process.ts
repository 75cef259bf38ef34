// What only a new process can show. It prints one JSON object.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { WORDS } from "./corpus.ts";

const [file, depth] = process.argv.slice(1);
const workspace = new Workspace({
  store: await openStore(`sqlite:${file}`),
  backend: new StoreBackend({ namespace: ["tenants", "{tenantId}"] }),
});
const files = workspace.as({ tenantId: "0" });

async function watched(task: () => Promise<unknown>): Promise<{ ms: number; longestPauseMs: number }> {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(5);
  const start = performance.now();
  await task();
  const ms = performance.now() - start;
  await sleep(5);
  return { ms, longestPauseMs: delays.max / 1e6 };
}

const first = await watched(() => files.grep(WORDS.rare));
const second = await watched(() => files.grep(WORDS.chinese));
const broad = depth && (await watched(() => files.grep(WORDS.common, { limit: Infinity })));
const residentMb = process.memoryUsage.rss() / 1e6;
const verify = depth && (await watched(() => workspace.verify()));
console.log(JSON.stringify({ first, second, broad, verify, residentMb }));
await workspace.close();
