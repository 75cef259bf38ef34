import { existsSync } from "node:fs";
import { CairnError } from "../core/errors.ts";
import { localPathOf, openEngine } from "../engines/open.ts";
import { formatOf } from "../ledger/migration/open.ts";
import { openStore, type Store } from "./store.ts";

const PLAIN_SERVER_URL = /^([a-z+]+:\/\/)(?:[^/?#]*@)?([\w.,:[\]-]*(?:\/[^?#@]*)?)(?:\?[^@]*)?$/i;

/** Without user, password and query. Where it is unclear which part is the password, only the scheme is left. */
export function showUrl(url: string): string {
  if (/^(?:sqlite|file|memory):/.test(url)) return url;
  const [, scheme, place] = PLAIN_SERVER_URL.exec(url) ?? [];
  return scheme ? scheme + place : `${/^[a-z+]+:\/\//i.exec(url)?.[0] ?? ""}…`;
}

/**
 * Opens a store only if it is there, so that a mistyped place is not taken for an empty store. With `keepFormat`, a store
 * of an earlier format is opened read-only, so that copying or checking it does not upgrade it.
 */
export async function openExistingStore(url: string, { keepFormat = false } = {}): Promise<Store> {
  const missing = new CairnError("not_found", {
    path: `The store ${showUrl(url)}`,
    hint: 'Check --store, --dir and the config. "cairnfs init" or a first write creates a store.',
  });
  const path = localPathOf(url);
  if (path !== undefined && !existsSync(path)) throw missing;
  const engine = await openEngine(url);
  let readOnly: boolean;
  try {
    const format = await formatOf(engine);
    if (engine.durable && !format) throw missing;
    readOnly = keepFormat && format === "other";
  } catch (error) {
    await engine.close();
    throw error;
  }
  return openStore(engine, { readOnly });
}
