import { expect, test } from "vitest";
import { batchesOf, retry } from "../src/core/concurrency.ts";
import { CairnError } from "../src/core/errors.ts";

const failing = (times, code) => (failures) => {
  if (failures < times) throw new CairnError(code);
  return failures;
};

test("a conflict is tried again, and any other failure only if asked", async () => {
  expect(await retry(failing(3, "conflict"))).toBe(3);
  await expect(retry(failing(1, "denied"))).rejects.toMatchObject({ code: "denied" });
  expect(await retry(failing(2, "denied"), { when: () => true })).toBe(2);
});

test("when the time is up, the last failure is thrown", async () => {
  await expect(retry(failing(Infinity, "conflict"), { timeoutMs: 0 })).rejects.toMatchObject({ code: "conflict" });
});

test("batches keep the order and both limits, and an oversized item goes alone", () => {
  const batches = batchesOf([1, 1, 1, 1, 20, 6, 4, 1], { maxItems: 3, maxBytes: 10 }, (size) => size);
  expect([...batches]).toEqual([[1, 1, 1], [1], [20], [6, 4], [1]]);
  expect([...batchesOf([], { maxBytes: 1 }, () => 0)]).toEqual([]);
});
