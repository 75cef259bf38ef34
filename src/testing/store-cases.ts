import { describe, expect, test } from "vitest";
import { LIMITS } from "../core/limits.ts";
import { createFileData } from "../ledger/values.ts";
import { type Fixtures, failure, testClock, times } from "./fixtures.ts";
import { itemSearchCases } from "./item-search-cases.ts";

export function storeCases(fixtures: Fixtures): void {
  itemSearchCases(fixtures);
  describe("store", () => {
    test("a put keeps createdAt, and versions never repeat after a delete", async () => {
      const clock = testClock();
      const store = await fixtures.store(clock);
      await store.put(["n"], "k", { n: 1 });
      const first = await store.get(["n"], "k");
      clock.advance(1);
      await store.put(["n"], "k", { n: 2 });
      const updatedAt = new Date(clock.now()).toISOString();
      expect(await store.get(["n"], "k")).toEqual({
        namespace: ["n"],
        key: "k",
        value: { n: 2 },
        version: 2,
        createdAt: first?.createdAt,
        updatedAt,
      });
      expect([await store.delete(["n"], "k"), await store.delete(["n"], "k"), await store.get(["n"], "k")]).toEqual([
        true,
        false,
        undefined,
      ]);
      expect(await store.put(["n"], "k", {})).toEqual({ version: 4 });
    });

    test("a file value's other fields are stored up to their limit, and are too_large beyond it", async () => {
      const store = await fixtures.store();
      const withNotes = (bytes: number) => ({ ...createFileData("text"), notes: "中".repeat(bytes / 3) });
      await failure(store.put(["n"], "/a", withNotes(20_000_000)), "too_large");
      const largest = withNotes(LIMITS.fieldsBytes - 200);
      expect(await store.put(["n"], "/a", largest)).toEqual({ version: 1 });
      expect(JSON.stringify((await store.get(["n"], "/a"))?.value).length).toBe(JSON.stringify(largest).length);
    });

    test("values come back as they were put", async () => {
      const store = await fixtures.store();
      const stamps = { created_at: "2020-01-01", modified_at: "2020-01-02" };
      const values = [
        { text: "a\0b 中文 😀 \ud800", nested: { list: [1, -2.5, null, true] }, long: "x".repeat(5000) },
        JSON.parse('{"__proto__": {"a": 1}, "$set": 1, "a.b": 2}'),
        createFileData("\uFEFFtext\r\n"),
        createFileData(Uint8Array.of(0, 0xfe, 0x80)),
        { content: ["one", "two", ""], ...stamps },
        { content: "AP6A", encoding: "base64", tags: ["kept"], ...stamps },
      ];
      for (const key of ["plain", "/as/path"]) {
        for (const value of values) {
          await store.put(["n"], key, value);
          expect((await store.get(["n"], key))?.value).toEqual(value);
        }
      }
    });

    test("look-alike namespaces and keys stay apart", async () => {
      const store = await fixtures.store();
      const namespaces = [
        ["cam_1"],
        ["camA1"],
        ["x", "y:z"],
        ["x", "y", "z"],
        ["x", "y.z"],
        ["Ann"],
        ["ann"],
        ["ann "],
        ["ann", ""],
        ["a\0"],
        ["a\x01"],
        ["a\x02"],
        ["\ud800"],
        ["\ud801"],
        [".."],
      ];
      const addresses = namespaces.flatMap((namespace) =>
        ["k", "K", "/k", "/k/", "../../loot", "é", "e\u0301"].map((key) => ({ namespace, key })),
      );
      await Promise.all(addresses.map(({ namespace, key }, index) => store.put(namespace, key, { index })));
      for (const [index, { namespace, key }] of addresses.entries())
        expect(await store.get(namespace, key)).toMatchObject({ value: { index }, version: 1 });
    });

    test("only one of many racing creates wins", async () => {
      const store = await fixtures.store();
      const results = await Promise.allSettled(
        times(10, (index) => store.put(["n"], "k", { index }, { ifVersion: null })),
      );
      expect(results.filter((result) => result.status === "fulfilled")).toHaveLength(1);
      await failure(store.put(["n"], "k", {}, { ifVersion: 2 }), "conflict");
      await failure(store.delete(["n"], "k", { ifVersion: 2 }), "conflict");
      expect(await store.delete(["n"], "k", { ifVersion: 1 })).toBe(true);
    });

    test("a batch runs in order, and all or nothing", async () => {
      const store = await fixtures.store();
      const [a, b] = [
        { namespace: ["a"], key: "k" },
        { namespace: ["b"], key: "k" },
      ];
      const results = await store.batch([
        { type: "get", ...a },
        { type: "put", ...a, value: { n: 1 } },
        { type: "get", ...a },
        { type: "delete", ...b },
      ]);
      expect(results).toEqual([undefined, { version: 1 }, expect.objectContaining({ value: { n: 1 } }), false]);
      await failure(
        store.batch([
          { type: "put", ...b, value: {} },
          { type: "put", ...a, value: {}, ifVersion: 7 },
        ]),
        "conflict",
      );
      await failure(
        store.batch([
          { type: "put", ...b, value: {} },
          { type: "get", namespace: [1 as never], key: "k" },
        ]),
        "invalid_argument",
      );
      expect(await store.get(["b"], "k")).toBeUndefined();
    });

    test("an expired item is absent before any sweep", async () => {
      const clock = testClock();
      const store = await fixtures.store(clock);
      await store.put(["n"], "k", {}, { ttlSeconds: 10 });
      clock.advance(9);
      expect(await store.get(["n"], "k")).toBeDefined();
      clock.advance(2);
      expect(await store.get(["n"], "k")).toBeUndefined();
      expect(await store.put(["n"], "k", {}, { ifVersion: null })).toEqual({ version: 2 });
    });

    test("bad input is refused and stores nothing", async () => {
      const store = await fixtures.store();
      const cyclic: Record<string, unknown> = {};
      cyclic.self = cyclic;
      for (const value of [
        undefined,
        null,
        { n: Number.NaN },
        { n: 1n },
        { n: new Map() },
        { n: [undefined] },
        { n: Uint8Array.of(1) },
        () => {},
      ]) {
        await failure(store.put(["n"], "k", value), "invalid_argument");
      }
      await failure(store.put(["n"], "k", cyclic), "too_large");
      await failure(store.put(["n"], "k".repeat(2000), {}), "too_large");
      await failure(store.put([], "k", {}), "invalid_argument");
      await failure(store.put("n" as never, "k", {}), "invalid_argument");
      await failure(store.put(["n"], "", {}), "invalid_argument");
      await failure(store.put(["n"], "k", {}, { ttlSeconds: -1 }), "invalid_argument");
      await failure(store.put(["n"], "k", {}, { ifversion: 1 } as never), "invalid_argument");
      expect(await store.get(["n"], "k")).toBeUndefined();
    });

    test("a misspelt option in a batch is refused, as it is alone", async () => {
      const store = await fixtures.store();
      const misspelt = { type: "put", namespace: ["n"], key: "k", value: {}, ifversion: 7 } as const;
      await failure(store.batch([misspelt]), "invalid_argument");
      expect(await store.count()).toBe(0);
    });

    test("a closed store is unavailable, not empty", async () => {
      const store = await fixtures.store();
      const last = store.put(["n"], "k", {});
      await store.close();
      expect(await last).toEqual({ version: 1 });
      await failure(store.get(["n"], "k"), "unavailable");
      await failure(store.put(["n"], "k", {}), "unavailable");
    });
  });
}
