import type { EntryType, Volume } from "../../backends/backend.ts";
import type { Route } from "../../backends/composite.ts";
import type { PlainFiles } from "../../backends/mirror/plain.ts";
import type { KeyedQueue } from "../../core/concurrency.ts";
import { type Context, journalledContext } from "../../core/context.ts";
import { CairnError } from "../../core/errors.ts";
import { joinPaths, type Path, parsePath, segmentsOf } from "../../core/path.ts";
import { composed, foldCase, parseSpelled } from "../../core/spelling.ts";
import type { Indexes } from "../../indexes/indexes.ts";
import type { Ledger, UntimedEvent } from "../../ledger/ledger.ts";
import { historyOf } from "../../ledger/rows/history.ts";
import { Actor } from "../../ledger/space.ts";
import { Policy, type RuleSet } from "./rules.ts";
import { type Mount, Tree, volumeOf } from "./tree.ts";

/** What all views of one workspace share. */
export interface Setup {
  ledger: Ledger;
  indexes: Indexes;
  routes: readonly Route[];
  rules: RuleSet;
  /** Lines up this process's changes to one file, so that they need not race and retry. */
  fileTurns: KeyedQueue;
}

export interface ViewOptions {
  context: Context;
  /** The workspace's rules do not apply. */
  admin?: boolean | undefined;
  restrictions?: readonly RuleSet[] | undefined;
  graphFiles?: PlainFiles | undefined;
  /** What is read through it may never reach the model, so it gives no right to overwrite. */
  outOfSight?: boolean | undefined;
  /** Tells a paused call from its neighbours, so that two calls with the same change are decided apart. */
  call?: string | undefined;
  /** A change is planned and judged, and files its request under `ask`, but is never applied. */
  plansOnly?: boolean | undefined;
  /** Which reads, listings and refusals are journalled. Default: all. */
  journals?: ((event: UntimedEvent) => boolean) | undefined;
}

/** A path that has been parsed, routed and let through by the rules. */
export interface Target {
  /** With links resolved. */
  path: Path;
  mount: Mount;
}

/** Part of one volume that a walk must cover. */
export interface Reach {
  mount: Mount;
  volume: Volume;
  directory: Path;
}

/** The names of a path beneath the root, in the Unicode form that the caller gave them. */
function namesBeneath(root: Path, rawPath: unknown): string[] {
  return segmentsOf(parseSpelled(rawPath)).slice(segmentsOf(root).length);
}

/** Joins the names to a path. Each keeps its Unicode form where the volume lists it so, and is composed elsewhere. */
async function exactPath(volume: Volume, root: Path, names: readonly string[]): Promise<Path> {
  let path = root;
  for (const name of names) {
    const exact = joinPaths(path, `/${name}` as Path);
    const stays = name === composed(name) || (await volume.list(path)).some((entry) => entry.path === exact);
    path = stays ? exact : joinPaths(path, `/${composed(name)}` as Path);
  }
  return path;
}

/** One caller's way into the workspace. Every operation gets its paths from `resolve` and its entries past `shows`. */
export class View {
  readonly setup: Setup;
  readonly options: ViewOptions;
  #bound: { tree: Tree; policy: Policy; actor: Actor } | undefined;

  constructor(setup: Setup, options: ViewOptions) {
    this.setup = setup;
    this.options = options;
  }

  with(options: Partial<ViewOptions>): View {
    return new View(this.setup, { ...this.options, ...options });
  }

  #bind(): { tree: Tree; policy: Policy; actor: Actor } {
    const { ledger, indexes, routes, rules } = this.setup;
    const { context, admin, restrictions = [], graphFiles } = this.options;
    const used = new Set<string>();
    const tree = new Tree(routes, { ledger, indexes, context, graphFiles }, used);
    const policy = new Policy(
      (admin ? restrictions : [rules, ...restrictions]).map((ruleSet) => ruleSet(context, used)),
      tree.mounts.some(({ volume }) => volume?.traits.reportsCase || volume?.traits.mayIgnoreCase)
        ? (path) => tree.mountOf(path)?.volume?.traits.mayIgnoreCase || tree.ignoresCase(path)
        : undefined,
    );
    this.#bound = { tree, policy, actor: new Actor(journalledContext(context, used), admin) };
    return this.#bound;
  }

  get ledger(): Ledger {
    return this.setup.ledger;
  }

  get tree(): Tree {
    return (this.#bound ?? this.#bind()).tree;
  }

  get policy(): Policy {
    return (this.#bound ?? this.#bind()).policy;
  }

  get actor(): Actor {
    return (this.#bound ?? this.#bind()).actor;
  }

  /**
   * Parses and routes a path, and refuses one that is denied. A link must pass the rules both as named and where it
   * leads.
   */
  resolve(rawPath: unknown, { keepLastLink = false } = {}): Target {
    const named = parsePath(rawPath);
    const mount = this.tree.mountOf(named);
    if (!mount || this.policy.hides(named)) throw this.#hidden(named);
    const path = this.#realPath(mount, named, rawPath, keepLastLink);
    const isShown =
      path === named ? !this.tree.isShadowedInAnotherCase(mount, path, true) : this.shows(mount, path, "directory");
    if (!isShown) throw this.#hidden(named);
    return { path, mount };
  }

  /** Of two entries whose names differ only in Unicode form, the one that the caller spelt exactly is meant. */
  #realPath({ volume, root }: Mount, named: Path, rawPath: unknown, keepLastLink: boolean): Path {
    if (!volume || !root) return named;
    if (rawPath === named || !volume.traits.holdsTwins) return volume.realPath(named, keepLastLink);
    return volume.realPath(joinPaths(root, `/${namesBeneath(root, rawPath).join("/")}` as Path), keepLastLink);
  }

  /** As `resolve`, but it also finds a twin on a backend that only a listing can ask about one. */
  find(rawPath: unknown, options?: { keepLastLink?: boolean }): Target | Promise<Target> {
    return this.#orTwin(this.resolve(rawPath, options), rawPath);
  }

  findStart(rawPath: unknown): Target | Promise<Target> {
    return this.#orTwin(this.resolveStart(rawPath), rawPath);
  }

  /**
   * As `find`, for reading old versions. After a rename of case, the old spelling keeps a history of its own, as after
   * any move.
   */
  async findPast(rawPath: unknown): Promise<Target> {
    const target = await this.find(rawPath);
    const [named, { volume }] = [parsePath(rawPath), target.mount];
    if (named === composed(target.path) || foldCase(named) !== foldCase(target.path) || !volume?.ignoresCase(named))
      return target;
    const history = await historyOf(this.ledger, volume.space.id, await volume.keyOf(named), 1);
    return history.length > 0 ? { ...target, path: named } : target;
  }

  #orTwin(target: Target, rawPath: unknown): Target | Promise<Target> {
    const { volume, root } = target.mount;
    if (rawPath === target.path || !volume || !root || volume.traits.holdsTwins || volume.traits.inStore) return target;
    const names = namesBeneath(root, rawPath);
    if (names.every((name) => name === composed(name))) return target;
    return exactPath(volume, root, names).then((path) =>
      composed(path) === target.path ? { ...target, path } : target,
    );
  }

  /** Resolves the path of a step that was planned earlier. It keeps its spelling, whichever one the disk has by now. */
  resolvePlanned(planned: Path): Target {
    const { path, mount } = this.resolve(planned, { keepLastLink: true });
    const isSameName =
      composed(path) === composed(planned) || (foldCase(path) === foldCase(planned) && this.tree.ignoresCase(path));
    return { path: isSameName ? planned : path, mount };
  }

  /** Where a listing or a search starts. It may be a denied directory on the way to something that is allowed. */
  resolveStart(rawPath: unknown): Target {
    const path = parsePath(rawPath);
    const mount = this.policy.hides(path) && !this.policy.blocks(path) ? this.tree.mountOf(path) : undefined;
    const isLink = (mount?.volume?.realPath(path, false) ?? path) !== path;
    return mount && !isLink ? { path, mount } : this.resolve(rawPath);
  }

  #hidden(path: Path): CairnError {
    return new CairnError("denied", {
      path,
      hint: "This path is off limits here. Do not try to reach it another way.",
    });
  }

  /** Whether a mount's entry is part of this caller's tree: not shadowed by a route, and not denied. */
  shows(mount: Mount, path: Path, type: EntryType): boolean {
    return this.serves(mount, path, type) && !this.policy.hides(path);
  }

  serves(mount: Mount, path: Path, type: EntryType): boolean {
    const { tree } = this;
    const isDirectory = type === "directory";
    return (
      tree.mountOf(path) === mount &&
      (isDirectory || !tree.isJunction(path)) &&
      !tree.isShadowedInAnotherCase(mount, path, isDirectory)
    );
  }

  /** The volume that holds a file. It is `is_directory` if routes make the path a directory. */
  volumeForFile({ path, mount }: Target): Volume {
    if (this.tree.isJunction(path) || this.tree.isShadowedInAnotherCase(mount, path, false))
      throw new CairnError("is_directory", { path });
    return volumeOf(mount, path);
  }

  /** The volume that holds a directory's own entries. It may be missing if routes beneath give the directory others. */
  volumeForDirectory({ path, mount }: Target): Volume | undefined {
    return this.tree.junctionsIn(path).length > 0 ? mount.volume : volumeOf(mount, path);
  }

  async typeOf(target: Target): Promise<EntryType | undefined> {
    const volume = this.volumeForDirectory(target);
    const type = this.tree.isJunction(target.path) ? "directory" : await volume?.typeOf(target.path);
    if (type !== "directory" && this.policy.hides(target.path)) throw this.#hidden(target.path);
    return type;
  }

  /** The parts of volumes that lie at or beneath a directory. Routes that lack an identity are passed over. */
  reach(target: Target): Reach[] {
    const own = { mount: target.mount, volume: this.volumeForDirectory(target), directory: target.path };
    const beneath = this.tree
      .mountsBeneath(target.path)
      .map((mount) => ({ mount, volume: mount.volume, directory: mount.root }));
    return [own, ...beneath].filter((reach): reach is Reach => reach.volume !== undefined);
  }

  note(events: readonly UntimedEvent[]): Promise<void> | undefined {
    const { journals } = this.options;
    const kept = journals ? events.filter(journals) : events;
    return kept.length > 0 ? this.ledger.note(this.actor, kept) : undefined;
  }
}
