import type { EntryType, OpenFile, Volume } from "../backends/backend.ts";
import { checkIfVersion, checkOptions } from "../core/arguments.ts";
import { chunksOf, Pacer } from "../core/concurrency.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { checkLimit } from "../core/limits.ts";
import { byPath } from "../core/order.ts";
import { isWithin, joinPaths, type Path, parsePath, stripRoot } from "../core/path.ts";
import { historyOf } from "../store/history.ts";
import { carryOut, type WriteOptions } from "./changing.ts";
import { checkMayChange, type PlannedStep } from "./plan.ts";
import { notFound, openFile, readEvent } from "./reading.ts";
import type { Target, View } from "./view.ts";

export interface Rearranged {
  path: string;
  /** How many files it took in. */
  files: number;
}

export interface TransferOptions {
  /** Replace files at the target, and merge into a directory that is there. */
  overwrite?: boolean | undefined;
}

interface Member {
  path: Path;
  /** The same entry under the name that the caller used, if that led through a link. */
  alias: Path | undefined;
  type: EntryType;
  size: number;
  volume: Volume;
}

const FILES_AT_ONCE = 32;

function aliasOf(path: Path, target: Target, rawPath: unknown): Path | undefined {
  const named = parsePath(rawPath);
  return named === target.path ? undefined : joinPaths(named, stripRoot(path, target.path));
}

/** Everything at or beneath a path. It is all or nothing, so one hidden entry refuses the whole. */
async function membersOf(view: View, target: Target, rawPath: unknown): Promise<Member[]> {
  const { path } = target;
  const type = await view.typeOf(target);
  if (!type) throw notFound(path);
  if (type !== "directory")
    return [{ path, alias: aliasOf(path, target, rawPath), type, size: 0, volume: view.volumeForFile(target) }];
  const offLimits = (): never => {
    throw new CairnError("denied", { path, hint: "It holds something that is off limits here." });
  };
  const members: Member[] = [];
  for (const { mount, volume, directory } of view.reach(target)) {
    const accept = (found: Path): boolean => view.serves(mount, found, "file");
    for (const entry of await volume.walk(directory, { everything: true, accept, skip: offLimits })) {
      const alias = aliasOf(entry.path, target, rawPath);
      if (view.policy.hides(entry.path) || (alias && view.policy.hides(alias))) offLimits();
      members.push({ path: entry.path, alias, type: entry.type, size: entry.size, volume });
    }
  }
  return members.sort(byPath);
}

function deletion({ path, alias, volume, type }: Member): PlannedStep {
  return { path, alias, volume, action: "delete", bytes: null, other: type === "other" };
}

export async function remove(view: View, rawPath: unknown, options: WriteOptions): Promise<Rearranged> {
  checkOptions(options, ["ifVersion"]);
  const ifVersion = checkIfVersion(options.ifVersion);
  const target = view.resolve(rawPath, { keepLastLink: true });
  const { path } = target;
  const members = await membersOf(view, target, rawPath);
  if (members.length === 0) checkMayChange(view, { path });
  if (ifVersion !== undefined && members[0]?.path !== path)
    throw invalidArgument("ifVersion applies to a file, not to a directory.");
  const steps = members.map((member) => ({ ...deletion(member), ifVersion }));
  const versions = await view.setup.fileTurns.run(`${target.mount.volume?.space.id}${path}`, () =>
    carryOut(view, { operation: "delete", path, steps }),
  );
  return { path, files: versions.filter((version) => version !== undefined).length };
}

/** A link or a pipe cannot be kept in another backend or in history. An empty directory simply does not carry over. */
async function checkTransferable({ path, type, volume }: Member): Promise<void> {
  if (type !== "other" || (await volume.typeOf(path)) === "directory") return;
  throw new CairnError("invalid_argument", {
    path,
    hint: "It is a link, pipe or socket. Only files and directories can be moved or copied.",
  });
}

/** Whether an interrupted move has left this very version of the file at its destination too. */
async function hasArrived(view: View, member: Member, destination: Target): Promise<boolean> {
  const volume = destination.mount.volume;
  const there = await volume?.stat(destination.path);
  if (!volume || !there) return false;
  const [newest] = await historyOf(view.ledger, volume.space.id, there.key, 1);
  const movedFromHere = newest?.action === "move" && newest.from === member.path;
  return movedFromHere && newest.fromVersion === (await member.volume.stat(member.path))?.item.version;
}

async function checkDestination(view: View, from: Target, to: Target, overwrite: boolean): Promise<void> {
  const { path } = to;
  const existing = await view.typeOf(to);
  if (existing && !overwrite)
    throw new CairnError("exists", { path, hint: "Choose another name, or ask to overwrite." });
  if (isWithin(path, from.path) || isWithin(from.path, path)) {
    throw new CairnError("invalid_argument", { path, hint: `It overlaps the source, ${from.path}.` });
  }
  const isDirectory = (await view.typeOf(from)) === "directory";
  if (existing && isDirectory !== (existing === "directory"))
    throw new CairnError(isDirectory ? "not_directory" : "is_directory", { path });
}

export async function transfer(
  view: View,
  action: "move" | "copy",
  rawFrom: unknown,
  rawTo: unknown,
  options: TransferOptions,
): Promise<Rearranged> {
  checkOptions(options, ["overwrite"]);
  const overwrite = options.overwrite === true;
  const from = view.resolve(rawFrom, { keepLastLink: action === "move" });
  const to = view.resolve(rawTo);
  const members = await membersOf(view, from, rawFrom);
  checkLimit(
    "changeBytes",
    members.reduce((sum, member) => sum + member.size, 0),
    from.path,
  );

  const placed = members
    .filter((member) => member.type === "file")
    .map((member) => {
      const named = joinPaths(parsePath(rawTo), stripRoot(member.path, from.path));
      const destination = view.resolve(named);
      const step = { path: destination.path, alias: named === destination.path ? undefined : named };
      checkMayChange(view, step);
      return { member, destination, step };
    });
  const arrived = new Set<Member>();
  if (action === "move" && !overwrite && (await view.typeOf(to))) {
    for (const { member, destination } of placed) if (await hasArrived(view, member, destination)) arrived.add(member);
  }
  await checkDestination(view, from, to, overwrite || arrived.size > 0);
  for (const member of members) await checkTransferable(member);
  if (placed.length === 0) throw new CairnError("not_found", { path: from.path, hint: "It holds no files." });

  const writes: PlannedStep[] = [];
  const deletes = members.filter((member) => member.type === "other").map(deletion);
  const pacer = new Pacer();
  for (const batch of chunksOf(placed, FILES_AT_ONCE)) {
    const opened = await Promise.all(batch.map(({ member }) => openFile(member.volume, member.path)));
    for (const [index, { member, destination, step }] of batch.entries()) {
      const { bytes, key, item } = opened[index] as OpenFile;
      const volume = view.volumeForFile(destination);
      const details = { from: member.path, fromVersion: item.version, to: destination.path };
      const like = volume === member.volume ? member.path : undefined;
      const ifVersion = overwrite ? undefined : null;
      if (!arrived.has(member))
        writes.push({ ...step, volume, action, bytes, like, details, ifVersion, inherits: { shape: item.shape } });
      deletes.push({ ...deletion(member), ifVersion: item.version, details });
      if (action === "copy")
        await view.note([readEvent(action, member.path, member.volume.space.id, key, item.version)]);
    }
    if (pacer.due) await pacer.rest();
  }
  await carryOut(view, {
    operation: action,
    path: to.path,
    steps: action === "move" ? [...writes, ...deletes] : writes,
  });
  return { path: to.path, files: placed.length };
}
