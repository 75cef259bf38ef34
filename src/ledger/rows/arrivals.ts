// Items that come from elsewhere, and must not replace what the store's own users have written or deleted.
import { applyChanges, type Change } from "../commit/change.ts";
import { keys } from "../format/keys.ts";
import type { ItemRecord } from "../format/records.ts";
import type { Ledger } from "../ledger.ts";

/** Makes each change whose item is still at `version`, or without one has never existed. Tells which it made. */
export function commitUnlessChanged(
  ledger: Ledger,
  writes: readonly { change: Change; version: number | undefined }[],
): Promise<boolean[]> {
  const changes = writes.map(({ change }) => change);
  return ledger.transact({
    ...ledger.changeJob(undefined, changes),
    run(transaction) {
      const isFree = writes.map(
        ({ change: { space, key }, version }) =>
          transaction.record<ItemRecord>(keys.item(space.id, key))?.version === version &&
          transaction.get(keys.tombstone(space.id, key)) === undefined,
      );
      const writing = { transaction, contents: ledger.contents, actor: undefined, tick: ledger.nextTick() };
      applyChanges(
        writing,
        changes.filter((_, index) => isFree[index]),
      );
      return isFree;
    },
  });
}
