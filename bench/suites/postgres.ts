// Files in PostgreSQL, beside deepagents' StoreBackend on LangGraph's PostgresStore, on one server.
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import { StoreBackend } from "cairnfs";
import { StoreBackend as DeepagentsStoreBackend } from "deepagents";
import { startServer } from "../../scripts/servers/index.ts";
import { corpus } from "../corpus.ts";
import { cairnfsContender, measureFileOperations } from "../file-operations.ts";
import { printTable, ratio } from "../measure.ts";

const server = await startServer("postgres");
try {
  const store = PostgresStore.fromConnString(server.url);
  await store.setup();
  const contenders = [
    {
      name: "deepagents, PostgresStore",
      backend: new DeepagentsStoreBackend({ store, namespace: ["bench"] }),
      close: () => store.stop(),
    },
    await cairnfsContender("cairnfs, PostgreSQL", server.url, new StoreBackend({ namespace: ["bench"] })),
  ];
  // The peer reads the whole namespace for every listing and search, so it gets few of them.
  const measured = await measureFileOperations(contenders, corpus(10_000), { scans: 3, listings: 3 });
  printTable(
    "10000 files in PostgreSQL, ms per call",
    ["", ...contenders.map(({ name }) => name), "ratio"],
    measured.map(({ operation, times: [peer = 0, ours = 0] }) => [operation, peer, ours, ratio(peer, ours)]),
  );
  for (const contender of contenders) await contender.close?.();
} finally {
  await server.stop();
}
