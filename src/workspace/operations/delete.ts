import { checkIfVersion, checkOptions } from "../../core/arguments.ts";
import { Pacer } from "../../core/concurrency.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkMayChange, type PlannedStep } from "../gate/plan.ts";
import type { View } from "../gate/view.ts";
import { carryOut } from "./carry-out.ts";
import type { Rearranged } from "./members.ts";
import { deletion, MANY_FILES, membersOf } from "./members.ts";
import type { WriteOptions } from "./write.ts";

export async function remove(view: View, rawPath: unknown, options: WriteOptions): Promise<Rearranged> {
  checkOptions(options, ["ifVersion"]);
  const ifVersion = checkIfVersion(options.ifVersion);
  const target = await view.find(rawPath, { keepLastLink: true });
  const { path } = target;
  const members = await membersOf(view, target, rawPath);
  if (members.length === 0) checkMayChange(view, { path });
  if (ifVersion !== undefined && members[0]?.path !== path)
    throw invalidArgument("ifVersion applies to a file, not to a directory.");
  const steps: PlannedStep[] = [];
  const pacer = new Pacer();
  for (const member of members) {
    steps.push({ ...deletion(member, path), ifVersion });
    if (members.length > 1 && pacer.due) await pacer.rest();
  }
  const versions = await view.setup.fileTurns.run(`${target.mount.volume?.space.id}${path}`, () =>
    carryOut(view, { operation: "delete", path, steps, inBatches: steps.length > MANY_FILES }),
  );
  return { path, files: versions.filter((version) => version !== undefined).length };
}
