import { describe, expect, test } from "vitest";
import type { Filter } from "../indexes/fields/filter.ts";
import { createFileData } from "../ledger/values.ts";
import type { ItemQuery } from "../store/queries.ts";
import type { Item, Store } from "../store/store.ts";
import { Workspace } from "../workspace/workspace.ts";
import { CALLER, type Fixtures, failure, testClock, times } from "./fixtures.ts";

export function putAll(store: Store, namespace: string[], values: Record<string, unknown>): Promise<unknown> {
  return store.batch(Object.entries(values).map(([key, value]) => ({ type: "put", namespace, key, value })));
}

const keysOf = async (store: Store, request: ItemQuery): Promise<string> =>
  (await store.search(request)).items.map((item) => item.key).join(" ");

async function allItems(store: Store, prefix?: string[]): Promise<Item[]> {
  const items: Item[] = [];
  for await (const item of store.items(prefix)) items.push(item);
  return items;
}

export function itemSearchCases(fixtures: Fixtures): void {
  describe("store search", () => {
    test("filters are strict about types, and reach nested fields", async () => {
      const store = await fixtures.store();
      await putAll(store, ["n"], {
        a: { n: 1, at: "2026-01-05T00:00:00.000Z", user: { city: "北京", age: 30 }, tags: ["x", "y"] },
        b: { n: "1", at: "2026-03-01T00:00:00.000Z", user: { city: "Oslo" }, "dotted.name": 1 },
        c: { n: 5, user: null, padding: "p".repeat(2000) },
        d: { n: null },
        e: { n: "text" },
        f: {},
      });
      const cases: [Filter, string][] = [
        [{ n: 1 }, "a"],
        [{ n: "1" }, "b"],
        [{ n: null }, "d"],
        [{ n: { $ne: 1 } }, "b c d e f"],
        [{ n: { $gt: 0 } }, "a c"],
        [{ n: { $gte: 1, $lt: 5 } }, "a"],
        [{ n: { $lte: 5, $gt: 1 } }, "c"],
        [{ n: { $in: [] } }, ""],
        [{ n: { $in: [5, null, "text"] } }, "c d e"],
        [{ n: { $nin: [1, "1", null] } }, "c e f"],
        [{ n: { $exists: false } }, "f"],
        [{ user: { $exists: true } }, "a b c"],
        [{ at: { $gt: "2026-02-01" } }, "b"],
        [{ at: { $lt: new Date("2026-02-01") } }, "a"],
        [{ "user.city": "北京", n: 1 }, "a"],
        [{ user: { age: { $gte: 18 } } }, "a"],
        [{ user: { $eq: { city: "北京" } } }, ""],
        [{ user: { $eq: { age: 30, city: "北京" } } }, "a"],
        [{ tags: ["x", "y"] }, "a"],
        [{ "tags.1": "y" }, "a"],
        [{ "dotted.name": 1 }, "b"],
        [{ constructor: { $exists: true } }, ""],
      ];
      for (const [filter, found] of cases) expect(await keysOf(store, { filter }), JSON.stringify(filter)).toBe(found);
    });

    test("a malformed search is refused, even when there is nothing to search", async () => {
      const store = await fixtures.store();
      const filters = [{ $regex: "a" }, { $in: 1 }, { $gt: null }, { $exists: 1 }, undefined, Number.NaN, /a/];
      const requests = [
        ...filters.map((n) => ({ filter: { n } })),
        { filter: { $or: [] } },
        { filter: [] },
        { namespace: "users" },
        { namespace: [undefined] },
        { namespacePrefix: ["users"] },
        { sortFields: "key" },
        { ascending: "false" },
        { query: 1 },
        { offset: -1 },
        { limit: 1.5 },
      ];
      for (const request of requests) await failure(store.search(request as never), "invalid_argument");
      await failure(store.clear(undefined as never), "invalid_argument");
    });

    test("a query is a substring of the key or the text, in any case or spelling", async () => {
      const store = await fixtures.store();
      await putAll(store, ["n"], {
        Theme: { mode: "DARK" },
        quote: { nested: [{ text: 'say "hi"\nC:\\temp 50%' }] },
        zh: { text: "用户偏好使用深色主题 cafe\u0301" },
        "/file": createFileData(`${"filler ".repeat(200)}needle`),
      });
      const cases = {
        theme: "Theme",
        dar: "Theme",
        'say "hi"': "quote",
        "c:\\temp": "quote",
        "%": "quote",
        深色: "zh",
        CAFÉ: "zh",
        needle: "/file",
        mimeType: "",
        " ": "/file Theme quote zh",
      };
      for (const [query, found] of Object.entries(cases)) expect(await keysOf(store, { query }), query).toBe(found);
    });

    test("sorting takes several fields and mixed types, and descending is the exact reverse", async () => {
      const clock = testClock();
      const store = await fixtures.store(clock);
      await putAll(store, ["n"], { a: { p: 10 }, b: { p: 9, key: 2 }, c: { p: "1" }, d: {}, e: { p: 9, key: 1 } });
      clock.advance(1);
      await putAll(store, ["m"], { f: { p: true }, g: { p: [0] }, h: { p: 10 } });
      expect(await keysOf(store, {})).toBe("f g h a b c d e");
      expect(await keysOf(store, { sortFields: ["p"] })).toBe("d f b e h a c g");
      expect(await keysOf(store, { sortFields: ["p"], ascending: false })).toBe("g c a h e b f d");
      expect(await keysOf(store, { sortFields: ["p", "value.key", "key"] })).toBe("d f e b a h c g");
      expect(await keysOf(store, { sortFields: ["createdAt"] })).toBe("a b c d e f g h");
    });

    test("pages hold every item once, with the total", async () => {
      const store = await fixtures.store();
      await putAll(store, ["n"], Object.fromEntries(times(250, (index) => [`k${index}`, { group: index % 3 }])));
      const request = { sortFields: ["group"], ascending: false };
      const whole = await store.search({ ...request, limit: Infinity });
      const pages = await Promise.all(times(36, (page) => store.search({ ...request, offset: page * 7, limit: 7 })));
      expect(pages.flatMap((page) => page.items)).toEqual(whole.items);
      expect(pages.map((page) => page.hasMore)).toEqual(times(36, (page) => page < 35));
      expect(await store.search()).toMatchObject({ total: 250, offset: 0, limit: 100, hasMore: true });
      expect(await store.search({ offset: 900 })).toMatchObject({ items: [], total: 250, hasMore: false });
      expect(await store.search({ limit: 0, filter: { group: 0 } })).toMatchObject({ items: [], total: 84 });
    });

    test("a search shows each change since the last one", async () => {
      const store = await fixtures.store();
      const request = { filter: { open: true }, sortFields: ["rank"] };
      await putAll(store, ["n"], { a: { open: true, rank: 1 }, c: { open: true, rank: 2 }, e: { open: false } });
      expect(await keysOf(store, request)).toBe("a c");
      await putAll(store, ["n"], { a: { open: true, rank: 3 }, b: { open: true, rank: 4 }, e: { open: true } });
      expect(await keysOf(store, request)).toBe("e c a b");
      await store.delete(["n"], "c");
      await store.put(["new"], "z", { open: true, rank: 0 });
      expect(await keysOf(store, request)).toBe("e z a b");
    });

    test("a prefix takes whole labels, and thread files are no items", async () => {
      const store = await fixtures.store();
      await new Workspace({ store }).as(CALLER).write("/draft.md", "thread");
      const namespaces = [["org", "red"], ["org", "red", "private"], ["org", "redwood"], ["org_"], ["张三", "red"]];
      for (const namespace of namespaces) await store.put(namespace, "/dir/k", {});
      const red = namespaces.slice(0, 2);
      expect((await store.search({ namespace: ["org", "red"] })).items.map((item) => item.namespace)).toEqual(red);
      expect(await allItems(store)).toEqual((await store.search()).items);
      expect([await store.count(), await store.count(["org"]), await store.count(["or"])]).toEqual([5, 3, 0]);
      expect(await store.listNamespaces()).toEqual(namespaces);
      expect(await store.listNamespaces({ prefix: ["org", "red"] })).toEqual(red);
      expect(await store.listNamespaces({ suffix: ["red"] })).toEqual([namespaces[0], namespaces[4]]);
      expect(await store.listNamespaces({ maxDepth: 1, offset: 1, limit: 1 })).toEqual([["org_"]]);
      expect(await store.clear(["org", "red"])).toBe(2);
      await store.delete(["org_"], "/dir/k");
      expect(await store.listNamespaces()).toEqual([namespaces[2], namespaces[4]]);
      expect(await store.clear([])).toBe(2);
      expect((await new Workspace({ store }).as(CALLER).read("/draft.md")).text).toBe("thread");
    });

    test("ranking takes its statistics from the namespace and the filter alone", async () => {
      const store = await fixtures.store();
      await putAll(store, ["users", "ann"], {
        a: { kind: "fact", title: "Editor", text: "用户偏好使用深色主题" },
        b: { kind: "fact", text: "主题 of a much longer note about nothing much at all" },
        c: { kind: "fact", text: "unrelated" },
      });
      const request = { namespace: ["users", "ann"], query: "深色主题", filter: { kind: "fact" } };
      const before = await store.rank(request);
      expect(before).toMatchObject({
        items: [{ key: "a", line: 3, snippet: "text: 用户偏好使用深色主题" }, { key: "b" }],
        total: 2,
      });
      await store.put(["users", "anna"], "d", { kind: "fact", text: "深色主题" });
      await store.put(["users", "ann"], "e", { kind: "draft", text: "深色主题" });
      expect((await store.rank({ query: "深色" })).total).toBe(3);
      expect(await store.rank(request)).toEqual(before);
      expect(await store.rank({ ...request, offset: 1 })).toMatchObject({ items: [before.items[1]], hasMore: false });
      await store.put(["users", "ann"], "a", { kind: "fact" });
      expect((await store.rank(request)).items).toMatchObject([{ key: "b" }]);
    });

    test("an expired item is absent from search, count and listings before any sweep", async () => {
      const clock = testClock();
      const store = await fixtures.store(clock);
      await store.put(["gone"], "a", {}, { ttlSeconds: 10 });
      await store.put(["kept"], "b", {}, { ttlSeconds: 10 });
      await store.put(["kept"], "c", {}, { ttlSeconds: 11 });
      expect([await keysOf(store, {}), await store.count()]).toEqual(["a b c", 3]);
      clock.advance(10);
      expect(await store.search()).toMatchObject({ items: [{ key: "c" }], total: 1 });
      expect(await allItems(store)).toMatchObject([{ key: "c" }]);
      expect([await store.count(), await store.listNamespaces(), await store.clear([])]).toEqual([1, [["kept"]], 1]);
    });
  });
}
