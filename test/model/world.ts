// A workspace in which every kind of id is "1" or "2", with the truth about whose each place is.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { CompositeBackend, FilesystemBackend, StoreBackend, Workspace } from "cairnfs";
import { parseSpaceId } from "../../src/ledger/format/names.ts";
import { itemsBeneath } from "../../src/ledger/rows/items.ts";

export const IDS = ["1", "2"];
export const PARTIES = IDS.flatMap((tenantId) => IDS.map((userId) => ({ tenantId, userId })));

/** By route: the place that a caller must be led to, and the ids that own it. */
const ROUTES = {
  me: ({ tenantId, userId }) => [`store ${tenantId}/users/${userId}`, { tenantId, userId }],
  disk: ({ tenantId, userId }) => [`disk ${tenantId}/${userId}`, { tenantId, userId }],
  scratch: ({ tenantId, userId, threadId }) => [
    `thread ${tenantId}/${userId}/${threadId}`,
    { tenantId, userId, threadId },
  ],
  tenant: ({ tenantId }) => [`store ${tenantId}/team`, { tenantId }],
  anywhere: ({ userId }) => [`store ${userId}`, { userId }],
  notes: ({ threadId }) => [`store threads/${threadId}`, { threadId }],
  team: ({ userId }, teamOf) => [`store teams/${teamOf[userId]}`, {}],
  shared: () => ["store shared", {}],
};
export const ROUTE_NAMES = Object.keys(ROUTES);

export class World {
  /** By place. */
  owners = new Map();

  constructor(store, folder, teamOf) {
    Object.assign(this, { store, folder, teamOf });
    const inStore = (namespace) => new StoreBackend({ namespace });
    const routes = {
      "/me/": inStore(["{tenantId}", "users", "{userId}"]),
      "/disk/": new FilesystemBackend({ rootDir: join(folder, "{tenantId}", "{userId}") }),
      "/tenant/": inStore(["{tenantId}", "team"]),
      "/anywhere/": inStore(({ userId }) => [userId]),
      "/notes/": inStore(["threads", "{threadId}"]),
      "/team/": inStore(({ userId }) => ["teams", teamOf[userId]]),
      "/shared/": inStore(["shared"]),
    };
    const rules = [
      { path: "**/ask", access: "ask" },
      { path: "/people/", access: "deny" },
    ];
    this.workspace = new Workspace({
      store,
      backend: new CompositeBackend({ routes }),
      rules,
      retention: { maxVersions: 2 },
    });
  }

  /** The name of a caller's file in a snapshot: its place, a colon and its key. */
  locate(context, path) {
    const [, route, name] = path.split("/");
    const [place, owner] = ROUTES[route](context, this.teamOf);
    this.owners.set(place, owner);
    return `${place}:${route === "scratch" ? path : `/${name}`}`;
  }

  /** Every file's text. It goes beneath the workspace, so that looking leaves no record. */
  async files() {
    const files = {};
    const { ledger } = this.store;
    for (const kind of ["s", "t"]) {
      for await (const items of itemsBeneath(ledger, kind)) {
        for (const { space, key } of items) {
          const { kind, namespace } = parseSpaceId(space);
          const { bytes } = await ledger.contents.readItem(space, key);
          files[`${kind} ${namespace.join("/")}:${key}`] = Buffer.from(bytes).toString();
        }
      }
    }
    for (const name of existsSync(this.folder) ? readdirSync(this.folder, { recursive: true }) : []) {
      const [tenant, user, file] = name.split(sep);
      const hostPath = join(this.folder, name);
      if (statSync(hostPath).isFile()) files[`disk ${tenant}/${user}:/${file}`] = readFileSync(hostPath, "utf8");
    }
    return files;
  }

  /** Each party's journal and requests. */
  records() {
    const { journal, approvals } = this.workspace;
    return Promise.all(
      PARTIES.map(async (party) => ({
        party,
        journal: await journal.search(party),
        requests: await approvals.list({ ...party, status: "all" }),
      })),
    );
  }
}
