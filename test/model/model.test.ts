import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { FilesystemBackend, openStore, StateBackend } from "cairnfs";
import { test } from "vitest";
import { ALL_THE_TIME, effort } from "../support/effort.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runModel } from "./run-model.ts";

const inMemory = () => openStore("memory:");
const freshPaths =
  (folder = scratchFolder()) =>
  () =>
    join(folder, randomUUID());

test("the memory engine behaves as the reference does", ALL_THE_TIME, () =>
  runModel({ openStore: inMemory, operations: effort(10_000, 800_000) }),
);

test("SQLite behaves as the reference does", ALL_THE_TIME, () => {
  const freshPath = freshPaths();
  return runModel({ openStore: () => openStore(`sqlite:${freshPath()}`), operations: effort(2000, 100_000) });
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
