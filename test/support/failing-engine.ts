import { CairnError, openStore } from "cairnfs";
import { onTestFinished } from "vitest";
import { memoryEngine } from "../../src/engines/memory.ts";

/** A memory store whose engine calls pass through `hooks.before` and `hooks.after`, which may throw or wait. */
export async function hookedStore(options = {}) {
  const inner = memoryEngine();
  const hooks = { before: undefined, after: undefined };
  const hooked =
    (method) =>
    async (...args) => {
      await hooks.before?.(method, ...args);
      const result = await inner[method](...args);
      await hooks.after?.(method, ...args);
      return result;
    };
  const store = await openStore(
    { ...inner, get: hooked("get"), scan: hooked("scan"), commit: hooked("commit") },
    options,
  );
  onTestFinished(() => store.close());
  return { store, hooks, inner };
}

/** A hook that lets `calls` calls through, and fails every later one. */
export function failingAfter(calls, only) {
  let left = calls;
  return (method) => {
    if ((only === undefined || only === method) && left-- <= 0)
      throw new CairnError("unavailable", { hint: "Injected." });
  };
}
