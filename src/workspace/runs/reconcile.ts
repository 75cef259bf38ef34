import { allIntents, withdraw } from "../../ledger/rows/intents.ts";
import { type Setup, View } from "../gate/view.ts";

const ABANDONED_AFTER_MS = 60 * 60 * 1000;

/** Journals the changes to plain files that a crash left unrecorded, by looking at those files. */
export async function reconcile(setup: Setup, runId?: string): Promise<void> {
  const { ledger } = setup;
  for (const stored of await allIntents(ledger)) {
    const { context, path, at, base, offset } = stored.intent;
    if (runId !== undefined && context.runId !== runId) continue;
    const { space } = stored;
    const volume = new View(setup, { context, admin: true }).tree.mountOf(path)?.volume;
    const reachable = volume?.space.id === space || volume?.olderHistory?.id === space;
    if (!reachable) continue;
    const state = await volume.stat(path);
    // Half of an append stays hidden only for as long as its intent is there.
    const mayBeHalfDone = offset > 0 && state?.item.version === base;
    if (!mayBeHalfDone && ledger.now() - at > ABANDONED_AFTER_MS) await withdraw(ledger, [stored]);
  }
}
