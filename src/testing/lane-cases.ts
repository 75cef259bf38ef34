import { describe, expect, onTestFinished, test } from "vitest";
import { StoreBackend } from "../backends/store/store-backend.ts";
import type { Engine } from "../engines/engine.ts";
import { spaceId } from "../ledger/format/names.ts";
import { openStore } from "../store/store.ts";
import { Workspace } from "../workspace/workspace.ts";
import { pathsOf, times, writeAll } from "./fixtures.ts";
import { savePoint } from "./rewind-cases.ts";
import { watched } from "./watched-engine.ts";

const ALICE = { userId: "alice" };
const NAMESPACE = ["users", "alice"];
const SPACE = spaceId("store", NAMESPACE);

/** One store searches while three others write, each in a lane of its own. */
export function laneCases(open: () => Engine | Promise<Engine>): void {
  async function setUp(fillers: number) {
    const inner = await open();
    const opened: Workspace[] = [];
    onTestFinished(async () => {
      await Promise.all(opened.map((workspace) => workspace.close()));
      await inner.close();
    });
    async function workspaceOn(engine: Engine): Promise<Workspace> {
      const backend = new StoreBackend({ namespace: ["users", "{userId}"] });
      const workspace = new Workspace({ store: await openStore(engine), backend });
      opened.push(workspace);
      return workspace;
    }
    const { engine, watch } = watched(inner);
    const reader = await workspaceOn(engine);
    const writers: Workspace[] = [];
    for (let lane = 0; lane < 3; lane++) writers.push(await workspaceOn(watched(inner).engine));
    const files = reader.as(ALICE);

    /** What the namespace should hold. */
    let texts = new Map<string, string>();
    function filesIn(lane: number) {
      const writer = writers[lane] as Workspace;
      writer.store.ledger.lanes.moveTo(SPACE, lane);
      return writer.as(ALICE);
    }
    async function write(lane: number, path: string, text: string | null): Promise<void> {
      await (text === null ? filesIn(lane).delete(path) : filesIn(lane).write(path, text));
      if (text === null) texts.delete(path);
      else texts.set(path, text);
    }
    async function fill(): Promise<void> {
      texts = new Map(times(fillers, (index) => [`/filler${index}`, "filler"]));
      await writeAll(filesIn(0), Object.fromEntries(texts));
    }
    async function save(): Promise<() => Promise<void>> {
      await reader.journal.flush();
      const [restore, saved] = [await savePoint(inner), new Map(texts)];
      return async () => {
        await reader.journal.flush();
        await restore();
        texts = new Map(saved);
      };
    }
    const { store } = reader;
    const keysOf = ({ items }: { items: { key: string }[] }): string[] => items.map(({ key }) => key);
    const searches: (() => Promise<string[]>)[] = [
      async () => (await files.grep("needle")).matches.map(({ path }) => path),
      async () => (await files.search("needle", { limit: 99 })).hits.map(({ path }) => path),
      () => store.search({ namespace: NAMESPACE, query: "needle" }).then(keysOf),
      () => store.rank({ namespace: NAMESPACE, query: "needle", limit: 99 }).then(keysOf),
    ];
    async function expectRight(): Promise<void> {
      const paths = [...texts.keys()].sort();
      const holders = paths.filter((path) => texts.get(path)?.includes("needle"));
      expect(await pathsOf(files.glob("**/*.md"))).toEqual(paths.filter((path) => path.endsWith(".md")));
      for (const search of searches) expect((await search()).sort()).toEqual(holders);
      expect(await store.count(NAMESPACE)).toBe(texts.size);
    }
    await fill();
    return { reader, writer: writers[0] as Workspace, watch, searches, write, fill, save, expectRight };
  }

  describe.each([0, 260])("searches beside writers in several lanes, with %i more files", (fillers) => {
    test("see every write", async () => {
      const { reader, write, expectRight } = await setUp(fillers);
      const pathOf = (lane: number, round: number): string => `/d${round % 2}/${lane % 3}-${round}.md`;
      for (let round = 0; round < 4; round++) {
        // Each lane adds a file, and changes or deletes one that another lane added.
        const writes = times(3, async (lane) => {
          await write(lane, pathOf(lane, round), "a needle");
          if (round > 0) await write(lane, pathOf(lane + 1, round - 1), [null, "hay", "needle again"][lane] ?? null);
        });
        await Promise.all([...writes, reader.as(ALICE).glob("**"), reader.store.search()]);
        await expectRight();
      }
      expect((await reader.store.ledger.state(SPACE))?.heads.size).toBeGreaterThanOrEqual(3);
    });

    test("show nothing from before an erasure, though each lane is as long again", async () => {
      const { writer, write, fill, expectRight } = await setUp(fillers);
      for (const name of ["old", "new"]) {
        for (const lane of [0, 1, 2]) await write(lane, `/${name}${lane}.md`, "a needle");
        await expectRight();
        await expectRight();
        await writer.erase(ALICE);
        await fill();
      }
      await expectRight();
    });

    test("notice that one lane has gone back in time, or has gone altogether", async () => {
      const { write, save, expectRight } = await setUp(fillers);
      for (const lane of [0, 1]) await write(lane, `/${lane}.md`, "a needle");
      const rewind = await save();
      for (const [lostLane, laterLane] of [
        [1, 1],
        [1, 0],
        [2, 2],
        [2, 1],
      ] as const) {
        await write(lostLane, "/ghost.md", "a needle");
        await expectRight();
        await rewind();
        await write(laterLane, "/real.md", "a needle");
        await expectRight();
        await rewind();
      }
    });

    test("keep no trace of a lost write that they met half way, in a lane that was new", async () => {
      const { watch, searches, write, save, expectRight } = await setUp(fillers);
      await write(0, "/changed.md", "hay");
      await expectRight();
      for (const [round, search] of searches.entries()) {
        await write(1, "/changed.md", `hay ${round}`);
        const rewind = await save();
        // The write lands after the reader has seen the heads, and before it reads the items.
        watch.once("f", () => write(2, "/changed.md", "a needle"));
        await search();
        expect(watch.isWaiting).toBe(false);
        await rewind();
        await expectRight();
      }
    });
  });
}
