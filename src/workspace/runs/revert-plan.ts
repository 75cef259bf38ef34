// What the files of one revert need of each other. A file that the run moved content into stays unless that content
// can go back to where it came from, and a file comes back only if nothing stays in its way.
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { ancestorsOf, type Path } from "../../core/path.ts";
import { twinDepth } from "../../core/spelling.ts";
import { type InTheWay, Obstacles } from "./obstacles.ts";
import { isFolder } from "./other-entries.ts";
import { Ties } from "./ties.ts";
import type { Undoing } from "./undoing.ts";

const FILES_AT_ONCE = 100;

const isDue = ({ state }: Undoing): boolean => state === "due";
const returns = (undoing: Undoing | undefined): boolean =>
  undoing?.state === "due" && undoing.ifVersion === null && undoing.volume !== undefined;
const goes = (undoing: Undoing | undefined): boolean => undoing?.state === "due" && undoing.restores === null;

const twinDepthOf = ({ trail }: Undoing): number => (trail.path ? twinDepth(trail.path) : 0);

/** Whether content that others put in the file has gone, and this revert will not bring it back. */
const hasLostContent = ({ state, wasInterleaved, trail }: Undoing): boolean =>
  wasInterleaved || (state === "conflict" && !trail.created);

/** A folder that is there only for files which must go would go with them, so it has to be made again. */
function markEmptiedFolders(undoings: readonly Undoing[]): void {
  const folders = undoings.filter((undoing) => undoing.state === "undone" && isFolder(undoing));
  if (folders.length === 0) return;
  const emptied = new Set(
    undoings
      .filter(goes)
      .flatMap(({ trail: { space, path } }) => (path ? ancestorsOf(path).map((up) => space + up) : [])),
  );
  for (const folder of folders) if (emptied.has(folder.trail.space + folder.trail.path)) folder.state = "due";
}

/**
 * Marks as conflicts the files that cannot go back because others cannot, and gives the rest in groups.
 * Groups need nothing of each other. Within one, each file needs those before it.
 */
export async function planRevert(undoings: readonly Undoing[]): Promise<Undoing[][]> {
  const placeOf = ({ trail }: Undoing, path = trail.path): string => trail.space + path;
  const going = new Map(undoings.filter(goes).map((undoing) => [placeOf(undoing), undoing]));
  const returning = new Map(
    undoings.filter((undoing) => returns(undoing) && !isFolder(undoing)).map((undoing) => [placeOf(undoing), undoing]),
  );
  /** The givers are in the way of the takers. A giver is absent for what the run did not put there. */
  const blockages = new Map<InTheWay, { givers: (Undoing | undefined)[]; takers: Undoing[] }>();
  const [obstacles, pacer] = [new Obstacles(), new Pacer()];
  for (const batch of chunksOf(undoings.filter(returns), FILES_AT_ONCE)) {
    const found = await Promise.all(batch.map((undoing) => obstacles.of(undoing)));
    for (const [index, undoing] of batch.entries()) {
      const inTheWay = found[index] as InTheWay;
      const blockage = blockages.get(inTheWay) ?? {
        givers: inTheWay.paths.map((path) => going.get(placeOf(undoing, path))),
        takers: [],
      };
      blockages.set(inTheWay, blockage);
      blockage.takers.push(undoing);
      undoing.isRespelled = inTheWay.isRespelled;
    }
    if (pacer.due) await pacer.rest();
  }
  // If a file and one beneath it both want to return, the upper one does.
  const isBeneathOther = (undoing: Undoing): boolean =>
    ancestorsOf(undoing.trail.path as Path).some((folder) => returns(returning.get(placeOf(undoing, folder))));
  const lackingRoom = (): Undoing[] =>
    [...blockages.values()]
      .flatMap(({ givers, takers }) => (givers.every(goes) ? takers.filter(isBeneathOther) : takers))
      .filter(returns);

  const ties = new Ties(undoings);
  for (let blocked: Undoing[] | undefined; blocked?.length !== 0;) {
    for (const taker of ties.takersFrom(undoings.filter(hasLostContent))) if (isDue(taker)) taker.state = "conflict";
    blocked = lackingRoom();
    for (const undoing of blocked) undoing.state = "conflict";
    if (pacer.due) await pacer.rest();
  }

  markEmptiedFolders(undoings);
  const due = undoings.filter(isDue);
  const cleared = [...blockages.values()]
    .map(({ givers, takers }) => ({ givers: givers as Undoing[], takers: takers.filter(isDue) }))
    .filter(({ takers }) => takers.length > 0);
  const inTheWay = new Set(cleared.flatMap(({ givers }) => givers));
  // Moves are undone newest first, and each source is back before its destination changes.
  const turnOf = (undoing: Undoing): number =>
    inTheWay.has(undoing) ? Number.MAX_SAFE_INTEGER : ties.isTaker(undoing) ? (undoing.trail.arrivedAt ?? 0) : 2 ** 52;
  const turns = new Map(due.map((undoing) => [undoing, turnOf(undoing)]));
  for (const blockage of cleared) ties.add(blockage);
  const groups: Undoing[][] = [];
  const ungrouped = new Set(due);
  for (const undoing of ungrouped) {
    const group = [...ties.groupOf(undoing)].filter((member) => ungrouped.delete(member));
    groups.push(group.sort((a, b) => (turns.get(b) ?? 0) - (turns.get(a) ?? 0) || twinDepthOf(a) - twinDepthOf(b)));
    if (pacer.due) await pacer.rest();
  }
  return groups;
}

/**
 * Sorts groups into waves that follow one another. Deletions go first, because they may free the room that the others
 * need under a quota. A twin follows the composed name beside it. Empty folders come last, or a deletion could take them.
 */
export function wavesOf(groups: readonly Undoing[][]): Undoing[][][] {
  const waves: Undoing[][][] = [];
  for (const group of groups) {
    const depth = group.reduce((deepest, undoing) => Math.max(deepest, twinDepthOf(undoing)), 0);
    const wave = group.every(goes) ? 0 : 1 + 2 * depth + Number(group.some(isFolder));
    waves[wave] ??= [];
    waves[wave].push(group);
  }
  return waves.filter(Boolean);
}
