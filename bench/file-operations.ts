import { deepStrictEqual, ok } from "node:assert";
import { type Backend, openStore, type Rules, type Store, Workspace } from "cairnfs";
import { deepAgentsBackend } from "cairnfs/deepagents";
import type { BackendProtocolV2 } from "deepagents";
import { type CorpusFile, marker, scattered, WORDS } from "./corpus.ts";
import { timeSides } from "./measure.ts";

/** Anything that speaks deepagents' backend protocol. */
export interface Contender {
  name: string;
  backend: Pick<BackendProtocolV2, "write" | "read" | "edit" | "ls" | "glob" | "grep">;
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

/** Fills every contender with the corpus and times each operation. It throws if their answers differ. */
export async function measureFileOperations(
  contenders: readonly Contender[],
  files: readonly CorpusFile[],
  { scans = 20, listings = scans * 50 }: { scans?: number; listings?: number } = {},
): Promise<Measured[]> {
  const measured: Measured[] = [];
  type Call = (backend: Contender["backend"], step: number) => Promise<Answer> | Answer;
  const measure = async (operation: string, calls: number, call: Call, per = 1): Promise<void> => {
    const checked = async (backend: Contender["backend"], step: number): Promise<void> => {
      const { error } = await call(backend, step);
      ok(!error, error);
    };
    const times = await timeSides(
      contenders.map(({ backend, settle }) => ({ call: (step: number) => checked(backend, step), settle })),
      calls,
    );
    measured.push({ operation, times: times.map((milliseconds) => milliseconds / per) });
  };
  const measureQuery = async (operation: string, calls: number, call: Call): Promise<void> => {
    const answers = [];
    for (const { backend } of contenders) answers.push(essence(await call(backend, 0)));
    for (const answer of answers) deepStrictEqual(answer, answers[0], `${operation}: the answers differ`);
    await measure(operation, calls, call);
  };
  const fileAt = (index: number): CorpusFile => files[index] as CorpusFile;
  const write: Call = (backend, index) => backend.write(fileAt(index).path, fileAt(index).text);
  const count = files.length;
  const batches = Math.floor(count / 2 / AT_ONCE);
  const singles = count - batches * AT_ONCE;
  const edits = Math.min(count, 2000);

  await measure("write", singles, write);
  const writeBatch: Call = async (backend, batch) => {
    const results = await Promise.all(
      Array.from({ length: AT_ONCE }, (_, index) => write(backend, singles + batch * AT_ONCE + index)),
    );
    return results.find((result) => result.error) ?? {};
  };
  await measure(`write, ${AT_ONCE} at a time`, batches, writeBatch, AT_ONCE);
  await measure("edit", edits, (backend, step) => {
    const index = scattered(step, count);
    return backend.edit(fileAt(index).path, marker(index), `status-${index}: done`);
  });
  // At 10,000 files each is read once, so no cache of content helps.
  await measureQuery("read", Math.max(count, 2000), (backend, step) =>
    backend.read(fileAt(scattered(step, count)).path, 0, 2000),
  );
  await measureQuery("ls of 20", listings, (backend, step) =>
    backend.ls(fileAt(scattered(step, count)).path.replace(/\/[^/]+$/, "")),
  );
  await measureQuery(`glob of ${count / 10}`, scans, (backend, step) => backend.glob(`**/*${step % 10}.md`, "/"));
  await measureQuery("grep, rare word", scans, (backend) => backend.grep(WORDS.rare, "/"));
  await measureQuery("grep, two Chinese characters", scans, (backend) => backend.grep(WORDS.chinese, "/"));
  await measureQuery("grep, word in 10% of files", scans, (backend) => backend.grep(WORDS.common, "/"));
  return measured;
}
