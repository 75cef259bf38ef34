import { describe, onTestFinished } from "vitest";
import { S3_CREDENTIALS, startServer, urlVariable } from "../../scripts/servers/index.ts";
import { NotInstalled } from "../../scripts/servers/sandbox.ts";

export { S3_CREDENTIALS };

/** The URL of a server that scripts/with-servers.ts or compose.yaml started, if there is one. */
export const serverUrl = (name) => process.env[urlVariable(name)] || undefined;

/** Defines tests that need a server: `describeServer("s3", (url) => { test(...) })`. Without it they are skipped. */
export function describeServer(name, define) {
  const url = serverUrl(name);
  if (url) describe(`on ${name}`, () => define(url));
  else describe.skip(`on ${name}`, (test) => test(`needs ${urlVariable(name)}`));
}

/** A server for one test to crash or reconfigure. Those who use compose.yaml lack the programs, and skip the test. */
export async function privateServer(name, skip) {
  const server = await startServer(name).catch((error) => {
    if (error instanceof NotInstalled && !process.env.CAIRNFS_REQUIRE_SERVERS) skip(error.message);
    throw error;
  });
  onTestFinished(server.stop);
  return server;
}
