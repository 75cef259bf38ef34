// The same files on every engine. A server that is not installed is named and left out.
import { StoreBackend } from "cairnfs";
import { type Server, startServer } from "../../scripts/servers/index.ts";
import { corpus } from "../corpus.ts";
import { type Contender, cairnfsContender, measureFileOperations } from "../file-operations.ts";
import { inScratchFolder, printTable } from "../measure.ts";

const FILES = 1000;
const SERVERS = [
  ["PostgreSQL", "postgres"],
  ["MariaDB", "mysql"],
  ["Redis", "redis"],
  ["Redis Cluster", "redis-cluster"],
  ["MongoDB", "mongodb"],
] as const;

await inScratchFolder(async (folder) => {
  const urls = new Map([
    ["memory", "memory:"],
    ["SQLite", `sqlite:${folder}/store.db`],
    ["JSON files", `file:${folder}/json`],
  ]);
  const servers: Server[] = [];
  try {
    for (const [name, recipe] of SERVERS) {
      const server = await startServer(recipe).catch((error) => console.log(`Without ${name}: ${error.message}`));
      if (!server) continue;
      servers.push(server);
      urls.set(name, server.url);
    }
    const contenders: Contender[] = [];
    for (const [name, url] of urls) {
      contenders.push(await cairnfsContender(name, url, new StoreBackend({ namespace: ["bench"] })));
    }
    const measured = await measureFileOperations(contenders, corpus(FILES));
    printTable(
      `${FILES} files on each engine, ms per call`,
      ["", ...measured.map(({ operation }) => operation)],
      contenders.map(({ name }, index) => [name, ...measured.map(({ times }) => times[index] as number)]),
    );
    for (const contender of contenders) await contender.close?.();
  } finally {
    for (const server of servers) await server.stop();
  }
});
