import { describe, expect, onTestFinished, test } from "vitest";
import { StoreBackend } from "../backends/store/store-backend.ts";
import { chunksOf } from "../core/concurrency.ts";
import type { Engine } from "../engines/engine.ts";
import { createFileData } from "../ledger/values.ts";
import { openStore } from "../store/store.ts";
import { Workspace } from "../workspace/workspace.ts";
import { pathsOf, times, writeAll } from "./fixtures.ts";
import { watched } from "./watched-engine.ts";

const EVERYTHING = { from: "\x01", to: "\u{10FFFF}", limit: 100_000, withData: true };

/** Gives a function that puts every row back as it is now, as a restore or a failover would. */
export async function savePoint(engine: Engine): Promise<() => Promise<void>> {
  const saved = await engine.scan(EVERYTHING);
  const savedKeys = new Set(saved.map(({ key }) => key));
  return async () => {
    const deletes = (await engine.scan(EVERYTHING)).map(({ key }) => key).filter((key) => !savedKeys.has(key));
    await engine.commit({ checks: [], puts: [], deletes });
    for (const puts of chunksOf(saved, 500)) await engine.commit({ checks: [], puts, deletes: [] });
  };
}

function workspaceOn(engine: Promise<Engine> | Engine): Promise<Workspace> {
  const backend = new StoreBackend({ namespace: ["files"] });
  return openStore(engine).then((store) => new Workspace({ store, backend }));
}

/** What every kind of cached read says. */
async function answersOf(workspace: Workspace) {
  const [files, { store }] = [workspace.as({ userId: "alice" }), workspace];
  const answers = {
    glob: await pathsOf(files.glob("*.md")),
    grep: (await files.grep("needle")).matches,
    grepAgain: (await files.grep("needle")).matches,
    search: (await files.search("needle ghost")).hits,
    memory: (await files.memory()).text,
    filtered: (await store.search({ filter: { content: { $gte: "needle" } } })).items,
    ranked: (await store.rank({ query: "needle ghost" })).items,
  };
  await workspace.journal.flush();
  return answers;
}

export function rewindCases(open: () => Engine | Promise<Engine>): void {
  /** `expectRight` compares the running process with one that has nothing cached. */
  async function setUp(fillers: number) {
    const inner = await open();
    const { engine, watch } = watched(inner);
    const [running, other] = [await workspaceOn(engine), await workspaceOn(watched(inner).engine)];
    onTestFinished(async () => {
      await Promise.all([running.close(), other.close()]);
      await inner.close();
    });
    const files = running.as({ userId: "alice" });
    const contents = Object.fromEntries(times(fillers, (index) => [`/filler${index}`, "filler"]));
    await writeAll(files, { ...contents, "/AGENTS.md": "needle first\n", "/gone.md": "needle stays" });
    const expectRight = async () => {
      const answers = await answersOf(running);
      expect(answers).toEqual(await answersOf(await workspaceOn(watched(inner).engine)));
      return answers;
    };
    return { running, files, other: other.as({ userId: "bob" }), watch, expectRight, rewind: await savePoint(inner) };
  }

  describe.each([0, 260])("a database that goes back in time, with %i more files", (fillers) => {
    test("is read rightly once its new history has outgrown the lost one", async () => {
      const { running, files, expectRight, rewind } = await setUp(fillers);
      await files.write("/ghost.md", "needle ghost");
      await files.append("/AGENTS.md", "ghost one\n");
      await files.delete("/gone.md");
      await running.store.put(["files"], "/value.md", { ...createFileData("same"), note: "ghost" });
      await answersOf(running);
      await rewind();
      await files.write("/new.md", "needle new");
      await files.append("/AGENTS.md", "other one\n");
      await running.store.put(["files"], "/value.md", { ...createFileData("same"), note: "other" });
      for (const text of ["1", "2", "3"]) await files.write("/later", text);
      const { glob, memory } = await expectRight();
      expect(glob).toEqual(["/AGENTS.md", "/gone.md", "/new.md", "/value.md"]);
      expect(memory).toContain("other one");
      await files.edit("/AGENTS.md", "other", "edited");
      expect((await running.verify()).problems).toEqual([]);
    });

    test("loses no content to a clean-up that began before it", async () => {
      const { running, files, watch } = await setUp(fillers);
      const text = "long ".repeat(200);
      await files.write("/long", text);
      const rewind = await savePoint(running.store.ledger.engine);
      await files.write("/long", "short");
      const pruning = new Workspace({ store: running.store, retention: { maxVersions: 1 } });
      // The clean-up lists the blobs, then the versions that use them, and then reads the heads again.
      const goBack = () => rewind().then(() => files.write("/a", "1").then(() => files.write("/a", "2")));
      watch.once("bs", async () => watch.once("hs", goBack));
      await pruning.gc();
      expect([watch.isWaiting, (await running.verify()).problems]).toEqual([false, []]);
    });

    test("leaves no trace of a write that a reader met half way", async () => {
      const { running, files, other, watch, expectRight, rewind } = await setUp(fillers);
      const readers = [() => files.glob("*.md"), () => files.search("needle"), () => running.store.search()];
      for (const read of readers) {
        await files.write("/changed.md", "needle");
        await running.journal.flush();
        const rewindHere = await savePoint(running.store.ledger.engine);
        // The write lands after the reader has seen the head, and before it reads the items.
        watch.once("f", () => other.write("/changed.md", "needle ghost").then(() => other.write("/ghost.md", "ghost")));
        await read();
        await running.journal.flush();
        await rewindHere();
        expect((await expectRight()).glob).not.toContain("/ghost.md");
        await rewind();
      }
    });
  });
}
