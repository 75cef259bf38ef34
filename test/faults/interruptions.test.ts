import { join } from "node:path";
import { CairnError, CompositeBackend, FilesystemBackend, openStore, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { DiskFiles } from "../../src/backends/disk/disk-files.ts";
import { failure, snapshot, writeAll } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { ALICE } from "../support/workspaces.ts";

/**
 * Runs `job` with an outage that begins at its first write, then at its second, and so on until one run gets through.
 * With `landed`, the write at which it begins takes effect, as when only the reply is lost.
 */
async function atEveryStep({ landed, rules = [], prepare, job, duringOutage = async () => {}, afterRerun }) {
  onTestFinished(() => void vi.restoreAllMocks());
  for (let step = 0; ; step++) {
    const routes = {
      "/memories/": new StoreBackend({ namespace: ["users", "{userId}"] }),
      "/shared/": new StoreBackend({ namespace: ["shared"] }),
      "/disk/": new FilesystemBackend({ rootDir: join(scratchFolder(), "{userId}") }),
    };
    const workspace = new Workspace({
      store: await openStore("memory:"),
      backend: new CompositeBackend({ routes }),
      rules,
    });
    const world = { workspace, files: workspace.as({ ...ALICE, runId: "run" }), admin: workspace.admin(ALICE) };
    const prepared = await prepare(world);
    await workspace.journal.flush();

    let writes = 0;
    for (const owner of [workspace.store.ledger.engine, DiskFiles.prototype]) {
      const { commit } = owner;
      vi.spyOn(owner, "commit").mockImplementation(async function (...args) {
        const index = writes++;
        if (index < step) return commit.apply(this, args);
        if (index === step && landed) await commit.apply(this, args);
        throw new CairnError("unavailable");
      });
    }
    const outcome = await job(world, prepared).then(
      () => "done",
      (error) => error.code,
    );
    await workspace.journal.flush().catch(() => {});
    vi.restoreAllMocks();
    if (outcome !== "done") {
      expect(outcome).toBe("unavailable");
      await duringOutage(world);
      // A job whose last write landed has nothing left to do, and may say so.
      await job(world, prepared).catch((error) =>
        expect(["not_found", "conflict"], `step ${step}: ${error.message}`).toContain(error.code),
      );
    }
    await afterRerun(world, prepared);
    expect((await workspace.verify()).problems).toEqual([]);
    await workspace.close();
    if (outcome === "done") return expect(step).toBeGreaterThan(0);
  }
}

describe.each([false, true])("an outage at each step (the interrupted write landed: %s)", (landed) => {
  const twoFilesIn = (folder) => ({ [`${folder}/a`]: "one", [`${folder}/sub/b`]: "two" });

  test.each([
    ["/memories/d", "/disk/d"],
    ["/disk/d", "/memories/d"],
    ["/disk/d", "/disk/e"],
    ["/memories/d", "/shared/d"],
  ])("of a move from %s to %s loses nothing, and the same move finishes it", (from, to) =>
    atEveryStep({
      landed,
      prepare: ({ admin }) => writeAll(admin, twoFilesIn(from)),
      job: ({ files }) => files.move(from, to),
      duringOutage: async ({ admin }) =>
        expect(new Set(Object.values(await snapshot(admin)))).toEqual(new Set(["one", "two"])),
      async afterRerun({ workspace, admin }) {
        expect(await snapshot(admin)).toEqual(twoFilesIn(to));
        await workspace.revert("run");
        expect(await snapshot(admin)).toEqual(twoFilesIn(from));
      },
    }),
  );

  test.each(["/memories/log", "/disk/log"])("of approving an append to %s applies it exactly once", (path) =>
    atEveryStep({
      landed,
      rules: [{ path, access: "ask" }],
      async prepare({ admin, files }) {
        await admin.write(path, "one;");
        return (await failure(files.append(path, "two;"), "approval_required")).approvalId;
      },
      job: ({ workspace }, id) => workspace.approvals.approve(id, { by: "dana" }),
      async afterRerun({ workspace, admin }, id) {
        expect(await snapshot(admin)).toEqual({ [path]: "one;two;" });
        expect(await workspace.approvals.get(id)).toMatchObject({ status: "applied" });
      },
    }),
  );

  test("of approving a move across routes finishes it", () =>
    atEveryStep({
      landed,
      rules: [{ path: "/disk", access: "ask" }],
      async prepare({ admin, files }) {
        await writeAll(admin, twoFilesIn("/memories"));
        return (await failure(files.move("/memories", "/disk/d"), "approval_required")).approvalId;
      },
      job: ({ workspace }, id) => workspace.approvals.approve(id, { by: "dana" }),
      afterRerun: async ({ admin }) => expect(await snapshot(admin)).toEqual(twoFilesIn("/disk/d")),
    }));

  test("of a revert is finished by a rerun", () =>
    atEveryStep({
      landed,
      async prepare({ admin, files }) {
        await writeAll(admin, twoFilesIn("/disk"));
        await files.move("/disk/sub", "/memories/sub");
        await files.append("/disk/a", " changed");
      },
      job: ({ workspace }) => workspace.revert("run"),
      afterRerun: async ({ admin }) => expect(await snapshot(admin)).toEqual(twoFilesIn("/disk")),
    }));

  test("of an erasure is finished by a rerun, which still names the threads", () => {
    let named = [];
    return atEveryStep({
      landed,
      rules: [{ path: "/shared/ask", access: "ask" }],
      async prepare({ workspace, files }) {
        named = [];
        await writeAll(files, {
          "/memories/a": "private".repeat(100),
          "/disk/a": "private",
          "/draft": "private",
          "/shared/a": "public",
        });
        await failure(files.write("/shared/ask", "private".repeat(100)), "approval_required");
        return workspace.head();
      },
      job: async ({ workspace }) => named.push(...(await workspace.erase({ userId: "alice" })).threads),
      async afterRerun({ workspace, admin }, head) {
        const rows = await workspace.store.ledger.rows({ from: "!", to: "~" }, { withData: true });
        expect(rows.map(({ key, value, data }) => key + value + Buffer.from(data ?? [])).join()).not.toMatch(
          /alice|private/,
        );
        expect((await workspace.verify({ head })).problems).toEqual([]);
        expect(await snapshot(admin)).toEqual({ "/shared/a": "public" });
        // If only the reply to the very last commit is lost, there is nothing left to tell from.
        if (!landed) expect(named).toEqual(["t1"]);
      },
    });
  });
});
