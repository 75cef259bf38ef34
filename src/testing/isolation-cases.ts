import { describe, expect, test } from "vitest";
import type { Backend } from "../backends/backend.ts";
import { CompositeBackend } from "../backends/composite.ts";
import { StateBackend } from "../backends/store/state-backend.ts";
import { StoreBackend } from "../backends/store/store-backend.ts";
import { fingerprint, sha256 } from "../core/hash.ts";
import { createFileData } from "../ledger/values.ts";
import { Workspace } from "../workspace/workspace.ts";
import {
  CALLER,
  type Clock,
  type Fixtures,
  failure,
  pathsOf,
  snapshot,
  testClock,
  textOf,
  writeAll,
} from "./fixtures.ts";

const inNamespace = (...namespace: string[]): Backend => new StoreBackend({ namespace });

export function isolationCases(fixtures: Fixtures): void {
  const workspaceWith = async (routes: Record<string, Backend>, clock?: Clock): Promise<Workspace> =>
    new Workspace({ store: await fixtures.store(clock), backend: new CompositeBackend({ routes }) });

  describe("namespaces", () => {
    test("a file that spells out the hashes of another's appends is not taken for it", async () => {
      const files = (await workspaceWith({ "/a/": inNamespace("alice"), "/b/": inNamespace("bob") })).as(CALLER);
      const forged = `${sha256("one")}+${sha256("two")}`;
      await writeAll(files, { "/a/log": "one", "/b/log": forged });
      for (const piece of ["two", "three"]) await files.append("/a/log", piece);
      await files.append("/b/log", "three");
      expect([await textOf(files, "/b/log"), await textOf(files, "/a/log")]).toEqual([`${forged}three`, "onetwothree"]);
    });

    test("a backend sees neither its siblings nor its children", async () => {
      const routes = {
        "/a/": inNamespace("org", "red"),
        "/b/": inNamespace("org", "redwood"),
        "/c/": inNamespace("org", "red", "private"),
      };
      const files = (await workspaceWith(routes)).as(CALLER);
      await writeAll(files, { "/a/n.md": "word", "/b/n.md": "word", "/c/n.md": "word" });
      expect((await files.grep("word", { path: "/a" })).matches.map((match) => match.path)).toEqual(["/a/n.md"]);
      await files.delete("/a");
      expect(await snapshot(files)).toEqual({ "/b/n.md": "word", "/c/n.md": "word" });
    });

    test("any user id gets a memory of its own", async () => {
      const workspace = await workspaceWith({
        "/memories/": inNamespace("users", "{userId}"),
        "/home/{userId}/": inNamespace("homes", "{userId}"),
      });
      const ids = ["a@example.com", "auth0|123", "张三", "50%", "a/b", "a%2Fb", "..", "Ann", "ann", "{tenantId}", "$&"];
      for (const userId of ids) await workspace.as({ userId }).write("/memories/AGENTS.md", userId);
      for (const userId of ids) {
        const files = workspace.as({ userId });
        const homes = await pathsOf(files.ls("/home"));
        expect(homes).toHaveLength(1);
        await files.write(`${homes[0]}/n.md`, userId, { ifVersion: null });
        expect(await snapshot(files)).toEqual({ "/memories/AGENTS.md": userId, [`${homes[0]}/n.md`]: userId });
      }
    });

    test("a missing identity is an error, even inside a template string", async () => {
      const workspace = await workspaceWith({
        "/a/": new StoreBackend({ namespace: (context) => [`user-${context.userId}`] }),
        "/b/": inNamespace("users", "{userId}"),
        "/t/{tenantId}/": inNamespace("tenants", "{tenantId}"),
      });
      for (const files of [workspace.as({}), workspace.as({ userId: "", threadId: undefined })]) {
        for (const path of ["/a/n.md", "/b/n.md", "/t/acme/n.md", "/draft.md"]) {
          expect((await failure(files.write(path, "x"), "missing_identity")).path).toBe(path);
          await failure(files.read(path), "missing_identity");
        }
        await failure(files.ls("/a"), "missing_identity");
      }
      expect(await workspace.journal.search()).toEqual([]);
    });

    test("another tenant's path is denied and never falls through", async () => {
      const workspace = await workspaceWith({ "/tenants/{tenantId}/": inNamespace("tenants", "{tenantId}") });
      await workspace.as({ tenantId: "globex" }).write("/tenants/globex/secret.md", "x");
      const files = workspace.as(CALLER);
      await failure(files.read("/tenants/globex/secret.md"), "denied");
      await failure(files.write("/tenants/globex/new.md", "x"), "denied");
      await failure(files.ls("/tenants/acme2"), "denied");
      expect(await pathsOf(files.ls("/tenants"))).toEqual(["/tenants/acme"]);
      expect(await snapshot(files)).toEqual({});
    });

    test("thread files are kept apart by tenant, user and thread", async () => {
      const workspace = await workspaceWith({});
      await workspace.as(CALLER).write("/draft.md", "mine");
      for (const other of [{ threadId: "other" }, { userId: "bob" }, { tenantId: "globex" }, { tenantId: undefined }]) {
        expect(await snapshot(workspace.as({ ...CALLER, ...other }))).toEqual({});
      }
      expect(await snapshot(workspace.as(CALLER))).toEqual({ "/draft.md": "mine" });
    });

    test("files are items, and other items show as JSON files", async () => {
      const workspace = await workspaceWith({ "/m/": inNamespace("n") });
      const { store } = workspace;
      const files = workspace.as(CALLER);
      await store.put(["n"], "/AGENTS.md", { ...createFileData("one"), tags: ["kept"] });
      await store.put(["n"], "prefs", { theme: "dark" });
      await files.edit("/m/AGENTS.md", "one", "two");
      await files.edit("/m/prefs.json", "dark", "light");
      await failure(files.write("/m/prefs.json", "not JSON"), "invalid_argument");
      await failure(files.append("/m/prefs.json", "x"), "invalid_argument");
      await failure(files.write("/m/prefs.json/inside", "x"), "not_directory");
      await failure(files.read(`/m/item-${fingerprint("prefs")}.json`), "not_found");
      await files.write("/m/new.md", "three");
      expect((await store.get(["n"], "/AGENTS.md"))?.value).toMatchObject({ content: "two", tags: ["kept"] });
      expect((await store.get(["n"], "prefs"))?.value).toEqual({ theme: "light" });
      expect((await store.get(["n"], "/new.md"))?.value).toMatchObject({ content: "three", mimeType: "text/markdown" });

      const keys = ["../../loot", "a/b", "/prefs.json", "/", "e\u0301", "k".repeat(600), "50%25"];
      for (const key of keys) await store.put(["n"], key, { key });
      const shown = await snapshot(files);
      expect(Object.keys(shown)).toEqual(await pathsOf(files.ls("/m")));
      const json = Object.entries(shown).flatMap(([path, text]) => (path.endsWith(".json") ? JSON.parse(text) : []));
      expect(json).toEqual(expect.arrayContaining([{ theme: "light" }, ...keys.map((key) => ({ key }))]));
    });
  });

  describe("quotas and expiry", () => {
    test("a quota stops growth and nothing else", async () => {
      const workspace = await workspaceWith({
        "/m/": new StoreBackend({ namespace: ["{userId}"], quota: { maxFiles: 2, maxBytes: 10 } }),
      });
      const files = workspace.as(CALLER);
      const results = await Promise.allSettled(["a", "b", "c", "d"].map((name) => files.write(`/m/${name}`, "1234")));
      expect(results.map((result) => result.status)).toEqual(["fulfilled", "fulfilled", "rejected", "rejected"]);
      await failure(files.append("/m/a", "567"), "quota_exceeded");
      await files.move("/m/a", "/m/c");
      await files.delete("/m/b");
      await files.append("/m/c", "567890");
      expect(await snapshot(files)).toEqual({ "/m/c": "1234567890" });
      await workspace.as({ userId: "bob" }).write("/m/a", "1234567890");
    });

    test("thread files expire, with their directories, and gc removes their history", async () => {
      const clock = testClock();
      const workspace = await workspaceWith({ "/tmp/": new StateBackend({ ttlSeconds: 60 }) }, clock);
      const files = workspace.as(CALLER);
      await writeAll(files, { "/tmp/old/a.md": "word", "/tmp/kept.md": "word" });
      clock.advance(40);
      await files.append("/tmp/kept.md", "!");
      clock.advance(40);
      await failure(files.read("/tmp/old/a.md"), "not_found");
      expect((await files.grep("word")).matches).toHaveLength(1);
      expect(await pathsOf(files.ls("/tmp"))).toEqual(["/tmp/kept.md"]);
      await workspace.gc();
      await failure(files.read("/tmp/old/a.md", { version: 1 }), "not_found");
      expect(await textOf(files, "/tmp/kept.md")).toBe("word!");
      expect(await workspace.verify()).toEqual({ ok: true, problems: [] });
    });
  });
}
