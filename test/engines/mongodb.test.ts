import { openStore } from "cairnfs";
import { expect, test } from "vitest";
import { failure } from "../../src/testing/fixtures.ts";
import { describeServer } from "../support/servers.ts";

describeServer("mongodb-standalone", (url) => {
  test("the error says how to turn on a replica set", async () => {
    expect((await failure(openStore(url), "unavailable")).message).toMatch(/--replSet rs0.*rs\.initiate\(\)/);
  });
});
