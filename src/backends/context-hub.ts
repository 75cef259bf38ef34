import { randomUUID } from "node:crypto";
import type { ClientConfig } from "langsmith";
import { checkOptions } from "../core/arguments.ts";
import { fillTemplate, placeholdersIn } from "../core/context.ts";
import { invalidArgument } from "../core/errors.ts";
import { loadPeer } from "../core/optional-peer.ts";
import type { BackendOptions, Scope } from "./backend.ts";
import { type HubClient, HubFiles, statusOf } from "./context-hub/hub-files.ts";
import { PlainBackend, type PlainLocation } from "./mirror/plain.ts";
import { SignatureCache } from "./mirror/signature-cache.ts";

export interface ContextHubBackendOptions extends BackendOptions {
  /**
   * `name` or `owner/name`, created by the first write. With `:version` it is read-only.
   * The name may hold one context field, as in `memories-{tenantId}`.
   */
  repo: string;
  /** Your own langsmith client. */
  client?: HubClient | undefined;
  /** For a client of the backend's own. Default: langsmith's environment variables. */
  clientOptions?: ClientConfig | undefined;
}

const IDENTIFIER = /^(?:(?<owner>[\w-]+)\/)?(?<name>[a-z](?:[a-z0-9_-]|\{\w+\})*)(?::(?<version>[\w.-]+))?$/;

/** A name has only lower-case letters, digits, `-` and `_`, and two ids must never share one. */
function asRepoName(id: string): string {
  return id.replace(/[^a-z0-9-]/g, (unit) => `_${unit.charCodeAt(0).toString(16)}_`);
}

/** Made on first use. A client remembers even a failed look-up of its workspace, so a failed push replaces it. */
function ownClient(options: ClientConfig | undefined): HubClient {
  let made: Promise<HubClient> | undefined;
  const client = (): Promise<HubClient> => {
    made ??= loadPeer("langsmith", () => import("langsmith")).then(({ Client }) => new Client(options));
    return made;
  };
  return {
    pullAgent: async (identifier) => (await client()).pullAgent(identifier),
    async pushAgent(identifier, commit) {
      try {
        return await (await client()).pushAgent(identifier, commit);
      } catch (error) {
        if (statusOf(error) !== 409) made = undefined;
        throw error;
      }
    },
  };
}

/** Text files in an agent repository of LangSmith's Context Hub. */
export class ContextHubBackend extends PlainBackend {
  readonly place: string;
  readonly keepsIdsApart = true;
  protected readonly kind = "context-hub";
  protected readonly lifetime = "Text files in a shared repository. They last, and people can open and change them.";
  readonly #repo: string;
  readonly #client: HubClient;
  readonly #id = randomUUID();

  constructor(options: ContextHubBackendOptions) {
    const parts = typeof options?.repo === "string" ? IDENTIFIER.exec(options.repo)?.groups : undefined;
    if (!parts || placeholdersIn(options.repo).length > 1) {
      throw invalidArgument(
        'A ContextHubBackend needs a repo, such as "memories" or "owner/memories-{tenantId}": lower-case letters, digits, - and _, a letter first, and at most one placeholder.',
      );
    }
    checkOptions(options, ["repo", "client", "clientOptions", "description"]);
    const { client, clientOptions } = options;
    if (client && clientOptions) throw invalidArgument("Give a ContextHubBackend a client or clientOptions, not both.");
    super(options);
    const { owner = "-", name, version = "latest" } = parts;
    this.#repo = `${owner}/${name}${version === "latest" ? "" : `:${version}`}`;
    this.place = `context-hub:${this.#repo}/`;
    this.#client = client ?? ownClient(clientOptions);
  }

  protected locate({ ledger: { cache }, identity }: Scope): PlainLocation {
    const id = fillTemplate(this.#repo, identity, asRepoName);
    const repos = cache.section("derived", `repo ${this.#id}`, ({ bytes }: HubFiles) => bytes);
    const keep = (files: HubFiles): void => repos.set(id, files);
    const files = repos.get(id) ?? new HubFiles(this.#client, id, new SignatureCache(cache, this.#id), keep);
    keep(files);
    return { id, files };
  }
}
