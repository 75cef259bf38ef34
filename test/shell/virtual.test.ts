import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execute, executeTool } from "cairnfs/shell";
import { callTool } from "cairnfs/tools";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { listen } from "../../src/adapters/http/guard.ts";
import { failure, snapshot, textOf, times, writeAll } from "../../src/testing/fixtures.ts";
import { ALICE, threePlaces } from "../support/workspaces.ts";

describe.each(["/scratch", "/memories", "/workspace"])("in %s", (folder) => {
  async function shell(contents = {}, options = {}) {
    const opened = await threePlaces(options);
    const admin = opened.workspace.admin(ALICE);
    const seeded = Object.entries({ keep: "", ...contents }).map(([name, content]) => [`${folder}/${name}`, content]);
    await writeAll(admin, Object.fromEntries(seeded));
    return {
      ...opened,
      run: (command, more = {}) => execute(opened.files, command, { cwd: folder, ...more }),
      text: (name) => textOf(admin, `${folder}/${name}`),
      bytes: async (name) => Buffer.from(await admin.readBytes(`${folder}/${name}`)),
      actions: async (name) => (await admin.history(`${folder}/${name}`)).map((entry) => entry.action),
      all: () => snapshot(admin),
    };
  }

  test.each([
    ["sort 'd/红 é.txt' | tr a-z A-Z", "A\nB\n"],
    ["grep -rn b d; find d -type f; echo d/*", "d/红 é.txt:1:b\nd/红 é.txt\nd/红 é.txt\n"],
    ["echo 中 > n; echo 文 >> n; cat n; wc -c < n", "中\n文\n8\n"],
    ["mkdir -p x/y && cd x/y && ls .. && echo z > f && cat ../y/f", "y\nz\n"],
    ["mkdir x && mv x y && ls && rmdir y && ls", "d\nkeep\ny\nd\nkeep\n"],
    ["rm d/*; ls; rmdir d; ls", "d\nkeep\nkeep\n"],
    ["cp -r d e; rm -r d; mv e f; ls f; test -e d || test -e e || echo gone", "红 é.txt\ngone\n"],
    ["echo x > /dev/null; cat /dev/null; diff <(echo a) <(echo a) && ls /", expect.not.stringContaining("dev")],
    ["t=$(mktemp) && echo a > $t && cat $t && rm $t", "a\n"],
    ["printf 'echo hi' > s; chmod +x s; ./s; /usr/bin/env echo there", "hi\nthere\n"],
    ["cat > h <<'E'\n  two\nE\ncat h", "  two\n"],
    ["tar czf t.tgz d && rm -r d && tar xzf t.tgz && cat d/*", "b\na\n"],
  ])("%s", async (command, stdout) => {
    const { run } = await shell({ "d/红 é.txt": "b\na\n" });
    expect(await run(command)).toMatchObject({ stdout, stderr: "", exitCode: 0 });
  });

  test("each file gets one version, and a temporary or unchanged one gets none", async () => {
    const { run, text, actions, workspace } = await shell({ a: "old\n", log: "0\n", same: "s\n", from: "f" });
    const command = "echo new > t; mv t a; for i in 1 2; do echo $i >> log; done; sed -i s/x/y/ same; mv from to";
    const { changed } = await run(command);
    expect(changed.map(({ path }) => path.slice(folder.length))).toEqual(["/from", "/a", "/log", "/to"]);
    expect([await text("a"), await text("log")]).toEqual(["new\n", "0\n1\n2\n"]);
    expect(await Promise.all(["a", "log", "same", "to"].map(actions))).toEqual([
      ["write", "write"],
      ["append", "write"],
      ["write"],
      ["move"],
    ]);
    expect(JSON.stringify(await workspace.journal.search({ runId: "run" }))).toContain(command);
    expect((await workspace.revert("run")).conflicts).toEqual([]);
    expect([await text("a"), await text("from")]).toEqual(["old\n", "f"]);
    expect((await workspace.verify()).ok).toBe(true);
  });

  test.each([
    "nope > a",
    "cat missing > a; echo done",
    "jq . a > t; mv t a",
    "echo x > a; f() { f; }; f",
    "echo x > a; echo y > a/b",
    "echo x > b; cat a > b/kept; rm a",
    "mkdir b; cat a > b; rm a",
    "mkdir b; cat a | tee b; rm a",
    "rm a; sleep 9",
  ])("a failure loses nothing: %s", async (command) => {
    const { run, all } = await shell({ a: "precious" });
    const before = await all();
    const { notices, changed } = await run(command, { timeoutMs: command.includes("sleep") ? 100 : undefined });
    expect([notices.join(), changed]).toEqual([expect.stringContaining("changed no file"), []]);
    expect(await all()).toEqual(before);
  });

  test.each([
    ["for f in a b; do mv $f archive/; done", { "archive/a": "1", "archive/b": "2" }],
    ["cp a b new/", { a: "1", b: "2", "new/a": "1", "new/b": "2" }],
    ["mv a b/", { a: "1", b: "2" }],
    ["mkdir d; mv a d; mv d e/", { b: "2", "e/a": "1" }],
    ["mkdir -p d o/d; mv a d/x; mv b o/d/x; mv d o", { "d/x": "1", "o/d/x": "2" }],
    ["mkdir d; mv a d; cp -r d/. .", { a: "1", b: "2", "d/a": "1" }],
    ["sed -i.bak s/1/3/ a b", { a: "3", "a.bak": "1", b: "2", "b.bak": "2" }],
    ["for f in a b; do cat $f > t; mv t out; done", { a: "1", b: "2", out: "2" }],
  ])("as in bash, or as was meant: %s", async (command, contents) => {
    const { run, all } = await shell({ a: "1", b: "2" });
    await run(command);
    const inFolder = Object.entries({ keep: "", ...contents }).map(([name, text]) => [`${folder}/${name}`, text]);
    expect(await all()).toEqual(Object.fromEntries(inFolder));
  });

  test("files that are moved to a directory which has not lasted do not replace each other", async () => {
    const { run, all } = await shell({ a: "1", b: "2" });
    const before = await all();
    await run("mkdir archive");
    await failure(run("for f in a b; do mv $f archive; done"), "invalid_argument");
    expect(await all()).toEqual(before);
  });

  test("a file can be emptied on purpose, and an exit code alone discards nothing", async () => {
    const { run, text } = await shell({ a: "1\n", b: "2\n" });
    expect((await run("diff a b > patch")).exitCode).toBe(1);
    await run(": > a");
    expect([await text("patch"), await text("a")]).toEqual([expect.stringContaining("> 2"), ""]);
    expect((await run("mkdir empty")).notices).toEqual([expect.stringContaining(`${folder}/empty`)]);
  });

  test("parallel read-modify-writes, appends and edits all land", async () => {
    const { run, text, files } = await shell({ a: times(20, (n) => `<${n}>\n`).join("") });
    await Promise.all(
      times(20, (n) =>
        n % 4 === 0
          ? files.edit(`${folder}/a`, `<${n}>`, `done ${n}`)
          : run(`sed -i 's/<${n}>/done ${n}/' a; echo ${n} >> log`),
      ),
    );
    expect(await text("a")).toBe(times(20, (n) => `done ${n}\n`).join(""));
    expect((await text("log")).trim().split("\n")).toHaveLength(15);
  });

  const rules = Object.entries({
    ro: "read-only",
    log: "append-only",
    once: "write-once",
    ask: "ask",
    vault: "deny",
  }).map(([name, access]) => ({ path: `${folder}/${name}`, access }));
  const guarded = { a: "a\n", "ro/f": "r\n", "log/f": "l\n", "once/f": "o\n", "ask/f": "q\n", "vault/f": "secret\n" };

  test.each([
    "echo x > ro/f",
    "echo x > a; echo x | tee ro/f; true",
    "cp a ro/a; rm a",
    "mv ro/f b",
    "rm -rf ro",
    "sed -i s/l/x/ log/f",
    "echo x >> once/f",
    "echo x > vault/new",
    "rm -rf ../*",
  ])("rules refuse the whole of: %s", async (command) => {
    const { run, all, workspace } = await shell(guarded, { rules });
    const before = await all();
    await failure(run(command), "denied");
    expect(await all()).toEqual(before);
    expect((await workspace.explain("run")).denied).not.toEqual([]);
  });

  test("rules judge the outcome, and hide what is denied", async () => {
    const { run, text } = await shell(guarded, { rules });
    await run("echo m >> log/f; echo n > once/new");
    expect([await text("log/f"), await text("once/new")]).toEqual(["l\nm\n", "n\n"]);
    expect((await run("ls -R; find .; grep -r . .; cat */*; rg . .; tar cf - .")).stdout).not.toMatch(/vault|secret/);
    expect(await run("cat vault/f")).toMatchObject({ stdout: "", notices: [expect.stringContaining("denied")] });
  });

  test("one approval covers the whole command", async () => {
    const { run, text, workspace } = await shell(guarded, { rules });
    const { approvalId } = await failure(run("cat a > ask/f; rm a"), "approval_required");
    expect([await text("ask/f"), await text("a")]).toEqual(["q\n", "a\n"]);
    const request = await workspace.approvals.approve(approvalId, { by: "dana" });
    expect(request).toMatchObject({ path: `${folder}/ask/f`, diff: expect.stringContaining("-q\n+a") });
    expect(await text("ask/f")).toBe("a\n");
    await failure(text("a"), "not_found");
  });

  test.each(["utf8", "utf16le"])("a %s file with a BOM reads as a clean one, and keeps its encoding", async (name) => {
    const saved = (text) => Buffer.from(`\uFEFF${text}`, name);
    const { run, bytes } = await shell({ a: saved("é,2\r\n红,1\r\n") });
    const { stdout } = await run("grep -c ^é a; cut -d, -f1 a; sha256sum a; wc -c a");
    const hash = createHash("sha256").update(await bytes("a"));
    expect(stdout).toBe(`1\né\n红\n${hash.digest("hex")}  a\n${(await bytes("a")).length} a\n`);
    await run("sed -i s/红/绿/ a; cp a copy");
    await run("echo 蓝 >> a");
    await run("tac a > t && mv t a");
    expect([await bytes("copy"), await bytes("a")]).toEqual([saved("é,2\r\n绿,1\r\n"), saved("蓝\n绿,1\r\né,2\r\n")]);
  });

  test("other bytes pass through unchanged, and are never rewritten as text", async () => {
    const raw = Buffer.from([0x61, 0, 0xfe, 0x80, 10]);
    const { run, bytes } = await shell({ raw });
    await run("cat raw > b; cat raw | base64 | base64 -d > c");
    await failure(run("sed -i s/a/b/ raw"), "not_text");
    expect(await Promise.all(["raw", "b", "c"].map(bytes))).toEqual([raw, raw, raw]);
  });
});

test("grep through the index finds what reading every file finds", async () => {
  const { files } = await threePlaces();
  await writeAll(files, {
    "/a": "tea 红茶\n",
    "/memories/d/b": Buffer.from("\uFEFFtea 红茶\n", "utf16le"),
    "/memories/d/none": "coffee\n",
    "/memories/raw": Buffer.from([...Buffer.from("tea 红茶\n"), 0xfe]),
    "/workspace/c": "tea 红茶\n",
  });
  for (const word of ["tea", "红茶"]) {
    const run = (flags) => execute(files, `echo ${word} > /memories/new; grep ${flags} ${word} /; rm /memories/new`);
    const [indexed, scanned] = [await run("-rl"), await run("-rl -e")];
    expect(indexed).toEqual(scanned);
    expect(indexed.stdout.trim().split("\n")).toHaveLength(5);
  }
});

test("a folder's own encoding is kept", async () => {
  const { files, root } = await threePlaces({ disk: { encoding: "gbk" } });
  writeFileSync(join(root, "a"), Buffer.from("baec0a", "hex"));
  expect((await execute(files, "cat /workspace/a; sed -i s/红/绿/ /workspace/a")).stdout).toBe("红\n");
  expect(readFileSync(join(root, "a"), "hex")).toBe("c2cc0a");
});

test("on disk, modes stay and removing a link leaves its target", async () => {
  const { files, root } = await threePlaces();
  mkdirSync(join(root, "d/empty"), { recursive: true });
  writeFileSync(join(root, "run.sh"), "a\n", { mode: 0o755 });
  symlinkSync("run.sh", join(root, "link"));
  symlinkSync(".", join(root, "loop"));
  const command = "find . -name '*.sh'; sed s/a/b/ link > t; mv t run.sh; rm link; rm -r d loop";
  expect(await execute(files, command, { cwd: "/workspace" })).toMatchObject({ stdout: "./run.sh\n", stderr: "" });
  expect(readdirSync(root).filter((name) => !name.startsWith("."))).toEqual(["run.sh"]);
  expect([readFileSync(join(root, "run.sh"), "utf8"), statSync(join(root, "run.sh")).mode & 0o100]).toEqual([
    "b\n",
    0o100,
  ]);
});

test("the host's files, environment and network are out of reach", async () => {
  const { files, folder, root } = await threePlaces();
  const requested = vi.fn(() => new Response("reached"));
  const server = await listen(requested);
  onTestFinished(server.close);
  vi.stubEnv("HOST_VALUE", "reached");
  onTestFinished(() => void vi.unstubAllEnvs());
  writeFileSync(join(folder, "outside"), "reached");
  symlinkSync(join(folder, "outside"), join(root, "link"));
  const command = `cat ${folder}/outside /workspace/../outside /workspace/link; env; curl ${server.url}; node -v`;
  const { stdout, exitCode } = await execute(files, command);
  expect([stdout.includes("reached"), exitCode, requested.mock.calls]).toEqual([false, 127, []]);
});

test("an outage is an error, not a missing file", async () => {
  const { files, workspace } = await threePlaces();
  await files.write("/memories/a", "a");
  await workspace.close();
  await failure(execute(files, "cat /memories/a || echo missing"), "unavailable");
});

test("time and output are bounded, and the tool says so", async () => {
  const { files } = await threePlaces();
  const call = (command, options) => callTool(executeTool(options), files, { command });
  expect(await call("while true; do ls; done > /dev/null", { timeoutMs: 50 })).toMatchObject({
    text: expect.stringContaining("ran out of time after 50 ms"),
    isError: true,
  });
  expect((await call("seq 1000; echo oops >&2", { maxOutputChars: 11 })).text).toMatch(
    /^1\n2\n3\noops\n\[There is more/,
  );
  expect(await call("echo a > /a")).toEqual({ text: "[Saved: wrote /a (version 1).]" });
  await expect(execute(files, "sleep 9", { signal: AbortSignal.timeout(20) })).rejects.toThrow(/abort/);
  expect(() => executeTool({ timeout: 5 })).toThrow(/Unknown option/);
});
