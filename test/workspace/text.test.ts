import { applyPatch } from "diff";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { tryDecode, UTF8 } from "../../src/core/text.ts";
import { times } from "../../src/testing/fixtures.ts";
import { unifiedDiff } from "../../src/text/diff.ts";
import { pageOf, pageOfFile } from "../../src/text/paging.ts";

const diffOf = (before, after) => unifiedDiff("/a", Buffer.from(before), Buffer.from(after), UTF8);
const LONG = times(3000, (index) => `第 ${index + 1} 行 😀\n`).join("");

test("UTF-8 decodes exactly as a strict TextDecoder does", async () => {
  const piece = fc.oneof(
    { weight: 8, arbitrary: fc.string({ unit: "binary" }).map((text) => Buffer.from(text)) },
    fc.constant(Buffer.from("\uFEFF")),
    fc.uint8Array({ max: 0xfd, maxLength: 3 }),
  );
  const strictly = (bytes) => {
    try {
      return new TextDecoder(UTF8, { fatal: true }).decode(bytes);
    } catch {
      return undefined;
    }
  };
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 4 }), (pieces) => {
      const bytes = new Uint8Array(Buffer.concat(pieces));
      expect(tryDecode(bytes)).toBe(strictly(bytes));
    }),
    { numRuns: 2000 },
  );
});

test("a page cut from bytes is the page of the whole text", async () => {
  const text = fc.string({ unit: fc.constantFrom("a", "é", "琥", "😀", "\uFEFF", "\n", "\n", "\r\n"), size: "medium" });
  const upTo = (min, max) => fc.option(fc.integer({ min, max }), { nil: undefined });
  const request = fc.record({ offset: upTo(0, 20), limit: upTo(1, 20), maxChars: upTo(2, 40) });
  await fc.assert(
    fc.property(text, request, (text, request) => {
      const bytes = Buffer.from(text);
      expect(pageOfFile(bytes, UTF8, "/a", request)).toEqual(pageOf(tryDecode(bytes) ?? "", request));
    }),
    { numRuns: 5000 },
  );
  const damagedAtEnd = Buffer.concat([Buffer.from(LONG), Buffer.of(0xff)]);
  expect(() => pageOfFile(damagedAtEnd, UTF8, "/a", { limit: 1 })).toThrow("not valid utf-8");
});

test("a change in the middle of a long file has its line numbers and its context", () => {
  const lines = [
    "@@ -1497,7 +1497,7 @@",
    " 第 1497 行 😀",
    " 第 1498 行 😀",
    " 第 1499 行 😀",
    "-第 1500 行 😀",
    "+改",
  ];
  expect(diffOf(LONG, LONG.replace("第 1500 行 😀", "改")).split("\n").slice(2, 8)).toEqual(lines);
});

test("the diff of any cut and insertion turns the old text into the new", async () => {
  const texts = fc.constantFrom(LONG, LONG.trimEnd(), "same\n".repeat(5000), "x".repeat(20_000));
  const inserted = fc.constantFrom("", "\n", "new", "same\n", "a\nb\n");
  await fc.assert(
    fc.property(texts, fc.nat(50_000), fc.nat(200), inserted, (before, at, cut, text) => {
      const after = (before.slice(0, at) + text + before.slice(at + cut)).toWellFormed();
      expect(applyPatch(before, diffOf(before, after))).toBe(after);
    }),
    { numRuns: 300 },
  );
});

test("changes far apart in a large file are each shown, and turn the old text into the new", async () => {
  const before = times(100_000, (index) => `line ${index}\n`);
  const edits = fc.array(fc.tuple(fc.nat(99_000), fc.nat(3), fc.nat(3)), { minLength: 2, maxLength: 8 });
  const property = fc.property(edits, (edits) => {
    const after = [...before];
    for (const [at, removed, added] of edits) after.splice(at, removed, ...times(added, () => "new\n"));
    expect(applyPatch(before.join(""), diffOf(before.join(""), after.join(""))) === after.join("")).toBe(true);
  });
  await fc.assert(property, { numRuns: 20 });
  const blank = "\n".repeat(5_000_000);
  expect(diffOf(`a${blank}b\n`, `A${blank}B\n`).match(/^[-+@].*/gm)).toEqual(
    "--- /a|+++ /a|@@ -1,4 +1,4 @@|-a|+A|@@ -4999998,4 +4999998,4 @@|-b|+B".split("|"),
  );
  expect(diffOf("", blank)).toContain("too large to show: from line 1, 0 lines (0 bytes) become 5000000 lines");
});
