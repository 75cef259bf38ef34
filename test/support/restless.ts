import { openStore } from "cairnfs";
import { memoryEngine } from "../../src/engines/memory.ts";
import { isHeadRow, spaceOfRow } from "../../src/ledger/format/keys.ts";

/** A memory store that goes on in another lane after every commit, as if several processes took turns. */
export async function restlessStore() {
  const inner = memoryEngine();
  let commits = 0;
  const store = await openStore({
    ...inner,
    async commit(commit) {
      const landed = await inner.commit(commit);
      for (const { key } of commit.puts) if (isHeadRow(key)) store.ledger.lanes.moveTo(spaceOfRow(key), ++commits % 5);
      return landed;
    },
  });
  return store;
}
