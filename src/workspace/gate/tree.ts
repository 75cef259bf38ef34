import type { Scope, Volume } from "../../backends/backend.ts";
import { type Route, routeClash } from "../../backends/composite.ts";
import { fillTemplate, identityOf, placeholdersIn } from "../../core/context.ts";
import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import {
  ancestorsOf,
  asSegment,
  childToward,
  isWithin,
  type Path,
  parsePath,
  ROOT,
  segmentsOf,
} from "../../core/path.ts";
import { composed, foldCase, isAscii } from "../../core/spelling.ts";

/** A route as one caller sees it. */
export interface Mount {
  route: Route;
  /** Absent if the route names a field that the context lacks. */
  root: Path | undefined;
  /** Absent if the context lacks something; `failure` says what. */
  volume: Volume | undefined;
  failure: CairnError | undefined;
}

export function openMount(route: Route, scope: Omit<Scope, "identity" | "root">, used: Set<string>): Mount {
  let root: Path | undefined;
  try {
    const { template, shape, backend } = route;
    root = shape.includes(undefined)
      ? parsePath(fillTemplate(template, identityOf(scope.context, used), asSegment))
      : template;
    const readByBackend = new Set<string>();
    const volume = backend.open({ ...scope, root, identity: identityOf(scope.context, readByBackend) });
    for (const field of readByBackend) used.add(field);
    const ignored = volume.traits.perThread
      ? undefined
      : placeholdersIn(template).find((field) => !readByBackend.has(field));
    if (ignored)
      throw invalidArgument(
        `Every ${ignored} would get the same files at ${template}. Use {${ignored}} in its backend too.`,
      );
    return { route, root, volume, failure: undefined };
  } catch (error) {
    if (!hasCode(error, "missing_identity")) throw error;
    return { route, root, volume: undefined, failure: error };
  }
}

function fitsShape(path: Path, shape: Route["shape"]): boolean {
  const names = segmentsOf(path);
  return names.length >= shape.length && shape.every((name, index) => name === undefined || name === names[index]);
}

/** A mount's root as far as it is known: `/tenants` for `/tenants/{tenantId}/` when there is no tenant. */
function knownRoot({ root, route: { shape } }: Mount): Path {
  return root ?? (`/${shape.slice(0, shape.indexOf(undefined)).join("/")}` as Path);
}

/** A route with its case folded. `prefix` is the part before its first placeholder. */
interface Shadow {
  prefix: Path;
  shape: Route["shape"];
}

/** The routes that lie beneath a mount's root. */
function shadowsOver(mount: Mount, mounts: readonly Mount[]): Shadow[] {
  return mounts
    .filter((other) => other !== mount && mount.root !== undefined && isWithin(knownRoot(other), mount.root))
    .map(({ route }) => ({
      prefix: foldCase(route.template.split("/{")[0] || ROOT) as Path,
      shape: route.shape.map((name) => name && foldCase(name)),
    }));
}

/** Which backend serves which path, for one caller. */
export class Tree {
  /** In the order they are tried. */
  readonly mounts: readonly Mount[];
  /** Paths that are directories because a route is at or beneath them. */
  readonly #junctions: ReadonlySet<Path>;
  /** The routes beneath each mount that may be on a disk that ignores case. */
  readonly #shadowsOver = new Map<Mount, Shadow[]>();
  /** A route's name could be spelt in another Unicode form. */
  readonly #hasAccents: boolean;

  constructor(routes: readonly Route[], scope: Omit<Scope, "identity" | "root">, used: Set<string>) {
    this.mounts = routes.map((route) => openMount(route, scope, used));
    this.#junctions = new Set(this.mounts.map(knownRoot).flatMap((root) => [root, ...ancestorsOf(root)]));
    this.#hasAccents = this.mounts.some((mount) => !isAscii(knownRoot(mount)));
    for (const mount of this.mounts) {
      const shadows = mount.volume?.traits.reportsCase ? shadowsOver(mount, this.mounts) : [];
      if (shadows.length > 0) this.#shadowsOver.set(mount, shadows);
    }
    const bySpace = new Map<string, Route>();
    for (const { route, volume } of this.mounts) {
      if (!volume || volume.traits.perThread) continue;
      const other = bySpace.get(volume.space.id);
      if (other) throw routeClash(other, route);
      bySpace.set(volume.space.id, route);
    }
  }

  /**
   * The mount that serves a path. Another party's path under a templated route has none, and never falls through to a
   * shorter route.
   */
  mountOf(spelled: Path): Mount | undefined {
    const path = this.#hasAccents ? composed(spelled) : spelled;
    for (const mount of this.mounts) {
      if (mount.root !== undefined && isWithin(path, mount.root)) return mount;
      if (mount.root !== mount.route.template && fitsShape(path, mount.route.shape))
        return mount.root === undefined ? mount : undefined;
    }
    return undefined;
  }

  ignoresCase(path: Path): boolean {
    return this.mountOf(path)?.volume?.ignoresCase(path) === true;
  }

  /** On a disk that ignores case, a route hides what lies beneath it in every spelling. */
  isShadowedInAnotherCase(mount: Mount, path: Path, isDirectory: boolean): boolean {
    const shadows = this.#shadowsOver.get(mount);
    if (!shadows) return false;
    const folded = foldCase(path);
    const isShadowed = ({ prefix, shape }: Shadow): boolean =>
      (folded.startsWith(prefix) && fitsShape(folded, shape)) || (!isDirectory && isWithin(prefix, folded));
    return shadows.some(isShadowed) && this.ignoresCase(path);
  }

  isJunction(path: Path): boolean {
    return this.#junctions.has(path);
  }

  /** The entries of a directory that exist because of routes. */
  junctionsIn(directory: Path): Path[] {
    if (!this.isJunction(directory)) return [];
    const beneath = [...this.#junctions].filter(
      (path) => path !== directory && path !== ROOT && isWithin(path, directory),
    );
    return [...new Set(beneath.map((path) => childToward(directory, path)))];
  }

  mountsBeneath(directory: Path): (Mount & { root: Path })[] {
    if (!this.isJunction(directory)) return [];
    return this.mounts.filter(
      (mount): mount is Mount & { root: Path } =>
        mount.root !== undefined && mount.root !== directory && isWithin(mount.root, directory),
    );
  }
}

export function volumeOf(mount: Mount, path: Path): Volume {
  if (mount.volume) return mount.volume;
  throw (mount.failure ?? new CairnError("missing_identity")).at(path);
}
