import { memoryTool } from "cairnfs/anthropic";
import { describe, expect, test } from "vitest";
import { textOf, times } from "../../src/testing/fixtures.ts";
import { runAnthropic } from "../support/agents.ts";
import { ALICE, reopen, threePlaces } from "../support/workspaces.ts";

const path = "/memories/notes/a.md";
const send = (files, inputs, options) =>
  runAnthropic(
    [memoryTool(files, options)],
    inputs.map((input) => ["memory", input]),
  );

test("the six commands, through the SDK's runner", async () => {
  const { files } = await threePlaces();
  const steps = [
    [{ command: "view", path: "/memories" }, "/memories is empty."],
    [{ command: "create", path, file_text: "a\nc\nd\n" }, `Created ${path} (version 1).`],
    [{ command: "insert", path, insert_line: 1, insert_text: "b\n" }, `Inserted after line 1 of ${path} (version 2).`],
    [{ command: "str_replace", path, old_str: "c", new_str: "$&" }, `Replaced 1 occurrence in ${path} (version 3).`],
    [
      { command: "view", path, view_range: [2, 3] },
      "     2\tb\n     3\t$&\n[Lines 2-3 of 4. Continue with view_range=[4, -1].]",
    ],
    [{ command: "rename", old_path: path, new_path: "/memories/old/b.md" }, "Moved 1 file to /memories/old/b.md."],
    [
      { command: "view", path: "/memories/" },
      "In /memories, two levels deep:\n-\t/memories/old/\n9B\t/memories/old/b.md",
    ],
    [{ command: "delete", path: "/memories/old" }, "Deleted /memories/old (1 file)."],
  ];
  for (const [input, text] of steps)
    expect(await send(files, [input])).toMatchObject({
      results: [text],
      sent: [{ type: "memory_20250818", name: "memory" }],
    });
});

test("bad input is an error result, and nothing changes", async () => {
  const { files } = await threePlaces();
  await files.write(path, "a\n");
  await files.write("/workspace/x.md", "outside");
  const cases = [
    [{ command: "constructor" }, "invalid_argument"],
    [{}, "invalid_argument"],
    [{ command: "create", path: "/memories/b.md" }, "invalid_argument"],
    [{ command: "create", path, file_text: "b" }, "exists"],
    [{ command: "insert", path, insert_line: 2, insert_text: "b" }, "invalid_argument"],
    [{ command: "insert", path, insert_line: "0", insert_text: "b" }, "invalid_argument"],
    [{ command: "insert", path: "/memories/none.md", insert_line: 0, insert_text: "b" }, "not_found"],
    [{ command: "view", path, view_range: [3, 2] }, "invalid_argument"],
    [{ command: "view", path: "/workspace/x.md" }, "invalid_path"],
    [{ command: "view", path: "/memories/../workspace/x.md" }, "invalid_path"],
    [{ command: "rename", old_path: path, new_path: "/memories-old/a.md" }, "invalid_path"],
    [{ command: "delete", path: "/memories/" }, "invalid_path"],
  ];
  const { blocks } = await send(
    files,
    cases.map(([input]) => input),
  );
  expect(blocks).toMatchObject(
    cases.map(([, code]) => ({ is_error: true, content: expect.stringContaining(`[${code}]`) })),
  );
  expect(JSON.stringify(blocks)).not.toMatch(/glob|read_file/);
  expect(await files.history(path)).toHaveLength(1);
});

describe("insert", () => {
  const utf16 = (text) => Buffer.from(`\uFEFF${text}`, "utf16le");

  test.each([
    ["", 0, "x\ny\n"],
    ["a\nb\n", 0, "x\ny\na\nb\n"],
    ["a\nb\n", 2, "a\nb\nx\ny\n"],
    ["a\r\nb", 2, "a\r\nb\r\nx\r\ny"],
    ["\uFEFFa\r\n", 0, "\uFEFFx\r\ny\r\na\r\n"],
    ["a\nb\r\nc\n", 2, "a\nb\r\nx\r\ny\r\nc\n"],
    [utf16("红\r\n绿\r\n"), 1, utf16("红\r\nx\r\ny\r\n绿\r\n")],
  ])("keeps line endings, BOM and encoding: case %#", async (before, insert_line, after) => {
    const { files } = await threePlaces();
    await files.write(path, before);
    await memoryTool(files).run({ command: "insert", path, insert_line, insert_text: "x\ny" });
    expect(Buffer.from(await files.readBytes(path))).toEqual(Buffer.from(after));
  });

  test("loses nothing to parallel calls or to another connection", async () => {
    const { files, folder } = await threePlaces();
    const other = (await reopen(folder)).as(ALICE);
    await files.write(path, "");
    const changes = times(20, (line) => [
      memoryTool(files).run({ command: "insert", path, insert_line: 0, insert_text: `in ${line}` }),
      other.append(path, `end ${line}\n`),
    ]);
    await Promise.all(changes.flat());
    expect((await textOf(files, path)).trim().split("\n")).toEqual([
      ...times(20, (line) => `in ${19 - line}`),
      ...times(20, (line) => `end ${line}`),
    ]);
  });
});

test("a change under ask waits, or is put to askPerson", async () => {
  const { files, workspace } = await threePlaces({ rules: [{ path: "/memories/", access: "ask" }] });
  await workspace.admin(ALICE).write(path, "a\n");
  const insert = { command: "insert", path, insert_line: 1, insert_text: "b" };
  expect((await send(files, [insert])).results).toEqual([expect.stringContaining("[approval_required]")]);
  await send(files, [insert], { askPerson: () => ({ approved: false, by: "dana" }) });
  expect(await textOf(files, path)).toBe("a\n");
  await send(files, [insert], { askPerson: ({ diff }) => ({ approved: diff.includes("+b"), by: "dana" }) });
  expect(await textOf(files, path)).toBe("a\nb\n");
  expect(await workspace.approvals.list({ status: "all" })).toMatchObject([
    { status: "rejected" },
    { status: "applied" },
  ]);
});
