import { describe, expect, test } from "vitest";
import type { Files } from "../workspace/files.ts";
import { type Fixtures, failure, times, writeAll } from "./fixtures.ts";

async function found(files: Files, query: string, options = {}): Promise<string> {
  return (await files.search(query, options)).hits.map((hit) => hit.path).join(" ");
}

export function rankingCases(fixtures: Fixtures): void {
  describe("ranked search", () => {
    test("rare words and short files rank first, across routes, with the line that fits", async () => {
      const { files } = await fixtures.workspace();
      await writeAll(files, {
        "/m/long.md": `${"Other notes of the day.\n".repeat(50)}The dark theme again\n`,
        "/m/short.md": "\uFEFF# Editor\r\nA theme\r\n  The dark theme, always\r\nend",
        "/other/theme.md": "The theme of the party",
        "/none.md": "darkness",
      });
      const { hits, truncated } = await files.search("Dark theme?");
      expect(hits).toMatchObject([
        { path: "/m/short.md", line: 3, snippet: "The dark theme, always", version: 1 },
        { path: "/m/long.md", line: 51, snippet: "The dark theme again" },
        { path: "/other/theme.md", line: 1 },
      ]);
      expect([truncated, (await files.search("theme", { limit: 2 })).truncated]).toEqual([false, true]);
      expect(await found(files, "theme", { path: "/m", exclude: "short.*" })).toBe("/m/long.md");
      expect(await found(files, "theme", { path: "/m/long.md" })).toBe("/m/long.md");
      expect(await found(files, "?!")).toBe("");
      await failure(files.search(" "), "invalid_argument");
      await failure(files.search("theme", { path: "/m/absent" }), "not_found");
    });

    test("Chinese, Japanese, accents and English word forms need no set-up", async () => {
      const { files } = await fixtures.workspace();
      await writeAll(files, {
        "/m/zh": "用户偏好使用深色主题",
        "/m/cat": "浅色的猫很可爱，用TypeScript写",
        "/m/ja": "ユーザーはﾀﾞｰｸﾓｰﾄﾞが好きです",
        "/m/fr": "Le CAFE\u0301 de Zoë, ＡＰＩ ☕️ 😀",
        "/m/en": "She preferred these policies when running",
      });
      const cases = {
        深色: "zh",
        用户喜欢什么主题: "zh",
        猫: "cat",
        我的猫叫什么: "cat",
        typescript: "cat",
        ダークモード: "ja",
        café: "fr",
        zoe: "fr",
        api: "fr",
        "😀": "fr",
        prefers: "en",
        policy: "en",
        runs: "en",
      };
      for (const [query, name] of Object.entries(cases)) expect(await found(files, query), query).toBe(`/m/${name}`);
    });

    test("it is never stale", async () => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", "用户偏好使用深色主题");
      expect(await found(files, "深色")).toBe("/m/a");
      await files.edit("/m/a", "深色", "浅色");
      await files.append("/m/a", "\nhalf");
      await files.append("/m/a", "way");
      expect([await found(files, "深色"), await found(files, "halfway")]).toEqual(["", "/m/a"]);
      await files.move("/m/a", "/m/d/b");
      expect(await found(files, "浅色")).toBe("/m/d/b");
      await files.delete("/m/d");
      expect(await found(files, "浅色")).toBe("");
    });

    test("denied files move neither the hits nor their scores", async () => {
      const { files, admin } = await fixtures.workspace({ rules: [{ path: "/m/vault/", access: "deny" }] });
      await writeAll(files, { "/m/a": "merger plans", "/m/b": "lunch plans for today" });
      const before = await files.search("merger plans", { limit: 2 });
      await writeAll(admin, Object.fromEntries(times(12, (index) => [`/m/vault/${index}`, "merger merger"])));
      expect((await admin.search("merger", { limit: 20 })).hits).toHaveLength(13);
      expect(await files.search("merger plans", { limit: 2 })).toEqual(before);
      expect(await found(files.restrict([{ path: "/m/a", access: "deny" }]), "merger plans")).toBe("/m/b");
      await failure(files.search("merger", { path: "/m/vault" }), "denied");
    });

    test("the files that were shown are journalled as read, and no others", async () => {
      const { workspace, files, admin } = await fixtures.workspace();
      await writeAll(admin, { "/m/a": "word word", "/m/b": "word and more", "/m/c": "else" });
      await files.search("word", { limit: 1 });
      expect((await workspace.explain("run")).read).toMatchObject([{ path: "/m/a", version: 1 }]);
    });

    test("a long line is cut around the words", async () => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", `${"ﬁller😀 ".repeat(5000)}the needle is here${" tail".repeat(500)}`);
      const snippet = (await files.search("needle")).hits[0]?.snippet ?? "";
      expect(snippet).toMatch(/^….*needle.*…$/);
      expect([snippet.length < 310, snippet.isWellFormed()]).toEqual([true, true]);
    });

    test.skipIf(fixtures.traits.textOnly)("it reads UTF-16, and names what it could not read", async () => {
      const { files } = await fixtures.workspace();
      await writeAll(files, { "/m/a.jpg": Uint8Array.of(0xff, 0xd8, 0), "/m/b": Buffer.from("\uFEFFword", "utf16le") });
      expect(await files.search("word")).toMatchObject({ hits: [{ snippet: "word" }], skipped: ["/m/a.jpg"] });
    });
  });
}
