import { describe, expect, test } from "vitest";
import { CALLER, type Fixtures, failure, snapshot, testClock, textOf, writeAll } from "./fixtures.ts";

const long = (word: string): string => `${word}\n`.repeat(500);

export function recordCases(fixtures: Fixtures): void {
  describe("history", () => {
    test("every version can be read, compared and restored, after a delete too", async () => {
      const { files, inRun } = await fixtures.workspace();
      await files.write("/m/a", "one\n");
      await files.append("/m/a", long("two"));
      await files.append("/m/a", "three\n");
      await files.edit("/m/a", "one", "1");
      await inRun("later").delete("/m/a");
      const history = await files.history("/m/a");
      expect(history.map(({ version, action }) => `${version} ${action}`)).toEqual([
        "5 delete",
        "4 edit",
        "3 append",
        "2 append",
        "1 write",
      ]);
      expect(history[0]).toMatchObject({ context: { ...CALLER, runId: "later" }, deleted: true });
      expect((await files.read("/m/a", { version: 2 })).text).toBe(`one\n${long("two")}`);
      expect(await files.diff("/m/a", { to: 4 })).toContain("-one\n+1\n");
      for (const version of [5, 6]) await failure(files.restore("/m/a", version), "not_found");
      expect(await files.restore("/m/a", 3)).toEqual({ path: "/m/a", version: 6 });
      expect(await textOf(files, "/m/a")).toBe(`one\n${long("two")}three\n`);
    });

    test("retention removes old versions and nothing that is still needed", async () => {
      const clock = testClock();
      const { files, workspace } = await fixtures.workspace({
        clock,
        retention: { maxVersions: 2, maxAgeSeconds: 100 },
      });
      for (const word of ["shared", "b", "c", "d"]) await files.write("/m/a", long(word));
      await writeAll(files, { "/m/twin": long("shared"), "/m/gone": long("gone") });
      await files.delete("/m/gone");
      for (const word of ["x", "y", "z"]) await files.append("/m/log", long(word));
      await workspace.gc();
      expect((await files.history("/m/a")).map((entry) => entry.version)).toEqual([4, 3]);
      expect((await files.read("/m/gone", { version: 1 })).text).toBe(long("gone"));
      clock.advance(101);
      await workspace.gc();
      expect(await files.history("/m/a")).toHaveLength(1);
      await failure(files.history("/m/gone"), "not_found");
      expect(await snapshot(files)).toEqual({
        "/m/a": long("d"),
        "/m/log": long("x") + long("y") + long("z"),
        "/m/twin": long("shared"),
      });
      expect((await files.write("/m/gone", "")).version).toBe(3);
      expect((await workspace.verify()).problems).toEqual([]);
    });
  });

  describe("journal", () => {
    test("explain tells what a run saw, changed and was refused", async () => {
      const { files, admin, workspace, inRun } = await fixtures.workspace({
        rules: [{ path: "/m/policy", access: "read-only" }],
      });
      await writeAll(admin, { "/m/policy": "old rule", "/m/hit": "needle", "/m/miss": "hay" });
      await files.read("/m/policy");
      await files.ls("/m");
      await files.grep("needle");
      await files.write("/m/out", "1");
      await inRun("someone else").write("/m/theirs", "x");
      await files.write("/m/out", "2");
      await failure(files.write("/m/policy", "x"), "denied");
      await admin.write("/m/policy", "new rule");

      expect(await workspace.explain("run")).toEqual({
        read: [
          { path: "/m/policy", version: 1 },
          { path: "/m/hit", version: 1 },
        ],
        changed: [
          { path: "/m/out", version: 1 },
          { path: "/m/out", version: 2 },
        ],
        changedItems: [],
        denied: [{ path: "/m/policy", operation: "write" }],
        approvals: [],
      });
      const [read, listing] = await workspace.journal.search({ runId: "run" });
      expect(Buffer.from(await workspace.journal.content(read ?? {})).toString()).toBe("old rule");
      expect(listing).toMatchObject({ action: "list", operation: "ls", paths: ["/m/hit", "/m/miss", "/m/policy"] });
    });

    test("it can be searched by ids, path and time, and exported", async () => {
      const clock = testClock();
      const { workspace } = await fixtures.workspace({ clock });
      const { journal } = workspace;
      await workspace.as({ ...CALLER, runId: "1", apiKey: "secret" }).write("/m/d/a", "x");
      clock.advance(10);
      await workspace.admin({ tenantId: "globex", userId: "bob", threadId: "other", runId: "2" }).write("/m/b", "x");
      const runsOf = async (query: object) => (await journal.search(query)).map((entry) => entry.context.runId).join();
      const now = new Date(clock.now());
      const queries = [
        {},
        { userId: "bob" },
        { tenantId: "acme" },
        { threadId: "other" },
        { path: "/m/d" },
        { since: now },
        { until: now },
        { limit: 1 },
        { userId: "bob", tenantId: "acme" },
      ];
      expect(await Promise.all(queries.map(runsOf))).toEqual(["1,2", "2", "1", "2", "1", "2", "1", "2", ""]);
      expect((await journal.runs()).map((run) => run.runId)).toEqual(["2", "1"]);
      const lines = [];
      for await (const line of journal.export()) lines.push(line);
      expect(lines.map((line) => JSON.parse(line))).toEqual(expect.arrayContaining(await journal.search()));
      expect(lines.join("")).toContain('"admin":true');
      expect(lines.join("")).not.toContain("secret");
    });
  });

  describe("revert", () => {
    test("it undoes creates, edits, moves and deletes as new versions", async () => {
      const { files, admin, workspace } = await fixtures.workspace({
        rules: [{ path: "/m/log", access: "append-only" }],
      });
      const before = { "/m/edited": "old", "/m/log": "a", "/m/moved": "moved", "/m/swap/inner": "inner" };
      await writeAll(admin, before);
      await files.write("/m/created", "new");
      await files.edit("/m/edited", "old", "mid");
      await files.edit("/m/edited", "mid", "new");
      await files.append("/m/log", "b");
      await files.move("/m/moved", "/other/moved");
      await files.delete("/m/swap");
      await files.write("/m/swap", "now a file");
      const after = await snapshot(admin);

      const outcome = {
        reverted: ["/m/created", "/m/edited", "/m/log", "/m/moved", "/m/swap", "/m/swap/inner", "/other/moved"],
        conflicts: [],
      };
      expect(await workspace.revert("run", { dryRun: true })).toEqual(outcome);
      expect(await snapshot(admin)).toEqual(after);
      expect(await workspace.revert("run", { by: "dana" })).toEqual(outcome);
      expect(await snapshot(admin)).toEqual(before);
      expect((await admin.history("/m/edited"))[0]).toMatchObject({
        version: 4,
        action: "revert",
        revertOf: "run",
        by: "dana",
      });
      expect(await workspace.revert("run")).toEqual({ reverted: [], conflicts: [] });
      expect((await workspace.verify()).problems).toEqual([]);
    });

    test("of a file and one beneath it that both want to return, the file does", async () => {
      const { files, admin, workspace } = await fixtures.workspace();
      await admin.write("/m/a/b", "deep");
      await files.delete("/m/a");
      await admin.write("/m/a", "shallow");
      await files.delete("/m/a");
      expect(await workspace.revert("run")).toEqual({ reverted: ["/m/a"], conflicts: ["/m/a/b"] });
    });

    test("what someone else changed is reported and left alone", async () => {
      const { files, workspace, inRun } = await fixtures.workspace();
      await writeAll(files, { "/m/after": "run", "/m/between": "run", "/m/untouched": "run" });
      await inRun("second").append("/m/after", " second");
      await inRun("third").append("/m/between", " third");
      await files.append("/m/between", " run");
      expect(await workspace.revert("run")).toEqual({
        reverted: ["/m/untouched"],
        conflicts: ["/m/after", "/m/between"],
      });
      await workspace.revert("second");
      expect(await workspace.revert("run")).toEqual({ reverted: ["/m/after"], conflicts: ["/m/between"] });
      expect(await snapshot(files)).toEqual({ "/m/between": "run third run" });
    });
  });
}
