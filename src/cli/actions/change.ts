import { CairnError, hasCode } from "../../core/errors.ts";
import { nameOf, parsePath } from "../../core/path.ts";
import { decode, UTF8 } from "../../core/text.ts";
import type { Files } from "../../workspace/files.ts";
import type { Stat } from "../../workspace/operations/read.ts";
import { counted, someOf } from "../format.ts";
import type { Invocation } from "../invocation.ts";

export interface TransferFlags {
  overwrite?: boolean;
}

export function statOrNothing(files: Files, path: string): Promise<Stat | undefined> {
  return files.stat(path).catch((error) => {
    if (hasCode(error, "not_found")) return undefined;
    throw error;
  });
}

/** Every file beneath a directory, whatever .gitignore says. */
export async function filesBeneath(files: Files, path: string): Promise<string[]> {
  const { entries, truncated } = await files.glob("**", { path, limit: Infinity, gitignore: false });
  if (truncated) throw new CairnError("unavailable", { path, hint: "A folder beneath it cannot be read." });
  return entries.map((entry) => entry.path);
}

/** A file goes into a directory that is named as its target. */
export async function targetOfFile(files: Files, name: string, to: string): Promise<string> {
  const isDirectory = to.endsWith("/") || (await statOrNothing(files, to))?.type === "directory";
  return isDirectory ? `${to}/${name}` : to;
}

export async function write(
  call: Invocation,
  [path]: [string],
  options: { append?: boolean; ifVersion?: number },
): Promise<void> {
  parsePath(path);
  const bytes = await call.terminal.readInput();
  const { files } = await call.open({ create: true });
  const ifVersion = options.ifVersion === 0 ? null : options.ifVersion;
  const written = options.append
    ? await files.append(path, decode(bytes, UTF8, "The input"), { ifVersion })
    : await files.write(path, bytes, { ifVersion });
  await call.show(written, () => [`Wrote ${written.path}, version ${written.version}.`]);
}

export async function rm(call: Invocation, [named]: [string], { dryRun }: { dryRun?: boolean }): Promise<void> {
  const { files } = await call.open();
  const preview = async () => {
    const { path, type } = await files.stat(named);
    // Deleting a link leaves what it leads to.
    const paths =
      type === "directory" && path === parsePath(named) ? await filesBeneath(files, path) : [parsePath(named)];
    return { paths, lines: [`This deletes ${counted(paths.length, "file")}:`, ...someOf(paths)] };
  };
  if (dryRun) {
    const { paths, lines } = await preview();
    return call.show({ paths }, () => lines);
  }
  await call.confirm(async () => (await preview()).lines);
  const deleted = await files.delete(named);
  await call.show(deleted, () => [`Deleted ${deleted.files > 0 ? counted(deleted.files, "file") : deleted.path}.`]);
}

export async function transfer(
  call: Invocation,
  action: "move" | "copy",
  [from, to]: [string, string],
  { overwrite }: TransferFlags,
): Promise<void> {
  const { files } = await call.open();
  const isFile = (await statOrNothing(files, from))?.type === "file";
  const target = isFile ? await targetOfFile(files, nameOf(parsePath(from)), to) : to;
  const done = await files[action](from, target, { overwrite }).catch((error) => {
    if (!hasCode(error, "exists")) throw error;
    throw new CairnError("exists", { path: error.path, hint: "Add --overwrite to replace it, or to merge into it." });
  });
  const verb = action === "move" ? "Moved" : "Copied";
  await call.show(done, () => [`${verb} ${counted(done.files, "file")} to ${done.path}.`]);
}

export function mv(call: Invocation, paths: [string, string], flags: TransferFlags): Promise<void> {
  return transfer(call, "move", paths, flags);
}
