import * as library from "cairnfs";
import { describe, expect, onTestFinished } from "vitest";
import { openEngine } from "../../../src/engines/open.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { describeServer } from "../../support/servers.ts";
import { loadDump, readSample, unpackFolder } from "./dumps.ts";
import { contentsOf, openWorkspace, recordOf } from "./scenario.ts";

export const EVERY_ROW = { from: "\x01", to: "\u{10FFFF}", limit: 100_000 };

/** What is left of a value in JSON, as the samples' answers are. */
const plain = (value) => JSON.parse(JSON.stringify(value));

export const SOUND = { ok: true, problems: [] };

/** Later releases may add fields to an answer, but no entry may come, go or change. */
export async function expectWhole(workspace, { record, contents, head }) {
  expect(plain(await recordOf(workspace))).toMatchObject(record);
  expect(plain(await contentsOf(workspace))).toMatchObject(contents);
  expect(await workspace.verify({ head })).toEqual(SOUND);
}

async function closedAfterTest(opening) {
  const opened = await opening;
  onTestFinished(() => opened.close());
  return opened;
}

/** A fresh copy of an engine's sample, with what 0.1.0 answered about it. */
export async function loadSample(engine, place = scratchFolder(), dump = undefined) {
  const url = await loadDump(engine, place, dump);
  const answers = JSON.parse(readSample(`${engine}-answers.json`));
  const disk = scratchFolder();
  unpackFolder(disk, answers.disk);
  return {
    url,
    answers,
    disk,
    open: (options, source = url) => closedAfterTest(openWorkspace(library, source, disk, options)),
    openEngine: () => closedAfterTest(openEngine(url)),
  };
}

/** Defines tests on every durable engine. `define` gets the engine's name and a function that loads its sample. */
export function describeSamples(define, { except = [] } = {}) {
  for (const engine of ["sqlite", "file"]) describe(`on ${engine}`, () => define(engine, () => loadSample(engine)));
  for (const server of ["postgres", "mysql", "mysql9", "redis", "mongodb"]) {
    const engine = server.replace("9", "");
    if (!except.includes(server)) describeServer(server, (url) => define(engine, () => loadSample(engine, url)));
  }
}
