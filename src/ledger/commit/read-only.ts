import { CairnError } from "../../core/errors.ts";
import type { Engine } from "../../engines/engine.ts";

/** The engine with every way to write to it closed. */
export function refusingWrites(engine: Omit<Engine, "commit">): Engine {
  const { name, durable, singleWriter, hostPaths = [] } = engine;
  const hint = "The store was opened with readOnly, and this needs to write to it.";
  return {
    name,
    durable,
    singleWriter,
    hostPaths,
    get: (keys, options) => engine.get(keys, options),
    ...(engine.getLinked && { getLinked: engine.getLinked.bind(engine) }),
    scan: (scan) => engine.scan(scan),
    commit: () => Promise.reject(new CairnError("unavailable", { hint })),
    close: () => engine.close(),
  };
}
