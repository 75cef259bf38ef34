import { checkCount, checkOptions } from "../../core/arguments.ts";
import { fillTemplate, type Identity, placeholdersIn } from "../../core/context.ts";
import { CairnError, invalidArgument } from "../../core/errors.ts";
import { parseEncoding } from "../../core/text.ts";
import { spaceId } from "../../ledger/format/names.ts";
import { type Owner, ownedSpace, type Quota } from "../../ledger/space.ts";
import { checkNamespace, type Namespace } from "../../store/item.ts";
import type { Backend, BackendOptions, Scope, Volume } from "../backend.ts";
import { checkOwnedBy, type NamesFor, type OwnerOptions, probedOwner, statedOwner } from "../owner.ts";
import { StoreVolume } from "./store-volume.ts";

export interface StoreBackendOptions extends BackendOptions, OwnerOptions {
  /** Labels, in which `{userId}` and the like stand for context fields, or a function of the context. */
  namespace: Namespace | ((context: Identity) => Namespace);
  /** Of files without a byte order mark. Default UTF-8. */
  encoding?: string | undefined;
  quota?: Quota | undefined;
}

export function checkQuota(quota: Quota = {}): Quota {
  checkOptions(quota, ["maxBytes", "maxFiles"]);
  return { maxBytes: checkCount("maxBytes", quota.maxBytes), maxFiles: checkCount("maxFiles", quota.maxFiles) };
}

/** Files in one namespace of the workspace's store: exactly that one, not its siblings or children. */
export class StoreBackend implements Backend {
  readonly description: string | undefined;
  readonly place: string | undefined;
  readonly #namespaceFor: (identity: Identity) => Namespace;
  readonly #ownedBy: readonly string[] | undefined;
  readonly #encoding: string;
  readonly #quota: Quota;

  constructor(options: StoreBackendOptions) {
    if (!options?.namespace) throw invalidArgument('A StoreBackend needs a namespace, such as ["users", "{userId}"].');
    checkOptions(options, ["namespace", "ownedBy", "encoding", "quota", "description"]);
    const { namespace } = options;
    this.#ownedBy = checkOwnedBy(options.ownedBy);
    if (typeof namespace === "function") {
      this.#namespaceFor = namespace;
    } else {
      const templates = checkLabels(namespace);
      this.#namespaceFor = (identity) => templates.map((template) => fillTemplate(template, identity));
      this.place = JSON.stringify(templates);
      const fields = templates.flatMap(placeholdersIn);
      const unused = this.#ownedBy?.find((field) => !fields.includes(field));
      if (unused) throw invalidArgument(`ownedBy names ${unused}, but every ${unused} would get the same namespace.`);
      this.#ownedBy ??= fields;
    }
    this.description = options.description;
    this.#encoding = parseEncoding(options.encoding);
    this.#quota = checkQuota(options.quota);
  }

  open(scope: Scope): Volume {
    const { ledger, indexes, identity, root } = scope;
    const labelsFor: NamesFor = ({ identity }) => checkLabels(this.#namespaceFor(identity));
    const id = spaceId("store", labelsFor(scope));
    const stated = this.#ownedBy && statedOwner(this.#ownedBy, identity);
    const space = ownedSpace(id, () => stated ?? probedOwner(scope, labelsFor), this.#quota);
    return new StoreVolume({
      ledger,
      paths: indexes.paths,
      space,
      root,
      kind: "store",
      get lifetime() {
        return lifetimeOf(space.owner ?? {}, ledger.durable);
      },
      encoding: this.#encoding,
    });
  }
}

function lifetimeOf({ tenantId, userId, threadId }: Owner, durable: boolean): string {
  const span = threadId === undefined ? "Kept across conversations" : "Kept for this conversation";
  const audience =
    userId !== undefined ? ", for this user only" : tenantId !== undefined ? ", for this tenant only" : "";
  return `${span}${audience}${durable ? "" : ", until the program ends"}.`;
}

function checkLabels(namespace: unknown): string[] {
  if (Array.isArray(namespace) && namespace.some((label) => label === undefined || label === null)) {
    throw new CairnError("missing_identity", { hint: "A label of the namespace is missing." });
  }
  const labels = checkNamespace(namespace);
  if (labels.length === 0) throw invalidArgument("A namespace needs at least one label.");
  return labels;
}
