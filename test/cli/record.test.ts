import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { project } from "./support.ts";

const operator = userInfo().username;
const PATH = "/memories/AGENTS.md";

/** Run r0 writes a memory, and run r1 reads it, poisons it, adds a file and is refused once. */
async function poisoned() {
  const setup = await project();
  await setup.workspace.as({ userId: "alice", runId: "r0" }).write(PATH, "good\n");
  await setup.agent.read(PATH);
  await setup.agent.append(PATH, "bad\n");
  await setup.agent.write("/memories/extra", "x");
  await setup.agent.write("/policies/p", "x").catch(() => {});
  await setup.workspace.journal.flush();
  return setup;
}

describe("history", () => {
  test("log --json is the array that history gives, and diff and restore take its versions", async () => {
    const { cli, json, agent, textOf } = await poisoned();
    expect(await json(`log ${PATH}`)).toEqual(await agent.history(PATH));
    expect((await cli(`log ${PATH}`)).out).toMatch(/\nv2 .* append +9 +r1 +user alice, tenant acme, thread t1\nv1 /);
    expect((await cli(`diff ${PATH}`)).out).toBe(await agent.diff(PATH));
    expect((await cli(`diff ${PATH} 0 v1`)).out).toContain("+good");
    await cli(`restore ${PATH} 1`);
    expect(await textOf(PATH)).toBe("good\n");
    expect((await cli(`restore ${PATH} 9`)).code).toBe(3);
  });
});

describe("runs", () => {
  test("only flags narrow the list, never the default user", async () => {
    const { cli, json, workspace } = await poisoned();
    await workspace.as({ userId: "bob", runId: "r2" }).write(PATH, "x");
    for (let look = 0; look < 3; look++) await cli("ls");
    const ids = async (flags) => (await json(`runs ${flags}`)).map((run) => run.runId).sort();
    expect(await ids("--agents")).toEqual(["r0", "r1", "r2"]);
    expect(await ids("--agents -n 1")).toEqual(["r2"]);
    expect(await ids("--tenant acme --since 1h")).toEqual(["r1"]);
    expect(await ids("--until 2001-01-01")).toEqual([]);
    expect(await ids("--user alice")).toHaveLength(5);
  });

  test("explain tells what a run did, and revert undoes it once confirmed", async () => {
    const { cli, json, workspace, agent, textOf } = await poisoned();
    expect(await json("explain r1")).toEqual(await workspace.explain("r1"));
    expect((await cli("explain r1")).out).toMatch(
      /Read:\n {2}v1 .*Changed:\n {2}v2 .*Refused:\n {2}write {2}\/policies\/p/s,
    );
    expect(await cli("revert r1")).toMatchObject({ code: 10, err: expect.stringContaining(PATH) });
    expect(await json("revert r1 --dry-run --yes")).toEqual({ reverted: [PATH, "/memories/extra"], conflicts: [] });
    expect(await textOf(PATH)).toBe("good\nbad\n");
    await workspace.as({ userId: "alice" }).write("/memories/extra", "someone else's");
    expect((await cli("revert r1", { tty: true, input: "yes\n" })).code).toBe(6);
    expect([await textOf(PATH), await textOf("/memories/extra")]).toEqual(["good\n", "someone else's"]);
    expect((await agent.history(PATH))[0]).toMatchObject({ revertOf: "r1", context: { operator } });
  });

  test.each(["explain r7", "revert r7", "revert r7 --yes", "journal --run r7", "journal export --run r7"])(
    "%s says that there is no such run",
    async (line) => {
      const { cli } = await project();
      expect(await cli(line)).toMatchObject({
        code: 3,
        out: "",
        err: expect.stringContaining('Run "r7" does not exist'),
      });
    },
  );
});

test("approvals are listed, shown and decided once, in the operator's name", async () => {
  const { cli, json, agent, textOf } = await project();
  const { approvalId: first } = await agent.write("/memories/final.md", "report\n").catch((error) => error);
  const own = await cli("write /memories/final2.md --json", { input: "x" });
  const second = JSON.parse(own.err).error.approvalId;
  expect(own.code).toBe(5);
  expect((await json("approvals")).map(({ id }) => id)).toEqual([first, second]);
  expect((await json("approvals list --thread t1")).map(({ id }) => id)).toEqual([first]);
  expect((await cli(`approvals show ${first}`)).out).toContain("+report");
  expect(await json(`approvals approve ${first} --reason fine`)).toMatchObject({
    status: "applied",
    by: operator,
    reason: "fine",
  });
  expect(await json(`approvals reject ${second} --by dana`)).toMatchObject({ status: "rejected", by: "dana" });
  expect(await textOf("/memories/final.md")).toBe("report\n");
  expect([(await cli(`approvals approve ${second}`)).code, (await cli("approvals show nope")).code]).toEqual([6, 3]);
  expect((await json("journal --action execute")).at(-1)).toMatchObject({
    command: `approvals reject ${second}`,
    context: { operator },
  });
});

test("the journal is searched and exported as JSON Lines", async () => {
  const { cli, json, workspace } = await poisoned();
  expect(await json("journal --action denied")).toMatchObject([{ path: "/policies/p", context: { runId: "r1" } }]);
  expect(await json(`journal search --path ${PATH} -n 1`)).toMatchObject([{ action: "append" }]);
  const lines = (await cli("journal export --run r1")).out.trimEnd().split("\n");
  expect(lines.map((line) => JSON.parse(line))).toEqual(await workspace.journal.search({ runId: "r1" }));
  expect(lines).toHaveLength(4);
});

describe("verify", () => {
  test("a saved head rolls forward, and reveals a store that was swapped for an older copy", async () => {
    const { cli, folder, agent } = await poisoned();
    const head = join(folder, "head.json");
    await cli(`backup ${folder}/old.db`);
    expect((await cli(`verify --save-head ${head}`)).code).toBe(0);
    expect((await cli(`verify --save-head ${head}`)).code).toBe(6);
    await agent.write(PATH, "later");
    expect((await cli(`verify --head ${head} --save-head ${head}`)).code).toBe(0);
    const saved = readFileSync(head, "utf8");
    expect((await cli("verify --store sqlite:old.db")).code).toBe(0);
    const swapped = await cli(`verify --store sqlite:old.db --head ${head} --save-head ${head}`);
    expect(swapped).toMatchObject({ code: 8, out: expect.stringContaining("saved head") });
    expect(readFileSync(head, "utf8")).toBe(saved);

    writeFileSync(head, Buffer.from(`\uFEFF${saved.replaceAll("\n", "\r\n")}`, "utf16le"));
    expect((await cli(`verify --head ${head}`)).code).toBe(0);
    for (const text of ["", "null", "{}", '{"chains":{"a":null}}', saved.slice(0, 50)]) {
      writeFileSync(head, text);
      expect((await cli(`verify --head ${head}`)).code).toBe(2);
    }
  });

  test("altered content is named", async () => {
    const { cli, folder, workspace } = await poisoned();
    await workspace.close();
    const db = new Database(join(folder, ".cairnfs/store.db"));
    db.exec("UPDATE cairnfs_rows SET value = replace(value, 'good', 'evil')");
    db.close();
    expect(await cli("verify")).toMatchObject({ code: 8, out: expect.stringContaining("/AGENTS.md v1") });
  });
});

describe("the store", () => {
  test("items are put, found and deleted, and their changes name the operator", async () => {
    const { cli, json, workspace } = await project();
    await cli('store put users/ann profile {"age":41}');
    await cli('store put ["users","a/b"] profile --ttl 1h', { input: '\uFEFF{"age": 29}\r\n' });
    expect(await workspace.store.get(["users", "a/b"], "profile")).toMatchObject({
      value: { age: 29 },
      expiresAt: expect.any(String),
    });
    expect((await cli("store get users/ann profile")).out).toBe('{\n  "age": 41\n}\n');
    expect(await json("store get users/ann profile")).toEqual(await workspace.store.get(["users", "ann"], "profile"));
    expect((await cli("store namespaces")).out).toBe('["users","a/b"]\nusers/ann\n');
    expect(await json('store search users --filter {"age":{"$gt":30}}')).toMatchObject({
      total: 1,
      items: [{ value: { age: 41 } }],
    });
    expect((await cli("store search user")).code).toBe(1);
    expect((await cli("store delete users/ann profile")).code).toBe(10);
    await cli("store delete users/ann profile --yes");
    expect((await cli("store get users/ann profile")).code).toBe(3);
    expect((await json("journal")).map(({ action, context }) => [action, context.operator])).toEqual([
      ["write", operator],
      ["write", operator],
      ["delete", operator],
    ]);
  });

  test("a search gives every item, not one page", async () => {
    const { json, workspace } = await project();
    await workspace.store.batch(
      Array.from({ length: 250 }, (_, n) => ({ type: "put", namespace: ["n"], key: `${n}`, value: { n } })),
    );
    expect((await json("store search")).items).toHaveLength(250);
    expect((await json("store search --sort n --descending -n 1")).items[0].value).toEqual({ n: 249 });
  });

  test.each([
    ['{\n"a": 1,\n}', /not valid JSON.*line 3/],
    ['{"id": 9007199254740993}', /9007199254740993.*quotes/],
    ['{"id": -1234567890123456789012345}', /1234567890123456789012345.*quotes/],
    ["// note\n{}", /no comments/],
    ["", /not valid JSON/],
  ])("the value %j is refused with its cause", async (input, cause) => {
    const { cli, workspace } = await project();
    expect(await cli("store put n k", { input })).toMatchObject({ code: 2, err: expect.stringMatching(cause) });
    expect(await workspace.store.count()).toBe(0);
  });

  test("export prints what workspace.export gives, also for a long history", async () => {
    const { json, workspace } = await poisoned();
    const files = workspace.as({ userId: "alice", threadId: "t1" });
    for (let line = 0; line < 100; line++) await files.append("/log", `"${line}"\u2028${"é".repeat(700)}\n`);
    await files.write("/bytes", Uint8Array.of(255, 0));
    await workspace.store.put(["billing"], "plan", {}, { context: { userId: "alice" } });
    const held = await workspace.export({ userId: "alice" });
    expect(held.left).toHaveLength(1);
    expect(await json("export --user alice")).toEqual({
      ...JSON.parse(JSON.stringify(held)),
      exportedAt: expect.any(String),
    });
  });

  test("export and erase act on a named party only, and the erasure leaves no name", async () => {
    const { cli, json, folder, workspace } = await poisoned();
    await workspace.as({ userId: "bob" }).write(PATH, "bob's");
    for (const line of [
      "export",
      "erase --yes",
      ["erase", "--yes", "--user", "", "--tenant", "acme"],
      "erase --yes --user alice --thread t1",
    ])
      expect((await cli(line)).code).toBe(2);
    expect((await cli("export --user alcie")).err).toContain("Nothing is held");
    const file = join(folder, "alice.json");
    await cli(`export --user alice -o ${file}`);
    expect(JSON.parse(readFileSync(file, "utf8")).files.map(({ text }) => text)).toEqual(["good\nbad\n", "x"]);
    if (process.platform !== "win32") expect(statSync(file).mode & 0o777).toBe(0o600);

    expect(await cli("erase --user alice")).toMatchObject({ code: 10, err: expect.stringContaining("2 files") });
    expect(await json("erase --user alice --yes")).toMatchObject({ files: 2, threads: ["t1"] });
    expect((await cli("journal export")).out).not.toMatch(/alice|alcie/);
    expect((await json("journal --action execute")).at(-1)).toMatchObject({ command: "erase", context: { operator } });
    expect([(await cli("verify")).code, (await cli(`cat ${PATH} --user bob`)).out]).toEqual([0, "bob's"]);

    expect(await json(`import ${file}`)).toMatchObject({ format: "export", imported: 2 });
    expect((await cli(`cat ${PATH}`)).out).toBe("good\nbad\n");
  });

  test("gc shows the retention, and prunes by it once confirmed", async () => {
    const { cli, json, agent } = await project({ retention: { maxVersions: 1 } });
    for (const text of ["1", "2", "3"]) await agent.write(PATH, text);
    expect(await cli("gc")).toMatchObject({ code: 10, err: expect.stringContaining("newest 1 version") });
    expect(await json("gc --yes")).toEqual({ expired: 0, prunedVersions: 2 });
  });

  test("backup and import refuse the store itself, and a missing source creates nothing", async () => {
    const { cli, folder } = await poisoned();
    for (const verb of ["backup", "import"]) expect((await cli(`${verb} ${folder}/.cairnfs/store.db`)).code).toBe(2);
    expect((await cli(`import ${folder}/typo.db --store sqlite:new.db`)).code).toBe(3);
    expect(["typo.db", "new.db"].map((name) => existsSync(join(folder, name)))).toEqual([false, false]);
  });

  test("an import follows a backup that is brought up to date", async () => {
    const { cli, json, folder } = await poisoned();
    for (let round = 0; round < 3; round++) {
      await cli(`write ${PATH}`, { input: `round ${round}` });
      expect((await cli(`backup ${folder}/copy.db`)).code).toBe(0);
      expect(await json(`import ${folder}/copy.db --store sqlite:new.db`)).toMatchObject({ skipped: [] });
    }
    expect(await json("journal --store sqlite:new.db")).toEqual(await json(`journal --store sqlite:${folder}/copy.db`));
    expect((await cli(`cat ${PATH} --store sqlite:new.db`)).out).toBe("round 2");
  });

  test("an import can be repeated, and lists what the store has a history of its own for", async () => {
    const { cli, json, folder } = await poisoned();
    for (let round = 0; round < 2; round++) await cli(`backup ${folder}/copy.db`);
    for (let round = 0; round < 2; round++)
      expect((await cli(`import ${folder}/copy.db --store sqlite:new.db`)).code).toBe(0);
    expect(await json(`log ${PATH} --store sqlite:new.db`)).toEqual(await json(`log ${PATH}`));
    await cli(`write ${PATH} --store sqlite:other.db`, { input: "its own" });
    const merged = await cli(`import ${folder}/copy.db --store sqlite:other.db`);
    expect(merged).toMatchObject({ code: 6, out: expect.stringContaining("store users/alice: ") });
    expect((await cli(`cat ${PATH} --store sqlite:other.db`)).out).toBe("its own");
  });
});

test("a run id that two tenants used is explained by tenant, and reverted only when told whose", async () => {
  const { cli, json, workspace } = await project({ routes: { "/m/": { type: "store", namespace: ["{tenantId}"] } } });
  for (const tenantId of ["acme", "globex"]) await workspace.as({ tenantId, runId: "ticket" }).write("/m/a", tenantId);
  expect((await cli("explain ticket")).out).toMatch(/v1 +\/m\/a +tenant acme\n +v1 +\/m\/a +tenant globex/);
  expect(await cli("revert ticket --yes")).toMatchObject({ code: 2, err: expect.stringContaining("--everyone") });
  expect((await cli("revert ticket --yes --tenant initech")).code).toBe(3);
  expect(await json("revert ticket --yes --tenant acme")).toEqual({ reverted: ["/m/a"], conflicts: [] });
  expect((await cli("cat /m/a --tenant globex")).out).toBe("globex");
  expect((await json("revert ticket --yes --everyone")).reverted).toEqual(["/m/a"]);
});

test("erase shows its dry run before it asks, names what it leaves, and takes that in with --also", async () => {
  const { cli, json, workspace } = await project({ routes: { "/m/": { type: "store", namespace: ["{userId}"] } } });
  await workspace.as({ userId: "7" }).write("/m/a", "x");
  await workspace.store.put(["7", "orders"], "a", {});
  const asked = await cli("erase --user 7");
  expect(asked.code).toBe(10);
  expect(asked.err).toContain((await cli("erase --user 7 --dry-run")).out);
  expect(asked.err).toMatch(/store:7 at \/m +1 file\n.*--also.*\n +store:7\/orders /);
  expect(await json("erase --user 7 --yes")).toMatchObject({ files: 1, left: [{ namespace: ["7", "orders"] }] });
  expect((await cli("erase --user 7 --yes --also 7/orders")).code).toBe(2);
  expect((await cli("erase --user 7 --yes --also store:7/oders")).code).toBe(3);
  expect(await json("erase --user 7 --yes --also store:7/orders")).toMatchObject({ files: 1 });
});

test("a request is shown and decided only if it is of the tenant and the user that the flags name", async () => {
  const { cli, agent, workspace } = await project();
  const { approvalId } = await agent.write("/memories/final.md", "x").catch((error) => error);
  for (const verb of ["show", "approve", "reject"])
    for (const flag of ["--tenant globex", "--user bob", "--thread t2"])
      expect((await cli(`approvals ${verb} ${approvalId} ${flag}`)).code).toBe(3);
  expect((await workspace.approvals.get(approvalId)).status).toBe("pending");
  expect((await cli(`approvals approve ${approvalId} --tenant acme --user alice`)).code).toBe(0);
});
