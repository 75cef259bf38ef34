// What a disk holds besides the bytes of files, for copies between the tree and this machine.
import type { Path } from "../../core/path.ts";
import type { Attributes } from "../../ledger/format/records.ts";
import type { View } from "../gate/view.ts";
import { carryOut } from "./carry-out.ts";
import { aliasOf } from "./members.ts";

/** Nothing unless the path is on a disk. */
export async function attributesAt(view: View, rawPath: string): Promise<Attributes | undefined> {
  const { path, mount } = await view.find(rawPath);
  return mount.volume?.attributesOf(path);
}

export async function isOnDisk(view: View, rawPath: string): Promise<boolean> {
  return (await view.find(rawPath)).mount.volume?.traits.hasAttributes === true;
}

/** The links, empty folders, pipes and devices beneath a directory. The last two have no attributes. */
export async function othersBeneath(view: View, rawPath: string): Promise<Map<Path, Attributes | undefined>> {
  const others = new Map<Path, Attributes | undefined>();
  for (const { mount, volume, directory } of view.reach(await view.findStart(rawPath))) {
    if (!volume.traits.hasAttributes) continue;
    const accept = (path: Path): boolean => view.shows(mount, path, "file");
    for (const { path, type } of await volume.walk(directory, { everything: true, accept, skip: () => {} }))
      if (type === "other") others.set(path, await volume.attributesOf(path));
  }
  return others;
}

/** The path must be on a disk. A directory that is there already stays as it is. */
export async function makeEmptyFolder(view: View, rawPath: string, modes: Attributes): Promise<void> {
  const target = await view.find(rawPath);
  if ((await view.typeOf(target)) === "directory") return;
  const { path } = target;
  const [volume, alias] = [view.volumeForFile(target), aliasOf(path, target, rawPath)];
  const attributes: Attributes = { ...modes, entry: { type: "folder" } };
  const steps = [{ path, alias, volume, action: "write" as const, bytes: null, other: true, attributes }];
  await carryOut(view, { operation: "write", path, steps });
}
