import { InMemoryStore } from "@langchain/langgraph";
import { StoreBackend } from "cairnfs";
import { StoreBackend as DeepagentsStoreBackend } from "deepagents";
import { corpus } from "../corpus.ts";
import { cairnfsContender, compare } from "../file-operations.ts";

const peer = {
  name: "deepagents, InMemoryStore",
  backend: new DeepagentsStoreBackend({ store: new InMemoryStore(), namespace: ["bench"] }),
  slowQueries: { listings: 20, scans: 20 },
};
const ours = await cairnfsContender("cairnfs, memory", "memory:", new StoreBackend({ namespace: ["bench"] }));
await compare("10000 files in memory", [peer, ours], corpus(10_000));
