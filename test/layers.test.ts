// The linter keeps the layers apart. This shows that it does, on a scratch tree with every import between two folders.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "./support/scratch.ts";

const ROOT = join(import.meta.dirname, "..");
const BIOME = createRequire(import.meta.url).resolve("@biomejs/biome/bin/biome");
/** From the bottom up. Folders of one layer do not import each other. */
const LAYERS =
  "core < text engines < ledger < indexes < store < backends < workspace < import tools < shell config < adapters < console < cli testing"
    .split(" < ")
    .map((layer) => layer.split(" "));
const FOLDERS = LAYERS.flat();
const levelOf = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));

/** The paths of the files that the linter refuses. */
function refused(files) {
  const folder = scratchFolder();
  for (const name of ["biome.json", ".gitignore", "scripts/ledger-members.grit"])
    cpSync(join(ROOT, name), join(folder, name));
  for (const [path, source] of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), source);
  }
  const args = [BIOME, "lint", "--reporter=github", "--max-diagnostics=none"];
  const { stdout } = spawnSync(process.execPath, args, { cwd: folder, encoding: "utf8" });
  const paths = stdout.replaceAll("\\", "/").matchAll(/^::error .*?file=.*?(src\/[^,]+),/gm);
  return new Set(Array.from(paths, ([, path]) => path));
}

test("every folder of src has a layer", () => {
  const folders = readdirSync(join(ROOT, "src"), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(folders.map(({ name }) => name).sort()).toEqual(FOLDERS.toSorted());
});

test("an import is refused unless it points down", () => {
  const imports = FOLDERS.flatMap((from) =>
    FOLDERS.filter((to) => to !== from).flatMap((to) => [
      [`src/${from}/${to}.ts`, `export * from "../${to}/a.ts";`, levelOf(to) >= levelOf(from)],
      [`src/${from}/deep/${to}.ts`, `export type { A } from "../../${to}/deep/a.ts";`, levelOf(to) >= levelOf(from)],
    ]),
  );
  expect(refused(imports)).toEqual(new Set(imports.filter(([, , isWrong]) => isWrong).map(([path]) => path)));
});

test("only the ledger and the conformance suites reach rows and transactions", () => {
  const sources = [
    'export * from "../ledger/format/keys.ts";',
    'export * from "../ledger/commit/transaction.ts";',
    "export const a = (ledger) => ledger.transact({});",
    "export const a = (setup) => setup.ledger?.engine;",
    "export const { rows } = globalThis.ledger;",
  ];
  const files = FOLDERS.flatMap((folder) => sources.map((source, index) => [`src/${folder}/${index}.ts`, source]));
  const wrong = files.map(([path]) => path).filter((path) => !/^src\/(ledger|testing)\//.test(path));
  expect(refused(files)).toEqual(new Set(wrong));
});
