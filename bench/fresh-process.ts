// What only a new process can show. It prints one JSON object.
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { WORDS } from "./corpus.ts";
import { timeAndPause } from "./measure.ts";

const [file, depth] = process.argv.slice(1);
const workspace = new Workspace({
  store: await openStore(`sqlite:${file}`),
  backend: new StoreBackend({ namespace: ["tenants", "{tenantId}"] }),
});
const files = workspace.as({ tenantId: "0" });

const first = await timeAndPause(() => files.grep(WORDS.rare));
const second = await timeAndPause(() => files.grep(WORDS.chinese));
const broad = depth && (await timeAndPause(() => files.grep(WORDS.common, { limit: Infinity })));
const residentMb = process.memoryUsage.rss() / 1e6;
const verify = depth && (await timeAndPause(() => workspace.verify()));
console.log(JSON.stringify({ first, second, broad, verify, residentMb }));
await workspace.close();
