import { checkOptions } from "../../core/arguments.ts";
import { type Context, fillTemplate, identityOf, placeholdersIn, watched } from "../../core/context.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { compileGlobs, escapeGlob, type Glob, matchesAny } from "../../core/glob.ts";
import { onFirstUse } from "../../core/lazy.ts";
import { asSegment, isWithin, type Path } from "../../core/path.ts";
import { composed, foldCase } from "../../core/spelling.ts";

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
  /** The same globs, for paths that have been through `foldCase`. */
  foldedGlobs(): readonly Glob[];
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

function compilePattern(pattern: string): readonly Glob[] {
  try {
    return compileGlobs(pattern, { subtree: true });
  } catch (cause) {
    throw new CairnError("invalid_argument", {
      hint: `The rule for ${pattern} is malformed. ${(cause as CairnError).hint}`,
      cause,
    });
  }
}

function compileRule(rule: Rule): (context: Context, used: Set<string>) => BoundRule {
  checkOptions(rule, ["path", "access"]);
  const { access } = rule;
  const template = checkPattern(rule.path);
  const fixedGlobs = compilePattern(template);
  const foldedGlobsOf = (pattern: string) => onFirstUse(() => compilePattern(foldCase(pattern)));
  const fixedFoldedGlobs = foldedGlobsOf(template);
  const isTemplate = placeholdersIn(template).length > 0;
  if (typeof access !== "function") checkAccess(access, template);
  return (context, used) => {
    const pattern = isTemplate
      ? fillTemplate(template, identityOf(context, used), (id) => escapeGlob(asSegment(id)))
      : template;
    return {
      pattern,
      globs: isTemplate ? compilePattern(pattern) : fixedGlobs,
      foldedGlobs: isTemplate ? foldedGlobsOf(pattern) : fixedFoldedGlobs,
      access: typeof access === "function" ? checkAccess(access(watched({ ...context }, used)), template) : access,
    };
  };
}

/** Fixed rules are checked here and now; a function's when a view first uses them. */
export function compileRules(rules: Rules): RuleSet {
  if (typeof rules === "function")
    return (context, used) => compileRules(rules(watched({ ...context }, used)))(context, used);
  if (!Array.isArray(rules))
    throw invalidArgument('Rules are an array, such as [{ path: "/policies/", access: "read-only" }].');
  const binders = rules.map(compileRule);
  return (context, used) => binders.map((bind) => bind(context, used));
}

/**
 * The rules of one view: the workspace's, then each restriction. A path must pass every layer.
 * Where the disk ignores case, a rule restricts every spelling of its path but grants only its own. So a rule for
 * `/CLAUDE.md` binds `/claude.md`, and the one that lets ann into `/users/ann` does not let her into `/users/Ann`.
 */
export class Policy {
  readonly layers: readonly (readonly BoundRule[])[];
  readonly #hiding: readonly (readonly BoundRule[])[];
  readonly #ignoresCase: ((path: Path) => boolean) | undefined;

  /** @param ignoresCase Left out if no route can. */
  constructor(layers: readonly (readonly BoundRule[])[], ignoresCase?: (path: Path) => boolean) {
    this.layers = layers;
    this.#ignoresCase = ignoresCase;
    // Rules after a layer's last deny cannot hide anything.
    this.#hiding = layers
      .map((rules) => rules.slice(0, rules.findLastIndex((rule) => rule.access === "deny") + 1))
      .filter((rules) => rules.length > 0);
  }

  get asks(): boolean {
    return this.layers.some((rules) => rules.some((rule) => rule.access === "ask"));
  }

  #bindsInAnotherCase(rule: BoundRule, path: Path): boolean {
    return this.#ignoresCase !== undefined && matchesAny(rule.foldedGlobs(), foldCase(path)) && this.#ignoresCase(path);
  }

  /** Every access level that binds the path, other than `read-write`. */
  limitsOn(spelled: Path): Access[] {
    const path = composed(spelled);
    const limits: Access[] = [];
    for (const rules of this.layers) {
      for (const rule of rules) {
        const decides = matchesAny(rule.globs, path);
        if (rule.access !== "read-write" && (decides || this.#bindsInAnotherCase(rule, path))) limits.push(rule.access);
        if (decides) break;
      }
    }
    return limits;
  }

  /** The index of the rule that denies the path, or -1. */
  #denialIn(rules: readonly BoundRule[], spelled: Path): number {
    const path = composed(spelled);
    for (let index = 0; index < rules.length; index++) {
      const rule = rules[index] as BoundRule;
      if (matchesAny(rule.globs, path)) return rule.access === "deny" ? index : -1;
      if (rule.access === "deny" && this.#bindsInAnotherCase(rule, path)) return index;
    }
    return -1;
  }

  hides(path: Path): boolean {
    for (const rules of this.#hiding) if (this.#denialIn(rules, path) >= 0) return true;
    return false;
  }

  /** Whether a directory is hidden, and is not on the way to anything that an earlier rule allows by name. */
  blocks(directory: Path): boolean {
    return this.#hiding.some((rules) => {
      const denial = this.#denialIn(rules, directory);
      const leadsOn = ({ access, globs }: BoundRule): boolean =>
        access !== "deny" && globs.some(({ base }) => isWithin(base, directory));
      return denial >= 0 && !rules.slice(0, denial).some(leadsOn);
    });
  }
}
