// Files in PostgreSQL, beside deepagents' StoreBackend on LangGraph's PostgresStore, on one server.
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import { StoreBackend } from "cairnfs";
import { StoreBackend as DeepagentsStoreBackend } from "deepagents";
import { startServer } from "../../scripts/servers/index.ts";
import { corpus } from "../corpus.ts";
import { cairnfsContender, compare } from "../file-operations.ts";

const server = await startServer("postgres");
try {
  const store = PostgresStore.fromConnString(server.url);
  await store.setup();
  const contenders = [
    {
      name: "deepagents, PostgresStore",
      backend: new DeepagentsStoreBackend({ store, namespace: ["bench"] }),
      // It reads the whole namespace for every listing and search.
      slowQueries: { listings: 3, scans: 3 },
      close: () => store.stop(),
    },
    await cairnfsContender("cairnfs, PostgreSQL", server.url, new StoreBackend({ namespace: ["bench"] })),
  ];
  await compare("10000 files in PostgreSQL", contenders, corpus(10_000));
} finally {
  await server.stop();
}
