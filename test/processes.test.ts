import { once } from "node:events";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { pathsOf, textOf, times } from "../src/testing/fixtures.ts";
import { runScript, startScript } from "./support/processes.ts";
import { threePlaces } from "./support/workspaces.ts";

const WRITER = "test/support/writer.ts";

describe.each(["/memories", "/workspace"])("several processes in %s", (place) => {
  const path = `${place}/doc`;

  test("edits and appends from three processes all land, and a warm grep sees them", async () => {
    const { workspace, files, folder } = await threePlaces();
    const names = ["a", "b", "c"];
    const lines = names.flatMap((name) => times(40, (line) => `${name}-${line}`));
    await files.write(path, lines.map((line) => `todo ${line};\n`).join(""));
    expect((await files.grep("done")).matches).toEqual([]);
    await Promise.all(names.map((name) => runScript(WRITER, ["edit", folder, path, name])));
    expect((await files.grep("done")).matches).toHaveLength(120);
    expect((await textOf(files, `${path}.log`)).trim().split("\n").sort()).toEqual(lines.sort());
    expect(await files.stat(path)).toMatchObject({ version: 121 });
    expect((await workspace.verify()).problems).toEqual([]);
  });

  test("kill -9 while overwriting 5 MB, 30 times, never tears or loses a write", { timeout: 300_000 }, async () => {
    const { workspace, files, folder, root } = await threePlaces();
    for (let round = 0; round < 30; round++) {
      const child = startScript(WRITER, ["overwrite", folder, path, `k${round}`]);
      let printed = "";
      child.stdout.on("data", (chunk) => {
        printed += chunk;
      });
      await once(child.stdout, "data");
      await sleep(round * 4);
      child.kill("SIGKILL");
      await once(child, "close");
      const { text, version } = await files.read(path);
      expect(text === text.slice(0, 10).repeat(500_000)).toBe(true);
      expect(version).toBeGreaterThanOrEqual(Number(printed.trim().split("\n").at(-1)));
      expect(await files.history(path, { limit: 1 })).toMatchObject([
        { action: "write", context: { runId: `k${round}` } },
      ]);
      expect(await pathsOf(files.ls(place))).toEqual([path]);
    }
    await files.write("/workspace/doc", "no lock is left");
    expect(readdirSync(root)).toEqual(["doc"]);
    expect((await workspace.verify()).problems).toEqual([]);
  });
});

test("a read is journalled even if the process ends without close()", async () => {
  const { workspace, files, folder } = await threePlaces();
  await files.write("/memories/a", "x");
  await runScript(WRITER, ["read", folder, "/memories/a", "reader"]);
  expect((await workspace.explain("reader")).read).toEqual([{ path: "/memories/a", version: 1 }]);
});
