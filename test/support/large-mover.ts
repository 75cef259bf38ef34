// Fills a SQLite store with 20,000 files of 10 KB, or moves them to another namespace and reports the memory that took.
import { CompositeBackend, openStore, StoreBackend, Workspace } from "cairnfs";

const [file, task] = process.argv.slice(2);
const [FILES, FILE_BYTES] = [20_000, 10_000];
const routes = { "/a/": new StoreBackend({ namespace: ["a"] }), "/b/": new StoreBackend({ namespace: ["b"] }) };
const store = await openStore(`sqlite:${file}`, { cacheBytes: 8_000_000 });
const workspace = new Workspace({ store, backend: new CompositeBackend({ routes }) });
const files = workspace.as();

if (task === "fill") {
  const write = (index) => files.write(`/a/old/${index % 100}/${index}`, `${index}`.padEnd(FILE_BYTES));
  for (let start = 0; start < FILES; start += 500)
    await Promise.all(Array.from({ length: 500 }, (_, index) => write(start + index)));
} else {
  let mostBufferBytes = 0;
  const { engine } = store.ledger;
  const { commit } = engine;
  engine.commit = (...args) => {
    mostBufferBytes = Math.max(mostBufferBytes, process.memoryUsage().arrayBuffers);
    return commit.apply(engine, args);
  };
  const moved = await files.move("/a/old", "/b/new");
  console.log(JSON.stringify({ files: moved.files, bytes: FILES * FILE_BYTES, mostBufferBytes }));
}
await workspace.close();
