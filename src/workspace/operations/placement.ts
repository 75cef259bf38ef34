import { Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { closedLike } from "../../core/modes.ts";
import { joinPaths, nameOf, type Path, parentOf, parsePath, segmentsOf, stripRoot } from "../../core/path.ts";
import { composed, foldCase } from "../../core/spelling.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import { checkNewTarget } from "../gate/links.ts";
import { checkMayChange, type PlannedStep } from "../gate/plan.ts";
import { sameNameError } from "../gate/respelling.ts";
import type { Target, View } from "../gate/view.ts";
import { aliasOf, type Member } from "./members.ts";

/** Where one member goes. */
export interface Placement {
  member: Member;
  step: Pick<PlannedStep, "path" | "alias" | "volume" | "attributes">;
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
export async function attributesOfCopy({
  volume,
  path,
  attributes,
}: Placement["step"]): Promise<Attributes | undefined> {
  const replaced = attributes && (await volume.attributesOf(path));
  if (replaced?.mode === undefined || attributes?.mode === undefined) return attributes;
  return { ...attributes, mode: closedLike(replaced.mode, attributes.mode), owner: replaced.owner };
}

/** Works out where one member goes. An empty directory has no place on a backend that cannot hold one. */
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
  return { member, step };
}

export async function placeAll(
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
