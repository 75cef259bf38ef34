// Matching, editing and paging work on bytes and in windows. Each is checked here against the plain way to do it.
import { openStore, StoreBackend, Workspace } from "cairnfs";
import * as fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { ByteSearch } from "../../src/core/byte-search.ts";
import { Pacer } from "../../src/core/concurrency.ts";
import { boundedTest, compileGlobs, matchesAny } from "../../src/core/glob.ts";
import { UTF8 } from "../../src/core/text.ts";
import { times, writeAll } from "../../src/testing/fixtures.ts";
import { LineMatcher } from "../../src/text/line-matcher.ts";
import { pageOf, pageOfFile } from "../../src/text/paging.ts";
import { replaceIn } from "../../src/text/replace.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";

const settings = { seed: 20270104, numRuns: effort(2000, 100_000) };
const from = (parts, maxLength, minLength = 0) =>
  fc.array(fc.constantFrom(...parts), { minLength, maxLength, size: "max" }).map((chosen) => chosen.join(""));
const matchesOf = (text, pattern, options = {}, context = 0) =>
  new LineMatcher(pattern, options).matchesIn(Buffer.from(text), Infinity, context, new Pacer());

function plainGrep(text, isMatch, context) {
  const lines = text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
  return lines.flatMap((line, index) => {
    const before = lines.slice(Math.max(0, index - context), index);
    const around = context > 0 && { before, after: lines.slice(index + 1, index + 1 + context) };
    return isMatch(line) ? { line: index + 1, text: line, ...around } : [];
  });
}

const lines = from([..."aabkKÉé1_ 琥\r\n\n", "\r\n", "\u212A", "😀"], 30);

test("a regular expression finds the lines that RE2 finds, with their context", ALL_THE_TIME, () => {
  const atoms = String.raw`a b k É 琥 😀 . [ab] [^a] \w \W \d \s \pL \p{Han} [[:upper:]] \x{e9} \Qa\E (a|b1) (?:a*) (|k)`;
  const others = String.raw`^ $ \b \B \A \z | * + ? *? {2} {0,2} {1,} (?i) (?m) (?s)`;
  const pattern = from(`${atoms} ${others}`.split(" "), 5, 1);
  const property = fc.property(pattern, lines, fc.boolean(), fc.nat(2), async (source, text, ignoreCase, context) => {
    const found = (async () => matchesOf(text, source, { regex: true, ignoreCase }, context))();
    let compiled: RE2JS;
    try {
      compiled = RE2JS.compile(source, ignoreCase ? RE2JS.CASE_INSENSITIVE : 0);
    } catch {
      return void (await expect(found).rejects.toMatchObject({ code: "invalid_argument" }));
    }
    expect(await found).toEqual(plainGrep(text, (line) => compiled.test(line), context));
  });
  return fc.assert(property, settings);
});

test("plain text is found in any case, as JavaScript finds it", ALL_THE_TIME, () => {
  const property = fc.property(from([..."abKéÉ琥😀"], 3, 1), lines, fc.boolean(), async (word, text, ignoreCase) => {
    const regex = new RegExp(word, ignoreCase ? "i" : "");
    expect(await matchesOf(text, word, { ignoreCase }, 1)).toEqual(plainGrep(text, (line) => regex.test(line), 1));
  });
  return fc.assert(property, settings);
});

test.each([{}, { ignoreCase: true }, { regex: true }])(
  "a match across any edge of a window is found: %j",
  async (how) => {
    const word = `${"琥".repeat(12)}needle${"x".repeat(40)}`;
    for (let before = 256 * 1024 - 90; before < 256 * 1024 + 3; before++) {
      const found = await matchesOf(`${"-".repeat(before)}${word}${"é".repeat(9000)}\n${word}`, word, how);
      expect(found).toEqual([
        { line: 1, clipped: true, text: expect.stringContaining(word) },
        { line: 2, text: word },
      ]);
      expect(found[0].text).toHaveLength(2000);
    }
  },
);

test("a pattern with more states than are remembered still finds the right lines", async () => {
  const [text] = await fc.sample(from([..."aaaaaaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbbbbb\n"], 300_000, 300_000), {
    seed: 1,
    numRuns: 1,
  });
  const expected = plainGrep(text, (line) => /a[ab]{18}$/.test(line), 0);
  expect(await matchesOf(text, "a[ab]{18}$", { regex: true })).toEqual(expected);
});

test("bytes are found where indexOf finds them", ALL_THE_TIME, () => {
  const run = (maxLength, minLength) => from(["a", "b", "a".repeat(20), "ab".repeat(10)], maxLength, minLength);
  const property = fc.property(run(30), run(4, 1), fc.nat(50), fc.nat(300), (text, needle, start, length) => {
    const at = text.indexOf(needle, start);
    const found = new ByteSearch(Buffer.from(needle)).find(Buffer.from(text), start, start + length);
    expect(found).toBe(at < start + length ? at : -1);
  });
  return fc.assert(property, settings);
});

test("an edit gives what replaceAll gives, in a file with either line ending", ALL_THE_TIME, () => {
  const piece = (maxLength, minLength) => from([..."aa琥\n", "a".repeat(50)], maxLength, minLength);
  const styles = fc.tuple(fc.constantFrom("\n", "\r\n"), fc.constantFrom("", "\uFEFF"));
  const property = fc.property(piece(30), piece(3, 1), piece(3), styles, async (rest, oldText, newText, style) => {
    const saved = (text) => Buffer.from(style[1] + text.replaceAll("\n", style[0]));
    const text = `${oldText}\n${rest}`;
    expect(await replaceIn(saved(text), UTF8, { oldText, newText, replaceAll: true }, "/a")).toEqual({
      bytes: saved(text.replaceAll(oldText, newText)),
      occurrences: text.split(oldText).length - 1,
    });
  });
  return fc.assert(property, settings);
});

test("many globs together match what they match one by one", ALL_THE_TIME, () => {
  const pattern = from([..."//ab😀*?", "**", "[ab]", "[!a]", "[a-c]", "\\*", "{a,b/a}"], 6, 1);
  const path = from(["/a", "/b", "/a", "a", "b", "😀", "*", "[ab]"], 4).map((rest) => `/a${rest}`);
  const options = fc.record({ anyDepth: fc.boolean(), subtree: fc.boolean() });
  const others = compileGlobs("/z{1,2,3,4,5}");
  const property = fc.property(pattern, path, options, (pattern, path, options) => {
    const globs = compileGlobs(pattern, options);
    const plainly = globs.some(({ prefix, rest }) =>
      new RegExp(`^${prefix}${rest.map((part) => part.source).join("")}`, "u").test(path),
    );
    expect([matchesAny(globs, path), boundedTest([...globs, ...others])(path)]).toEqual([plainly, plainly]);
  });
  return fc.assert(property, settings);
});

test("a page of a long text is the lines that it names", () => {
  const all = times(30_000, (index) => `${"é".repeat(index % 7)}\n`);
  const [text, bytes] = [all.join(""), Buffer.from(all.join(""))];
  const request = fc.record({
    offset: fc.nat(29_999),
    limit: fc.integer({ min: 1, max: 30_000 }),
    maxChars: fc.constantFrom(100, 40_000, Infinity),
  });
  const property = fc.property(request, (request) => {
    const { offset, limit, maxChars } = request;
    let [end, chars] = [offset, 0];
    while (end < Math.min(all.length, offset + limit) && chars + all[end].length <= maxChars)
      chars += all[end++].length;
    const nextOffset = end < all.length ? end : undefined;
    const page = { text: all.slice(offset, end).join(""), firstLine: offset + 1, lastLine: end, nextOffset };
    for (const given of [pageOf(text, request), pageOfFile(bytes, UTF8, "/a", request)])
      expect(given).toEqual({ ...page, totalLines: all.length });
  });
  return fc.assert(property, { ...settings, numRuns: 100 });
});

test("ordinary patterns are not refused, however many or on however much text", async () => {
  const backend = new StoreBackend({ namespace: ["n"] });
  const files = new Workspace({ store: await openStore("memory:"), backend }).as({});
  const json = JSON.stringify(times(20_000, (n) => ({ [`key${n * 7919}`]: `value ${n}`, 名: "琥珀".repeat(n % 5) })));
  await writeAll(files, {
    "/data.json": `${json} ":7`,
    ...Object.fromEntries(times(300, (n) => [`/d${n}/x${n}y.md`, ""])),
  });
  const words = times(500, (n) => `w${n}z`).join("|");
  for (const pattern of ['".{0,100}":7', ".{0,999}:7$", "^.{1000,}7$", `(?i)${words}|:7`, "[一-龥]{2,}.*:7"])
    expect((await files.grep(pattern, { regex: true })).matches).toHaveLength(1);
  const exclude = times(1000, (n) => `*x${n + 1}y*`);
  expect((await files.glob("**/*.{md,txt,js,ts,tsx}", { exclude })).entries).toMatchObject([{ path: "/d0/x0y.md" }]);
});
