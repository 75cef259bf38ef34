import { randomBytes, randomUUID } from "node:crypto";
import { serveOnLoopback } from "./loopback.ts";

/** The routes that the langsmith client uses for agent repositories. A commit without a parent is never refused. */
export async function hubMock() {
  const repos = new Map();
  const hub = {
    repos,
    pulls: 0,
    /** `(route, answer) => answer`, where `answer()` gives `[status, body]`. Nothing cuts the connection. */
    intercept: undefined,
    filesOf: (name) => repos.get(name)?.at(-1)?.files ?? {},
    commit(name, delta) {
      const files = Object.entries({ ...hub.filesOf(name), ...delta }).filter(([, entry]) => entry);
      const commit = {
        commit_id: randomUUID(),
        commit_hash: randomBytes(32).toString("hex"),
        files: Object.fromEntries(files),
      };
      repos.set(name, [...(repos.get(name) ?? []), commit]);
      return commit;
    },
  };
  const routes = {
    settings: [/^GET \/settings$/, () => [200, { id: "workspace", tenant_handle: "acme" }]],
    exists: [/^GET \/repos\/[^/]+\/([^/]+)$/, (name) => [repos.has(name) ? 200 : 404, {}]],
    create: [
      /^POST \/repos\/$/,
      (_, { repo_handle }) => (repos.has(repo_handle) ? [409, {}] : [200, repos.set(repo_handle, [])]),
    ],
    pull: [
      /^GET \/v1\/platform\/hub\/repos\/[^/]+\/([^/]+)\/directories$/,
      (name, _, query) => {
        hub.pulls++;
        const commit = repos
          .get(name)
          ?.findLast(({ commit_hash }) => commit_hash.startsWith(query.get("commit") ?? ""));
        return commit ? [200, commit] : [404, {}];
      },
    ],
    push: [
      /^POST \/v1\/platform\/hub\/repos\/[^/]+\/([^/]+)\/directories\/commits$/,
      (name, { files, parent_commit }) => {
        if (parent_commit && !repos.get(name).at(-1)?.commit_hash.startsWith(parent_commit)) return [409, {}];
        const { commit_id, commit_hash } = hub.commit(name, files);
        return [200, { commit: { id: commit_id, commit_hash, created_at: new Date().toISOString() } }];
      },
    ],
  };
  const apiUrl = await serveOnLoopback(async (request, body, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://mock");
    const line = `${request.method} ${pathname}`;
    const [route, [pattern, serve]] = Object.entries(routes).find(([, [pattern]]) => pattern.test(line));
    const answer = () =>
      request.headers["x-api-key"] === "test-key"
        ? serve(pattern.exec(line)[1], body.length > 0 && JSON.parse(body), searchParams)
        : [401, { detail: `Bad key ${request.headers["x-api-key"]}` }];
    const reply = await (hub.intercept ? hub.intercept(route, answer) : answer());
    if (reply) response.writeHead(reply[0], { "content-type": "application/json" }).end(JSON.stringify(reply[1]));
    else response.destroy();
  });
  return Object.assign(hub, { clientOptions: { apiUrl, apiKey: "test-key", autoBatchTracing: false } });
}
