import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { FolderMaker } from "../../backends/disk/attributes.ts";
import { chunksOf } from "../../core/concurrency.ts";
import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { OWNER_BITS, PRIVATE_MODES } from "../../core/modes.ts";
import { ancestorsOf, nameOf, type Path, parsePath, ROOT, segmentsOf, stripRoot } from "../../core/path.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import { attributesAt, isOnDisk, makeEmptyFolder, othersBeneath } from "../../workspace/operations/disk-entries.ts";
import { writeWithModes } from "../../workspace/operations/write.ts";
import { EXIT, Failure, failureOf } from "../failure.ts";
import { counted, someOf } from "../format.ts";
import { checkNoLink, checkVacant, writeHostFile } from "../host-files.ts";
import type { Invocation } from "../invocation.ts";
import { filesBeneath, statOrNothing, type TransferFlags, targetOfFile, transfer } from "./change.ts";

/** One file's two names. */
interface Pair {
  path: Path;
  hostPath: string;
}

/** A file or an empty folder of this machine. */
interface HostEntry extends Pair {
  isFolder: boolean;
  modes: Attributes;
}

const FILES_AT_ONCE = 32;
/** Some disks have no modes and show everything as open to all, so a copy is never left for all to change. */
const KEPT_BITS = 0o775;
/** For a new file from a backend without modes, since nobody can tell whether it is private. */
const PRIVATE_MODE = PRIVATE_MODES.file;

const modeOf = (hostPath: string): number => statSync(hostPath).mode & KEPT_BITS;
/** Executable, or hidden from others. */
const isUnusual = (mode = 0): boolean => (mode & 0o104) !== 0o004;
const leftOut = (cause: string, paths: string[]) =>
  paths.length > 0 ? [`Left out, as ${cause}:`, ...someOf(paths)] : [];

const isOnHost = (side: string): boolean => !side.startsWith("/") && !side.startsWith("tree:");
const bare = (side: string): string => side.replace(/^(?:host|tree):/, "");

/** A few at a time, so that their commits share a sync. A failure says how far it got. */
async function copyEach<T>(call: Invocation, pairs: T[], copy: (pair: T) => Promise<unknown>): Promise<void> {
  let copied = 0;
  const waiting: unknown[] = [];
  const soFar = (): string => `${copied} of ${counted(pairs.length, "file")}`;
  await call.terminal.progress("Copying", async (report) => {
    for (const batch of chunksOf(pairs, FILES_AT_ONCE)) {
      const errors = (await Promise.allSettled(batch.map(copy))).flatMap((result) =>
        result.status === "rejected" ? [result.reason] : [],
      );
      copied += batch.length - errors.length;
      const error = errors.find((candidate) => !hasCode(candidate, "approval_required"));
      if (error) throw pairs.length > 1 ? failureOf(error).and(`Copied ${soFar()} before it.`) : error;
      waiting.push(...errors);
      report(soFar());
    }
  });
  if (waiting.length === 0) return;
  if (pairs.length === 1) throw waiting[0];
  const message = `Copied ${soFar()}. The rest wait for approval: see cairnfs approvals.`;
  throw new Failure("approval_required", EXIT.awaitsApproval, message);
}

/** Links are not followed, so that a folder cannot bring in what lies outside it. */
function* hostEntriesIn(
  folder: string,
  path: string,
  skip: (hostPath: string) => void,
  own: readonly string[],
  outerModes: number[] = [],
): Generator<HostEntry> {
  // Its owner must be able to fill it.
  const mode = modeOf(folder) | OWNER_BITS;
  const folderModes = [mode, ...outerModes];
  let isEmpty = true;
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const hostPath = join(folder, entry.name);
    if (own.includes(hostPath) || !(entry.isDirectory() || entry.isFile())) {
      skip(hostPath);
      continue;
    }
    isEmpty = false;
    const inner = `${path}/${entry.name}`;
    if (entry.isDirectory()) yield* hostEntriesIn(hostPath, inner, skip, own, folderModes);
    else yield { path: parsePath(inner), hostPath, isFolder: false, modes: { mode: modeOf(hostPath), folderModes } };
  }
  if (isEmpty)
    yield { path: parsePath(path), hostPath: folder, isFolder: true, modes: { mode, folderModes: outerModes } };
}

async function copyIn(call: Invocation, from: string, to: string, { overwrite }: TransferFlags): Promise<void> {
  const isFolder = statSync(from).isDirectory();
  const { files, workspace } = await call.open({ create: true });
  const { hostPaths } = workspace.store.ledger;
  // To read the open database as a plain file would drop this process's locks on it.
  if (!isFolder && hostPaths.includes(realpathSync.native(from)))
    throw invalidArgument(`${from} belongs to the store itself. To copy the store, run "cairnfs backup".`);
  const path = parsePath(isFolder ? to : await targetOfFile(files, basename(from), to));
  const skipped: string[] = [];
  const entries: HostEntry[] = isFolder
    ? [...hostEntriesIn(realpathSync(from), path, (file) => skipped.push(file), hostPaths)]
    : [{ path, hostPath: from, isFolder, modes: { mode: modeOf(from) } }];
  const pairs = entries.filter((entry) => !entry.isFolder);

  // What can be foreseen is refused before the first file is copied.
  const wasDirectory = isFolder && (await statOrNothing(files, path))?.type === "directory";
  const taken = new Set(wasDirectory && !overwrite ? await filesBeneath(files, path) : []);
  const sources = new Map<Path, string>();
  const exists = (at: string) => new CairnError("exists", { path: at, hint: "Add --overwrite to replace it." });
  for (const pair of pairs) {
    const twin = sources.get(pair.path);
    if (twin) throw invalidArgument(`${twin} and ${pair.hostPath} would both be ${pair.path}. Rename one.`);
    if (taken.has(pair.path)) throw exists(pair.path);
    checkLimit("fileBytes", statSync(pair.hostPath).size, pair.hostPath);
    sources.set(pair.path, pair.hostPath);
  }
  const options = { ifVersion: overwrite ? undefined : null };
  await copyEach(call, pairs, async (pair) =>
    files
      .withView("write", (view) => writeWithModes(view, pair.path, readFileSync(pair.hostPath), pair.modes, options))
      .catch((error) => {
        throw hasCode(error, "exists") ? exists(pair.path) : error;
      }),
  );
  const emptyFolders: string[] = [];
  let losesModes = false;
  await files.withView("write", async (view) => {
    for (const entry of entries) {
      const isKept = await isOnDisk(view, entry.path);
      if (!entry.isFolder) losesModes ||= !isKept && isUnusual(entry.modes.mode);
      else if (isKept) await makeEmptyFolder(view, entry.path, entry.modes);
      else emptyFolders.push(entry.hostPath);
    }
  });
  const report = { path, files: pairs.length, skipped: [...skipped, ...emptyFolders] };
  await call.show({ ...report, ...(losesModes ? { modesLeftOut: true } : {}) }, () => [
    `Copied ${counted(pairs.length, "file")} to ${path}.`,
    ...leftOut("links, devices or the store's own files", skipped),
    ...leftOut("empty folders, which only a disk keeps", emptyFolders),
    ...(losesModes
      ? ["Some files are executable or private. Their modes are left out, since only a disk keeps them."]
      : []),
  ]);
}

async function copyOut(call: Invocation, from: string, to: string, { overwrite }: TransferFlags): Promise<void> {
  const { files } = await call.open();
  const source = await files.stat(from);
  const root = source.path as Path;
  const intoFolder = to.endsWith("/") || to.endsWith(sep) || statSync(to, { throwIfNoEntry: false })?.isDirectory();
  const beneath = (path: Path): string => {
    // Windows reads a backslash in a name as a step, which could lead out of the folder.
    if (sep === "\\" && /[\\:]/.test(path))
      throw new CairnError("invalid_path", { path, hint: "Windows cannot name it." });
    return resolve(to, ...segmentsOf(path));
  };
  const others =
    source.type === "directory"
      ? await files.withView("glob", (view) => othersBeneath(view, root))
      : new Map<Path, Attributes>();
  const pairs =
    source.type === "directory"
      ? ((await filesBeneath(files, root)) as Path[])
          .filter((path) => !others.has(path))
          .map((path) => ({
            path,
            hostPath: beneath(stripRoot(path, root)),
          }))
      : [{ path: root, hostPath: intoFolder ? beneath(parsePath(nameOf(parsePath(from)))) : resolve(to) }];
  const inner = [...pairs.map(({ path }) => path), ...others.keys()].map((path) => stripRoot(path, root));
  const folderPaths = [...others].flatMap(([path, { entry } = {}]) =>
    entry?.type === "folder" ? stripRoot(path, root) : [],
  );
  for (const folder of new Set([...inner.flatMap(ancestorsOf), ...folderPaths]))
    if (folder !== ROOT) checkNoLink(beneath(folder));
  for (const { hostPath } of pairs) checkVacant(hostPath, overwrite);
  const folders = new FolderMaker();
  // The folders above the source stay behind.
  const modesAbove = (path: Path, attributes?: Attributes) =>
    attributes?.folderModes?.slice(0, segmentsOf(stripRoot(path, root)).length) ?? [];
  const skipped: string[] = [];
  try {
    await copyEach(call, pairs, async ({ path, hostPath }) => {
      const bytes = await files.readBytes(path);
      const attributes = await files.withView("read", (view) => attributesAt(view, path));
      folders.make(dirname(hostPath), modesAbove(path, attributes), {});
      await writeHostFile(hostPath, [bytes], attributes?.mode ?? (existsSync(hostPath) ? undefined : PRIVATE_MODE));
    });
    for (const [path, attributes] of others) {
      const [hostPath, above] = [beneath(stripRoot(path, root)), modesAbove(path, attributes)];
      if (attributes?.entry?.type === "folder") folders.make(hostPath, [attributes.mode, ...above], {});
      else {
        folders.make(dirname(hostPath), above, {});
        skipped.push(path);
      }
    }
  } finally {
    folders.finish();
  }
  const target = source.type === "file" ? pairs[0]?.hostPath : resolve(to);
  await call.show({ path: target, files: pairs.length, skipped }, () => [
    `Copied ${counted(pairs.length, "file")} to ${target} on this machine.`,
    ...leftOut("links or devices", skipped),
  ]);
}

/** `/tmp/out` as a target was surely meant for this machine, and would quietly become a file of the thread. */
async function checkMeantForTree(call: Invocation, side: string): Promise<void> {
  const [first, ...rest] = segmentsOf(parsePath(side));
  if (rest.length === 0 || !existsSync(dirname(side))) return;
  if (await statOrNothing((await call.open()).files, `/${first}`)) return;
  throw invalidArgument(`${side} looks like a path on this machine. Write host:${side}, or tree:${side} for the tree.`);
}

export async function cp(call: Invocation, [from, to]: [string, string], flags: TransferFlags): Promise<void> {
  if (bare(from) === "" || bare(to) === "") throw invalidArgument("A path is empty.");
  if (isOnHost(from) && isOnHost(to))
    throw invalidArgument("Both paths are on this machine. A path in the tree starts with /.");
  if (isOnHost(from)) return copyIn(call, bare(from), bare(to), flags);
  for (const side of [from, to]) if (side.startsWith("/")) await checkMeantForTree(call, side);
  if (isOnHost(to)) return copyOut(call, bare(from), bare(to), flags);
  return transfer(call, "copy", [bare(from), bare(to)], flags);
}
