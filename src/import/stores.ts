import { existsSync } from "node:fs";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { resolveStoreUrl } from "../engines/open.ts";
import { openStore, Store } from "../store/store.ts";

/** A store that is given by its URL is opened for the call, and closed after it. */
export type StoreOrUrl = Store | string;

export async function withStore<T>(given: StoreOrUrl, use: (store: Store) => Promise<T>): Promise<T> {
  if (given instanceof Store) return use(given);
  if (typeof given !== "string") throw invalidArgument('Give a store, or its URL, such as "sqlite:agent.db".');
  const store = await openStore(given);
  try {
    return await use(store);
  } finally {
    await store.close();
  }
}

/** The file or folder that a `sqlite:` or `file:` URL names. */
export function localPathOf(url: string): string | undefined {
  return /^(?:sqlite|file):(.*)/s.exec(resolveStoreUrl(url, "."))?.[1];
}

export function checkExists(path: string): void {
  if (!existsSync(path)) throw new CairnError("not_found", { path: "The source", hint: "Check its path." });
}

/** Opening would create it, and a misspelt backup must not restore as an empty one. */
export function checkSourceExists(source: StoreOrUrl): void {
  const path = typeof source === "string" ? localPathOf(source) : undefined;
  if (path !== undefined) checkExists(path);
}
