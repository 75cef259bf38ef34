import { describe, expect, test } from "vitest";
import { type Fixtures, failure, textOf } from "./fixtures.ts";

const bytesOf = (text: string, encoding: BufferEncoding = "utf8"): Uint8Array =>
  new Uint8Array(Buffer.from(text, encoding));

export function contentCases(fixtures: Fixtures): void {
  const { textOnly } = fixtures.traits;

  describe("content", () => {
    test(textOnly ? "bytes that are not text are refused" : "bytes are kept, whatever the extension", async () => {
      const { files } = await fixtures.workspace();
      for (const path of ["/m/a.png", "/m/a.zip", "/m/a.h264", "/m/a", "/m/a.md"]) {
        const bytes = Uint8Array.of(0, 0xfe, 0x80);
        if (textOnly) {
          await failure(files.write(path, bytes), "not_text");
          await failure(files.read(path), "not_found");
          continue;
        }
        const written = files.write(path, bytes);
        bytes.fill(1);
        await written;
        (await files.readBytes(path)).fill(2);
        await failure(files.read(path), "not_text");
        await failure(files.edit(path, "\0", "x"), "not_text");
        await failure(files.append(path, "x"), "not_text");
        expect(await files.readBytes(path)).toEqual(Uint8Array.of(0, 0xfe, 0x80));
      }
    });

    test.each(["", "\n", "a\0b", "no final newline", "中文 😀\r\n", "$& $$7"])("the text %j is kept", async (text) => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a.png", text);
      expect(await textOf(files, "/m/a.png")).toBe(text);
    });

    test("pages add up to the file", async () => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", "one\r\ntwo\n\nfour\n");
      expect(await files.read("/m/a", { limit: 2 })).toEqual({
        text: "one\r\ntwo\n",
        version: 1,
        totalLines: 4,
        nextOffset: 2,
      });
      expect(await files.read("/m/a", { offset: 2, limit: 2 })).toEqual({
        text: "\nfour\n",
        version: 1,
        totalLines: 4,
      });
      expect(await files.read("/m/a", { offset: 9 })).toEqual({ text: "", version: 1, totalLines: 4 });
    });

    test("an edit is literal, and must be unambiguous", async () => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", "a.c\nabc\na.c\n");
      await failure(files.edit("/m/a", "zzz", "x"), "no_match");
      expect((await failure(files.edit("/m/a", "a.c", "x"), "ambiguous_match")).message).toContain("lines 1, 3");
      expect(await files.edit("/m/a", "a.c", "$& $$7", { replaceAll: true })).toEqual({
        path: "/m/a",
        version: 2,
        occurrences: 2,
      });
      expect(await textOf(files, "/m/a")).toBe("$& $$7\nabc\n$& $$7\n");
    });

    test.each([
      ["红\r\n绿\r\n", "红\n绿", "蓝\n黄", "蓝\r\n黄\r\n"],
      ["a\r\nb\r\n", "b", "b\nc", "a\r\nb\r\nc\r\n"],
      ["a\r\nb\r\n", "\nb", "", "a\r\n"],
      ["a\nb\r\nc\n", "c", "c\nd", "a\nb\r\nc\nd\n"],
      ["a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"],
      ["a\r\nb\n", "a\r\n", "a\n", "a\nb\n"],
      ["", "", "first", "first"],
    ])("in %j, replacing %j with %j gives %j", async (before, oldText, newText, after) => {
      const { files } = await fixtures.workspace();
      await files.write("/m/a", before);
      await files.edit("/m/a", oldText, newText);
      expect(await textOf(files, "/m/a")).toBe(after);
    });

    const encoders: Record<string, (text: string) => Uint8Array> = {
      "UTF-8": (text) => bytesOf(`\uFEFF${text}`),
      ...(!textOnly && {
        "UTF-16LE": (text: string) => bytesOf(`\uFEFF${text}`, "utf16le"),
        "UTF-16BE": (text: string) => new Uint8Array(Buffer.from(`\uFEFF${text}`, "utf16le").swap16()),
      }),
    };
    test.each(Object.entries(encoders))("%s with a BOM reads clean, and keeps its encoding", async (_, encode) => {
      const { files } = await fixtures.workspace();
      const padding = "填充 padding\r\n".repeat(100);
      await files.write("/m/a", encode(`深色 theme\r\n${padding}`));
      expect((await files.grep("深色 theme")).matches).toEqual([{ path: "/m/a", line: 1, text: "深色 theme" }]);
      await files.edit("/m/a", "深色", "浅色");
      await files.append("/m/a", "末");
      expect(await textOf(files, "/m/a")).toBe(`浅色 theme\r\n${padding}末`);
      expect(await files.readBytes("/m/a")).toEqual(encode(`浅色 theme\r\n${padding}末`));
    });

    test("a 10 MB line can be read whole and searched", async () => {
      const { files } = await fixtures.workspace();
      const line = `${"x".repeat(7_000_000)}needle${"y".repeat(3_000_000)}`;
      await files.write("/m/big", line);
      expect((await files.read("/m/big", { limit: 1 })).text === line).toBe(true);
      expect((await files.grep("needle")).matches).toEqual([
        { path: "/m/big", line: 1, clipped: true, text: expect.stringMatching(/^x+needley{1,2000}$/) },
      ]);
    });
  });
}
