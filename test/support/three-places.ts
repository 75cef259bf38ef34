import { join } from "node:path";
import { CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";

/** Thread files, /memories/ per user in SQLite, and /workspace/ on disk, all under one folder. */
export async function openThreePlaces(
  folder,
  { disk = {}, url = `sqlite:${join(folder, "store.db")}`, ...options } = {},
) {
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["users", "{userId}"] }),
    "/workspace/": new FilesystemBackend({ rootDir: join(folder, "workspace"), ...disk }),
  };
  const store = await openStore(url);
  return new Workspace({ store, backend: new CompositeBackend({ routes }), ...options });
}
