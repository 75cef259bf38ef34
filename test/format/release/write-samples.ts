// Has cairnfs 0.1.0 (commit 96bedf6) write the samples in ../v1-engines, given the folder of a built checkout of it:
//   node scripts/with-servers.ts postgres,mysql,redis,mongodb -- node test/format/release/write-samples.ts FOLDER
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { brotliCompressSync, constants } from "node:zlib";
import { urlVariable } from "../../../scripts/servers/index.ts";
import { DUMPS, loadDump, packFolder, SAMPLES } from "./dumps.ts";
import * as scenario from "./scenario.ts";

const released = (path) => import(pathToFileURL(resolve(process.argv[2], "dist", path)));
const library = await released("index.js");
const { copyStore } = await released("import/index.js");
const { openEngine } = await released("engines/open.js");

if (existsSync(SAMPLES)) throw new Error("The samples exist, and must never change.");
mkdirSync(SAMPLES);
const scratch = mkdtempSync(join(tmpdir(), "cairnfs-"));

function save(name, content) {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 9, [constants.BROTLI_PARAM_LGWIN]: 24 };
  writeFileSync(join(SAMPLES, `${name}.br`), brotliCompressSync(content, { params }));
}

/** Like a process that dies after it has changed a file: no commit that would settle an intent gets through. */
async function dyingEngine(url) {
  const { commitOnGuesses, ...engine } = await openEngine(url);
  const settlesIntent = ({ deletes }) => deletes.some((key) => key.startsWith("i"));
  const commit = (changes) => (settlesIntent(changes) ? Promise.reject(new Error("died")) : engine.commit(changes));
  return { ...engine, commit };
}

for (const [engine, { file, create, dump }] of Object.entries(DUMPS)) {
  const place = process.env[urlVariable(engine)] ?? scratch;
  const [url, disk] = [await create(place), mkdtempSync(join(scratch, "disk-"))];
  const now = scenario.clock(scenario.WRITTEN_AT);
  const pruning = await scenario.openWorkspace(library, url, disk, { now, retention: { maxVersions: 1 } });
  await scenario.fillWithPruning(pruning);
  await pruning.close();
  const workspace = await scenario.openWorkspace(library, url, disk, { now });
  await scenario.fillBeforeBackup(library, workspace);
  const earlierHead = await workspace.head();
  if (engine === "sqlite") {
    const backup = create(place);
    await copyStore(workspace.store, backup);
    save("backup.db", await dump(backup));
    // The second copy moves the first reads to chains of their own. The later reads are still in the callers' chains.
    await scenario.lookInside(await scenario.openWorkspace(library, backup, disk, { now }), "looked-first");
    await copyStore(workspace.store, backup);
    await scenario.lookInside(await scenario.openWorkspace(library, backup, disk, { now }), "looked-last");
    save("backup-that-was-read.db", await dump(backup));
  }
  await scenario.fillAfterBackup(workspace);
  const dying = await scenario.openWorkspace(library, dyingEngine(url), disk, { now });
  await scenario.leaveIntents(dying);
  const head = await workspace.head();
  // The stores are still open, so that some commits are only in the engine's log.
  const dumped = Buffer.from(await dump(url));
  save(file, dumped);
  await Promise.all([workspace.close(), dying.close()]);

  const answers = { earlierHead, head, disk: packFolder(disk) };
  const loaded = await scenario.openWorkspace(library, await loadDump(engine, place, dumped), disk);
  answers.record = await scenario.recordOf(loaded);
  answers.contents = await scenario.contentsOf(loaded);
  save(`${engine}-answers.json`, JSON.stringify(answers));
  if (engine === "sqlite")
    save("export.json", JSON.stringify(await loaded.export({ tenantId: "acme", userId: "ann" })));
  await loaded.close();
}
rmSync(scratch, { recursive: true });
