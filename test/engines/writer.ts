// Another process on the same store.
import { writeSync } from "node:fs";
import { openStore, StoreBackend, Workspace } from "cairnfs";

const [job, url, name] = process.argv.slice(2);
const workspace = new Workspace({ store: await openStore(url), backend: new StoreBackend({ namespace: ["files"] }) });
const files = workspace.as({ userId: "alice", runId: name });

if (job === "edit") {
  for (let line = 0; line < 250; line++) await files.edit("/doc", `todo ${name}-${line};`, `done ${name}-${line};`);
} else {
  // Until it is killed. It prints each round once that is acknowledged.
  for (let round = 0; ; round++) {
    const value = { round: `${name}-${round}`, padding: `${round}`.repeat(20_000) };
    await workspace.store.batch([..."abcdefgh"].map((key) => ({ type: "put", namespace: ["batch"], key, value })));
    writeSync(1, `${round}\n`);
  }
}
await workspace.close();
