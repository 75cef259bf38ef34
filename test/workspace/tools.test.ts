import { callTool, fileTools } from "cairnfs/tools";
import { expect, test } from "vitest";
import { writeAll } from "../../src/testing/fixtures.ts";
import { threePlaces } from "../support/workspaces.ts";

test("the grep tool counts every match, and one busy file does not hide the others", async () => {
  const { files } = await threePlaces();
  await writeAll(files, { "/a.log": "error\n".repeat(500), "/b.log": "error\n" });
  const tool = fileTools.find(({ name }) => name === "grep");
  const grep = async (input) => (await callTool(tool, files, { pattern: "error", ...input })).text;
  expect(await grep({ output_mode: "count" })).toBe("/a.log: 500\n/b.log: 1");
  expect(await grep({ output_mode: "files_with_matches" })).toBe("/a.log\n/b.log");
  expect(await grep({ output_mode: "count", max_count: 1 })).toMatch(/^\/a.log: 500\n\[There is more/);
  await files.write("/b.log", "error\n".repeat(100_000));
  expect(await grep({ output_mode: "count" })).toMatch(/^\/a.log: 500\n\/b.log: at least 99500\n\[There is more/);
});
