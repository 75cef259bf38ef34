import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { describe, expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION } from "../../src/ledger/format/records.ts";
import { pathsOf, textOf, times } from "../../src/testing/fixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { BYTES, CALLER, edited, LONG_TEXT, logLine, openSample, SINCE_FORMAT_2, STORES } from "./sample.ts";

describe.each(times(FORMAT_VERSION, (index) => index + 1))("format version %i", (version) => {
  test.each(Object.entries(STORES))("the committed %s sample opens whole, and takes changes", async (scheme, name) => {
    const folder = scratchFolder();
    cpSync(join(import.meta.dirname, `v${version}`), folder, { recursive: true });
    const workspace = await openSample(`${scheme}:${join(folder, name)}`, join(folder, "disk"));
    onTestFinished(() => workspace.close());
    const files = workspace.as(CALLER);

    expect(await pathsOf(files.glob("**"))).toEqual([
      "/draft.md",
      "/memories/notes/a.md",
      "/memories/prefs.json",
      "/shared/log",
      "/shared/logo.png",
    ]);
    expect([
      await textOf(files, "/memories/notes/a.md"),
      await textOf(files, "/shared/log"),
      await files.readBytes("/shared/logo.png"),
    ]).toEqual([LONG_TEXT, "one\ntwo\n", BYTES]);
    expect((await files.grep("深色")).matches).toHaveLength(1);
    expect(await workspace.store.get(["users", CALLER.userId], "prefs")).toMatchObject({
      value: { theme: "dark" },
      expiresAt: expect.any(String),
    });
    expect((await files.read("/disk/old.md", { version: 1 })).text).toBe("deleted since");
    expect(await workspace.explain("run")).toMatchObject({
      read: { length: 1 },
      changed: { length: 5 },
      approvals: [{ status: "pending" }],
    });

    await workspace.approvals.approve((await workspace.approvals.list())[0].id, { by: "dana" });
    expect(await textOf(files, "/shared/report.md")).toBe("final");
    expect((await files.write("/disk/old.md", "")).version).toBe(3);
    const head = JSON.parse(readFileSync(join(folder, `${scheme}-head.json`), "utf8"));
    expect(await workspace.verify({ head })).toEqual({ ok: true, problems: [] });
  });
});

test("what format 2 added opens whole", async () => {
  const folder = scratchFolder();
  cpSync(join(import.meta.dirname, "v2", STORES.sqlite), join(folder, STORES.sqlite));
  const store = await openStore(`sqlite:${join(folder, STORES.sqlite)}`);
  onTestFinished(() => store.close());
  const rows = JSON.stringify(await store.ledger.rows({ from: "!", to: "~" }));
  for (const field of ["delta", "patch", "zstd", "series", "lane", "emptied", "gap"])
    expect(rows).toContain(`"${field}`);

  const files = new Workspace({ store, backend: new StoreBackend({ namespace: SINCE_FORMAT_2 }) }).as();
  for (const version of times(6, (index) => index + 1))
    expect((await files.read("/edited", { version })).text).toBe(edited(version));
  expect([await textOf(files, "/edited"), await textOf(files, "/log")]).toEqual([
    edited(6),
    times(70, logLine).join(""),
  ]);
  expect((await files.grep("line 7$", { regex: true })).matches).toMatchObject([{ path: "/log", line: 8 }]);
  await files.delete("/many");
  expect(await pathsOf(files.ls("/"))).toEqual(["/edited", "/log"]);
});
