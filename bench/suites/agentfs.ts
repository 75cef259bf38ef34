import { StoreBackend } from "cairnfs";
import { corpus } from "../corpus.ts";
import { cairnfsContender, compare } from "../file-operations.ts";
import { inScratchFolder } from "../measure.ts";
import { agentFs } from "../peers.ts";

await inScratchFolder(async (folder) => {
  const backend = new StoreBackend({ namespace: ["bench"] });
  const ours = await cairnfsContender("cairnfs, SQLite", `sqlite:${folder}/store.db`, backend);
  await compare("10000 files beside AgentFS", [await agentFs(folder), ours], corpus(10_000));
});
