import { readdirSync, readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const folder = fileURLToPath(new URL("../src/console/web/", import.meta.url));

/** The licences of the packages that the bundle holds, which must travel with it. */
function licencesOf({ inputs }) {
  const roots = Object.keys(inputs).flatMap((input) => input.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
  const texts = [...new Set(roots)].sort().map((root) => {
    const file = readdirSync(resolve(folder, root)).find((name) => /^licen[cs]e/i.test(name));
    return `${basename(root)}\n\n${readFileSync(resolve(folder, root, file), "utf8")}`;
  });
  return Buffer.from(texts.join("\n\n"));
}

/** The console's web app, as a map from file names to bytes. */
export async function bundleConsole() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: folder,
    entryPoints: { app: "main.tsx", index: "index.html", icon: "icon.svg", styles: "styles/index.css" },
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: "out",
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox121", "safari17.5"],
    metafile: true,
    write: false,
  });
  const files = outputFiles.map(({ path, contents }) => [basename(path), contents]);
  return new Map([...files, ["licences.txt", licencesOf(metafile)]]);
}
