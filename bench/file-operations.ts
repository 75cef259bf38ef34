import { deepStrictEqual, ok } from "node:assert";
import { type Backend, openStore, type Rules, type Store, Workspace } from "cairnfs";
import { deepAgentsBackend } from "cairnfs/deepagents";
import type { BackendProtocolV2 } from "deepagents";
import { type CorpusFile, marker, scattered, WORDS } from "./corpus.ts";
import { printTable, ratio, timeSides } from "./measure.ts";

/** Anything that speaks deepagents' backend protocol. */
export interface Contender {
  name: string;
  backend: Pick<BackendProtocolV2, "write" | "read" | "edit" | "ls" | "glob" | "grep">;
  /** For one whose listings and searches take seconds: how many of each it makes. */
  slowQueries?: { listings?: number; scans: number };
  settle?(): Promise<void>;
  close?(): Promise<void>;
}

export interface Measured {
  operation: string;
  /** Milliseconds per call, per contender. */
  times: number[];
}

/** On default settings: history, journal and fsync are on. */
export async function cairnfsContender(
  name: string,
  source: string | Store,
  backend: Backend,
  rules?: Rules,
): Promise<Contender> {
  const workspace = new Workspace({
    store: typeof source === "string" ? await openStore(source) : source,
    backend,
    rules,
  });
  return {
    name,
    backend: deepAgentsBackend(workspace.as({ userId: "alice", threadId: "bench" })),
    settle: () => workspace.journal.flush(),
    close: () => workspace.close(),
  };
}

type Answer = {
  error?: string;
  content?: unknown;
  files?: { path: string }[];
  matches?: { path: string; line: number; text: string }[];
};

function essence({ error, content, files, matches }: Answer): unknown {
  ok(!error, error);
  return (
    files?.map((file) => file.path).sort() ??
    matches?.map(({ path, line, text }) => `${path}:${line}:${text}`).sort() ??
    String(content).trimEnd()
  );
}

const AT_ONCE = 32;
const SCANS = 50;
const LISTINGS = 1000;

export type Writer = Omit<Contender, "backend"> & { backend: Pick<Contender["backend"], "write"> };
type Call<Side extends Writer> = (backend: Side["backend"], step: number) => Promise<Answer> | Answer;

function timeCalls<Side extends Writer>(
  sides: readonly Side[],
  calls: number,
  call: Call<Side>,
  kind?: "listings" | "scans",
): Promise<number[]> {
  const timed = sides.map(({ backend, settle, slowQueries }) => ({
    async call(step: number) {
      const { error } = await call(backend, step);
      ok(!error, error);
    },
    settle,
    calls: kind && slowQueries?.[kind],
  }));
  return timeSides(timed, calls);
}

/** Fills every writer with the corpus: half of it one file at a time, and half in batches. */
export async function measureWrites(writers: readonly Writer[], files: readonly CorpusFile[]): Promise<Measured[]> {
  const batches = Math.floor(files.length / 2 / AT_ONCE);
  const singles = files.length - batches * AT_ONCE;
  const write: Call<Writer> = (backend, index) => {
    const { path, text } = files[index] as CorpusFile;
    return backend.write(path, text);
  };
  const writeBatch: Call<Writer> = async (backend, batch) => {
    const results = await Promise.all(
      Array.from({ length: AT_ONCE }, (_, index) => write(backend, singles + batch * AT_ONCE + index)),
    );
    return results.find((result) => result.error) ?? {};
  };
  return [
    { operation: "write", times: await timeCalls(writers, singles, write) },
    {
      operation: `write, ${AT_ONCE} at a time`,
      times: (await timeCalls(writers, batches, writeBatch)).map((milliseconds) => milliseconds / AT_ONCE),
    },
  ];
}

/** Fills every contender with the corpus and times each operation. It throws if their answers differ. */
export async function measureFileOperations(
  contenders: readonly Contender[],
  files: readonly CorpusFile[],
): Promise<Measured[]> {
  const measured = await measureWrites(contenders, files);
  const count = files.length;
  const pathAt = (step: number): string => (files[scattered(step, count)] as CorpusFile).path;
  const times = await timeCalls(contenders, Math.min(count, 2000), (backend, step) => {
    const index = scattered(step, count);
    return backend.edit(pathAt(step), marker(index), `status-${index}: done`);
  });
  measured.push({ operation: "edit", times });

  async function measureQuery(
    operation: string,
    calls: number,
    kind: "listings" | "scans" | undefined,
    call: Call<Contender>,
  ): Promise<void> {
    // Twice, because a first and a later grep take different ways.
    const answers = [];
    for (const { backend } of [...contenders, ...contenders.filter(({ slowQueries }) => !slowQueries)])
      answers.push(essence(await call(backend, 0)));
    for (const answer of answers) deepStrictEqual(answer, answers[0], `${operation}: the answers differ`);
    measured.push({ operation, times: await timeCalls(contenders, calls, call, kind) });
  }
  // At 10,000 files each is read once, so no cache of content helps.
  await measureQuery("read", Math.max(count, 2000), undefined, (backend, step) => backend.read(pathAt(step), 0, 2000));
  await measureQuery("ls of 20", LISTINGS, "listings", (backend, step) =>
    backend.ls(pathAt(step).replace(/\/[^/]+$/, "")),
  );
  await measureQuery(`glob of ${count / 10}`, SCANS, "scans", (backend, step) =>
    backend.glob(`**/*${step % 10}.md`, "/"),
  );
  const words = {
    "rare word": WORDS.rare,
    "two Chinese characters": WORDS.chinese,
    "word in 10% of files": WORDS.common,
  };
  for (const [name, word] of Object.entries(words))
    await measureQuery(`grep, ${name}`, SCANS, "scans", (backend) => backend.grep(word, "/"));
  return measured;
}

/** The first contender is the peer. */
export function printRatios(title: string, sides: readonly Writer[], measured: readonly Measured[]): void {
  printTable(
    `${title}, ms per call`,
    ["", ...sides.flatMap(({ name }, index) => (index ? [name, "ratio"] : name))],
    measured.map(({ operation, times: [peer = 0, ...others] }) => [
      operation,
      peer,
      ...others.flatMap((time) => [time, ratio(peer, time)]),
    ]),
  );
}

/** Measures, prints and closes. */
export async function compare(
  title: string,
  contenders: readonly Contender[],
  files: readonly CorpusFile[],
): Promise<void> {
  printRatios(title, contenders, await measureFileOperations(contenders, files));
  for (const contender of contenders) await contender.close?.();
}
