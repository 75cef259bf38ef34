import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { FORMAT_VERSION } from "../../src/ledger/format/records.ts";
import { addFormat2, fillSample, openSample, STORES } from "./sample.ts";

const target = join(import.meta.dirname, `v${FORMAT_VERSION}`);
if (existsSync(target)) throw new Error("This format version has its sample, which must never change.");
mkdirSync(target);
const scratch = mkdtempSync(join(tmpdir(), "cairnfs-"));

for (const [scheme, name] of Object.entries(STORES)) {
  const workspace = await openSample(`${scheme}:${join(scratch, name)}`, join(scratch, "disk"));
  await fillSample(workspace);
  // Rows mean the same on every engine, and as JSON files these would be hundreds.
  if (scheme === "sqlite") await addFormat2(workspace);
  writeFileSync(join(target, `${scheme}-head.json`), `${JSON.stringify(await workspace.head(), null, 2)}\n`);
  // Copied while it is open, so that the sample also has commits that are only in the engine's log.
  if (scheme === "sqlite") new Database(join(scratch, name)).exec(`VACUUM INTO '${join(target, name)}'`).close();
  await workspace.close();
  if (scheme === "file") cpSync(join(scratch, name), join(target, name), { recursive: true });
}
rmSync(scratch, { recursive: true });
