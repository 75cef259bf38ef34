// Node spends longer finding and linking modules than a command spends working, so this joins them, in dist/.
//
// The modules that every command needs become one file, and each of them is replaced by a file that re-exports its
// part. So there is still one copy of every class, whether it is reached from the command, a config or an application.
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const dist = resolve(process.argv[2] ?? join(root, "dist"));
const library = join(dist, "core", "library.js");

/** Small packages that every command needs. Their licences are copied with them. */
const INLINED = { commander: "LICENSE", "lru-cache": "LICENSE.md", "sorted-btree": "LICENSE" };
/** `require` is quicker than `import`, for Node's own modules too. */
const REQUIRED = { "better-sqlite3": 'export default require("better-sqlite3");' };
const PRELUDE = `import { createRequire as createBundleRequire } from "node:module";
const require = createBundleRequire(import.meta.url);`;

const COMMON = { bundle: true, format: "esm", platform: "node", target: "node26", absWorkingDir: dist };

function specifier(folder, file) {
  return `./${relative(folder, file).split(sep).join("/")}`;
}

/** Importing one of Node's modules reads all its members, and some of those load further modules. */
function builtin(name) {
  const members = Object.keys(createRequire(import.meta.url)(name));
  const onUse = (member) => `/* @__PURE__ */ (() => require("${name}")${member})()`;
  const named = members.map((member) => `export const ${member} = ${onUse(`.${member}`)};`);
  return [...named, `export default ${onUse("")};`].join("\n");
}

/** Takes in the files that `isInside` accepts, and points every other import at its file from `folder`. */
function boundary(folder, isInside, licences = new Set()) {
  const isOurs = (file) => file.startsWith(dist + sep);
  const setup = (bundler) => {
    bundler.onResolve({ filter: /./ }, ({ path, resolveDir, kind, namespace }) => {
      if (path in INLINED) licences.add(path);
      if (path in INLINED || kind === "entry-point") return undefined;
      if (namespace !== "required" && (path in REQUIRED || (isBuiltin(path) && kind === "import-statement")))
        return { path, namespace: "required" };
      if (!path.startsWith(".")) return { path, external: true };
      const file = resolve(resolveDir, path);
      return isOurs(file) && !isInside(file, kind) ? { path: specifier(folder, file), external: true } : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({
      contents: REQUIRED[path] ?? builtin(path),
    }));
    // A module that looks for files beside itself must still find them after it has moved.
    bundler.onLoad({ filter: /\.js$/, namespace: "file" }, ({ path }) => {
      const url = `new URL(${JSON.stringify(specifier(folder, path))}, import.meta.url).href`;
      return isOurs(path) ? { contents: readFileSync(path, "utf8").replaceAll("import.meta.url", url) } : undefined;
    });
  };
  return { name: "boundary", setup };
}

async function bundle(outfile, input, isInside) {
  const licences = new Set();
  const { outputFiles } = await build({
    ...COMMON,
    ...input,
    outfile,
    write: false,
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 120,
    // With `node --enable-source-maps`, a stack trace names the TypeScript files.
    sourcemap: "linked",
    sourcesContent: false,
    banner: { js: PRELUDE },
    plugins: [boundary(dirname(outfile), isInside, licences)],
  });
  const notices = [...licences].map(
    (name) => `\n/*! Includes ${name}:\n\n${readFileSync(join(root, "node_modules", name, INLINED[name]), "utf8")}*/\n`,
  );
  for (const { path, text } of outputFiles) writeFileSync(path, path === outfile ? text + notices.join("") : text);
}

/** Our modules that the entry points load at once, each with the names that it exports. */
async function loadedBy(entryPoints) {
  const inspect = async (options) =>
    (await build({ ...COMMON, outdir: dist, write: false, metafile: true, ...options })).metafile;
  const { inputs } = await inspect({ entryPoints, plugins: [boundary(dist, (_, kind) => kind !== "dynamic-import")] });
  const files = Object.keys(inputs).filter((file) => !/^(?:\.\.|\w+:)/.test(file));
  const { outputs } = await inspect({ entryPoints: files, bundle: false });
  return Object.values(outputs).map(({ entryPoint, exports }) => ({ file: join(dist, entryPoint), exports }));
}

const modules = await loadedBy(["./index.js", "./config/config-file.js", "./core/version.js"]);
const isJoined = (file) => modules.some((module) => module.file === file);

function reexport(index, from, spell) {
  const names = modules[index].exports.map((name) => spell(name, `${name}$${index}`));
  return `export { ${names.join(", ")} } from "${from}";\n`;
}

const everything = modules.map(({ file }, index) =>
  reexport(index, specifier(dist, file), (name, alias) => `${name} as ${alias}`),
);
await bundle(library, { stdin: { contents: everything.join(""), resolveDir: dist } }, isJoined);
for (const [index, { file }] of modules.entries()) {
  writeFileSync(
    file,
    reexport(index, specifier(dirname(file), library), (name, alias) => `${alias} as ${name}`),
  );
  rmSync(`${file}.map`);
}

// SQLite stays apart from the library, which loads no database driver. An action is in the command's file, and is
// evaluated only when it runs. What else is loaded on demand, such as the servers, stays where it is.
const actions = join(dist, "cli", "actions", sep);
for (const entry of [join(dist, "engines", "sqlite.js"), join(dist, "cli", "main.js")]) {
  const isOwn = (file, kind) =>
    kind === "dynamic-import" ? file.startsWith(actions) : file.startsWith(dirname(entry) + sep);
  await bundle(entry, { entryPoints: [entry] }, (file, kind) => isJoined(file) || isOwn(file, kind));
}
chmodSync(join(dist, "cli", "main.js"), 0o755);
