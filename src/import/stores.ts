import { existsSync } from "node:fs";
import { CairnError, invalidArgument } from "../core/errors.ts";
import { resolveStoreUrl } from "../engines/open.ts";
import { openStore, Store } from "../store/store.ts";
import { openExistingStore } from "../store/store-url.ts";

/** A store that is given by its URL is opened for the call, and closed after it. */
export type StoreOrUrl = Store | string;

export async function withStore<T>(
  given: StoreOrUrl,
  use: (store: Store) => Promise<T>,
  open: (url: string) => Promise<Store> = openStore,
): Promise<T> {
  if (given instanceof Store) return use(given);
  if (typeof given !== "string") throw invalidArgument('Give a store, or its URL, such as "sqlite:agent.db".');
  const store = await open(resolveStoreUrl(given, "."));
  try {
    return await use(store);
  } finally {
    await store.close();
  }
}

/** A misspelt backup must not restore as an empty one, and an old one must stay as it is. */
export function withSource<T>(given: StoreOrUrl, use: (store: Store) => Promise<T>): Promise<T> {
  return withStore(given, use, (url) => openExistingStore(url, { keepFormat: true }));
}

export function checkExists(path: string): void {
  if (!existsSync(path)) throw new CairnError("not_found", { path: "The source", hint: "Check its path." });
}
