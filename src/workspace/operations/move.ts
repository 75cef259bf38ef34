import { isDeletion, type Source } from "../../backends/backend.ts";
import { checkOptions } from "../../core/arguments.ts";
import { chunksOf, Pacer } from "../../core/concurrency.ts";
import { CairnError } from "../../core/errors.ts";
import { checkLimit } from "../../core/limits.ts";
import { isWithin, type Path, parentOf } from "../../core/path.ts";
import { foldCase } from "../../core/spelling.ts";
import type { Plan, PlannedStep } from "../gate/plan.ts";
import { sameNameError } from "../gate/respelling.ts";
import type { Target, View } from "../gate/view.ts";
import { carryOut } from "./carry-out.ts";
import { deletion, MANY_FILES, type Member, membersOf, type Rearranged } from "./members.ts";
import { attributesOfCopy, destinationOf, type Placement, placeAll } from "./placement.ts";
import { noFileAt, readEvent } from "./read.ts";
import { progressOf, type Transfer } from "./resumption.ts";

export interface TransferOptions {
  /** Replace files at the target, and merge into a directory that is there. */
  overwrite?: boolean | undefined;
}

const FILES_AT_ONCE = 32;
/** A move within the store is one commit up to this many files. */
const ATOMIC_MOVE_FILES = 10_000;
/** A move to or from another backend is never atomic, so it goes in batches from this size too. */
const MANY_BYTES = 32 * 1024 * 1024;

/** The source is a directory, and holds nothing that the destination can keep. */
export class NothingToTransfer extends CairnError {
  constructor(path: Path) {
    super("not_found", { path, hint: "It holds no files." });
  }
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

/** The steps of one transfer. Each file's are its write, unless it has arrived, and for a move the deletion of its source. */
class TransferSteps {
  /** How many files were deleted by someone else before their turn. */
  vanished = 0;
  readonly #view: View;
  readonly #transfer: Transfer;
  readonly #arrived: ReadonlySet<Placement>;

  constructor(view: View, transfer: Transfer, arrived: ReadonlySet<Placement>) {
    this.#view = view;
    this.#transfer = transfer;
    this.#arrived = arrived;
  }

  /**
   * The steps for links and empty directories. One that its destination cannot hold has no placement, and is only
   * deleted.
   */
  async ofOthers(members: readonly Member[], placed: readonly Placement[]): Promise<PlannedStep[]> {
    const { action, from } = this.#transfer;
    const steps: PlannedStep[] = [];
    const pacer = new Pacer();
    for (const { member, step } of placed.filter((placement) => !this.#arrived.has(placement))) {
      const { path, volume } = step;
      if (await volume.typeOf(path))
        throw new CairnError("exists", { path, hint: "A link or a directory cannot replace it. Delete it first." });
      steps.push({ ...step, action, bytes: null, other: true, details: { from: member.path, to: path } });
      if (pacer.due) await pacer.rest();
    }
    const destinations = new Map(placed.map(({ member, step }) => [member, step.path]));
    for (const member of action === "move" ? members : [])
      steps.push({ ...deletion(member, from.path), details: { from: member.path, to: destinations.get(member) } });
    return steps;
  }

  async ofFiles(placed: readonly Placement[]): Promise<PlannedStep[]> {
    const steps: PlannedStep[] = [];
    const pacer = new Pacer();
    for (const batch of chunksOf(placed, FILES_AT_ONCE)) {
      const sources = await Promise.all(batch.map(({ member }) => member.volume.source(member.path, member.state)));
      for (const [index, placement] of batch.entries()) {
        const source = sources[index];
        // The plan keeps its members, and has no room for all their records.
        placement.member.state = undefined;
        if (!source) throw await noFileAt(placement.member.volume, placement.member.path);
        steps.push(...(await this.#ofFile(placement, source)));
      }
      if (pacer.due) await pacer.rest();
    }
    return steps;
  }

  /** The steps for a file that has changed since it was listed, or none if it has gone. */
  async ofChangedFile(placement: Placement): Promise<PlannedStep[]> {
    const { member, step } = placement;
    const source = await member.volume.source(member.path);
    if (!source) {
      this.vanished++;
      return [];
    }
    // What has arrived is an older version by now, and stands in the way like any other file.
    if (!this.#transfer.overwrite && (await step.volume.stat(step.path)))
      throw new CairnError("exists", { path: step.path });
    return this.#ofFile({ member, step }, source);
  }

  async #ofFile(placement: Placement, { bytes, key, item }: Source): Promise<PlannedStep[]> {
    const { action, from, overwrite } = this.#transfer;
    const {
      member,
      step: { path, alias, volume },
    } = placement;
    const details = { from: member.path, fromVersion: item.version, to: path };
    const steps: PlannedStep[] = [];
    if (!this.#arrived.has(placement)) {
      const attributes =
        action === "copy" && overwrite ? await attributesOfCopy(placement.step) : placement.step.attributes;
      const [ifVersion, inherits] = [overwrite ? undefined : null, item.shape && { shape: item.shape }];
      steps.push({ path, alias, volume, attributes, action, bytes, details, ifVersion, inherits });
    }
    if (action === "move") steps.push(Object.assign(deletion(member, from.path), { ifVersion: item.version, details }));
    else await this.#view.note([readEvent(action, member.path, member.volume.space.id, key, item.version)]);
    return steps;
  }
}

async function planTransfer(
  view: View,
  transfer: Transfer,
  rawFrom: unknown,
  rawTo: unknown,
): Promise<Plan & { countFiles(): number }> {
  const { action, from, to, overwrite } = transfer;
  const members = await membersOf(view, from, rawFrom);
  const bytes = members.reduce((sum, member) => sum + member.size, 0);
  checkLimit("changeBytes", bytes, from.path);
  const placed = await placeAll(view, members, from, to, rawTo);
  const { arrived, resumes } = await progressOf(view, transfer, placed);
  await checkDestination(view, from, to, overwrite || resumes);
  if (placed.length === 0) throw new NothingToTransfer(from.path);

  const isOther = ({ type }: Member): boolean => type === "other";
  const files = placed.filter(({ member }) => !isOther(member));
  const maker = new TransferSteps(view, transfer, arrived);
  const others = await maker.ofOthers(
    members.filter(isOther),
    placed.filter(({ member }) => isOther(member)),
  );
  const steps = others.concat(await maker.ofFiles(files));
  const plan = { operation: action, path: to.path, countFiles: () => files.length - maker.vanished };

  const isWithinStore = steps.every((step) => step.volume.traits.inStore);
  const mustBeAtomic = action === "move" && isWithinStore && !resumes && files.length <= ATOMIC_MOVE_FILES;
  const isHeavy = action === "move" && !isWithinStore && files.length > 1 && bytes > MANY_BYTES;
  const isLarge = !mustBeAtomic && (files.length > MANY_FILES || isHeavy);
  if (!isLarge) return { ...plan, steps: [...steps.filter((step) => !isDeletion(step)), ...steps.filter(isDeletion)] };
  let bySource: Map<unknown, Placement> | undefined;
  const replan: Plan["replan"] = ([step]) => {
    bySource ??= new Map(files.map((placement) => [placement.member.path, placement]));
    return maker.ofChangedFile(bySource.get(step?.details?.from) as Placement);
  };
  return { ...plan, steps, inBatches: true, replan: isWithinStore ? replan : undefined };
}

export async function transfer(
  view: View,
  action: "move" | "copy",
  rawFrom: unknown,
  rawTo: unknown,
  options: TransferOptions,
): Promise<Rearranged> {
  checkOptions(options, ["overwrite"]);
  const from = await view.find(rawFrom, { keepLastLink: action === "move" });
  const to = await destinationOf(view, action, from, rawTo);
  const plan = await planTransfer(view, { action, from, to, overwrite: options.overwrite === true }, rawFrom, rawTo);
  await carryOut(view, plan);
  return { path: plan.path, files: plan.countFiles() };
}
