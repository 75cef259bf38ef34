// Moving a file to a denied path is how a person puts it out of an agent's reach, so its old versions go with it.
import { CairnError } from "../../core/errors.ts";
import type { Path } from "../../core/path.ts";
import type { SpaceId } from "../../ledger/format/names.ts";
import { nextEvent } from "../../ledger/rows/history.ts";
import type { View } from "../gate/view.ts";

interface Stay {
  path: Path;
  space: SpaceId;
  key: string;
  version: number;
}

/** The last path of the file that had this version, as far as history can follow its moves. */
async function lastPathOf({ ledger, tree }: View, first: Stay): Promise<Path> {
  const seen = new Set<string>();
  for (let stay = first; !seen.has(JSON.stringify(stay));) {
    seen.add(JSON.stringify(stay));
    const { to, from, fromVersion } = (await nextEvent(ledger, stay, ({ content }) => !content)) ?? {};
    if (to === undefined) return stay.path;
    const path = to as Path;
    const volume = tree.mountOf(path)?.volume;
    if (!volume) return path;
    const there = { path, space: volume.space.id, key: await volume.keyOf(path), version: 0 };
    const arrival = await nextEvent(
      ledger,
      there,
      ({ action, content }) => action === "move" && content !== undefined,
      (event) => event?.from === from && event?.fromVersion === fromVersion,
    );
    if (!arrival?.version) return path;
    stay = { ...there, version: arrival.version };
  }
  return first.path;
}

export async function checkNotMovedAway(view: View, stay: Stay): Promise<void> {
  const denies = view.policy.layers.some((rules) => rules.some(({ access }) => access === "deny"));
  if (!denies || !view.policy.hides(await lastPathOf(view, stay))) return;
  throw new CairnError("denied", {
    path: stay.path,
    hint: `Version ${stay.version} is of a file that has been moved to a path that is off limits here.`,
  });
}
