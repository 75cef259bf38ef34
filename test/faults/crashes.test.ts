import { once } from "node:events";
import { text as readAll } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { pathsOf, textOf } from "../../src/testing/fixtures.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";
import { startScript } from "../support/processes.ts";
import { scratchFolder } from "../support/scratch.ts";
import { reopen } from "../support/workspaces.ts";

const RECORD_CHARS = 16 * 200;
/** A fresh store now and then keeps the checks, which read everything, quick. */
const ROUNDS_PER_STORE = 10;
const isWhole = (text) => text.length % RECORD_CHARS === 0 && text === text.slice(0, 16).repeat(text.length / 16);

async function killAtSomeMoment(args, delayMs) {
  const child = startScript("test/faults/crashing-writer.ts", args);
  await once(child.stdout, "readable");
  const output = readAll(child.stdout);
  await sleep(delayMs);
  expect(child.exitCode).toBeNull();
  child.kill("SIGKILL");
  return (await output)
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

test.each([
  ["SQLite", "sqlite", "/memories"],
  ["JSON files", "file", "/memories"],
  ["disk", "sqlite", "/workspace"],
])("kill -9 under concurrent writers on %s loses and tears nothing", ALL_THE_TIME, async (_, scheme, place) => {
  let folder = "";
  for (let round = 0; round < effort(3, 200); round++) {
    if (round % ROUNDS_PER_STORE === 0) folder = scratchFolder();
    const url = `${scheme}:${folder}/store`;
    const kills = ["a", "b"].map((writer, index) =>
      killAtSomeMoment([folder, url, place, `${writer}${round}`], 30 + ((round * 37 + index * 61) % 150)),
    );
    const acknowledged = (await Promise.all(kills)).flat();

    const workspace = await reopen(folder, { url });
    const files = workspace.as({ userId: "alice" });
    await files.append(`${place}/log`, `unlocked ${round}`.padEnd(16).repeat(200));
    const records = (await textOf(files, `${place}/log`)).match(new RegExp(`.{1,${RECORD_CHARS}}`, "g"));
    expect(records.every(isWhole) && new Set(records).size === records.length).toBe(true);
    for (const { task, word, path, version } of acknowledged) {
      if (task === "append") expect(records.includes(word.repeat(200)), word).toBe(true);
      else
        expect((await files.read(path, task === "create" ? {} : { version })).text.startsWith(word), word).toBe(true);
    }
    for (const path of await pathsOf(files.glob("**", { path: place, exclude: "log" }))) {
      expect(path).toMatch(/\/(shared|new\/\w+\/\w+-\d+)$/);
      expect(isWhole(await textOf(files, path)), path).toBe(true);
    }
    expect(await workspace.journal.search({ action: "external" })).toEqual([]);
    expect((await workspace.verify()).problems).toEqual([]);
    await workspace.close();
  }
});
