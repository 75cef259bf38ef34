import * as fc from "fast-check";
import { expect, test } from "vitest";
import { applyDelta, composeDeltas, deltaBetween } from "../../src/ledger/content/delta.ts";
import { realText } from "../support/real-text.ts";

const TEXT = Buffer.from(realText(200_000));
const viaJson = (value) => JSON.parse(JSON.stringify(value));

test("deltas, alone and joined, make exactly the later bytes", async () => {
  const inserted = fc.oneof(
    fc.uint8Array({ maxLength: 80 }),
    fc.string({ unit: "grapheme" }).map((text) => Buffer.from(text)),
    fc.nat(5000).map((start) => TEXT.subarray(start, start + 300)),
  );
  const splices = fc.array(fc.tuple(fc.nat(), fc.nat(400), inserted), { maxLength: 4 });
  const start = fc.constantFrom(
    TEXT.subarray(0, 5000),
    TEXT.subarray(0, 40_000),
    Buffer.alloc(3000, "文\n"),
    Buffer.alloc(0),
  );
  const property = fc.property(start, fc.array(splices, { minLength: 1 }), (first, changes) => {
    let before = first;
    const deltas = changes.map((change) => {
      const after = change.reduce((bytes, [at, removed, added]) => {
        const cut = at % (bytes.length + 1);
        return Buffer.concat([bytes.subarray(0, cut), added, bytes.subarray(cut + removed)]);
      }, before);
      const delta = viaJson(deltaBetween(before, after, Infinity));
      expect(after.equals(applyDelta(before, delta, after.length))).toBe(true);
      before = after;
      return delta;
    });
    expect(before.equals(applyDelta(first, viaJson(composeDeltas(deltas)), before.length))).toBe(true);
  });
  await fc.assert(property, { seed: 13, numRuns: 300 });
});

test("changes far apart, and text that moved, cost little more than what is new", () => {
  const replaced = Buffer.from(TEXT);
  for (let at = 1000; at < TEXT.length; at += 10_000) replaced.write("CHANGED", at);
  const swapped = Buffer.concat([TEXT.subarray(120_000), TEXT.subarray(0, 120_000)]);
  expect(JSON.stringify(deltaBetween(TEXT, replaced, 50_000)).length).toBeLessThan(1000);
  expect(JSON.stringify(deltaBetween(TEXT, swapped, 50_000)).length).toBeLessThan(200);
});

test("unrelated contents get no delta", () => {
  expect(deltaBetween(TEXT.subarray(0, 4000), TEXT.subarray(-4000), 1000)).toBeUndefined();
});

test.each([[[[0, 11]]], [[[-1, 10]]], [[[0, -1], "0123456789"]], [[null]], [[["0", "x"]]], [[{}]], ["text"]])(
  "the damaged delta %j makes nothing",
  (delta) => {
    const bytes = Buffer.from("0123456789");
    const joined = composeDeltas([[[0, 10]], delta]);
    expect(applyDelta(bytes, delta, 10)).toBeUndefined();
    expect(joined && applyDelta(bytes, joined, 10)).toBeUndefined();
  },
);
