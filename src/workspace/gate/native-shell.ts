// A real shell knows nothing of rules, so it runs only where there is none for it to get past.
import type { Backend, CommandOutput, CommandRequest } from "../../backends/backend.ts";
import { choicesOf } from "../../backends/choice.ts";
import { identityOf, placeholdersIn } from "../../core/context.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { matchesAny } from "../../core/glob.ts";
import { isWithin, type Path, prefixOf } from "../../core/path.ts";
import { type BoundRule, compileRules, type Rules } from "./rules.ts";
import { type Mount, volumeOf } from "./tree.ts";
import type { Setup, View } from "./view.ts";

interface Place {
  root: Path;
  backend: Backend;
}

/** Stands for every id, so that routes and rules can be compared before there is a caller. */
const ANY_ID = "id";

const isOnHost = ({ place = "" }: Backend): boolean => /^(?:disk|mounted):/.test(place);

function bypassedRule(setup: Setup, places: readonly Place[], rules: readonly BoundRule[]): BoundRule | undefined {
  const onHost = places.some(({ backend }) => backend.shell?.onHost);
  const reaches = ({ backend }: Place): boolean =>
    backend.shell !== undefined || (onHost && (setup.ledger.hostPaths.length > 0 || choicesOf(backend).some(isOnHost)));
  for (const { root } of places.filter(reaches)) {
    const shadows = places.filter((other) => other.root !== root && isWithin(other.root, root));
    for (const rule of rules) {
      const coversAll = matchesAny(rule.globs, root);
      if (rule.access === "read-write" && coversAll) break;
      const isElsewhere = shadows.some((shadow) => `${rule.pattern}/`.startsWith(prefixOf(shadow.root)));
      const coversSome = !isElsewhere && rule.globs.some((glob) => glob.mayMatchBeneath(root));
      if (rule.access !== "read-write" && (coversAll || coversSome)) return rule;
    }
  }
  return undefined;
}

/** Refuses a workspace whose fixed rules a shell of its own could get past. */
export function checkNativeShell(setup: Setup, rules: Rules): void {
  const shells = setup.routes.filter(({ backend }) => backend.shell);
  if (shells.length > 1) throw invalidArgument("Only one route can run commands.");
  if (shells.length === 0 || typeof rules === "function") return;
  const fixed = rules.filter((rule) => typeof rule.access !== "function");
  const context = Object.fromEntries(fixed.flatMap(({ path }) => placeholdersIn(path).map((field) => [field, ANY_ID])));
  const places = setup.routes.map(({ shape, backend }) => ({
    root: `/${shape.map((name) => name ?? ANY_ID).join("/")}` as Path,
    backend,
  }));
  const bound = compileRules(fixed)(context, new Set());
  const rule = fixed[bound.indexOf(bypassedRule(setup, places, bound) as BoundRule)];
  if (!rule) return;
  throw invalidArgument(
    `Real commands at ${shells[0]?.template} could get past the ${rule.access} rule for ${rule.path}. Drop the rule, or use a backend without a shell and the virtual shell of cairnfs/shell.`,
  );
}

/** Rules that depend on the caller, and restrictions, are known only now. */
export async function runNative(view: View, request: CommandRequest): Promise<CommandOutput> {
  const mount: Mount | undefined = view.tree.mounts.find(({ route }) => route.backend.shell);
  const shell = mount?.route.backend.shell;
  if (view.options.plansOnly) throw invalidArgument("A real command cannot be rehearsed.");
  if (!mount || !shell) throw invalidArgument("No route runs real commands. Mount a LocalShellBackend or a sandbox.");
  const { root = mount.route.template } = mount;
  volumeOf(mount, root);
  const places = view.tree.mounts.map(({ root, route }) => ({ root: root ?? route.template, backend: route.backend }));
  if (view.policy.layers.some((rules) => bypassedRule(view.setup, places, rules))) {
    throw new CairnError("denied", {
      path: root,
      hint: "Real commands could get past the rules that bind you, so none can be run. Use the file tools.",
    });
  }
  // A command may end this process, so the journal has it first.
  await view.ledger.flush();
  const { context } = view.options;
  const { ledger, indexes } = view.setup;
  return shell.run({ ledger, indexes, context, identity: identityOf(context), root }, request);
}
