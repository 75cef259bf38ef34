import { isDeepStrictEqual } from "node:util";
import type { OpenFile } from "../../backends/backend.ts";
import { checkIfVersion, checkOptions } from "../../core/arguments.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { closedLike } from "../../core/modes.ts";
import { isWithin, joinPaths, nameOf, type Path, parentOf, parsePath, segmentsOf, stripRoot } from "../../core/path.ts";
import { composed, foldCase } from "../../core/spelling.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import { historyOf } from "../../ledger/rows/history.ts";
import { checkNewTarget } from "../gate/links.ts";
import { checkMayChange, type PlannedStep } from "../gate/plan.ts";
import { sameNameError } from "../gate/respelling.ts";
import type { Target, View } from "../gate/view.ts";
import { carryOut } from "./carry-out.ts";
import { aliasOf, deletion, type Member, membersOf } from "./members.ts";
import { openFile, readEvent } from "./read.ts";
import type { WriteOptions } from "./write.ts";

export interface Rearranged {
  path: string;
  /** How many files it took in. */
  files: number;
}

export interface TransferOptions {
  /** Replace files at the target, and merge into a directory that is there. */
  overwrite?: boolean | undefined;
}

/** Where one member goes. */
interface Placement {
  member: Member;
  destination: Target;
  step: Pick<PlannedStep, "path" | "alias" | "volume" | "attributes">;
}

const FILES_AT_ONCE = 32;

/** The source is a directory, and holds nothing that the destination can keep. */
export class NothingToTransfer extends CairnError {
  constructor(path: Path) {
    super("not_found", { path, hint: "It holds no files." });
  }
}

export async function remove(view: View, rawPath: unknown, options: WriteOptions): Promise<Rearranged> {
  checkOptions(options, ["ifVersion"]);
  const ifVersion = checkIfVersion(options.ifVersion);
  const target = await view.find(rawPath, { keepLastLink: true });
  const { path } = target;
  const members = await membersOf(view, target, rawPath);
  if (members.length === 0) checkMayChange(view, { path });
  if (ifVersion !== undefined && members[0]?.path !== path)
    throw invalidArgument("ifVersion applies to a file, not to a directory.");
  const steps = members.map((member) => ({ ...deletion(member, path), ifVersion }));
  const versions = await view.setup.fileTurns.run(`${target.mount.volume?.space.id}${path}`, () =>
    carryOut(view, { operation: "delete", path, steps }),
  );
  return { path, files: versions.filter((version) => version !== undefined).length };
}

/** Where a transfer goes. A move to another spelling of the source's own name keeps that spelling, and so renames. */
export async function destinationOf(
  view: View,
  action: "move" | "copy",
  from: Target,
  rawTo: unknown,
): Promise<Target> {
  const name = nameOf(parsePath(rawTo));
  const mayRename = action === "move" && foldCase(name) === foldCase(nameOf(from.path));
  const renames = mayRename && view.resolve(rawTo, { keepLastLink: true }).path === from.path;
  return renames && name !== composed(nameOf(from.path))
    ? view.resolvePlanned(joinPaths(parentOf(from.path), `/${name}` as Path))
    : view.find(rawTo);
}

/** What a member takes along. The folders above the transfer's source, and the owner on another route, stay behind. */
async function attributesToKeep(member: Member, inner: Path, isSameVolume: boolean): Promise<Attributes | undefined> {
  const attributes = await member.volume.attributesOf(member.path);
  if (!attributes && member.type === "other" && (await member.volume.typeOf(member.path)) !== "directory") {
    throw new CairnError("invalid_argument", {
      path: member.path,
      hint: "It is a pipe, socket or device. Only files, directories and links can be moved or copied.",
    });
  }
  const folderModes = attributes?.folderModes?.slice(0, segmentsOf(inner).length);
  return attributes && { ...attributes, folderModes, owner: isSameVolume ? attributes.owner : undefined };
}

/** A file that a copy replaces keeps its mode and owner, but is closed to those who could not read the source. */
async function attributesOfCopy({ volume, path, attributes }: Placement["step"]): Promise<Attributes | undefined> {
  const replaced = attributes && (await volume.attributesOf(path));
  if (replaced?.mode === undefined || attributes?.mode === undefined) return attributes;
  return { ...attributes, mode: closedLike(replaced.mode, attributes.mode), owner: replaced.owner };
}

/** Nothing for an empty directory whose destination has none. */
async function place(
  view: View,
  member: Member,
  from: Target,
  to: Target,
  rawTo: unknown,
): Promise<Placement | undefined> {
  const inner = stripRoot(member.path, from.path);
  const path = joinPaths(to.path, inner);
  const isRespelled = foldCase(from.path) === foldCase(to.path) && view.tree.ignoresCase(to.path);
  const isTwin =
    path !== composed(path) && (inner === composed(inner) || view.tree.mountOf(path)?.volume?.traits.holdsTwins);
  const destination =
    isRespelled || isTwin ? view.resolvePlanned(path) : view.resolve(path, { keepLastLink: member.type === "other" });
  const named = aliasOf(path, to, rawTo) ?? path;
  const alias = named === destination.path ? undefined : named;
  checkMayChange(view, { path: destination.path, alias });
  const volume = member.type === "file" ? view.volumeForFile(destination) : destination.mount.volume;
  const attributes = await attributesToKeep(member, inner, volume === member.volume);
  const entry = attributes?.entry;
  if (entry?.type === "link") {
    if (!volume?.traits.hasAttributes) {
      const hint = `It is a link, which ${to.path} cannot hold. Delete the link first, or choose a folder on disk.`;
      throw new CairnError("invalid_argument", { path: member.path, hint });
    }
    checkNewTarget(view, entry.target, member, destination, to.path);
  }
  if (!volume || (member.type === "other" && !(entry && volume.traits.hasAttributes))) return undefined;
  const step = {
    path: destination.path,
    alias,
    volume,
    attributes: volume.traits.hasAttributes ? attributes : undefined,
  };
  return { member, destination, step };
}

async function placeAll(
  view: View,
  members: readonly Member[],
  from: Target,
  to: Target,
  rawTo: unknown,
): Promise<Placement[]> {
  const byDestination = new Map<Path, Placement>();
  const pacer = new Pacer();
  for (const member of members) {
    const placement = await place(view, member, from, to, rawTo);
    const rival = placement && byDestination.get(placement.step.path);
    if (rival) throw sameNameError(member.path, rival.member.path);
    if (placement) byDestination.set(placement.step.path, placement);
    if (pacer.due) await pacer.rest();
  }
  return [...byDestination.values()];
}

/** Whether the destination has this link or directory already. */
async function isThere({ step: { path, volume, attributes } }: Placement): Promise<boolean> {
  return isDeepStrictEqual((await volume.attributesOf(path))?.entry, attributes?.entry);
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

/** Links are made first and deleted last, so an interrupted move may have only them at one end, and no file. */
async function isCutShortAtLinks(
  to: Target,
  placed: readonly Placement[],
  present: ReadonlySet<Placement>,
): Promise<boolean> {
  if (![...present].some(({ step }) => step.path !== to.path || step.attributes?.entry?.type === "link")) return false;
  if (present.size === placed.length) return true;
  const known = new Set([...present].map(({ step }) => step.path));
  const query = { everything: true, accept: (path: Path) => !known.has(path), skip: () => {} };
  return (await to.mount.volume?.walk(to.path, query))?.length === 0;
}

/** A backend that ignores case without saying so would write the file onto itself, and then delete it. */
async function checkTwoNames(from: Target, to: Target): Promise<void> {
  const { volume } = to.mount;
  if (from.mount !== to.mount || foldCase(from.path) !== foldCase(to.path) || !volume || volume.traits.inStore) return;
  for (let [a, b] = [from.path, to.path]; a !== b; [a, b] = [parentOf(a), parentOf(b)]) {
    for (const path of [a, b])
      if (!(await volume.list(parentOf(path))).some((entry) => entry.path === path))
        throw sameNameError(to.path, from.path);
  }
}

async function checkDestination(view: View, from: Target, to: Target, overwrite: boolean): Promise<void> {
  const { path } = to;
  const existing = await view.typeOf(to);
  if (existing && !overwrite)
    throw new CairnError("exists", { path, hint: "Choose another name, or ask to overwrite." });
  if (isWithin(path, from.path) || isWithin(from.path, path)) {
    throw new CairnError("invalid_argument", { path, hint: `It overlaps the source, ${from.path}.` });
  }
  if (existing) await checkTwoNames(from, to);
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
  const from = await view.find(rawFrom, { keepLastLink: action === "move" });
  const to = await destinationOf(view, action, from, rawTo);
  const members = await membersOf(view, from, rawFrom);
  checkLimit(
    "changeBytes",
    members.reduce((sum, member) => sum + member.size, 0),
    from.path,
  );

  const placed = await placeAll(view, members, from, to, rawTo);
  const files = placed.filter(({ member }) => member.type === "file");
  const others = placed.filter(({ member }) => member.type === "other");
  const arrived = new Set<Placement>();
  const pacer = new Pacer();
  for (const placement of others) {
    if (await isThere(placement)) arrived.add(placement);
    if (pacer.due) await pacer.rest();
  }
  let resumes = false;
  if (action === "move" && !overwrite && (await view.typeOf(to))) {
    resumes = await isCutShortAtLinks(to, placed, arrived);
    for (const placement of files) {
      if (pacer.due) await pacer.rest();
      if (!(await hasArrived(view, placement.member, placement.destination))) continue;
      arrived.add(placement);
      resumes = true;
    }
  }
  await checkDestination(view, from, to, overwrite || resumes);
  if (placed.length === 0) throw new NothingToTransfer(from.path);

  const writes: PlannedStep[] = [];
  for (const placement of others.filter((other) => !arrived.has(other))) {
    const { member, step } = placement;
    if (await step.volume.typeOf(step.path))
      throw new CairnError("exists", {
        path: step.path,
        hint: "A link or a directory cannot replace it. Delete it first.",
      });
    writes.push({ ...step, action, bytes: null, other: true, details: { from: member.path, to: step.path } });
    if (pacer.due) await pacer.rest();
  }
  const destinations = new Map(others.map(({ member, step }) => [member, step.path]));
  const deletes = members
    .filter((member) => member.type === "other")
    .map(
      (member): PlannedStep => ({
        ...deletion(member, from.path),
        details: { from: member.path, to: destinations.get(member) },
      }),
    );
  for (const batch of chunksOf(files, FILES_AT_ONCE)) {
    const opened = await Promise.all(batch.map(({ member }) => openFile(member.volume, member.path)));
    for (const [index, placement] of batch.entries()) {
      const { member, step } = placement;
      const { bytes, key, item } = opened[index] as OpenFile;
      const details = { from: member.path, fromVersion: item.version, to: step.path };
      const ifVersion = overwrite ? undefined : null;
      const attributes = action === "copy" && overwrite ? await attributesOfCopy(step) : step.attributes;
      if (!arrived.has(placement))
        writes.push({ ...step, attributes, action, bytes, details, ifVersion, inherits: { shape: item.shape } });
      deletes.push({ ...deletion(member, from.path), ifVersion: item.version, details });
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
  return { path: to.path, files: files.length };
}
