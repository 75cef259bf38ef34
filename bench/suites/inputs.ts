// Every file operation on each of bench/inputs.ts. SQLite gets them whole, and the other engines a tenth of the files.
// A server engine takes part under scripts/with-servers.ts.
import { deepStrictEqual, ok } from "node:assert";
import { join, posix } from "node:path";
import { type Files, openStore, StoreBackend, Workspace } from "cairnfs";
import { deepAgentsBackend } from "cairnfs/deepagents";
import type { BackendProtocolV2 } from "deepagents";
import { SERVER_NAMES, urlVariable } from "../../scripts/servers/index.ts";
import { type CorpusFile, scattered } from "../corpus.ts";
import { type Input, inputs, OPEN } from "../inputs.ts";
import { figure, inScratchFolder, printTable, ratio, timeSides } from "../measure.ts";
import { deepagentsOnDisk } from "../peers.ts";

type Backend = Required<BackendProtocolV2>;
type Answer = { error?: string; files?: { path: string }[]; matches?: { path: string; line: number }[] };

/** What the peer can do too is called on both through deepagents' protocol. */
type Operation = { name: string; calls: number } & (
  | { shared(backend: Backend, step: number): Answer | Promise<Answer> }
  | { own(files: Files, step: number): Promise<unknown>; peer?(backend: Backend, step: number): unknown }
);

const ROOT = "/input";
const SCANS = 4;

function operationsOn({ files, glob, literal, regex, otherCase }: Input): Operation[] {
  const pathAt = (step: number): string => ROOT + (files[scattered(step, files.length)] as CorpusFile).path;
  const textAt = (step: number): string => (files[scattered(step, files.length)] as CorpusFile).text;
  const some = Math.min(files.length, 100);
  const grep = { path: ROOT, limit: Infinity };
  return [
    { name: "write", calls: files.length, shared: (backend, step) => backend.write(pathAt(step), textAt(step)) },
    {
      name: "read, whole",
      calls: some,
      own: (ours, step) => ours.read(pathAt(step)),
      peer: (backend, step) => backend.readRaw(pathAt(step)),
    },
    { name: "read, 100 lines", calls: some, shared: (backend, step) => backend.read(pathAt(step), 0, 100) },
    { name: "edit", calls: some, shared: (backend, step) => backend.edit(pathAt(step), OPEN, "review-status: done") },
    { name: "append", calls: some, own: (ours, step) => ours.append(pathAt(step), "One more line.\n") },
    { name: "history", calls: some, own: (ours, step) => ours.history(pathAt(step)) },
    { name: "restore", calls: some, own: (ours, step) => ours.restore(pathAt(step), 1) },
    { name: "ls", calls: SCANS, shared: (backend, step) => backend.ls(posix.dirname(pathAt(step))) },
    { name: "glob, the first", calls: 1, shared: (backend) => backend.glob(glob, ROOT) },
    { name: "glob", calls: SCANS, shared: (backend) => backend.glob(glob, ROOT) },
    { name: "grep, the first", calls: 1, shared: (backend) => backend.grep(literal, ROOT) },
    { name: "grep", calls: SCANS, shared: (backend) => backend.grep(literal, ROOT) },
    { name: "grep, regex", calls: SCANS, own: (ours) => ours.grep(regex, { ...grep, regex: true }) },
    { name: "grep, ignoreCase", calls: SCANS, own: (ours) => ours.grep(otherCase, { ...grep, ignoreCase: true }) },
    { name: "copy all", calls: 1, own: (ours) => ours.copy(ROOT, "/copied") },
    { name: "move all", calls: 1, own: (ours) => ours.move("/copied", "/moved") },
    { name: "delete all", calls: 1, shared: (backend) => backend.delete(ROOT) },
  ];
}

function found({ error, files, matches }: Answer): string[] | undefined {
  ok(!error, error);
  return (files?.map(({ path }) => path) ?? matches?.map(({ path, line }) => `${path}:${line}`))?.sort();
}

/** Our time, and the peer's over it. It throws if the two found different things. */
async function measure(operation: Operation, workspace: Workspace, peer: Backend): Promise<string> {
  const files = workspace.as({ userId: "alice", threadId: "bench" });
  const settle = () => workspace.journal.flush();
  const answers: Answer[][] = [[], []];
  const calls =
    "shared" in operation
      ? [deepAgentsBackend(files), peer].map(
          (backend, side) => async (step: number) => answers[side]?.push(await operation.shared(backend, step)),
        )
      : [(step: number) => operation.own(files, step), operation.peer?.bind(undefined, peer)];
  const sides = calls.flatMap((call, side) => (call ? { call, settle: side === 0 ? settle : undefined } : []));
  const [ours = 0, theirs] = await timeSides(sides, operation.calls);
  deepStrictEqual(answers[0]?.map(found), answers[1]?.map(found), `${operation.name}: the answers differ`);
  return theirs === undefined ? figure(ours) : `${figure(ours)} (${ratio(theirs, ours)})`;
}

async function measureEngine(engine: string, url: string, share: number, peerFolder: string): Promise<void> {
  const peer = deepagentsOnDisk(peerFolder).backend as Backend;
  const store = await openStore(url);
  const header = [""];
  const rows = new Map<string, string[]>();
  for (const input of inputs(share)) {
    const workspace = new Workspace({ store, backend: new StoreBackend({ namespace: ["inputs", input.name] }) });
    header.push(`${input.name} (${input.files.length})`);
    for (const operation of operationsOn(input)) {
      const cell = await measure(operation, workspace, peer);
      rows.set(operation.name, [...(rows.get(operation.name) ?? [operation.name]), cell]);
    }
  }
  await store.close();
  printTable(`Other inputs on ${engine}, ms per call (and deepagents' time on disk over it)`, header, [
    ...rows.values(),
  ]);
}

await inScratchFolder(async (folder) => {
  const peerFolder = join(folder, "peer");
  await measureEngine("SQLite", `sqlite:${folder}/store.db`, 1, peerFolder);
  const servers = SERVER_NAMES.map((name) => [name, process.env[urlVariable(name)]] as const);
  for (const [engine, url] of [["memory", "memory:"], ["JSON files", `file:${folder}/json`], ...servers]) {
    if (url && engine !== "s3" && engine !== "mongodb-standalone") await measureEngine(engine, url, 0.1, peerFolder);
  }
});
