import { describe } from "vitest";
import { S3_CREDENTIALS, urlVariable } from "../../scripts/servers/index.ts";

export { S3_CREDENTIALS };

/** The URL of a server that scripts/with-servers.ts or compose.yaml started, if there is one. */
export const serverUrl = (name) => process.env[urlVariable(name)] || undefined;

/** Defines tests that need a server: `describeServer("s3", (url) => { test(...) })`. Without it they are skipped. */
export function describeServer(name, define) {
  const url = serverUrl(name);
  if (url) describe(`on ${name}`, () => define(url));
  else describe.skip(`on ${name}`, (test) => test(`needs ${urlVariable(name)}`));
}
