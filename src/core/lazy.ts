import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** Loads a dependency on first use, so that programs that never need it start sooner. */
export function lazyModule<T>(name: string): () => T {
  let loaded: T | undefined;
  return () => {
    loaded ??= require(name) as T;
    return loaded;
  };
}
