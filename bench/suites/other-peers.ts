import { InMemoryStore } from "@langchain/langgraph";
import { StoreBackend } from "cairnfs";
import { StoreBackend as DeepagentsStoreBackend } from "deepagents";
import { corpus } from "../corpus.ts";
import { type Contender, cairnfsContender, measureFileOperations } from "../file-operations.ts";
import { inScratchFolder, printTable, ratio } from "../measure.ts";
import { agentFs } from "../peers.ts";

const files = corpus(10_000);
const backend = new StoreBackend({ namespace: ["bench"] });

async function compare(contenders: Contender[], scans: number): Promise<void> {
  const rows = (await measureFileOperations(contenders, files, { scans })).map(
    ({ operation, times: [peer = 0, ours = 0] }) => [operation, peer, ours, ratio(peer, ours)],
  );
  printTable("10000 files, ms per call", ["", ...contenders.map(({ name }) => name), "ratio"], rows);
  for (const contender of contenders) await contender.close?.();
}

const inMemory = new DeepagentsStoreBackend({ store: new InMemoryStore(), namespace: ["bench"] });
await compare(
  [
    { name: "deepagents, InMemoryStore", backend: inMemory },
    await cairnfsContender("cairnfs, memory", "memory:", backend),
  ],
  10,
);

await inScratchFolder(async (folder) =>
  compare([await agentFs(folder), await cairnfsContender("cairnfs, SQLite", `sqlite:${folder}/store.db`, backend)], 2),
);
