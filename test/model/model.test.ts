import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { FilesystemBackend, openStore, StateBackend } from "cairnfs";
import { ContextHubBackend } from "cairnfs/context-hub";
import { S3Backend } from "cairnfs/s3";
import { expect, onTestFinished, test } from "vitest";
import { ENGINE_SERVERS, storeUrl } from "../engines/support.ts";
import { ALL_THE_TIME, effort } from "../support/effort.ts";
import { hubMock } from "../support/hub-mock.ts";
import { restlessStore } from "../support/restless.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeServer, S3_CREDENTIALS } from "../support/servers.ts";
import { runPartyModel } from "./party-model.ts";
import { runModel } from "./run-model.ts";

const inMemory = () => openStore("memory:");
const freshPaths =
  (folder = scratchFolder()) =>
  () =>
    join(folder, randomUUID());

test("the memory engine behaves as the reference does", ALL_THE_TIME, async () => {
  const { deltas } = await runModel({ openStore: inMemory, operations: effort(10_000, 820_000) });
  expect(deltas).toBeGreaterThan(50);
});

test("SQLite behaves as the reference does", ALL_THE_TIME, () => {
  const freshPath = freshPaths();
  return runModel({ openStore: () => openStore(`sqlite:${freshPath()}`), operations: effort(2000, 100_000) });
});

test("where every id collides, nobody's step touches what is another's", ALL_THE_TIME, async () => {
  const seen = await runPartyModel({ openStore: inMemory, operations: effort(4000, 100_000) });
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(0);
});

test("the same holds on SQLite", ALL_THE_TIME, async () => {
  const freshPath = freshPaths();
  await runPartyModel({ openStore: () => openStore(`sqlite:${freshPath()}`), operations: effort(800, 10_000) });
});

test("both hold when every commit is in another lane", ALL_THE_TIME, async () => {
  await runModel({ openStore: restlessStore, operations: effort(3000, 100_000) });
  await runPartyModel({ openStore: restlessStore, operations: effort(1000, 20_000) });
});

test("thread files behave as the reference does", ALL_THE_TIME, () =>
  runModel({ openStore: inMemory, createBackend: () => new StateBackend(), operations: effort(2000, 50_000) }),
);

test("a folder on disk behaves as the reference does", ALL_THE_TIME, () => {
  const freshPath = freshPaths();
  return runModel({
    openStore: inMemory,
    createBackend: () => new FilesystemBackend({ rootDir: freshPath() }),
    operations: effort(2000, 50_000),
  });
});

test("JSON files behave as the reference does", ALL_THE_TIME, () => {
  const freshPath = freshPaths();
  return runModel({ openStore: () => openStore(`file:${freshPath()}`), operations: effort(300, 5000) });
});

test("Context Hub behaves as the reference does", ALL_THE_TIME, () => {
  const createBackend = async () =>
    new ContextHubBackend({ repo: "notes", clientOptions: (await hubMock()).clientOptions });
  return runModel({ openStore: inMemory, createBackend, operations: effort(200, 3000) });
});

for (const server of Object.keys(ENGINE_SERVERS)) {
  describeServer(server, (url) => {
    const open = () => openStore(storeUrl(server, url));
    test("it behaves as the reference does", ALL_THE_TIME, () =>
      runModel({ openStore: open, operations: effort(400, 8000) }),
    );
    test("it keeps colliding ids apart", ALL_THE_TIME, () =>
      runPartyModel({ openStore: open, operations: effort(80, 2000) }),
    );
  });
}

describeServer("s3", (endpoint) =>
  test("it behaves as the reference does", ALL_THE_TIME, async () => {
    const client = new S3({
      endpoint,
      region: "us-east-1",
      forcePathStyle: true,
      defaultsMode: "standard",
      credentials: S3_CREDENTIALS,
    });
    onTestFinished(() => client.destroy());
    const bucket = `model-${randomUUID()}`;
    await client.createBucket({ Bucket: bucket });
    await runModel({
      openStore: inMemory,
      createBackend: () => new S3Backend({ bucket, prefix: randomUUID(), client }),
      operations: effort(200, 3000),
    });
  }),
);
