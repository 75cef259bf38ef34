import { join } from "node:path";
import { FilesystemBackend, StoreBackend } from "cairnfs";
import { corpus } from "../corpus.ts";
import { cairnfsContender, measureFileOperations } from "../file-operations.ts";
import { inScratchFolder, printTable, ratio } from "../measure.ts";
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
    const rows = (await measureFileOperations(contenders, corpus(count))).map(
      ({ operation, times: [peer = 0, ...ours] }) => [
        operation,
        peer,
        ...ours.flatMap((time) => [time, ratio(peer, time)]),
      ],
    );
    printTable(
      `${count} files, ms per call`,
      ["", ...contenders.flatMap(({ name }, index) => (index ? [name, "ratio"] : name))],
      rows,
    );
    for (const contender of contenders) await contender.close?.();
  });
}
