import { execute } from "cairnfs/shell";
import { expect, test } from "vitest";
import { writeAll } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { ALICE, reopen } from "../support/workspaces.ts";

test("under an allow list, search and the shell reach what is allowed from the root, and nothing else", async () => {
  const rules = [
    { path: "/memories/open", access: "read-write" },
    { path: "/", access: "deny" },
  ];
  const workspace = await reopen(scratchFolder(), { rules });
  const files = workspace.as(ALICE);
  await writeAll(workspace.admin(ALICE), { "/memories/open/a.md": "word\n", "/memories/classified.md": "word\n" });
  expect((await files.search("word")).hits.map((hit) => hit.path)).toEqual(["/memories/open/a.md"]);
  expect(await execute(files, "ls /memories; find / -type f; grep -r word /memories")).toMatchObject({
    exitCode: 0,
    stdout: "open\n/memories/open/a.md\n/memories/open/a.md:word\n",
  });
});
