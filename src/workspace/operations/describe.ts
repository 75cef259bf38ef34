import { byPath } from "../../core/order.ts";
import { type Path, prefixOf, ROOT } from "../../core/path.ts";
import type { Access, BoundRule } from "../gate/rules.ts";
import type { View } from "../gate/view.ts";

/** One route of a view. */
export interface Folder {
  path: string;
  /** "thread", "store", "disk". */
  kind: string;
  lifetime: string;
  description: string | undefined;
  /** The rules that bind the folder itself, other than `read-write`. */
  limits: Access[];
}

const MEANINGS: Record<Exclude<Access, "deny">, string> = {
  "read-write": "can be read and changed",
  "read-only": "read-only",
  "append-only": "append-only: you can create files and add to their end, and nothing else",
  "write-once": "write-once: a file cannot change after it is created",
  ask: "a change waits until a person approves it",
};

export function foldersOf(view: View): Folder[] {
  return view.tree.mounts
    .flatMap(({ root, volume, route }) => {
      if (!root || !volume || view.policy.hides(root)) return [];
      const { kind, lifetime } = volume;
      return { path: root, kind, lifetime, description: route.backend.description, limits: view.policy.limitsOn(root) };
    })
    .sort(byPath);
}

/** Denied paths go unmentioned: their names are hidden too. */
function describeRules(view: View, rules: readonly BoundRule[], heading: string): string[] {
  const lines = rules.flatMap(({ pattern, access }) => {
    const hidden = access === "deny" || view.policy.hides(pattern.replace(/(?<=.)\/$/, "") as Path);
    return hidden ? [] : `- ${pattern}: ${MEANINGS[access]}`;
  });
  return lines.length > 0 ? ["", heading, ...lines] : [];
}

/** The same text for as long as the routes and rules are the same, so that it does not break a prompt cache. */
export function describe(view: View): string {
  const folders = foldersOf(view);
  const lines = [...folders.filter(({ path }) => path !== ROOT), ...folders.filter(({ path }) => path === ROOT)].map(
    ({ path, lifetime, description }) => {
      const name = path === ROOT && folders.length > 1 ? "Everywhere else" : prefixOf(path as Path);
      return `- ${name}: ${description ? `${description} ` : ""}${lifetime}`;
    },
  );
  const rules = view.policy.layers.flatMap((layer, index) =>
    describeRules(
      view,
      layer,
      index === 0 ? "The system enforces these rules. The first that matches applies:" : "These limits apply as well:",
    ),
  );
  return ["You have a working directory. Paths are absolute and start at /.", "", ...lines, ...rules].join("\n");
}
