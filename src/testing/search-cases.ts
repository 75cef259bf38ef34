import { describe, expect, test } from "vitest";
import type { Files } from "../workspace/files.ts";
import type { GrepOptions } from "../workspace/operations/grep.ts";
import { type Fixtures, failure, pathsOf, times, writeAll } from "./fixtures.ts";
import { rankingCases } from "./ranking-cases.ts";

/** Long enough that a file gets an index entry. */
const FILLER = "The quick brown fox jumps over the lazy dog.\n".repeat(20);

async function hits(files: Files, pattern: string, options?: GrepOptions): Promise<string[]> {
  return (await files.grep(pattern, options)).matches.map(({ path, line }) => `${path}:${line}`);
}

export function searchCases(fixtures: Fixtures): void {
  rankingCases(fixtures);
  describe("glob", () => {
    test("patterns match full paths, across routes", async () => {
      const { files } = await fixtures.workspace();
      const paths = [
        "/m/.hidden.md",
        "/m/a.md",
        "/m/app/(auth)/[id].tsx",
        "/m/d/b.md",
        "/m/d/e/c.txt",
        "/other/o.md",
        "/top.md",
      ];
      await writeAll(files, Object.fromEntries(paths.map((path) => [path, ""])));
      const found = (pattern: string, options = {}) => pathsOf(files.glob(pattern, options));
      expect(await found("**")).toEqual(paths);
      expect(await found("*.md")).toEqual(["/top.md"]);
      expect(await found("m/*.md")).toEqual(["/m/.hidden.md", "/m/a.md"]);
      expect(await found("/m/d/**/*.{md,txt}")).toEqual(["/m/d/b.md", "/m/d/e/c.txt"]);
      expect(await found("{m,other}/[a-o].md")).toEqual(["/m/a.md", "/other/o.md"]);
      expect(await found("?.md", { path: "/m/d" })).toEqual(["/m/d/b.md"]);
      expect(await found("m/app/(auth)/[id].tsx")).toEqual(["/m/app/(auth)/[id].tsx"]);
      expect(await found("m/a.md")).toEqual(["/m/a.md"]);
      expect(await found("m/nowhere/**")).toEqual([]);
      expect(await found("**/*.md", { exclude: ["d", ".*", "/other"] })).toEqual(["/m/a.md", "/top.md"]);
      expect(await files.glob("**", { limit: 1 })).toMatchObject({
        entries: [{ path: "/m/.hidden.md" }],
        truncated: true,
      });
      await failure(files.glob("../out/*", { path: "/m" }), "invalid_path");
    });

    test("no pattern can hang it", async () => {
      const { files } = await fixtures.workspace();
      await files.write(`/m/${"a".repeat(200)}`, "");
      expect(await pathsOf(files.glob(`**/${"*a".repeat(30)}*b*`))).toEqual([]);
      await failure(files.glob("{a,b}".repeat(40)), "too_large");
    });
  });

  describe("grep", () => {
    test("it is literal, per line, and filtered by glob", async () => {
      const { files } = await fixtures.workspace();
      await writeAll(files, {
        "/m/a/b/n.md": `one\r\na.c a.c\r\nabc\r\n${FILLER}`,
        "/m/a/n.txt": "a.c",
        "/other/n.md": "A.C",
      });
      expect(await files.grep("a.c", { context: 1, glob: "*.md" })).toEqual({
        matches: [{ path: "/m/a/b/n.md", line: 2, text: "a.c a.c", before: ["one"], after: ["abc"] }],
        truncated: false,
        skipped: [],
      });
      for (const glob of ["*.md", "**/*.md", "a/**/*.md", "/m/a/b/*"])
        expect(await hits(files, "a.c", { path: "/m", glob })).toEqual(["/m/a/b/n.md:2"]);
      expect(await hits(files, "a.c", { ignoreCase: true, exclude: "b" })).toEqual(["/m/a/n.txt:1", "/other/n.md:1"]);
      expect(await hits(files, "a.c", { path: "/m/a/n.txt" })).toEqual(["/m/a/n.txt:1"]);
      expect(await files.grep("a.c", { limit: 1 })).toMatchObject({
        matches: [{ path: "/m/a/b/n.md" }],
        truncated: true,
      });
      expect(await files.grep("a.c", { limit: 2 })).toMatchObject({ truncated: false });
    });

    test("it is never stale", async () => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", `用户偏好使用深色主题\n${FILLER}`);
      expect(await hits(files, "深色")).toEqual(["/m/a:1"]);
      await files.edit("/m/a", "深色", "浅色");
      await files.append("/m/a", "half");
      await files.append("/m/a", "way");
      await files.write("/m/b", `深色\n${FILLER}`);
      expect([await hits(files, "深色"), await hits(files, "halfway")]).toEqual([["/m/b:1"], ["/m/a:22"]]);
      await files.move("/m/b", "/m/d/c");
      expect(await hits(files, "深色")).toEqual(["/m/d/c:1"]);
    });

    test("it finds what a plain scan finds", async () => {
      const { files } = await fixtures.workspace();
      const lines = [
        "color",
        "colour",
        "COLOUR",
        "Ünïcode",
        "ünïcode",
        "ac",
        "abc",
        "abbc",
        "a|b",
        "x(y)",
        "\u212Aelvin",
        "😀 smile",
        "tab\there",
        "foo_bar 42",
        "",
      ];
      await writeAll(
        files,
        Object.fromEntries(lines.map((line, index) => [`/m/${index + 10}`, `${line}\n${"-".repeat(600)}\n`])),
      );
      const patterns = [
        "colou?r",
        "^ab*c$",
        "ab+c",
        "ab{0,2}c",
        "colour|smile",
        "(col|x)our",
        "[ü]nïcode",
        "ünï",
        "a\\|b",
        "x\\(y\\)",
        "kelvin",
        "😀?\\s*smile",
        "\\bfoo_\\w+ \\d{2}",
        "\\x61bc",
        "^$",
        "tab\\there",
        "zzz|c$",
      ];
      for (const ignoreCase of [false, true]) {
        for (const pattern of patterns) {
          const plain = new RegExp(pattern, ignoreCase ? "iu" : "u");
          const expected = lines.flatMap((line, index) => (plain.test(line) ? `/m/${index + 10}:1` : []));
          expect(await hits(files, pattern, { regex: true, ignoreCase }), `${pattern} ${ignoreCase}`).toEqual(expected);
        }
      }
      expect(await hits(files, "ÜNÏCODE", { ignoreCase: true })).toEqual(["/m/13:1", "/m/14:1"]);
      expect(await hits(files, "(?i)colour", { regex: true })).toEqual(["/m/11:1", "/m/12:1"]);
    });

    test("no regular expression can hang it", async () => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", times(20, () => `${"a".repeat(5000)}!\n`).join(""));
      expect(await hits(files, "^(a+)+$", { regex: true })).toEqual([]);
    });

    test.skipIf(fixtures.traits.textOnly)("it names what it could not search", async () => {
      const { files } = await fixtures.workspace();
      const gbk = Uint8Array.of(0xc9, 0xee, 0xc9, 0xab, 0x0a);
      await writeAll(files, { "/m/a.jpg": Uint8Array.of(0xff, 0xd8, 0), "/m/gbk.txt": gbk, "/m/n.md": "深色" });
      expect(await files.grep("深色")).toMatchObject({
        matches: [{ path: "/m/n.md" }],
        skipped: ["/m/a.jpg", "/m/gbk.txt"],
      });
      expect((await files.grep("word")).skipped).toContain("/m/a.jpg");
    });
  });
}
