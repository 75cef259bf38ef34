import { CompositeBackend, StoreBackend, Workspace } from "cairnfs";
import * as fc from "fast-check";
import { expect } from "vitest";
import { CALLER } from "../../src/testing/fixtures.ts";
import { Reference, Refused, RULES } from "./reference.ts";

const OPERATIONS_PER_RUN = 100;
const NOTHING = { reverted: [], conflicts: [] };
const WORDS = ["alpha", "Alpha", "深色", "beta", "a\nb"];

const folder = fc.constantFrom(
  "/m",
  "/m",
  "/m/a",
  "/m/a/b",
  "/m/fixed",
  "/m/log",
  "/m/once",
  "/m/hidden",
  "/other",
  "/other/a",
);
const file = fc.tuple(folder, fc.constantFrom("/a", "/b", "/文")).map((parts) => parts.join(""));
const anyPath = fc.oneof(file, folder);
const word = fc.constantFrom(...WORDS);
// Both sides of the size at which content leaves the item's row and gets a grep signature. Two long texts are
// nearly the same, so one that replaces another is stored as a delta.
const text = fc
  .tuple(fc.array(word, { maxLength: 3 }), fc.constantFrom(0, 600, 600))
  .map(([words, padding]) => words.join("\n") + "-".repeat(padding));
const version = fc.integer({ min: 1, max: 4 });
const ifVersion = fc.record({
  ifVersion: fc.oneof({ weight: 6, arbitrary: fc.constant(undefined) }, fc.constant(null), version),
});
const runId = fc.constantFrom("r1", "r2", "r3", "r4", "r5", "r6");
const item = [fc.constantFrom(["items"], ["items", "x"]), fc.constantFrom("k", "K", "/k")];

const call = (name, ...args) => fc.tuple(fc.constant(name), ...args);
const operation = fc.record({
  runId,
  admin: fc.boolean(),
  call: fc.oneof(
    { weight: 5, arbitrary: call("write", file, text, ifVersion) },
    { weight: 2, arbitrary: call("append", file, text) },
    { weight: 2, arbitrary: call("edit", file, word, word, fc.record({ replaceAll: fc.boolean() })) },
    call("restore", file, version),
    call("delete", anyPath),
    call("move", anyPath, anyPath, fc.record({ overwrite: fc.boolean() })),
    call("copy", anyPath, anyPath, fc.record({ overwrite: fc.boolean() })),
    call("read", file, fc.record({ version: fc.option(version, { nil: undefined, freq: 2 }) })),
    call("history", file),
    call("ls", anyPath),
    call("glob", fc.constant("**"), fc.record({ path: folder })),
    call(
      "grep",
      fc.constantFrom("alpha", "深色", "taal", "a"),
      fc.record({ path: fc.oneof(fc.constant("/"), anyPath), ignoreCase: fc.boolean() }),
    ),
    call("revert", runId),
    fc.oneof(
      call("putItem", ...item, fc.record({ text }, { noNullPrototype: true }), ifVersion),
      call("getItem", ...item),
      call("deleteItem", ...item),
    ),
  ),
});

function perform(workspace, { runId, admin, call: [name, ...args] }) {
  // The reference keeps no journal, so it cannot tell an unknown run from one that changed nothing.
  if (name === "revert")
    return workspace.revert(...args).catch((error) => (error.code === "not_found" ? NOTHING : Promise.reject(error)));
  if (name.endsWith("Item")) return workspace.store[name.replace("Item", "")](...args);
  return workspace[admin ? "admin" : "as"]({ ...CALLER, runId })[name](...args);
}

function predict(reference, { runId, admin, call: [name, ...args] }) {
  try {
    return { result: Object.assign(reference, { runId, admin })[name](...args) };
  } catch (error) {
    if (error instanceof Refused) return { codes: error.codes };
    throw error;
  }
}

/** It does not shrink a failure, which would take too long on a server, and throws the failure's own error. */
export function checkProperty(property, numRuns) {
  return fc.assert(property, {
    seed: Number(process.env.CAIRNFS_SEED ?? 20270102),
    numRuns,
    endOnFailure: true,
    reporter: ({ failed, errorInstance }) => {
      if (failed) throw errorInstance;
    },
  });
}

/** Runs about this many random operations on fresh workspaces and on the reference, and compares every outcome. */
export async function runModel({
  openStore,
  createBackend = () => new StoreBackend({ namespace: ["m"] }),
  operations,
}) {
  let [succeeded, deltas] = [0, 0];
  const property = fc.property(
    fc.array(operation, { minLength: OPERATIONS_PER_RUN, maxLength: OPERATIONS_PER_RUN }),
    async (steps) => {
      const routes = { "/m/": await createBackend(), "/other/": new StoreBackend({ namespace: ["other"] }) };
      const workspace = new Workspace({
        store: await openStore(),
        backend: new CompositeBackend({ routes }),
        rules: RULES,
      });
      const reference = new Reference();
      try {
        for (const [index, step] of steps.entries()) {
          const expected = predict(reference, step);
          const actual = await perform(workspace, step).then(
            (result) => ({ result }),
            (error) => ({ code: error.code ?? error }),
          );
          const where = `step ${index}: ${JSON.stringify(step)} gave ${JSON.stringify(actual)}`.replace(/-{600}/g, "…");
          if (expected.codes) expect(expected.codes, where).toContain(actual.code);
          else expect(actual, where).toMatchObject(expected);
          if (!expected.codes) succeeded++;
        }
        expect((await workspace.verify()).problems).toEqual([]);
        deltas += (await workspace.store.ledger.rows("v")).filter(({ value }) => value.includes('"delta"')).length;
      } finally {
        await workspace.close();
      }
    },
  );
  await checkProperty(property, Math.ceil(operations / OPERATIONS_PER_RUN));
  expect(succeeded).toBeGreaterThan(operations / 4);
  return { deltas };
}
