import { StoreBackend, Workspace } from "cairnfs";
import { expect, test } from "vitest";
import { sha256 } from "../../src/core/hash.ts";
import { keys } from "../../src/ledger/format/keys.ts";
import { spaceId } from "../../src/ledger/format/names.ts";
import { writeAll } from "../../src/testing/fixtures.ts";
import { hookedStore } from "../support/failing-engine.ts";

const FILES = { "/a": "a".repeat(1000), "/b": "b".repeat(1000), "/c": "c".repeat(1000), "/large": "x".repeat(3e6) };

test.each([
  ["/b", 0, "altered"],
  ["/b", 0, "removed"],
  ["/large", 2, "altered"],
  ["/large", 1, "removed"],
])("verify names %s alone when its chunk %i is %s", async (path, chunk, damage) => {
  const { store, inner } = await hookedStore();
  const workspace = new Workspace({ store, backend: new StoreBackend({ namespace: ["n"] }) });
  await writeAll(workspace.as(), FILES);
  expect((await workspace.verify()).problems).toEqual([]);
  const key = keys.blob(keys.blobs(spaceId("store", ["n"])), sha256(FILES[path]), chunk);
  const puts = damage === "altered" ? [{ key, value: "", data: Buffer.from("other") }] : [];
  await inner.commit({ checks: [], puts, deletes: damage === "removed" ? [key] : [] });
  expect((await workspace.verify()).problems).toMatchObject([{ kind: "content", key: path, version: 1 }]);
});
