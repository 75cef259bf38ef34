import { DEMO_CONTEXT, openDemoWorkspace, startConsole } from "cairnfs/console";
import { onTestFinished } from "vitest";

export const as = DEMO_CONTEXT;
export const MEMORY = "/memories/AGENTS.md";

/** A console for one test, on the demo's data unless it is given a workspace. */
export async function serve(given, options = {}) {
  const workspace = given ?? (await openDemoWorkspace());
  const server = await startConsole(workspace, { operator: "dana", context: as, ...options });
  onTestFinished(async () => {
    await server.close();
    await workspace.close();
  });
  const post = (path, input = {}, headers = { authorization: `Bearer ${server.token}` }) =>
    fetch(`${server.url}${path}`, { method: "POST", headers, body: JSON.stringify(input) });
  const call = async (name, input) => (await post(`/api/${name}`, input)).json();
  return { workspace, server, post, call, agent: workspace.as(as) };
}
