import type { Scope } from "../backends/backend.ts";
import type { Overlay } from "../backends/overlay/overlay.ts";
import { OverlayVolume, UNSAVED } from "../backends/overlay/overlay-volume.ts";
import { KeyedQueue } from "../core/concurrency.ts";
import type { RuleSet } from "../workspace/gate/rules.ts";
import { View } from "../workspace/gate/view.ts";

/** Rules that depend on the outcome judge the net change, so until then only those that refuse any change apply. */
function unconditional(rules: RuleSet): RuleSet {
  return (context, used) =>
    rules(context, used).map((rule) =>
      rule.access === "deny" || rule.access === "read-only" ? rule : { ...rule, access: "read-write" },
    );
}

/** The same caller's tree with an overlay on every route. Every operation of the workspace works on it. */
export function overlaidView({ setup, options }: View, overlay: Overlay): View {
  const routes = setup.routes.map(({ backend, ...route }) => ({
    ...route,
    backend: {
      description: backend.description,
      open: (scope: Scope) => new OverlayVolume(overlay, backend.open(scope)),
    },
  }));
  return new View(
    { ...setup, routes, rules: unconditional(setup.rules), fileTurns: new KeyedQueue() },
    {
      ...options,
      restrictions: options.restrictions?.map(unconditional),
      outOfSight: true,
      plansOnly: false,
      journals: (event) => event.version !== UNSAVED && (options.journals?.(event) ?? true),
    },
  );
}
