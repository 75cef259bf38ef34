// What a format sample holds. To add one for a new format version: node --import ./scripts/from-source.ts test/format/write-sample.ts

import { CompositeBackend, createFileData, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { spaceId } from "../../src/ledger/format/names.ts";
import { pruneJournalOf } from "../../src/ledger/upkeep/journal-retention.ts";
import { ofDeletedFiles, pruneHistory } from "../../src/ledger/upkeep/retention.ts";

export const CALLER = { tenantId: "acme", userId: "张三", threadId: "t1" };
export const LONG_TEXT = `用户偏好使用深色主题\n${"Long enough to be a blob with a signature.\n".repeat(15)}`;
export const BYTES = Uint8Array.of(0, 0xfe, 0x80);
export const STORES = { sqlite: "store.db", file: "json" };

export async function openSample(url, rootDir) {
  const routes = {
    "/memories/": new StoreBackend({ namespace: ["users", "{userId}"] }),
    "/shared/": new StoreBackend({ namespace: ["shared"] }),
    "/disk/": new FilesystemBackend({ rootDir, id: "sample" }),
  };
  return new Workspace({
    store: await openStore(url),
    backend: new CompositeBackend({ routes }),
    rules: [{ path: "/shared/report.md", access: "ask" }],
  });
}

export async function fillSample(workspace) {
  const files = workspace.as({ ...CALLER, runId: "run" });
  await workspace.as({ userId: "erased" }).write("/shared/log", "one\n");
  await workspace.erase({ userId: "erased" });
  await workspace.store.put(["users", CALLER.userId], "prefs", { theme: "dark" }, { ttlSeconds: 1e10 });
  await workspace.store.put(["shared"], "/logo.png", createFileData(BYTES));
  await files.append("/shared/log", "two\n");
  await files.write("/memories/notes/a.md", LONG_TEXT);
  await files.read("/memories/notes/a.md");
  await files.write("/draft.md", "draft");
  await files.write("/disk/old.md", "deleted since");
  await files.delete("/disk/old.md");
  await files.write("/shared/report.md", "final").catch(() => {});
}

export const SINCE_FORMAT_2 = ["since format 2"];
export const edited = (round) => `${LONG_TEXT.repeat(4)}round ${round}\n`;
export const logLine = (index) => `line ${index}\n`;

/** Deltas, a patched item, a compressed blob, a pack, two lanes, a spread directory, and a gap in the journal. */
export async function addFormat2({ store }) {
  const backend = new StoreBackend({ namespace: SINCE_FORMAT_2 });
  const workspace = new Workspace({ store, backend });
  const files = workspace.as({ runId: "format 2" });
  await files.write("/gone", "soon");
  await files.delete("/gone");
  const space = { id: spaceId("store", SINCE_FORMAT_2) };
  await pruneHistory(store.ledger, space, ofDeletedFiles);
  await pruneJournalOf(store.ledger, space.id, Date.now());
  for (let index = 0; index < 70; index++) await files.append("/log", logLine(index));
  store.ledger.lanes.moveTo(space.id, 1);
  for (let round = 1; round <= 6; round++) {
    await files.write("/edited", edited(round));
    await files.write(`/many/${round}`, "x");
  }
  await workspace.gc();
}
