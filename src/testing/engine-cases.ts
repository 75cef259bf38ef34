import { describe, expect, onTestFinished, test } from "vitest";
import type { Engine, Row } from "../engines/engine.ts";
import { openStore } from "../store/store.ts";
import { failure, times } from "./fixtures.ts";

const EVERYTHING = { from: "\x01", to: "\u{10FFFF}", limit: 1000 };

export function engineCases(open: () => Engine | Promise<Engine>): void {
  async function engineWith(puts: Row[]): Promise<Engine> {
    const engine = await open();
    onTestFinished(() => engine.close());
    expect(await engine.commit({ checks: [], puts, deletes: [] })).toBe(true);
    return engine;
  }
  const valuesOf = async (engine: Engine, keys: string[]) => (await engine.get(keys)).map((row) => row?.value);

  describe("rows", () => {
    test("keys are compared and ordered by their UTF-8 bytes", async () => {
      const keys = [
        "A",
        "a",
        "a\x01",
        "a\x02b",
        "a ",
        "a%",
        "a/..",
        "a_",
        "e\u0301",
        `k${"长".repeat(860)}`,
        "é",
        "中",
        "\uFF5E",
        "😀",
      ];
      const engine = await engineWith(keys.toReversed().map((key) => ({ key, value: key })));
      expect((await engine.scan(EVERYTHING)).map((row) => row.key)).toEqual(keys);
      expect((await engine.scan({ ...EVERYTHING, reverse: true })).map((row) => row.key)).toEqual(keys.toReversed());
      expect(await valuesOf(engine, [...keys, "missing", "a"])).toEqual([...keys, undefined, "a"]);
    });

    test("a scan includes its start, excludes its end and stops at its limit", async () => {
      const engine = await engineWith([..."abcde"].map((key) => ({ key, value: "" })));
      const scan = async (options: object) =>
        (await engine.scan({ from: "b", to: "e", limit: 9, ...options })).map((row) => row.key).join("");
      expect([
        await scan({}),
        await scan({ limit: 2 }),
        await scan({ reverse: true }),
        await scan({ reverse: true, limit: 1 }),
      ]).toEqual(["bcd", "bc", "dcb", "d"]);
      expect([await scan({ to: "b" }), await scan({ to: "a" })]).toEqual(["", ""]);
      expect(await engine.get([])).toEqual([]);
    });

    test("data is exact, comes only on request, and goes when the row is replaced", async () => {
      const data = Buffer.alloc(1024 * 1024, Uint8Array.of(0, 0xfe, 0x80));
      const engine = await engineWith([{ key: "k", value: "v", data }]);
      expect((await engine.get(["k"]))[0]?.data).toBeUndefined();
      expect((await engine.scan(EVERYTHING))[0]?.data).toBeUndefined();
      expect(data.equals((await engine.get(["k"], { withData: true }))[0]?.data as Uint8Array)).toBe(true);
      expect(data.equals((await engine.scan({ ...EVERYTHING, withData: true }))[0]?.data as Uint8Array)).toBe(true);
      await engine.commit({ checks: [], puts: [{ key: "k", value: "w" }], deletes: [] });
      expect(await engine.get(["k"], { withData: true })).toEqual([{ key: "k", value: "w" }]);
    });

    test("a commit with one failed check changes nothing", async () => {
      const engine = await engineWith([
        { key: "a", value: "x" },
        { key: "b", value: "x" },
        { key: "gone", value: "" },
      ]);
      const change = { puts: ["a", "b", "new"].map((key) => ({ key, value: "y" })), deletes: ["gone"] };
      for (const check of [
        { key: "b", value: "X" },
        { key: "b", value: undefined },
        { key: "new", value: "" },
        { key: "gone", value: "x" },
      ]) {
        expect(await engine.commit({ ...change, checks: [{ key: "a", value: "x" }, check] })).toBe(false);
      }
      expect(await valuesOf(engine, ["a", "b", "new", "gone"])).toEqual(["x", "x", undefined, ""]);
      expect(
        await engine.commit({
          ...change,
          checks: [
            { key: "new", value: undefined },
            { key: "gone", value: "" },
          ],
        }),
      ).toBe(true);
      expect(await valuesOf(engine, ["a", "b", "new", "gone"])).toEqual(["y", "y", "y", undefined]);
    });

    test.each([undefined, "start"])("of racing commits that expect %s, exactly one lands", async (value) => {
      const engine = await engineWith(value ? [{ key: "head", value }] : [{ key: "a", value: "" }]);
      const commits = times(8, (racer) =>
        engine.commit({
          checks: [{ key: "head", value }],
          puts: [
            { key: "head", value: `${racer}` },
            { key: `row${racer}`, value: "" },
          ],
          deletes: [],
        }),
      );
      expect((await Promise.all(commits)).filter(Boolean)).toHaveLength(1);
      expect(await engine.scan({ from: "row", to: "rox", limit: 9 })).toHaveLength(1);
    });

    test("a store of a newer format is refused and left alone", async () => {
      const engine = await engineWith([{ key: "!format", value: "999" }]);
      const borrowed = Object.create(engine, {
        close: { value: async () => {} },
        get: { value: engine.get.bind(engine) },
      });
      expect((await failure(openStore(borrowed), "unavailable")).message).toMatch(/format version 999.*Upgrade/);
      expect(await engine.scan(EVERYTHING)).toHaveLength(1);
    });
  });
}
