// How near any synced SQLite store could come to a peer that does not sync.
import { join } from "node:path";
import { StoreBackend } from "cairnfs";
import { corpus } from "../corpus.ts";
import { cairnfsContender, measureWrites, printRatios } from "../file-operations.ts";
import { inScratchFolder } from "../measure.ts";
import { bareSqlite, deepagentsOnDisk } from "../peers.ts";

await inScratchFolder(async (folder) => {
  const writers = [
    deepagentsOnDisk(join(folder, "peer")),
    bareSqlite(join(folder, "bare.db")),
    await cairnfsContender("cairnfs, SQLite", `sqlite:${folder}/store.db`, new StoreBackend({ namespace: ["bench"] })),
  ];
  printRatios("The floor for 10000 writes", writers, await measureWrites(writers, corpus(10_000)));
  for (const writer of writers) await writer.close?.();
});
