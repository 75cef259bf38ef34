import type { Volume } from "../../backends/backend.ts";
import { type RetryOptions, retry } from "../../core/concurrency.ts";
import type { Path } from "../../core/path.ts";
import type { Contest } from "../../ledger/commit/right-of-way.ts";
import type { View } from "./view.ts";

/**
 * As `retry`, for a change that reads a file and then replaces it. Such a change is slower than an append, and could
 * lose to a busy appender for ever. So in the store, one that keeps losing asks for the right of way on that file.
 */
export async function retryOnFile<T>(
  { ledger }: View,
  { volume, path }: { volume: Volume; path: Path },
  attempt: (failures: number) => Promise<T>,
  when?: RetryOptions["when"],
): Promise<T> {
  if (!volume.traits.inStore) return retry(attempt, { when });
  let contest: Contest | undefined;
  const wait = async (): Promise<boolean> => {
    contest ??= ledger.contest(volume.space.id, await volume.keyOf(path));
    return contest.lost();
  };
  try {
    return await retry(attempt, { when, wait });
  } finally {
    if (contest) await contest[Symbol.asyncDispose]();
  }
}
