import { testEngine } from "cairnfs/testing";
import { afterAll } from "vitest";
import { describeServer } from "../support/servers.ts";
import { ENGINE_SERVERS, freshName } from "./support.ts";

for (const [server, { connect }] of Object.entries(ENGINE_SERVERS)) {
  describeServer(server, (url) => {
    const own = connect(url);
    afterAll(own.close);
    testEngine(server, () => own.open(freshName()));
  });
}
