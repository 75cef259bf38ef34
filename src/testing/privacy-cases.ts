import { describe, expect, test } from "vitest";
import { CompositeBackend } from "../backends/composite.ts";
import { StoreBackend } from "../backends/store/store-backend.ts";
import { sha256 } from "../core/hash.ts";
import type { Store } from "../store/store.ts";
import { Workspace } from "../workspace/workspace.ts";
import { type Fixtures, failure, snapshot, textOf } from "./fixtures.ts";

const ZELDA = { tenantId: "hyrule", userId: "zelda", threadId: "thread-z" };
const LINK = { tenantId: "hyrule", userId: "link", threadId: "thread-l" };
const MARIO = { tenantId: "mushroom", userId: "mario", threadId: "thread-m" };

/** Every key, value and byte that the engine holds. */
async function everythingIn({ ledger }: Store): Promise<string> {
  await ledger.flush();
  const rows = await ledger.rows({ from: "!", to: "~" }, { withData: true });
  return rows.map(({ key, value, data }) => `${key} ${value} ${Buffer.from(data ?? []).toString()}`).join("\n");
}

/** Three users in two tenants, each with files of every kind and a pending request. */
export async function populate(store: Store): Promise<Workspace> {
  const routes = {
    "/memories/": new StoreBackend({ namespace: (context) => ["users", context.userId] }),
    "/hashed/": new StoreBackend({ namespace: (context) => ["hashed", sha256(context.userId)] }),
    "/team/": new StoreBackend({
      namespace: (context) => ["teams", context.userId === "mario" ? "plumbers" : "heroes"],
    }),
    "/tenants/{tenantId}/": new StoreBackend({ namespace: ["tenants", "{tenantId}"] }),
    "/shared/": new StoreBackend({ namespace: ["shared"] }),
  };
  const workspace = new Workspace({
    store,
    backend: new CompositeBackend({ routes }),
    rules: [{ path: "/shared/ask", access: "ask" }],
  });
  for (const [index, context] of [ZELDA, LINK, MARIO].entries()) {
    const files = workspace.as({ ...context, runId: `run-of-${context.userId}` });
    const secret = `secret-${index} `.repeat(200);
    for (const folder of ["/memories", "/hashed", ""]) {
      await files.write(`${folder}/diary-${index}.md`, `old ${secret}`);
      await files.write(`${folder}/diary-${index}.md`, secret);
    }
    for (const folder of ["/shared", "/team", `/tenants/${context.tenantId}`])
      await files.append(`${folder}/board.md`, `${index}`);
    await store.put(["users", context.userId, "preferences"], "ui", { secret });
    await failure(files.write("/shared/ask", secret), "approval_required");
    await files.grep("secret");
    await files.glob("**");
  }
  await failure(workspace.as(MARIO).read("/tenants/hyrule/board.md"), "denied");
  await workspace.as({ ...MARIO, operator: "zelda" }).append("/tenants/mushroom/board.md", "");
  await workspace.as(ZELDA).memory();
  const marios = await workspace.approvals.list({ userId: "mario" });
  await workspace.approvals.reject(marios[0]?.id as string, { by: "zelda" });
  return workspace;
}

export function privacyCases(fixtures: Fixtures): void {
  describe("export and erasure", () => {
    test("an export holds a user's own files with their history, and nobody else's", async () => {
      const workspace = await populate(await fixtures.store());
      const exported = await workspace.export({ userId: "zelda" });
      expect(exported.files.map((file) => file.key).sort()).toEqual([
        "/diary-0.md",
        "/diary-0.md",
        "/diary-0.md",
        "ui",
      ]);
      expect(exported.files[0]).toMatchObject({
        text: expect.stringMatching(/^secret-0/),
        history: [{ version: 2 }, { text: expect.stringMatching(/^old /) }],
      });
      expect(exported.approvals).toHaveLength(1);
      expect(exported.journal.map((entry) => entry.path)).toContain("/shared/board.md");
      expect(JSON.stringify(exported)).not.toMatch(/secret-[12]|link|mario/);
    });

    test("erasing a user leaves no trace of them, keeps shared files and keeps the record sound", async () => {
      const workspace = await populate(await fixtures.store());
      const head = await workspace.head();
      const others = await snapshot(workspace.as(LINK));
      expect(await everythingIn(workspace.store)).toMatch(/zelda/);
      expect(await workspace.erase({ userId: "zelda" })).toMatchObject({
        files: 4,
        requests: 1,
        threads: ["thread-z"],
      });
      expect(await everythingIn(workspace.store)).not.toMatch(/zelda|secret-0|diary-0|thread-z/);
      expect(await workspace.verify({ head })).toEqual({ ok: true, problems: [] });
      expect(await snapshot(workspace.as(LINK))).toEqual(others);
      expect((await workspace.explain("run-of-link")).changed).toHaveLength(9);
      expect((await workspace.admin(LINK).history("/shared/board.md")).map((entry) => entry.context.userId)).toEqual([
        "mario",
        "link",
        undefined,
      ]);
      expect(await workspace.erase({ userId: "zelda" })).toMatchObject({ files: 0, threads: [] });
      expect((await workspace.as(ZELDA).write("/memories/diary-0.md", "afresh")).version).toBe(1);
    });

    test("erasing a tenant takes its files and its users' threads", async () => {
      const workspace = await populate(await fixtures.store());
      expect(await workspace.erase({ tenantId: "hyrule" })).toMatchObject({
        requests: 2,
        threads: ["thread-l", "thread-z"],
      });
      expect(await everythingIn(workspace.store)).not.toMatch(/hyrule|thread-[lz]/);
      expect(await textOf(workspace.as(MARIO), "/tenants/mushroom/board.md")).toBe("2");
      expect(await textOf(workspace.as(MARIO), "/shared/board.md")).toBe("012");
      expect((await workspace.verify()).problems).toEqual([]);
    });

    test("an erasure leaves what others own or share beneath the party's namespace", async () => {
      const routes = {
        "/mine/": new StoreBackend({ namespace: ["{userId}"] }),
        "/work/": new StoreBackend({ namespace: ["{userId}", "at", "{tenantId}"] }),
        "/team/": new StoreBackend({ namespace: ["{tenantId}", "team"] }),
        "/shared/": new StoreBackend({ namespace: ["1", "shared"] }),
      };
      const workspace = new Workspace({ store: await fixtures.store(), backend: new CompositeBackend({ routes }) });
      for (const tenantId of ["1", "2"]) {
        for (const route of Object.keys(routes)) await workspace.as({ tenantId, userId: "1" }).write(`${route}a`, "x");
      }
      const { left } = await workspace.erase({ tenantId: "1", userId: "1" });
      // User 1 of tenant 2 keeps files there too.
      expect(left).toMatchObject([{ namespace: ["1"], route: "/mine", reason: "shared" }]);
      expect((await workspace.store.listNamespaces()).map((labels) => labels.join("/"))).toEqual([
        "1",
        "1/at/2",
        "1/shared",
        "1/team",
        "2/team",
      ]);
    });

    test("an append to a new file lands although the user whose append made the file has been erased", async () => {
      const workspace = await populate(await fixtures.store());
      const asked = workspace.as(LINK).append("/shared/ask", "second\n");
      const { approvalId = "" } = await failure(asked, "approval_required");
      await workspace.admin(ZELDA).append("/shared/ask", "first\n");
      await workspace.erase({ userId: "zelda" });
      await workspace.approvals.approve(approvalId, { by: "link" });
      expect(await textOf(workspace.as(LINK), "/shared/ask")).toBe("first\nsecond\n");
    });

    test("an erased operator is no longer named by the requests that they made for others", async () => {
      const workspace = await populate(await fixtures.store());
      const asOperator = workspace.as({ ...LINK, operator: "zelda" });
      const { approvalId = "" } = await failure(asOperator.write("/shared/ask", "x"), "approval_required");
      await workspace.erase({ userId: "zelda" });
      await workspace.approvals.approve(approvalId, { by: "link" });
      expect(await everythingIn(workspace.store)).not.toMatch(/zelda/);
      expect(await textOf(workspace.as(LINK), "/shared/ask")).toBe("x");
    });

    test("an erasure must name someone", async () => {
      const workspace = await populate(await fixtures.store());
      for (const who of [{}, { userId: "" }, { userId: undefined, tenantId: "hyrule" }, { user: "zelda" }])
        await failure(workspace.erase(who), "invalid_argument");
      expect(await workspace.approvals.list()).toHaveLength(2);
    });

    test("deleting a thread removes its files and their history, and no other's", async () => {
      const workspace = await populate(await fixtures.store());
      expect(await workspace.deleteThread(ZELDA)).toEqual({ files: 1 });
      await failure(workspace.as(ZELDA).read("/diary-0.md", { version: 1 }), "not_found");
      await failure(workspace.deleteThread({ userId: "link" }), "missing_identity");
      expect(await snapshot(workspace.as(ZELDA))).not.toHaveProperty(["/diary-0.md"]);
      expect(await textOf(workspace.as(LINK), "/diary-1.md")).toContain("secret-1");
      expect((await workspace.verify()).problems).toEqual([]);
    });
  });
}
