import { join } from "node:path";
import { FilesystemBackend, StoreBackend } from "cairnfs";
import { corpus } from "../corpus.ts";
import { cairnfsContender, compare } from "../file-operations.ts";
import { inScratchFolder } from "../measure.ts";
import { deepagentsOnDisk } from "../peers.ts";

for (const count of [100, 10_000]) {
  await inScratchFolder(async (folder) => {
    const contenders = [
      deepagentsOnDisk(join(folder, "peer")),
      await cairnfsContender(
        "cairnfs, SQLite",
        `sqlite:${folder}/store.db`,
        new StoreBackend({ namespace: ["bench"] }),
      ),
      await cairnfsContender(
        "cairnfs, disk",
        `sqlite:${folder}/history.db`,
        new FilesystemBackend({ rootDir: join(folder, "disk") }),
      ),
    ];
    await compare(`${count} files`, contenders, corpus(count));
  });
}
