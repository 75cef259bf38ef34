// Ranked search beside MiniSearch. MiniSearch gives ids only; cairnfs also checks for changes, finds snippets and journals.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { openStore, StoreBackend, Workspace } from "cairnfs";
import MiniSearch from "minisearch";
import { type CorpusFile, corpus, scattered, WORDS } from "../corpus.ts";
import { inScratchFolder, printTable, ratio, time, timeSides } from "../measure.ts";

const QUESTION = "how is the error of a stream request handled";
const ROUNDS = 200;

async function openFiles(folder: string) {
  const backend = new StoreBackend({ namespace: ["bench"] });
  const workspace = new Workspace({ store: await openStore(`sqlite:${folder}/store.db`), backend });
  return { workspace, files: workspace.as({ userId: "bench" }) };
}

/** From opening the database to the first answer, in a process that has never searched. */
function firstAnswerMs(folder: string): number {
  return Number(execFileSync(process.execPath, [...process.execArgv, fileURLToPath(import.meta.url), folder]));
}

/** Three words from each of some files, so that no query is asked twice. */
function queriesFrom(texts: CorpusFile[]): string[] {
  return Array.from({ length: ROUNDS }, (_, step) => {
    const words = texts[scattered(step, texts.length)]?.text.match(/\b[a-z]{4,}\b/g) ?? [];
    return [0.2, 0.5, 0.8].map((share) => words[Math.floor(words.length * share)] ?? WORDS.common).join(" ");
  });
}

async function compare(folder: string, count: number): Promise<void> {
  const texts = corpus(count);
  const { workspace, files } = await openFiles(folder);
  await Promise.all(texts.map(({ path, text }) => files.write(path, text)));
  const peer = new MiniSearch<CorpusFile>({ idField: "path", fields: ["text"] });
  const built = await time(() => [peer.addAll(texts), peer.search(QUESTION)], 1);
  const firstEver = firstAnswerMs(folder);
  const restarted = [0, 1, 2].map(() => firstAnswerMs(folder)).sort((a, b) => a - b)[1] as number;
  const rows = [
    ["first answer ever", built, firstEver, ratio(built, firstEver)],
    ["first answer after a restart", built, restarted, ratio(built, restarted)],
  ];

  for (const word of [WORDS.rare, WORDS.common]) {
    const { hits } = await files.search(word, { limit: count });
    assert.deepEqual(new Set(hits.map((hit) => hit.path)), new Set(peer.search(word).map((hit) => hit.id)));
  }
  const queries = queriesFrom(texts);
  const cases: [string, (step: number) => string][] = [
    ["three words, each query new", (step) => queries[step] as string],
    ["a question of nine words", () => QUESTION],
    ["a word in a tenth of the files", () => WORDS.common],
    ["a word in five files", () => WORDS.rare],
  ];
  const settle = () => workspace.journal.flush();
  for (const [name, queryAt] of cases) {
    const [theirs = 0, ours = 0] = await timeSides(
      [
        { call: (step) => peer.search(queryAt(step)).slice(0, 10) },
        { call: (step) => files.search(queryAt(step)), settle },
      ],
      ROUNDS,
    );
    rows.push([name, theirs, ours, ratio(theirs, ours)]);
  }
  const rewritten = (step: number): CorpusFile => ({
    path: texts[step]?.path as string,
    text: `${texts[step]?.text} again`,
  });
  const [theirs = 0, ours = 0] = await timeSides(
    [
      { call: (step) => [peer.replace(rewritten(step)), peer.search(queries[step] as string)] },
      {
        call: (step) =>
          files.write(rewritten(step).path, rewritten(step).text).then(() => files.search(queries[step] as string)),
        settle,
      },
    ],
    50,
  );
  rows.push(["a write, then three words", theirs, ours, ratio(theirs, ours)]);
  printTable(`Ranked search, ${count} files, ms per call`, ["", "MiniSearch", "cairnfs, SQLite", "ratio"], rows);
  await workspace.close();
}

const [restartIn] = process.argv.slice(2);
if (restartIn) {
  const start = performance.now();
  const { workspace, files } = await openFiles(restartIn);
  assert.equal((await files.search(QUESTION)).hits.length, 10);
  console.log(performance.now() - start);
  await workspace.close();
} else {
  for (const count of [100, 10_000]) await inScratchFolder((folder) => compare(folder, count));
}
