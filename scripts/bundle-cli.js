// Node spends longer finding and linking modules than a command spends working, so this joins them, in dist/.
//
// The modules that every command needs become one file, and each of them is replaced by a file that re-exports its
// part. So there is still one copy of every class, whether it is reached from the command, a config or an application.
import { chmodSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const dist = resolve(process.argv[2] ?? fileURLToPath(new URL("../dist", import.meta.url)));
const cli = join(dist, "cli");
const library = join(dist, "core", "library.js");
const main = join(cli, "main.js");

const common = { bundle: true, format: "esm", platform: "node", target: "node20.19", packages: "external" };

function specifier(folder, file) {
  return `./${relative(folder, file).split(sep).join("/")}`;
}

/** Leaves an import out of the bundle if `isOutside` says so, and points it at its file from `folder`. */
function leaveOut(folder, isOutside) {
  return {
    name: "leave-out",
    setup: (bundler) =>
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir, kind }) => {
        const file = resolve(resolveDir, path);
        return isOutside(file, kind) ? { path: specifier(folder, file), external: true } : undefined;
      }),
  };
}

/** A module that looks for files beside itself still finds them once it has moved to `folder`. */
function keepOwnUrl(folder) {
  return {
    name: "keep-own-url",
    setup: (bundler) =>
      bundler.onLoad({ filter: /\.js$/ }, ({ path }) => {
        const url = `new URL(${JSON.stringify(specifier(folder, path))}, import.meta.url).href`;
        return { contents: readFileSync(path, "utf8").replaceAll("import.meta.url", url) };
      }),
  };
}

/** The files that the entry points load at once. */
async function loadedBy(entryPoints) {
  const plugins = [leaveOut(dist, (_file, kind) => kind === "dynamic-import")];
  const options = { ...common, absWorkingDir: dist, outdir: dist, write: false, metafile: true, plugins };
  const { metafile } = await build({ ...options, entryPoints });
  return Object.keys(metafile.inputs).map((file) => join(dist, file));
}

async function exportsOf(files) {
  const options = { format: "esm", absWorkingDir: dist, outdir: dist, write: false, metafile: true };
  const { metafile } = await build({ ...options, entryPoints: files });
  return Object.values(metafile.outputs).map(({ entryPoint, exports }) => ({ file: join(dist, entryPoint), exports }));
}

function write(file, contents) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, contents);
}

async function bundleLibrary() {
  const files = await loadedBy(["index.js", "config/config-file.js"]);
  const modules = await exportsOf(files);
  const reexport = (index, from, spell) =>
    `export { ${modules[index].exports.map((name) => spell(name, `${name}$${index}`)).join(", ")} } from "${from}";\n`;
  const contents = modules.map(({ file }, index) =>
    reexport(index, specifier(dist, file), (name, alias) => `${name} as ${alias}`),
  );
  await build({
    ...common,
    stdin: { contents: contents.join(""), resolveDir: dist },
    absWorkingDir: dist,
    outfile: library,
    plugins: [leaveOut(dirname(library), (file) => !files.includes(file)), keepOwnUrl(dirname(library))],
  });
  for (const [index, { file }] of modules.entries())
    write(
      file,
      reexport(index, specifier(dirname(file), library), (name, alias) => `${alias} as ${name}`),
    );
  return files;
}

/** Joins an entry point, in place, with the modules that are its own. What it loads later stays in files apart. */
async function bundleEntry(entry, isOwn, joined) {
  const folder = dirname(entry);
  const { outputFiles } = await build({
    ...common,
    entryPoints: [entry],
    absWorkingDir: dist,
    outdir: folder,
    splitting: true,
    chunkNames: "[name]-[hash]",
    write: false,
    plugins: [leaveOut(folder, (file) => !isOwn(file) && !joined.includes(file)), keepOwnUrl(folder)],
  });
  for (const { path, contents } of outputFiles) write(path, contents);
}

const joined = await bundleLibrary();
// Apart from the library, which loads no database driver.
const sqlite = join(dist, "engines", "sqlite.js");
const ofSqlite = await loadedBy([sqlite]).then((files) => files.filter((file) => file.startsWith(dirname(sqlite))));
await bundleEntry(sqlite, (file) => ofSqlite.includes(file), joined);
await bundleEntry(main, (file) => file.startsWith(cli + sep), joined);
for (const folder of ["actions", "commands"]) rmSync(join(cli, folder), { recursive: true });
chmodSync(main, 0o755);
