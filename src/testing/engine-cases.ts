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

    test("a commit that deletes a checked row, or checks a missing row that it deletes, is still conditional", async () => {
      const engine = await engineWith([{ key: "a", value: "x" }]);
      const remove = (key: string, value: string | undefined) =>
        engine.commit({ checks: [{ key, value }], puts: [{ key: `did ${key}`, value: "" }], deletes: [key] });
      expect([await remove("a", undefined), await remove("a", "y"), await remove("b", "")]).toEqual([
        false,
        false,
        false,
      ]);
      expect(await engine.scan(EVERYTHING)).toHaveLength(1);
      expect([await remove("a", "x"), await remove("b", undefined)]).toEqual([true, true]);
      expect((await engine.scan(EVERYTHING)).map((row) => row.key)).toEqual(["did a", "did b"]);
    });

    test("keys and values that look like queries stay text", async () => {
      const texts = [
        "'); DROP TABLE x; --",
        '"',
        "$value",
        "$1",
        "(",
        "+",
        "-",
        "?",
        "NULL",
        "[a",
        "\\",
        "{a,b}",
        "\uFEFF",
      ];
      const engine = await engineWith(texts.map((text) => ({ key: text, value: text, data: Buffer.from(text) })));
      for (const text of texts) {
        const [row] = await engine.scan({ from: text, to: `${text}\x01`, limit: 9, withData: true });
        expect([row?.key, row?.value, Buffer.from(row?.data ?? []).toString()]).toEqual([text, text, text]);
      }
      const checks = texts.map((text) => ({ key: text, value: text }));
      expect(await engine.commit({ checks, puts: [], deletes: texts })).toBe(true);
      expect(await engine.scan(EVERYTHING)).toEqual([]);
    });

    test("thousands of rows, and megabytes of data, go in one commit and come in one get", async () => {
      const data = Buffer.alloc(1024 * 1024, "0123456789");
      const puts = times(3000, (index) => ({
        key: `k${index}`,
        value: `${index}`,
        data: index < 20 ? data : undefined,
      }));
      const engine = await engineWith([...puts, { key: "long", value: "é".repeat(1_500_000) }]);
      const rows = await engine.get([...puts.map((row) => row.key), "long"], { withData: true });
      expect(rows.pop()?.value === "é".repeat(1_500_000)).toBe(true);
      expect(rows.map((row) => row?.value)).toEqual(puts.map((row) => row.value));
      expect(rows.filter((row) => row?.data && data.equals(row.data))).toHaveLength(20);
    });

    test("a get never shows an older row after a newer one", async () => {
      const keys = ["z", ...times(200, (index) => `a${index}`)];
      const putsOf = (round: number) => ["z", "a0", "a199"].map((key) => ({ key, value: `${round}` }));
      const engine = await engineWith(keys.map((key) => ({ key, value: "0" })));
      for (let round = 1; round <= 20; round++) {
        const commit = engine.commit({ checks: [], puts: putsOf(round), deletes: [] });
        for (const values of await Promise.all(times(4, () => valuesOf(engine, keys)))) {
          const seen = [values[0], values[1], values[200]].map(Number);
          expect(seen).toEqual(seen.toSorted((a, b) => a - b));
        }
        await commit;
      }
    });

    test("getLinked, if there is one, follows the field at the top of the value", async ({ skip }) => {
      const values = {
        plain: '{"id":"1"}',
        awkward: '{"text":"\\u0000\\ud800\\"id\\":\\"2","id":"1"}',
        nested: '{"inner":{"id":"2"},"id":"1"}',
        spaced: '{ "id": "\\u0031" }',
        dangling: '{"id":"3"}',
        unlinked: '{"inner":{"id":"2"}}',
      };
      const engine = await engineWith([
        ...Object.entries(values).map(([key, value]) => ({ key, value, data: Buffer.from("own") })),
        ...["", "1", "2"].map((id) => ({ key: `$blob${id}!`, value: "", data: Buffer.from(`data ${id}`) })),
      ]);
      if (!engine.getLinked) return skip();
      const found = [];
      for (const key of [...Object.keys(values), "missing"]) {
        const row = await engine.getLinked(key, { field: "id", prefix: "$blob", suffix: "!" });
        found.push(row && [row.key, row.value, row.data && Buffer.from(row.data).toString()]);
      }
      const expected = Object.entries(values).map((entry, index) => [...entry, index < 4 ? "data 1" : undefined]);
      expect(found).toEqual([...expected, undefined]);
    });

    test("commitOnGuesses, if there is one, commits only if every guess is right", async ({ skip }) => {
      const engine = await engineWith(["head", "a"].map((key) => ({ key, value: "" })));
      const commit = { checks: [{ key: "head", value: "" }], puts: [{ key: "head", value: "2" }], deletes: ["a"] };
      const guess = (a: string | undefined, b: string | undefined) => {
        const guesses = Object.entries({ head: "", b, a }).map(([key, value]) => ({ key, value }));
        return engine.commitOnGuesses?.(guesses, commit);
      };
      if (!engine.commitOnGuesses) return skip();
      for (const found of [await guess("wrong", undefined), await guess(undefined, undefined), await guess("", "")])
        expect(found).toEqual(["", undefined, ""]);
      expect(await guess("", undefined)).toBeUndefined();
      expect(await valuesOf(engine, ["head", "a"])).toEqual(["2", undefined]);
    });

    test("scans give long values and data of every size whole", async () => {
      const rowsOf = (shift: number) =>
        [0, 1, 299, 301, 2048, 2049, 70_000].map((_, index, sizes) => {
          const dataBytes = sizes[(index + 3) % sizes.length] as number;
          const data = dataBytes > 0 ? Buffer.alloc(dataBytes, index) : undefined;
          return { key: `k${index}`, value: "长".repeat(sizes[(index + shift) % sizes.length] as number), data };
        });
      const engine = await engineWith(rowsOf(0));
      for (const puts of [rowsOf(0), rowsOf(4)]) {
        await engine.commit({ checks: [], puts, deletes: [] });
        const rows = await engine.scan({ from: "k", to: "l", limit: 9, withData: true });
        expect(rows.map(({ key, value, data }) => ({ key, value, data: data && Buffer.from(data) }))).toEqual(puts);
      }
    });

    test("shrink, if there is one, keeps every row, also those that are written meanwhile", async ({ skip }) => {
      const rows = times(300, (index) => ({ key: `k${index + 100}`, value: "", data: Buffer.alloc(5000, index) }));
      const engine = await engineWith(rows);
      if (!engine.shrink) return skip();
      await engine.commit({ checks: [], puts: [], deletes: rows.slice(0, 200).map((row) => row.key) });
      const late = { key: "late", value: "", data: Buffer.from("late") };
      await Promise.all([engine.shrink(), engine.commit({ checks: [], puts: [late], deletes: [] })]);
      const spell = ({ key, data = new Uint8Array() }: Row) => `${key} ${Buffer.from(data).toString("base64")}`;
      const found = await engine.scan({ ...EVERYTHING, withData: true });
      expect(found.map(spell)).toEqual([...rows.slice(200), late].map(spell));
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
