import { checkCount, checkOptions } from "../core/arguments.ts";
import { fillTemplate, type Identity } from "../core/context.ts";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { parseEncoding } from "../core/text.ts";
import { checkNamespace, type Namespace } from "../store/item.ts";
import { spaceId } from "../store/keys.ts";
import type { Party, Quota } from "../store/space.ts";
import type { Backend, BackendOptions, Scope, Volume } from "./backend.ts";
import { StoreVolume } from "./store-volume.ts";

export interface StoreBackendOptions extends BackendOptions {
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
  readonly #encoding: string;
  readonly #quota: Quota;

  constructor(options: StoreBackendOptions) {
    if (!options?.namespace) throw invalidArgument('A StoreBackend needs a namespace, such as ["users", "{userId}"].');
    checkOptions(options, ["namespace", "encoding", "quota", "description"]);
    const { namespace } = options;
    if (typeof namespace === "function") {
      this.#namespaceFor = namespace;
    } else {
      const templates = checkLabels(namespace);
      this.#namespaceFor = (identity) => templates.map((template) => fillTemplate(template, identity));
      this.place = JSON.stringify(templates);
    }
    this.description = options.description;
    this.#encoding = parseEncoding(options.encoding);
    this.#quota = checkQuota(options.quota);
  }

  open({ ledger, context, identity, root }: Scope): Volume {
    const read = new Set<string | symbol>();
    const watched = new Proxy(identity, { get: (fields, field) => read.add(field) && fields[field as string] });
    const labels = checkLabels(this.#namespaceFor(watched));
    const ownId = (field: keyof Party): string | undefined =>
      read.has(field) ? labels.find((label) => label === context[field]) : undefined;
    const owner = { userId: ownId("userId"), tenantId: ownId("tenantId") };

    const span = read.has("threadId") ? "Kept for this conversation" : "Kept across conversations";
    const audience =
      owner.userId !== undefined
        ? ", for this user only"
        : owner.tenantId !== undefined
          ? ", for this tenant only"
          : "";
    return new StoreVolume({
      ledger,
      space: { id: spaceId("store", labels), owner, quota: this.#quota },
      root,
      kind: "store",
      lifetime: `${span}${audience}${ledger.durable ? "" : ", until the program ends"}.`,
      encoding: this.#encoding,
    });
  }
}

function checkLabels(namespace: unknown): string[] {
  if (Array.isArray(namespace) && namespace.some((label) => label === undefined || label === null)) {
    throw new CairnError("missing_identity", { hint: "A label of the namespace is missing." });
  }
  const labels = checkNamespace(namespace);
  if (labels.length === 0) throw invalidArgument("A namespace needs at least one label.");
  return labels;
}
