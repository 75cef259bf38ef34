import { checkOptions } from "../core/arguments.ts";
import { type CopyOptions, type CopyReport, StoreCopy } from "../ledger/copy/store-copy.ts";
import { type StoreOrUrl, withSource, withStore } from "./stores.ts";

export type { CopyOptions, CopyProgress, CopyReport, SkippedSpace } from "../ledger/copy/store-copy.ts";

/**
 * Copies a store with its history, journal, thread files and requests, while agents go on writing to it. Each space
 * arrives as of one moment. Running it again finishes an interrupted copy, or brings a finished one up to date.
 * A space with a history of its own in the target is left alone, and listed in `skipped`.
 */
export async function copyStore(from: StoreOrUrl, to: StoreOrUrl, options: CopyOptions = {}): Promise<CopyReport> {
  checkOptions(options, ["onProgress"]);
  return withSource(from, (source) =>
    withStore(to, (target) => new StoreCopy(source.ledger, target.ledger, options).run()),
  );
}
