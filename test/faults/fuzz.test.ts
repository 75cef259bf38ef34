import { CairnError, openStore, StoreBackend, Workspace } from "cairnfs";
import * as fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { Pacer } from "../../src/core/concurrency.ts";
import { compileGlobs, escapeGlob, matchesAny } from "../../src/core/glob.ts";
import { compareText } from "../../src/core/order.ts";
import { asSegment, parsePath, tryParsePath } from "../../src/core/path.ts";
import { keys, parseItemRow } from "../../src/ledger/format/keys.ts";
import { isPathKey, parseSpaceId, spaceId } from "../../src/ledger/format/names.ts";
import { isoTime } from "../../src/ledger/format/records.ts";
import { signatureFilter, signatureOf } from "../../src/ledger/format/signature.ts";
import { LineMatcher } from "../../src/text/line-matcher.ts";
import { pageOf } from "../../src/text/paging.ts";
import { compileRules } from "../../src/workspace/gate/rules.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";

const settings = { seed: 20270102, numRuns: effort(3000, 200_000) };
const from = (parts, maxLength = 12) =>
  fc.array(fc.constantFrom(...parts), { maxLength }).map((chosen) => chosen.join(""));
const awkward = from([
  ..."/.ab*?[]{},!^-\\()|$% \0\x01\x03\n",
  "..",
  "**",
  "é",
  "e\u0301",
  "😀",
  "\ud800",
  "\uFF5E",
  "{userId}",
  "%2F",
]);
function check(...args) {
  const assertions = args.pop();
  return fc.assert(
    fc.property(...args, (...values) => void assertions(...values)),
    settings,
  );
}

/** The result, or nothing if it was refused properly. Any other exception fails the test. */
function orRefused(call) {
  try {
    return call();
  } catch (error) {
    if (error instanceof CairnError) return undefined;
    throw error;
  }
}

test("a path parses to a canonical form, or is refused", ALL_THE_TIME, () =>
  check(awkward, (raw) => {
    const path = orRefused(() => parsePath(raw));
    if (path === undefined) return;
    expect([parsePath(path), parsePath(`/${raw}/`), parsePath(raw.normalize("NFD"))]).toEqual([path, path, path]);
    expect(path).toMatch(/^\/$|^(\/(?!\.\.?(\/|$))[^/\p{Cc}]+)+$/u);
  }),
);

test("any id is one segment of a path", ALL_THE_TIME, () =>
  check(awkward.filter(Boolean), (id) =>
    expect(parsePath(`/t/${asSegment(id)}`).split("/")).toEqual(["", "t", asSegment(id)]),
  ),
);

test("a glob or a rule compiles or is refused, and an escaped path matches itself alone", ALL_THE_TIME, () =>
  check(awkward, awkward, (pattern, other) => {
    orRefused(() => matchesAny(compileGlobs(pattern), tryParsePath(other) ?? "/"));
    orRefused(() => compileRules([{ path: `/${pattern}`, access: "deny" }])({ userId: other || "x" }, new Set()));
    const [path, otherPath] = [tryParsePath(pattern), tryParsePath(other)];
    if (!path || !otherPath) return;
    const globs = compileGlobs(escapeGlob(path));
    expect([matchesAny(globs, path), matchesAny(globs, otherPath)]).toEqual([true, path === otherPath]);
  }),
);

test("a glob's shortcuts never rule a match out", ALL_THE_TIME, () =>
  check(
    from(["/", "/", "a", "b", "*", "**", "?", "[ab]", "{a,b/a}"], 6),
    from(["/a", "/b", "/ab"], 4),
    (pattern, path) => {
      for (const glob of orRefused(() => compileGlobs(pattern)) ?? []) {
        if (!path || !glob.test(path)) continue;
        const parent = path.replace(/\/[^/]+$/, "") || "/";
        expect(glob.mayMatchBeneath(parent) && path.startsWith(glob.base)).toBe(true);
      }
    },
  ),
);

test("namespaces and keys survive encoding", ALL_THE_TIME, () =>
  check(fc.array(awkward, { maxLength: 3 }), awkward.filter(Boolean), (namespace, key) => {
    const space = spaceId("store", namespace);
    const rowKey = keys.item(space, key);
    expect([parseSpaceId(space).namespace, parseItemRow(space, rowKey)]).toEqual([
      namespace,
      { key, isPath: isPathKey(key), isDirectory: false },
    ]);
    expect(rowKey.isWellFormed() && !rowKey.includes("\0")).toBe(true);
  }),
);

test("the order of text is that of its UTF-8 bytes", ALL_THE_TIME, () =>
  check(awkward, awkward, (a, b) => {
    const [left, right] = [a.toWellFormed(), b.toWellFormed()];
    expect(Math.sign(compareText(left, right))).toBe(Buffer.compare(Buffer.from(left), Buffer.from(right)));
  }),
);

test("times are written as toISOString writes them", ALL_THE_TIME, () =>
  check(fc.date({ noInvalidDate: true }), (date) => expect(isoTime(date.getTime())).toBe(date.toISOString())),
);

test("neither the index nor the literal prefilter loses a match of a regular expression", ALL_THE_TIME, () => {
  const pattern = from(
    [..."abkÉ.*+?|()^$]{", "abk", "(?i)", "(?:", "[ab]", "[^a]", "[]a]", "{2}", "{0,1}", "\\.", "\\b", "\\w", "😀"],
    8,
  );
  const text = from([..."abkKÉé. ]{", "abk", "\u212A", "😀"], 8);
  const property = fc.property(pattern, text, fc.boolean(), async (source, line, ignoreCase) => {
    const matcher = orRefused(() => new LineMatcher(source, { regex: true, ignoreCase }));
    if (!matcher) return;
    const matches = RE2JS.compile(source, ignoreCase ? RE2JS.CASE_INSENSITIVE : 0).test(line);
    expect(await matcher.matchesIn(Buffer.from(`${line}\n`), 9, 0, new Pacer())).toHaveLength(Number(matches));
    if (matches) expect(signatureFilter(matcher.literals)(signatureOf(Buffer.from(line.padEnd(600, "\n"))))).toBe(true);
  });
  return fc.assert(property, settings);
});

test("pages of any size add up to the text", ALL_THE_TIME, () =>
  check(
    from(["a", "😀", "\n", "\r\n", "long line"]),
    fc.integer({ min: 1, max: 3 }),
    fc.integer({ min: 2, max: 12 }),
    (text, limit, maxChars) => {
      const pages = [pageOf(text, { limit, maxChars })];
      while (pages.at(-1).nextOffset !== undefined)
        pages.push(pageOf(text, { offset: pages.at(-1).nextOffset, limit, maxChars }));
      expect(pages.map((page) => page.text).join("")).toBe(text);
      expect(pages.every((page) => page.text.isWellFormed())).toBe(true);
    },
  ),
);

test("whatever a caller passes, the answer is a result or a CairnError", ALL_THE_TIME, async () => {
  const workspace = new Workspace({
    store: await openStore("memory:"),
    backend: new StoreBackend({ namespace: ["n"] }),
  });
  const { store, journal, approvals } = workspace;
  const files = workspace.as({ userId: "alice" });
  const methods = [
    ...[
      "ls",
      "glob",
      "grep",
      "stat",
      "read",
      "readBytes",
      "write",
      "append",
      "edit",
      "delete",
      "move",
      "copy",
      "history",
      "diff",
      "restore",
    ].map((name) => [files, name]),
    ...["get", "put", "delete", "batch", "search", "listNamespaces", "count"].map((name) => [store, name]),
    ...["explain", "revert", "verify", "export", "deleteThread"].map((name) => [workspace, name]),
    ...["search", "runs", "content"].map((name) => [journal, name]),
    ...["list", "get", "approve"].map((name) => [approvals, name]),
  ];
  const optionName = fc.constantFrom(
    "path",
    "limit",
    "offset",
    "after",
    "version",
    "ifVersion",
    "glob",
    "exclude",
    "signal",
    "filter",
    "sortFields",
    "namespace",
    "query",
    "head",
    "since",
    "userId",
    "runId",
    "source",
    "$in",
    "$gt",
  );
  const { argument } = fc.letrec((tie) => ({
    argument: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom("/a", "/", "a", ["n"], 1, undefined, null),
      fc.anything({ maxDepth: 1, withBigInt: true, withNullPrototype: true }),
      fc.dictionary(optionName, tie("argument"), { maxKeys: 2 }),
    ),
  }));
  const property = fc.property(
    fc.nat(methods.length - 1),
    fc.array(argument, { maxLength: 3 }),
    async (index, args) => {
      const [owner, name] = methods[index];
      await owner[name](...args).catch((error) => expect(error, `${name}: ${error.stack}`).toBeInstanceOf(CairnError));
    },
  );
  await fc.assert(property, { ...settings, numRuns: effort(10_000, 100_000) });
  expect((await workspace.verify()).problems).toEqual([]);
});
