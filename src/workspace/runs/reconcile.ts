import type { Intent } from "../../backends/mirror/mirror.ts";
import { keys, spaceOfRow } from "../../ledger/format/keys.ts";
import { parseRecord } from "../../ledger/format/records.ts";
import { deleteRows } from "../../ledger/upkeep/erasure.ts";
import { type Setup, View } from "../gate/view.ts";

const ABANDONED_AFTER_MS = 60 * 60 * 1000;

/** Journals the changes to plain files that a crash left unrecorded, by looking at those files. */
export async function reconcile(setup: Setup, runId?: string): Promise<void> {
  const { ledger } = setup;
  for (const row of await ledger.rows(keys.allIntents())) {
    const { context, path, at, base, offset } = parseRecord<Intent>(row.value);
    if (runId !== undefined && context.runId !== runId) continue;
    const space = spaceOfRow(row.key);
    const volume = new View(setup, { context, admin: true }).tree.mountOf(path)?.volume;
    const reachable = volume?.space.id === space || volume?.archive?.id === space;
    if (!reachable) continue;
    const state = await volume.stat(path);
    // Half of an append stays hidden only for as long as its intent is there.
    const mayBeHalfDone = offset > 0 && state?.item.version === base;
    if (!mayBeHalfDone && ledger.now() - at > ABANDONED_AFTER_MS) await deleteRows(ledger, { id: space }, [row.key]);
  }
}
