import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** Puts off loading something, so that programs that never need it start sooner. */
export function onFirstUse<T>(load: () => T): () => T {
  let loaded: T | undefined;
  return () => {
    loaded ??= load();
    return loaded;
  };
}

export function lazyModule<T>(name: string): () => T {
  return onFirstUse(() => require(name) as T);
}
