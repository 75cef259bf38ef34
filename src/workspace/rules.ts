import { checkOptions } from "../core/arguments.ts";
import { type Context, fillTemplate, identityOf, placeholdersIn } from "../core/context.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { compileGlobs, escapeGlob, type Glob, matchesAny } from "../core/glob.ts";
import { asSegment, isWithin, type Path } from "../core/path.ts";

export const ACCESS_LEVELS = ["read-write", "read-only", "append-only", "write-once", "ask", "deny"] as const;

export type Access = (typeof ACCESS_LEVELS)[number];

export interface Rule {
  /** A path or a glob, which also covers all that is beneath it. `{userId}` and the like stand for context fields. */
  path: string;
  access: Access | ((context: Readonly<Context>) => Access);
}

/** The first rule that matches decides. Where none does, access is `read-write`. */
export type Rules = readonly Rule[] | ((context: Readonly<Context>) => readonly Rule[]);

export interface BoundRule {
  pattern: string;
  globs: readonly Glob[];
  access: Access;
}

/** Binds rules to a context, and adds the fields that they read to `used`. */
export type RuleSet = (context: Context, used: Set<string>) => BoundRule[];

function checkAccess(access: unknown, path: string): Access {
  if (ACCESS_LEVELS.includes(access as Access)) return access as Access;
  throw invalidArgument(`The rule for ${path} needs an access of: ${ACCESS_LEVELS.join(", ")}.`);
}

function checkPattern(path: unknown): string {
  if (typeof path !== "string" || path === "") throw invalidArgument('A rule needs a path, such as "/policies/".');
  if (!path.startsWith("/") && !path.startsWith("**/")) {
    throw invalidArgument(`The rule for ${path} must start with "/", or with "**/" to match at any depth.`);
  }
  const bare = path.replace(/\\./g, "");
  const unbalanced = (["{}", "[]"] as const).some(
    ([open = "", close = ""]) => bare.split(open).length !== bare.split(close).length,
  );
  if (unbalanced)
    throw invalidArgument(
      `The rule for ${path} has a bracket that is not closed. To mean the character, put \\ before it.`,
    );
  return path;
}

function compilePattern(pattern: string): Glob[] {
  try {
    return compileGlobs(pattern, { subtree: true });
  } catch (cause) {
    throw new CairnError("invalid_argument", {
      hint: `The rule for ${pattern} is malformed. ${(cause as CairnError).hint}`,
      cause,
    });
  }
}

/** Unlike a namespace, a rule may test for a field that is absent. */
function watched(context: Context, used: Set<string>): Context {
  return new Proxy(
    { ...context },
    { get: (fields, field) => (typeof field === "string" && used.add(field) ? fields[field] : undefined) },
  );
}

function compileRule(rule: Rule): (context: Context, used: Set<string>) => BoundRule {
  checkOptions(rule, ["path", "access"]);
  const { access } = rule;
  const template = checkPattern(rule.path);
  const fixedGlobs = compilePattern(template);
  const isTemplate = placeholdersIn(template).length > 0;
  if (typeof access !== "function") checkAccess(access, template);
  return (context, used) => {
    const pattern = isTemplate
      ? fillTemplate(template, identityOf(context, used), (id) => escapeGlob(asSegment(id)))
      : template;
    return {
      pattern,
      globs: isTemplate ? compilePattern(pattern) : fixedGlobs,
      access: typeof access === "function" ? checkAccess(access(watched(context, used)), template) : access,
    };
  };
}

/** Fixed rules are checked here and now; a function's when a view first uses them. */
export function compileRules(rules: Rules): RuleSet {
  if (typeof rules === "function") return (context, used) => compileRules(rules(watched(context, used)))(context, used);
  if (!Array.isArray(rules))
    throw invalidArgument('Rules are an array, such as [{ path: "/policies/", access: "read-only" }].');
  const binders = rules.map(compileRule);
  return (context, used) => binders.map((bind) => bind(context, used));
}

/** The rules of one view: the workspace's, then each restriction. A path must pass every layer. */
export class Policy {
  readonly layers: readonly (readonly BoundRule[])[];
  readonly #hiding: readonly (readonly BoundRule[])[];

  constructor(layers: readonly (readonly BoundRule[])[]) {
    this.layers = layers;
    // Rules after a layer's last deny cannot hide anything.
    this.#hiding = layers
      .map((rules) => rules.slice(0, rules.findLastIndex((rule) => rule.access === "deny") + 1))
      .filter((rules) => rules.length > 0);
  }

  get asks(): boolean {
    return this.layers.some((rules) => rules.some((rule) => rule.access === "ask"));
  }

  /** Every access level that binds the path, other than `read-write`. */
  limitsOn(path: Path): Access[] {
    return this.layers.map((rules) => accessIn(rules, path)).filter((access) => access !== "read-write");
  }

  hides(path: Path): boolean {
    for (const rules of this.#hiding) if (accessIn(rules, path) === "deny") return true;
    return false;
  }

  /** Hidden, and not on the way to anything that an earlier rule allows by name. */
  blocks(directory: Path): boolean {
    return this.#hiding.some((rules) => {
      const decides = rules.findIndex((rule) => matchesAny(rule.globs, directory));
      const leadsOn = ({ access, globs }: BoundRule): boolean =>
        access !== "deny" && globs.some(({ base }) => isWithin(base, directory));
      return rules[decides]?.access === "deny" && !rules.slice(0, decides).some(leadsOn);
    });
  }
}

function accessIn(rules: readonly BoundRule[], path: Path): Access {
  for (const rule of rules) if (matchesAny(rule.globs, path)) return rule.access;
  return "read-write";
}
