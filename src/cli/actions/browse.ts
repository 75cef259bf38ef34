import { isUtf8 } from "node:buffer";
import { CairnError, hasCode } from "../../core/errors.ts";
import { nameOf, type Path } from "../../core/path.ts";
import { asBuffer } from "../../core/text.ts";
import { realPathOf } from "../../workspace/about-files.ts";
import { type Files, viewOf } from "../../workspace/files.ts";
import type { Entry } from "../../workspace/operations/list.ts";
import type { Written } from "../../workspace/operations/write.ts";
import { safeText } from "../escapes.ts";
import { counted, jsonPieces, table, timeOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";
import type { Line, Span } from "../terminal.ts";

function labelOf({ type }: Entry, name: string): Span {
  return type === "directory" ? [`${name}/`, "blue"] : name;
}

export async function ls(
  call: Invocation,
  [path = "/"]: [string?],
  { long, limit }: { long?: boolean; limit?: number },
): Promise<void> {
  const { files } = await call.open();
  const listing = await files.ls(path, { limit }).catch(async (error) => {
    if (!hasCode(error, "not_directory")) throw error;
    const { version: _version, mimeType: _mimeType, ...entry } = await files.stat(path);
    return { entries: [entry], truncated: false };
  });
  const details = ({ size, modifiedAt }: Entry): Span[] => (modifiedAt ? [`${size}`, timeOf(modifiedAt)] : ["-", "-"]);
  await call.show(listing, () =>
    table(listing.entries.map((entry) => [...(long ? details(entry) : []), labelOf(entry, entry.path)])),
  );
  if (listing.truncated) await call.remark("There is more: --limit cut the list short.");
}

interface Branch {
  entry: Entry;
  /** The lines that lead to it. */
  stem: string;
}

async function* branchesOf(files: Files, directory: string, depth: number, stem = ""): AsyncGenerator<Branch> {
  const { entries } = await files.ls(directory);
  const view = viewOf(files);
  for (const [index, entry] of entries.entries()) {
    const isLast = index === entries.length - 1;
    yield { entry, stem: stem + (isLast ? "└── " : "├── ") };
    if (entry.type !== "directory" || depth === 1) continue;
    const { path, mount } = view.resolve(entry.path);
    // A link may lead in a circle, and a route that lacks an identity holds nothing of this caller's.
    if (path !== entry.path || (!mount.volume && view.tree.junctionsIn(path).length === 0)) continue;
    yield* branchesOf(files, path, depth - 1, stem + (isLast ? "    " : "│   "));
  }
}

export async function tree(call: Invocation, [path = "/"]: [string?], { depth }: { depth?: number }): Promise<void> {
  const { files } = await call.open();
  const root = realPathOf(files, path);
  const branches = await Array.fromAsync(branchesOf(files, root, depth ?? Infinity));
  const routes = new Map(files.folders().map(({ path, kind, limits }) => [path, [kind, ...limits].join(", ")]));
  const routeOf = (at: string): Span[] => (routes.has(at) ? [[`  (${routes.get(at)})`, "dim"]] : []);
  const entries = branches.map(({ entry }) => entry);
  await call.show({ entries }, function* (): Generator<Line> {
    yield [[root, "blue"], ...routeOf(root)];
    for (const { entry, stem } of branches)
      yield [stem, labelOf(entry, nameOf(entry.path as Path)), ...routeOf(entry.path)];
    yield counted(entries.filter(({ type }) => type === "file").length, "file");
  });
}

/** With the version that the bytes belong to. */
export async function readVersioned(
  files: Files,
  named: string,
  wanted?: number,
): Promise<Written & { bytes: Buffer }> {
  const version = wanted ?? (await files.stat(named)).version;
  const bytes = asBuffer(await files.readBytes(named, { version }));
  return { path: realPathOf(files, named), version: version as number, bytes };
}

async function textForTerminal(files: Files, path: string, version: number | undefined): Promise<string> {
  try {
    return safeText((await files.read(path, { version })).text);
  } catch (error) {
    if (!hasCode(error, "not_text")) throw error;
    throw new CairnError("not_text", { path: error.path, hint: "Send it to a file or a pipe." });
  }
}

export async function cat(call: Invocation, [paths]: [string[]], { version }: { version?: number }): Promise<void> {
  const { files } = await call.open();
  const { terminal } = call;
  for (const path of paths) {
    if (call.options.json) {
      const { bytes, ...file } = await readVersioned(files, path, version);
      const content = isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString("base64") };
      await terminal.printJson(jsonPieces({ ...file, ...content }));
    } else if (terminal.streams.stdout.isTTY) await terminal.writeRaw(await textForTerminal(files, path, version));
    else await terminal.writeRaw(await files.readBytes(path, { version }));
  }
}
