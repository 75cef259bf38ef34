// Random changes from two stores, against a list of every version's full text.
import { openStore, StoreBackend, Workspace } from "cairnfs";
import { copyStore } from "cairnfs/import";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";
import { watched } from "../../src/testing/watched-engine.ts";
import { pageOf } from "../../src/text/paging.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";
import { realText } from "../support/real-text.ts";
import { rowsUnder, storedText } from "../support/stored-text.ts";

const TEXT = realText(60_000);
const PATHS = ["/a", "/b", "/c"];
const MARKS = /mark\d+x/g;
const backend = new StoreBackend({ namespace: ["files"] });

class World {
  engine = memoryEngine();
  /** By path, every version, as `{ text, since, at }`. A deletion has no text, and a pruned version is `null`. */
  versions = new Map(PATHS.map((path) => [path, []]));
  time = 1e12;
  marks = 0;

  async open(cacheBytes) {
    const store = await openStore(watched(this.engine).engine, { cacheBytes, now: () => this.time });
    return new Workspace({ store, backend });
  }

  /** Text that no other change has, with a character that an edit can cut in two. */
  mark(pick) {
    return `${"文斋"[pick % 2]} mark${this.marks++}x`;
  }

  text(path) {
    return this.versions.get(path).at(-1)?.text;
  }

  add(path, text, isAppend = false) {
    const versions = this.versions.get(path);
    const last = versions.at(-1);
    const since = isAppend && last?.text !== undefined ? last.since : versions.length;
    versions.push({ text, since, at: this.time });
  }

  /** As docs/record.md says: past either limit a version goes, unless it is current or a kept append is made of it. */
  prune({ maxVersions = Infinity, maxAgeSeconds = Infinity }) {
    for (const versions of this.versions.values()) {
      const isOld = (index) => {
        const ended = versions[index + 1] ?? (versions[index].text === undefined && versions[index]);
        return ended && ended.at <= this.time - maxAgeSeconds * 1000;
      };
      const first = versions.find((one, index) => one && index >= versions.length - maxVersions && !isOld(index));
      versions.fill(null, 0, first?.since ?? versions.length);
    }
  }

  async check(workspace, pick) {
    const files = workspace.as();
    for (const [path, versions] of this.versions) {
      const kept = versions.flatMap((one, index) => (one ? index + 1 : []));
      const listed = kept.length > 0 ? await files.history(path) : [];
      expect(listed.map(({ version }) => version).reverse()).toEqual(kept);
      for (const version of kept) {
        const { text } = versions[version - 1];
        if (text !== undefined)
          expect((await files.read(path, { version })).text === text, `${path} ${version}`).toBe(true);
      }
      if (this.text(path) !== undefined) await this.checkCurrent(files, path, pick);
    }
    expect(await workspace.verify()).toEqual({ ok: true, problems: [] });
  }

  async checkCurrent(files, path, pick) {
    const text = this.text(path);
    const { totalLines } = pageOf(text, {});
    for (const offset of [0, pick % (totalLines + 2), Math.max(totalLines - 3, 0)]) {
      for (const request of [
        { offset, limit: 1 + (pick % 90) },
        { offset, maxChars: [50, 3000][pick % 2] },
      ])
        expect(await files.readPage(path, request)).toEqual(pageOf(text, request));
    }
    const lines = text.split(/[\r\n]/).filter((line) => line.includes("mark"));
    const pattern = lines[pick % lines.length]?.slice(-150) ?? "absent";
    expect((await files.grep(pattern, { path: "/" })).matches.some((match) => match.path === path)).toBe(
      text.includes(pattern),
    );
    expect((await files.read(path)).text === text).toBe(true);
  }
}

const spliced = (text, pick, added) => {
  const at = pick % (text.length + 1);
  return text.slice(0, at) + added + text.slice(at + (pick % 40));
};

const STEPS = {
  async write(world, files, { path, pick, count }) {
    if (count > 5) await STEPS.write(world, files, { path, pick: pick * 3 + 1, count: count - 35 });
    const text = world.mark(pick) + TEXT.slice(pick % 1000, (pick % 1000) + [0, 700, 5000, 40_000][pick % 4]);
    await files.write(path, text);
    world.add(path, text);
  },
  async rewrite(world, files, { path, pick, count }) {
    for (let step = 1; step <= count; step++) {
      const text = spliced(world.text(path) ?? TEXT.slice(0, 9000), pick * step, world.mark(pick + step));
      await files.write(path, text);
      world.add(path, text);
    }
  },
  async edit(world, files, { path, pick }) {
    const text = world.text(path);
    const marks = text?.match(/. mark\d+x/g);
    if (!marks) return;
    const [oldText, newText] = [marks[pick % marks.length], world.mark(pick)];
    await files.edit(path, oldText, newText);
    world.add(path, text.replace(oldText, newText));
  },
  async append(world, files, { path, pick, count }) {
    for (let step = 1; step <= count; step++) {
      const padding = (pick + step) % 61 === 0 ? 35_000 : [0, 0, 0, 0, 900][(pick + step) % 5];
      const ending = pick % 7 === 0 ? "" : ["\n", "", "\r\n\n"][(pick * step) % 3];
      const text = (pick % 7 === 0 ? "" : TEXT.slice(0, padding)) + world.mark(pick) + ending;
      await files.append(path, text);
      world.add(path, (world.text(path) ?? "") + text, true);
    }
  },
  async move(world, files, { path, to, pick }) {
    const text = world.text(path);
    if (text === undefined || path === to) return;
    await files[pick % 2 ? "move" : "copy"](path, to, { overwrite: true });
    world.add(to, text);
    if (pick % 2) world.add(path, undefined);
  },
  async delete(world, files, { path }) {
    if (world.text(path) === undefined) return;
    await files.delete(path);
    world.add(path, undefined);
  },
  async restore(world, files, { path, pick }) {
    const versions = world.versions.get(path);
    const text = versions[pick % versions.length]?.text;
    if (text === undefined) return;
    await files.restore(path, (pick % versions.length) + 1);
    world.add(path, text);
  },
};

const step = fc.record({
  kind: fc.constantFrom(...Object.keys(STEPS), "rewrite", "edit", "append", "gc", "gc"),
  side: fc.nat(1),
  path: fc.constantFrom(...PATHS),
  to: fc.constantFrom(...PATHS),
  pick: fc.noBias(fc.nat(100_000)),
  count: fc.constantFrom(1, 2, 5, 40, 70),
  retention: fc.record(
    { maxVersions: fc.constantFrom(1, 2, 4, 30), maxAgeSeconds: fc.constantFrom(1, 3, 8) },
    { requiredKeys: [], noNullPrototype: true },
  ),
});

test("every kept version reads back as it was written, and no other text stays", ALL_THE_TIME, async () => {
  const seen = new Set();
  const property = fc.property(
    fc.array(step, { minLength: 15, maxLength: 25 }),
    fc.boolean(),
    async (steps, isForgetful) => {
      const world = new World();
      const sides = [await world.open(undefined), await world.open(isForgetful ? 1 : undefined)];
      const backup = await openStore(memoryEngine());
      for (const one of steps) {
        world.time += 1000;
        const [own, other] = [sides[one.side], sides[1 - one.side]];
        if (one.kind === "gc") {
          await new Workspace({ store: own.store, backend, retention: one.retention }).gc();
          world.prune(one.retention);
          const kept = [...world.versions.values()].flat().map((version) => version?.text ?? "");
          const stored = new Set((await storedText(world.engine)).match(MARKS));
          expect(stored.difference(new Set(kept.join().match(MARKS)))).toEqual(new Set());
          for (const { value } of await rowsUnder(world.engine, ""))
            for (const form of value.match(/"(delta|patch|base64|unlike|series)"|^zstd$/g) ?? []) seen.add(form);
          await copyStore(own.store, backup);
        } else await STEPS[one.kind](world, own.as(), one);
        if (one.pick % 2 && world.text(one.path) !== undefined)
          await world.checkCurrent(other.as(), one.path, one.pick);
      }
      await world.check(await world.open(1), steps[0].pick);
      await copyStore(sides[0].store, backup);
      await world.check(new Workspace({ store: backup, backend }), steps[1].pick);
      await Promise.all([...sides, backup].map((side) => side.close()));
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.CAIRNFS_SEED ?? 13),
    numRuns: effort(25, 1000),
    endOnFailure: true,
  });
  expect([...seen].sort().join()).toBe('"base64","delta","patch","series","unlike",zstd');
});
